"""The default solver: search and refine in a small embedding, then descend on the rows themselves."""

from dataclasses import replace

import numpy as np

from facetry.core.archetypes.embedding import axes_for, compacted, embedded
from facetry.core.archetypes.problem import Hull, HullFit, PointCloud, assign
from facetry.core.archetypes.robust import REWEIGHTINGS, reweighted
from facetry.core.archetypes.search import first_descent, search
from facetry.core.archetypes.working_set import furthest, refine
from facetry.core.descent import StoppingRule
from facetry.core.types import Indices, Report, within

_EMBEDDED_ROWS = 4000  # For each archetype. Of further rows only the extremes matter.
EMBEDDED_VALUES = (2**22, 2**24)  # The bounds on the embedding's size, as it stays in memory.
_EXTREMES = 256  # The furthest of the other rows along each archetype's negative gradient, which join the sample.
_WORKING_ROWS = (500, 2000)  # For each archetype: in the first working set, which moves them far, and in later ones.
_LOW_RANK = 16  # Lower ranks get the working sets of this one, as smaller sets are too noisy.
_REFINE = StoppingRule(window=3, tolerance=3e-4, max_iterations=100)  # Steps in the embedding are cheap.
_ON_ROWS = StoppingRule(window=1, tolerance=5e-4, max_iterations=30)  # These read the rows in full, so each must gain.


def solve(data: PointCloud, rank: int, robust: bool, rng: np.random.Generator, report: Report) -> HullFit:
    """Archetypes of all the rows. A loss is an estimate wherever it is that of a sample."""
    report(0, "embedding")
    exact = PointCloud.of(compacted(data.rows), data.weights)
    n, d = exact.rows.shape
    axes = axes_for(rank, d)
    most = max(int(np.clip(_EMBEDDED_ROWS * rank * axes, *EMBEDDED_VALUES)) // axes, rank)
    chosen: Indices = np.arange(n) if n <= most else np.sort(rng.choice(n, most, replace=False))
    sample = PointCloud.of(exact.rows.select(chosen), exact.weights[chosen] * n / len(chosen))
    cloud = embedded(sample, axes, rng)
    is_whole = n <= most and axes == d

    stages = [search(cloud, rank, rng, within(report, 0.25, 0.5))]
    sizes = [size * max(rank, _LOW_RANK) for size in _WORKING_ROWS]
    for part in range(parts := REWEIGHTINGS if robust else 1):
        hull = stages[-1].hull
        weighted = reweighted(cloud, hull) if robust else cloud
        share = within(within(report, 0.5, 0.7), part / parts, (part + 1) / parts)
        stages.append(refine(weighted, hull, sizes, _REFINE, rng, share, exact=is_whole))
    hull = stages[-1].hull.reindexed(sample, np.arange(len(chosen)))

    if len(chosen) < n:
        report(0.7, "finding extremes")
        sample, hull, chosen = _with_extremes(exact, sample, hull, chosen)
    if not is_whole:
        weighted = reweighted(sample, hull) if robust else sample
        stages.append(refine(weighted, hull, [len(sample)], _ON_ROWS, rng, within(report, 0.8, 1)))
        hull = stages[-1].hull
    losses = [loss for stage in stages for loss in stage.losses]
    return replace(stages[-1], hull=hull.reindexed(exact, chosen), losses=losses, hull_points=stages[0].hull_points)


def _with_extremes(
    data: PointCloud, sample: PointCloud, hull: Hull, chosen: Indices
) -> tuple[PointCloud, Hull, Indices]:
    """Add the extremes of all the rows to the sample of the `chosen` ones. Each stands for itself alone."""
    coefficients = np.zeros((len(sample), len(hull.mixtures)), np.float32)
    found = assign(sample, hull.archetypes, hull.off_subspace, coefficients)
    extremes = furthest(data.rows, found.neg_gradient, _EXTREMES)
    joined = np.union1d(chosen, extremes)
    wider = PointCloud.of(data.rows.select(joined), data.weights[joined] * len(data) / len(chosen))
    wider.weights[np.searchsorted(joined, extremes)] = data.weights[extremes]
    return wider, hull.reindexed(wider, np.searchsorted(joined, chosen)), joined


def solve_roughly(data: PointCloud, rank: int, robust: bool, rng: np.random.Generator, report: Report) -> HullFit:
    """One short descent, which is enough to compare ranks."""
    descent = first_descent(embedded(data, axes_for(rank, data.rows.shape[1]), rng), rank, rng)
    return HullFit(descent.hull, descent.losses, converged=False)
