"""Local search on a coreset: start from the furthest rows, descend, and swap the least useful archetypes."""

from dataclasses import replace
from functools import partial

import numpy as np

from facetry.core.archetypes.descent import HullDescent
from facetry.core.archetypes.problem import Hull, HullFit, PointCloud, assign
from facetry.core.archetypes.sweeps import SweepAssigner
from facetry.core.archetypes.working_set import furthest, importance_sample
from facetry.core.descent import StoppingRule
from facetry.core.parallel import parallel_map
from facetry.core.samples import Samples
from facetry.core.simplex import simplex_weights
from facetry.core.types import Floats, Indices, Report

_CAREFUL = StoppingRule(window=3, tolerance=6e-4, max_iterations=100)  # Close enough to compare local minima.
_ROUGH = StoppingRule(window=3, tolerance=6e-3, max_iterations=15)  # Only shows where the extremes lie.
_FIRST_BATCH = 128  # The rows whose errors are renewed first when the hull has grown. Fewer would cost as much.
_PILOT_ROWS = 1000  # Enough rows for a rough hull.
_ROWS_PER_ARCHETYPE = 100  # A smaller coreset ranks local minima by its own noise.
_SAMPLE_ROWS = (2500, 5000)  # The bounds of its size.
_ROWS_PER_PROBE = 32  # A probe finds the furthest row along one residual. More rows have more extremes to find.
_PROBES = (512, 1536)  # The bounds of their number.
_GRADIENT_EXTREMES = 24  # The furthest rows along each archetype's negative gradient, which it will move towards.
_SWAPS_AT_ONCE = 2  # It is not the number of cores, so that every machine searches alike.
_CANDIDATES = 16  # Rows drawn for each swap. Scoring one costs far less than the descent that tries the best.
_MIN_GAIN = 2e-3  # A round of swaps that gains less than this share of the loss has failed.
_PATIENCE = (2, 5)  # The bounds on the failures in a row that end the search.


def furthest_first(cloud: PointCloud, rank: int, rng: np.random.Generator) -> tuple[Hull, Floats]:
    """A random row and then, one by one, the rows furthest from the hull so far; and first coefficients (n, k)."""
    points = cloud.rows.take()
    chosen = [rng.integers(len(cloud))]
    coefficients = np.zeros((len(cloud), rank), np.float32)
    errors = np.full(len(cloud), np.inf)
    for size in range(1, rank):
        errors[chosen[-1]] = -1
        # Errors only fall as the hull grows, so a row needs a new one only while its old one is the largest.
        stale = np.argsort(-errors)[: len(cloud) - size]
        batch = _FIRST_BATCH
        largest = -1.0
        while len(stale) and errors[stale[0]] > largest:
            rows, stale = stale[:batch], stale[batch:]
            batch *= 2
            renewed = PointCloud.of(Samples.of(points[rows]))
            weights = coefficients[rows, :size]
            errors[rows] = assign(renewed, points[chosen], cloud.discarded[chosen], weights).errors
            coefficients[rows, :size] = weights
            largest = max(largest, errors[rows].max())
        chosen.append(errors.argmax())
    mixtures = np.zeros((rank, len(cloud)))
    mixtures[np.arange(rank), chosen] = 1
    return Hull(mixtures, np.arange(len(cloud)), points, cloud.discarded), coefficients


def first_descent(cloud: PointCloud, rank: int, rng: np.random.Generator, stop: StoppingRule = _ROUGH) -> HullDescent:
    return HullDescent(cloud, *furthest_first(cloud, rank, rng), sweeps=SweepAssigner(cloud)).run(stop)


def search(cloud: PointCloud, rank: int, rng: np.random.Generator, report: Report) -> HullFit:
    """Archetypes near a good local minimum."""
    sample, kept, extremes = _coreset(cloud, rank, rng)
    best = first_descent(sample, rank, rng, _CAREFUL)
    # The search costs the same at any size, so larger fits can afford more of it.
    patience = int(np.clip(np.log2(len(cloud) / _PILOT_ROWS), *_PATIENCE))
    losses = best.losses
    failures = 0
    for attempt in range(2 * patience):
        report(attempt / (2 * patience), "searching", best.loss)
        errors = sample.weights * best.assignment.errors
        if failures == patience or not errors.any():
            break
        leaving = np.resize(np.roll(_by_removal_cost(best), -failures * _SWAPS_AT_ONCE), _SWAPS_AT_ONCE)
        entering = rng.choice(len(sample), (_SWAPS_AT_ONCE, _CANDIDATES), p=errors / errors.sum())
        trials = parallel_map(partial(_swap, sample, best), zip(leaving, entering, strict=True))
        winner = min(best, *trials, key=lambda descent: descent.loss)
        failures = 0 if winner.loss < (1 - _MIN_GAIN) * best.loss else failures + 1
        best = winner
        losses = [*losses, winner.loss]
    return HullFit(best.hull.reindexed(cloud, kept), losses, converged=False, hull_points=extremes)


def _coreset(cloud: PointCloud, rank: int, rng: np.random.Generator) -> tuple[PointCloud, Indices, int]:
    """A weighted sample with nearly the whole cloud's best archetypes, its indices, and its count of extremes.

    A random sample lacks the extremes that archetypes are made of, and ranks local minima wrongly. So a rough hull
    is fitted first, and the sample takes in the rows that lie furthest along its residuals.
    """
    size = max(int(np.clip(_ROWS_PER_ARCHETYPE * rank, *_SAMPLE_ROWS)), 2 * rank)
    if len(cloud) <= size + _PILOT_ROWS:
        return cloud, np.arange(len(cloud)), 0
    energies = np.concatenate(cloud.rows.map(lambda _, block: np.vecdot(block, block)))
    pilot_rows, _ = importance_sample(cloud, energies, _PILOT_ROWS, rng)
    rough = first_descent(pilot_rows, min(rank, len(pilot_rows)), rng).hull
    coefficients = np.zeros((len(cloud), len(rough.mixtures)), np.float32)
    found = assign(cloud, rough.archetypes, rough.off_subspace, coefficients)
    outer = np.sort(np.argsort(found.errors)[-2 * size :])
    probes = rng.choice(outer, int(np.clip(len(cloud) // _ROWS_PER_PROBE, *_PROBES)), replace=False)
    residuals = cloud.rows.take(probes) - coefficients[probes] @ rough.archetypes
    extremes = outer[furthest(cloud.rows.select(outer), residuals, 1)]
    extremes = np.union1d(extremes, furthest(cloud.rows, found.neg_gradient, _GRADIENT_EXTREMES))
    # Even where the rough hull holds nearly every row, each archetype needs one to start from.
    extra = rng.choice(outer, rank, replace=False)
    return *importance_sample(cloud, found.errors, size, rng, np.append(extremes, extra)), len(extremes)


def _by_removal_cost(descent: HullDescent) -> Indices:
    """The archetypes by the loss of replacing each with its nearest mixture of the others, least first."""
    archetypes = descent.hull.archetypes
    gram = archetypes @ archetypes.T + np.diag(descent.hull.off_subspace)
    identity = np.eye(len(archetypes))
    # No slope within the hull is as steep as this penalty, so no archetype is replaced by itself.
    gaps = simplex_weights(gram, gram - 8 * gram.trace() * identity) - identity
    return np.argsort(np.vecdot(gaps @ gram, gaps) * descent.assignment.hessian.diagonal())


def _swap(cloud: PointCloud, best: HullDescent, swap: tuple[int, Indices]) -> HullDescent:
    """Descend after replacing an archetype with the most promising of some rows."""
    archetype, rows = swap
    # What each row of the cloud would gain by moving from its nearest point of the hull towards the candidate.
    points = best.hull.points
    nearest = best.coefficients @ best.hull.archetypes.astype(np.float32)
    residuals = points - nearest
    candidates = points[rows]
    along = residuals @ candidates.T - np.vecdot(residuals, nearest)[:, None]
    lengths = np.vecdot(nearest, nearest)[:, None] - 2 * nearest @ candidates.T + np.vecdot(candidates, candidates)
    gains = cloud.weights @ (along.clip(0) ** 2 / np.maximum(lengths, along).clip(np.finfo(np.float32).tiny))
    mixtures = best.hull.mixtures.copy()
    mixtures[archetype] = np.eye(1, len(cloud), rows[gains.argmax()])
    hull = replace(best.hull, mixtures=mixtures)
    return HullDescent(cloud, hull, best.coefficients.copy(), sweeps=best.sweeps).run(_CAREFUL, best.loss)
