"""The k-means solvers. The default makes most of its moves in a sketch of the rows, and the last few on the rows."""

import math
from dataclasses import dataclass

import numpy as np

from facetry.core.descent import StoppingRule
from facetry.core.samples import Samples
from facetry.core.sketch import count_sketch, sketch, subset
from facetry.core.solution import Solution, SolverOptions
from facetry.core.statistics import Moments, statistics
from facetry.core.types import Floats, Indices, Report, silent, within
from facetry.core.vq.codebook import Codebook, one_hot
from facetry.core.vq.hartigan import MAX_ROUNDS, HartiganClusters, means

_WIDE = 128  # Wider rows are first clustered in a few principal directions:
_SKETCH_WIDTH = 32  # this many, or twice as many where k is over twice this.
_BASIS_ROWS = 1024  # Enough rows to learn those from.
_SAMPLE_ROWS = 10_000  # The first clustering sees this many rows,
_SAMPLE_ROWS_PER_CLUSTER = 100  # or this many for each cluster. More would barely move the centres.
_SEEDING_READS = 2**18  # Seeding reads its rows once for each centre, so it takes at most this many over k.
_FREE_WORK = 2**20  # Multiply-adds that cost no more than a job's fixed overhead.
_MAX_STARTS = 4  # A problem within that work gets up to this many starts.
_SKETCH_GAIN = 1e-4  # A round in the sketch must gain this share of the loss to be followed by another.
_FULL_GAIN = 4e-4  # The same for a round over all of X, which costs more.
_SPLIT_MERGE_GAIN = 5e-3  # The same for splitting and merging, which costs several rounds.
_MAX_SPLIT_MERGES = 8  # Each moves many clusters at once, so few are needed.


@dataclass(frozen=True, kw_only=True)
class VqOptions(SolverOptions):
    def origin(self, moments: Moments) -> Floats:
        return moments.mean


def vq(
    samples: Samples, rank: int, options: SolverOptions, report: Report = silent, moments: Moments | None = None
) -> Solution[Indices]:
    """k-means: minimise Σᵢ ‖xᵢ − c(xᵢ)‖² over k = `rank` ≤ n centres (k, d), where c(x) is the one nearest to x.

    The largest cluster comes first. The coefficients are one-hot, and the solution's `details` are the labels (n,).

    Sources: Hartigan (1975) from greedy k-means++ for the default, and Lloyd (1982) from random rows for `paper`.
    """
    rng = np.random.default_rng(options.seed)
    stop = options.stopping
    if options.paper:
        centers, losses, converged = _lloyd(samples, rank, stop, rng, report)
    else:
        centers, losses, converged = _hartigan(samples, rank, stop, rng, report, moments or statistics(samples).moments)
    labels, residuals = Codebook(centers).nearest(samples)
    order = np.argsort(-np.bincount(labels, minlength=rank), kind="stable")
    labels = order.argsort()[labels]
    losses = [*(losses[:-1] if stop else losses), float(residuals @ residuals)]
    return Solution(centers[order], one_hot(labels, rank), residuals, losses, converged, labels)


def _hartigan(
    samples: Samples, k: int, stop: StoppingRule | None, rng: np.random.Generator, report: Report, moments: Moments
) -> tuple[Floats, list[float], bool]:
    """The centres, the losses, and whether they converged."""
    unit = moments.deviation or 1.0
    scaled = samples.standardized(moments.mean, 1 / unit)
    subsample = subset(scaled, max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER * k), rng)
    clusters = _first_clusters(subsample, k, rng, within(report, 0, 0.5))
    if len(subsample) < len(scaled):
        clusters = _extended(clusters, scaled, rng)
    cheap = len(samples) * samples.shape[1] * k <= _FREE_WORK
    if stop:
        converged = clusters.settle(stop, within(report, 0.5, 1), unit)
    else:
        converged = clusters.improve(0 if cheap else _FULL_GAIN, within(report, 0.5, 1), unit)
    centers = (clusters.centers * unit + moments.mean).astype(samples.dtype)
    return centers, [loss * unit**2 for loss in clusters.losses], converged


def _lloyd(
    samples: Samples, k: int, stop: StoppingRule | None, rng: np.random.Generator, report: Report
) -> tuple[Floats, list[float], bool]:
    """The same from k random rows: assign and average until no label changes."""
    centers = samples.take(rng.choice(len(samples), k, replace=False), samples.dtype)
    previous = np.full(len(samples), -1)
    losses: list[float] = []
    rounds = stop.max_iterations if stop else MAX_ROUNDS
    for step in range(rounds):
        labels, residuals = Codebook(centers).nearest(samples)
        if np.array_equal(labels, previous) or (stop and losses and stop.is_met(losses)):
            return centers, losses, True
        losses.append(float(residuals @ residuals))
        report(step / rounds, "clustering", losses[-1])
        averages, counts = means(samples, labels, k)
        centers = np.where(counts[:, None], averages, centers).astype(centers.dtype)
        previous = labels
    return centers, losses, False


def _first_clusters(samples: Samples, k: int, rng: np.random.Generator, report: Report) -> HartiganClusters:
    """The best of a few k-means++ starts, improved in a sketch if the rows are wide."""
    if samples.shape[1] <= _WIDE:
        return _best_start(Samples.of(samples.take(dtype=samples.dtype)), k, rng, report)
    width = _SKETCH_WIDTH if k <= 2 * _SKETCH_WIDTH else 2 * _SKETCH_WIDTH
    compressed = count_sketch(samples, min(k, width), rng)
    found = sketch(compressed, width, basis_rows=_BASIS_ROWS, seed=int(rng.integers(2**32)))
    narrow = _best_start(Samples.of(found.scores), k, rng, report)
    clusters = HartiganClusters(samples, narrow.labels, k)
    discarded = max(found.discarded_energy, 0)
    clusters.losses = [loss + discarded for loss in narrow.losses]
    return clusters


def _best_start(samples: Samples, k: int, rng: np.random.Generator, report: Report) -> HartiganClusters:
    starts = []
    for _ in range(min(max(_FREE_WORK // (math.prod(samples.shape) * k), 1), _MAX_STARTS)):
        rows = subset(samples, max(_SEEDING_READS // k, 4 * k), rng).take(dtype=samples.dtype)
        seeds = _kmeans_plus_plus(rows, k, rng)
        starts.append(HartiganClusters(samples, Codebook(seeds).nearest(samples)[0], k))
        starts[-1].improve(_SKETCH_GAIN, report)
    best = min(starts, key=lambda clusters: clusters.losses[-1])
    for _ in range(_MAX_SPLIT_MERGES):
        if (trial := best.split_and_merge()) is None:
            break
        trial.improve(_SKETCH_GAIN, report)
        before, after = best.losses[-1], trial.losses[-1]
        if after < before:
            trial.losses = [*best.losses, after]
            best = trial
        if after >= (1 - _SPLIT_MERGE_GAIN) * before:
            break
    return best


def _extended(clusters: HartiganClusters, samples: Samples, rng: np.random.Generator) -> HartiganClusters:
    """A sample's clusters, carried to all the rows. If the sample lacked some far rows, it is tried with them."""
    k = len(clusters.centers)
    labels, residuals = Codebook(clusters.centers.astype(samples.dtype)).nearest(samples)
    far = np.argpartition(residuals, -k)[-k:]
    if residuals[far] @ residuals[far] > residuals @ residuals / _SAMPLE_ROWS_PER_CLUSTER:
        rows = np.union1d(far, rng.choice(len(samples), len(clusters.samples), replace=False))
        centers = _first_clusters(samples.select(rows), k, rng, silent).centers
        other_labels, others = Codebook(centers.astype(samples.dtype)).nearest(samples)
        labels = other_labels if others @ others < residuals @ residuals else labels
    return HartiganClusters(samples, labels, k)


def _kmeans_plus_plus(points: Floats, k: int, rng: np.random.Generator) -> Floats:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007): of a few rows drawn by squared distance, take the best."""
    energies = np.vecdot(points, points)
    ones = np.ones(len(points), points.dtype)
    # ‖a − b‖² = (−2a, ‖a‖², 1) · (b, 1, ‖b‖²)
    left, right = np.column_stack([-2 * points, energies, ones]), np.vstack([points.T, ones, energies])
    chosen = [int(rng.integers(len(points)))]
    squares = left[chosen[0]] @ right
    for draws in rng.random((k - 1, 2 + int(math.log(k)))):
        totals = np.maximum(squares, 0).cumsum(dtype=np.float64)
        candidates = totals.searchsorted(draws * totals[-1])
        trials = np.minimum(left[candidates] @ right, squares)
        best = (trials @ ones).argmin()
        squares = trials[best]
        chosen.append(candidates[best])
    return points[chosen]
