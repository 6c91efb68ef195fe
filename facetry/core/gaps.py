"""Missing values, by expectation–maximization: fill the gaps from a model, fit the filled rows, and repeat.

The filled rows' loss bounds that of the observed cells from above, and meets it once the gaps agree with the model.

Source: Kiers, "Weighted least squares fitting using ordinary least squares algorithms" (1997).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from facetry.core.descent import MomentumSchedule, StoppingRule, extrapolated_steps
from facetry.core.lengths import energies
from facetry.core.parallel import parallel_map, slices
from facetry.core.samples import BLOCK_VALUES, Samples
from facetry.core.solution import OptionsT, Solution, Solver
from facetry.core.statistics import Moments
from facetry.core.types import Array, Floats, Indices, Mask, Report, silent

_SCHEDULE = MomentumSchedule(initial=0.3, growth=1.2, decay=0.5, plain_steps=2)
_STOP = StoppingRule(window=4, tolerance=2e-3, max_iterations=300)
_ROUGH = StoppingRule(window=2, tolerance=5e-2, max_iterations=20)  # Enough to compare ranks.
_COLD_ROUNDS = 2  # The first fills are poor, so these rounds do not build on the one before.
_ROUND_ITERATIONS = 5  # Later rounds need not converge, as their gaps are about to change.
_NEGLIGIBLE = 1e-11  # This share of X's energy is not worth gaining.
_COPIED_VALUES = 2**24  # Up to this size the filled rows are a copy, which is quicker to read again.
_BATCH_VALUES = 2**20  # The values in one batch of Gram matrices, or of the components' outer products.
_ALL = slice(None)


class Fill(NamedTuple):
    """The values for X's gaps: those of `left` (n, r) @ `right` (r, d), but at least `floor`."""

    left: Floats
    right: Floats
    floor: float = -np.inf

    def extrapolated(self, previous: "Fill", momentum: float) -> "Fill":
        left = np.hstack([(1 + momentum) * self.left, -momentum * previous.left])
        return Fill(left, np.vstack([self.right, previous.right]), self.floor)


@dataclass(frozen=True, kw_only=True)
class _FilledSamples(Samples):
    """Rows whose gaps are filled as they are read. The `fill` is in stored units, with a row for each stored one."""

    fill: Fill

    @property
    def is_sparse(self) -> bool:
        return False

    def view(self, rows: slice, dtype: DTypeLike = np.float32) -> Floats:
        return self.take(rows, dtype)

    def take(self, rows: slice | Indices = _ALL, dtype: DTypeLike = np.float32, columns: slice = _ALL) -> Floats:
        block = super().take(rows, dtype, columns)
        if (gaps := np.isnan(block)).any():
            left, right, floor = self.fill
            values = np.maximum(left[self._stored_rows(rows)] @ right[:, columns], floor)
            np.copyto(block, (values - self._center[columns]) * self.scale, where=gaps)
        return block


def filled(samples: Samples, fill: Fill) -> Samples:
    """X with its gaps filled. It must not be standardized. A large X is not copied."""
    assert samples.center is None
    assert samples.scale == 1
    if samples.selection is not None:
        left = np.zeros((samples.selection.max() + 1, fill.left.shape[1]))
        left[samples.selection] = fill.left
        fill = fill._replace(left=left)
    rows = _FilledSamples(samples.parts, samples.selection, fill=fill)
    if math.prod(rows.shape) > _COPIED_VALUES:
        return rows
    return Samples.of(np.concatenate(rows.map(lambda _, block: block, rows.dtype)))


def fit_with_gaps(
    solver: Solver[OptionsT],
    fill_from: Callable[[Solution[Any]], Fill],
    samples: Samples,
    rank: int,
    options: OptionsT,
    report: Report,
    moments: Moments,
) -> tuple[Solution[Any], Fill]:
    """The `solver`'s fit of the filled rows, with a loss for each round, and the last fill.

    Its coefficients and residuals are those of the filled rows, so callers encode the observed cells again.
    """

    def solve(rows: Samples, previous: Solution[Any] | None) -> Solution[Any]:
        if previous is None:
            return solver(rows, rank, replace(options, tolerance=None, max_iterations=None), silent, None)
        return solver(rows, rank, replace(options, start=previous, max_iterations=_ROUND_ITERATIONS), silent, None)

    stop = options.stopping or (_ROUGH if options.rough else _STOP)
    rounding = _NEGLIGIBLE * moments.magnitude**2 * math.prod(samples.shape)
    problem = _Imputation(samples, Fill(np.ones((len(samples), 1)), moments.mean[None]), solve, fill_from)
    losses: list[float] = []
    for loss in extrapolated_steps(problem, _SCHEDULE, stop.max_iterations):
        losses.append(min([loss, *losses[-1:]]))
        report(1 - 0.9 ** len(losses), "filling the gaps", losses[-1])
        # Each loss has its own unit, so rounding is judged by the squared error.
        if converged := stop.is_met(losses) or problem.solution.squared_error <= rounding:
            break
    return replace(problem.solution, losses=losses, converged=converged), problem.fill


class _Imputation:
    """The `Alternation` between a fit and its `fill`."""

    solution: Solution[Any]

    def __init__(
        self,
        samples: Samples,
        fill: Fill,
        solve: Callable[[Samples, Solution[Any] | None], Solution[Any]],
        fill_from: Callable[[Solution[Any]], Fill],
    ) -> None:
        self.fill = self._extrapolated = fill
        self._samples = samples
        self._solve = solve
        self._fill_from = fill_from
        self._rounds = 0

    def step(self, momentum: float) -> float:
        """A round, which is discarded if extrapolation made it lose."""
        previous = self.solution if self._rounds >= _COLD_ROUNDS else None
        solution = self._solve(filled(self._samples, self._extrapolated), previous)
        self._rounds += 1
        if self._extrapolated is not self.fill and solution.loss > self.solution.loss:
            return solution.loss
        fill = self._fill_from(solution)
        self._extrapolated = fill.extrapolated(self.fill, momentum) if momentum else fill
        self.solution, self.fill = solution, fill
        return solution.loss

    def restart(self) -> None:
        self._extrapolated = self.fill


def encode_gaps(
    samples: Samples,
    components: Floats,
    solve: Callable[[Floats, Floats], Floats],
    coefficients: Floats,
    residuals: Floats,
) -> Indices:
    """Encode again, in place and on their observed cells, the rows whose `residuals` (n,) are NaN, and list them.

    `solve(grams, products)` gives their `coefficients` (m, k), from the matrices HHᵀ (m, k, k) and the products xHᵀ
    (m, k) of the `components` H (k, d) over each row's own cells.
    """
    incomplete = np.flatnonzero(np.isnan(residuals))
    if not len(incomplete):
        return incomplete
    components = components.astype(np.float64)
    rank, width = components.shape

    def encode(batch: slice) -> None:
        rows = incomplete[batch]
        values = samples.take(rows, np.float64)
        observed = ~np.isnan(values)
        values = np.where(observed, values, 0)
        coefficients[rows] = found = solve(_observed_grams(observed, components), values @ components.T)
        residuals[rows] = np.sqrt(energies(values - observed * (found @ components)))

    parallel_map(encode, slices(len(incomplete), max(1, min(_BATCH_VALUES // rank**2, 4 * BLOCK_VALUES // width))))
    return incomplete


def _observed_grams(observed: Mask, components: Floats) -> Floats:
    """H diag(o) Hᵀ (m, k, k) for each row o of `observed` (m, d)."""
    rank, width = components.shape
    if (observed == observed[0]).all():
        return np.repeat(((components * observed[0]) @ components.T)[None], len(observed), axis=0)
    grams: Array = np.zeros((len(observed), rank * rank))
    for strip in slices(width, max(1, _BATCH_VALUES // rank**2)):
        part = components[:, strip]
        grams += observed[:, strip].astype(np.float64) @ (part[:, None] * part).reshape(rank * rank, -1).T
    return grams.reshape(-1, rank, rank)
