"""Descend on a few of many rows: those outside the hull for the loss, and the furthest ones for the mixtures."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from facetry.core.archetypes.descent import HullDescent
from facetry.core.archetypes.problem import Hull, HullFit, PointCloud, assign
from facetry.core.archetypes.sweeps import SweepAssigner
from facetry.core.descent import StoppingRule
from facetry.core.lengths import energies
from facetry.core.parallel import parallel_map
from facetry.core.samples import Samples
from facetry.core.sparse_rows import Block, transposed_product
from facetry.core.types import Floats, Indices, Mask, Report

_INSIDE = 1e-3  # Rows with less than this share of the mean error add next to nothing, and count as inside the hull.
_MAX_SHARE = 0.7  # A sample that would keep more than this share of the rows saves too little to be worth its noise.
_ERROR_DECAY = 0.25  # A row that has come inside the hull keeps this share of its error a round, so that it stays in.
_SETTLED_STEPS = 25  # Rounds end once the largest sample gains no more than this many steps at the stopping tolerance.
_MAX_ROUNDS = 8  # Bounds the passes over all rows, of which each round makes two.
_CANDIDATE_VALUES = 2**20  # The values of all the rows that the archetypes may newly mix in a round, to stay in cache.
_MIN_CANDIDATES = 8  # For each archetype: as many as may join it in one step.
_MAX_CANDIDATES = 96  # Rows further in seldom join it within a round.


def outside(errors: Floats) -> Mask:
    """The rows that the hull does not hold: Bauckhage and Thurau's working set."""
    return np.asarray(errors > _INSIDE * errors.mean())


def importance_sample(
    cloud: PointCloud, errors: Floats, size: int, rng: np.random.Generator, certain: Indices | None = None
) -> tuple[PointCloud, Indices]:
    """About `size` rows from outside the hull, weighted to estimate the whole loss, and their indices.

    Rows inside the hull are left out even when there is room: with their coefficients fixed, they hold it back.
    """
    probabilities = outside(errors).astype(np.float64)
    if size < _MAX_SHARE * probabilities.sum():
        probabilities *= cloud.weights * errors
        probabilities = np.minimum(size * probabilities / probabilities.sum(), 1)
    if certain is not None:
        probabilities[certain] = 1
    if probabilities.mean() > _MAX_SHARE or not probabilities.any():
        return cloud, np.arange(len(cloud))
    kept = np.flatnonzero(rng.random(len(cloud)) < probabilities)
    return PointCloud(cloud.rows.select(kept), cloud.weights[kept] / probabilities[kept], cloud.discarded[kept]), kept


def furthest(rows: Samples, directions: Floats, count: int) -> Indices:
    """The rows that are among the `count` furthest along any of the `directions`, or from the origin."""
    if len(rows) <= count:
        return np.arange(len(rows))
    directions = directions.astype(np.float32)
    extents = np.empty((len(directions) + 1, len(rows)), np.float32)

    def measure(part: slice, block: Block) -> None:
        extents[:-1, part] = transposed_product(block, directions)
        extents[-1, part] = energies(block)

    rows.approximated().map_products(measure)
    if count == 1:
        return np.unique(extents.argmax(axis=1))
    return np.unique(parallel_map(lambda along: np.argpartition(along, -count)[-count:].copy(), extents))


def refine(
    cloud: PointCloud,
    hull: Hull,
    sizes: Sequence[int],
    stop: StoppingRule,
    rng: np.random.Generator,
    report: Report,
    *,
    exact: bool = True,
) -> HullFit:
    """Descend in rounds, each on a new working set and pool. The sets take these `sizes`, and then keep the last.

    Steps that need not be `exact` are taken by sweeps, which hold a copy of the working set.
    """
    k, d = len(hull.mixtures), cloud.rows.shape[1]
    candidates = int(np.clip(_CANDIDATE_VALUES // (k * d), _MIN_CANDIDATES, _MAX_CANDIDATES))
    coefficients = np.zeros((len(cloud), k), np.float32)
    errors = np.zeros(len(cloud))
    visited: list[tuple[float, Indices, Floats]] = []  # Without the points, which are most of a fit's memory.
    losses: list[float] = []
    settled = _SETTLED_STEPS * stop.tolerance / stop.window
    converged = False
    for index in range(_MAX_ROUNDS):
        start = hull.archetypes, hull.off_subspace
        found = assign(cloud, *start, coefficients)
        visited.append((found.loss, hull.support, hull.mixtures[:, hull.used]))
        if converged and found.loss <= (1 + settled) * visited[-2][0]:
            break
        report(1 - 0.5**index, "refining", found.loss)
        size = sizes[min(index, len(sizes) - 1)]
        errors = np.maximum(_ERROR_DECAY * errors, found.errors)
        hull = hull.with_candidates(cloud, furthest(cloud.rows, found.neg_gradient, candidates))
        sample, kept = importance_sample(cloud, errors, size, rng, hull.support)
        sweeps = None if exact else SweepAssigner(sample)
        if sample is cloud:
            descent = HullDescent(cloud, hull, coefficients, found, sweeps).run(stop)
        else:
            descent = HullDescent(sample, hull, coefficients[kept], sweeps=sweeps).run(stop)
        hull = descent.hull
        gain = descent.losses[0] - descent.loss
        losses += [loss * found.loss / (descent.losses[0] or 1) for loss in descent.losses]
        converged = gain <= settled * found.loss and (size == sizes[-1] or sample is cloud)
        # The hull may have let go of rows that were left out, such as many copies of an archetype. Unless a bound
        # rules that out, the next round's first pass must confirm the end.
        if converged and (sample is cloud or found.loss_at(hull, *start) <= (1 + settled) * found.loss):
            visited.append((found.loss - gain, hull.support, hull.mixtures[:, hull.used]))
            break
    # A round may lose on the rows that it did not see.
    _, support, mixtures = min(visited, key=lambda each: each[0])
    del hull, descent
    return HullFit(Hull.of(cloud, support, mixtures), losses, converged, working_set=int(outside(found.errors).sum()))


class _OpenDescent(HullDescent):
    """A descent in which any row may join an archetype, as each step renews the pool."""

    def __init__(self, cloud: PointCloud, hull: Hull, report: Report) -> None:
        super().__init__(cloud, hull, np.zeros((len(cloud), len(hull.mixtures)), np.float32))
        self._report = report

    def step(self, momentum: float) -> float:
        self._report(1 - 0.97 ** len(self.losses), "refining", self.loss)
        candidates = furthest(self.cloud.rows, self.assignment.neg_gradient, _MIN_CANDIDATES)
        self.hull = self.hull.with_candidates(self.cloud, candidates)
        return super().step(momentum)


def settle(cloud: PointCloud, fit: HullFit, stop: StoppingRule, report: Report) -> HullFit:
    """Go on from a fit, on every row, under a caller's rule. The losses are those of these steps alone."""
    descent = _OpenDescent(cloud, fit.hull, report).run(stop)
    converged = descent.stalled or stop.is_met(descent.losses)
    return replace(fit, hull=descent.hull, losses=descent.losses[-stop.max_iterations :], converged=converged)
