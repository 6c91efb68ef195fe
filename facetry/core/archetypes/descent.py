"""Alternate the steps for A and for B, with the archetypes extrapolated."""

from functools import partial

import numpy as np

from facetry.core.archetypes.problem import Assignment, Hull, PointCloud, assign
from facetry.core.archetypes.sweeps import SweepAssigner
from facetry.core.descent import Iterate, MomentumSchedule, StoppingRule, extrapolated_steps
from facetry.core.types import Floats

_SCHEDULE = MomentumSchedule(initial=0.7, growth=1.1, decay=0.5)  # Quick to adapt, as descents are short.
_CATCH_UP_STEPS = 10  # A descent gives up if this many steps at its present pace would not reach the loss to beat.


class HullDescent:
    """An `Alternation` from a `hull` and from `coefficients` (n, k), which change in place.

    It keeps only the steps that gain, so its `losses` fall. `assignment` is the last step's or, at first, the start's.
    With `sweeps`, the steps for the coefficients are approximate.
    """

    def __init__(
        self,
        cloud: PointCloud,
        hull: Hull,
        coefficients: Floats,
        assignment: Assignment | None = None,
        sweeps: SweepAssigner | None = None,
    ) -> None:
        self.cloud, self.hull, self.coefficients = cloud, hull, coefficients
        self.sweeps = sweeps
        self._assign = sweeps or partial(assign, cloud)
        self.assignment = assignment or self._assign(hull.archetypes, hull.off_subspace, coefficients)
        self.losses = [self.assignment.loss]
        self._archetypes = Iterate(hull.archetypes)
        self.stalled = False

    @property
    def loss(self) -> float:
        return self.losses[-1]

    def run(self, stop: StoppingRule, to_beat: float = np.inf) -> "HullDescent":
        for _ in extrapolated_steps(self, _SCHEDULE, stop.max_iterations):
            if self.stalled or stop.is_met(self.losses):
                break
            if len(self.losses) > stop.window:
                pace = (self.losses[-1 - stop.window] - self.loss) / stop.window
                if self.loss - _CATCH_UP_STEPS * pace > to_beat:
                    break
        return self

    def step(self, momentum: float) -> float:
        hull, start = self.hull, self._archetypes.extrapolated
        if len(self.losses) > 1:
            self.assignment = self._assign(start, hull.off_subspace, self.coefficients)
        hessian, neg_gradient = self.assignment.hessian, self.assignment.neg_gradient
        moved = hull.moved(hessian, neg_gradient + hessian @ (start - hull.archetypes))
        loss = self.assignment.loss_at(moved, start, hull.off_subspace)
        if loss < self.loss:
            self.hull = moved
            self.losses.append(loss)
            self._archetypes.advance(moved.archetypes, momentum)
        else:
            self.stalled = not self._archetypes.is_extrapolated
        return loss

    def restart(self) -> None:
        self._archetypes.restart()
