"""Alternate between W and H until the loss settles, whatever the loss."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from facetry.core.descent import Alternation, MomentumSchedule, StoppingRule, extrapolated_steps
from facetry.core.types import Floats, Report

# Ang and Gillis's schedule. The first step only finds a W for the initial H, so it gives no direction to go on in.
SCHEDULE = MomentumSchedule(initial=0.5, growth=1.05, decay=1 / 1.5, ceiling_growth=1.01, plain_steps=1)
MULTIPLICATIVE = replace(SCHEDULE, initial=0.8)  # These updates take short steps, and so stand far more momentum.
PLAIN = replace(SCHEDULE, initial=0.0)
_NEGLIGIBLE = 1e-11  # This share of the loss's scale is not worth gaining even in float64: an error of 3e-6.

FactorPair = tuple[Floats, Floats]
"""Wᵀ (k, n) and H (k, d)."""


class NmfLoss(Alternation, Protocol):
    """A loss, with the factors that are lowering it."""

    scale: float
    """The loss's order of magnitude, such as its value at WH = 0."""
    dtype: np.dtype[np.floating]

    @property
    def factors(self) -> FactorPair:
        """As they stood after their last updates, before extrapolation."""

    @property
    def measured(self) -> FactorPair:
        """Those whose loss the last step gave."""


@dataclass(frozen=True)
class NmfDescent:
    """Where a descent ended, and the lowest loss that it had reached by each iteration."""

    factors: FactorPair
    losses: list[float]
    converged: bool

    def after(self, losses: list[float]) -> Self:
        """With an earlier stage's losses in front."""
        return replace(self, losses=losses + self.losses)


def descend(problem: NmfLoss, stop: StoppingRule, report: Report, schedule: MomentumSchedule = SCHEDULE) -> NmfDescent:
    rounding = max(float(np.finfo(problem.dtype).eps), _NEGLIGIBLE) * problem.scale
    losses: list[float] = []
    for loss in extrapolated_steps(problem, schedule, stop.max_iterations):
        losses.append(min([loss, *losses[-1:]]))
        report(len(losses) / (len(losses) + 3 * stop.window), "factorizing", losses[-1])
        if stop.is_met(losses, problem.scale, rounding):
            return NmfDescent(problem.factors, losses, converged=True)
    return NmfDescent(problem.factors, losses, converged=False)
