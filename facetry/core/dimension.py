"""Intrinsic dimension from the growth of geodesic minimal spanning trees (Costa and Hero, 2004).

Among p points of an m-dimensional manifold, a spanning tree's typical edge shrinks as p^(−1/m). Trees over random
subsets give that slope, with distances measured along the graph of nearest neighbours.
"""

from dataclasses import dataclass

import numba
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist, pdist, squareform

from facetry.core.neighbours import Index
from facetry.core.parallel import parallel_map
from facetry.core.samples import Samples
from facetry.core.sketch import Sketch, largest_eigenpairs, sketch, subset
from facetry.core.statistics import statistics
from facetry.core.types import Floats, Indices
from facetry.kernels import const, kernel, subroutine

FEWEST_ROWS = 12
"""Distinct rows, below which a quarter of them make no tree to speak of."""
MOST_ROWS = 4000
"""The estimate of a subset this large differs from the whole's by less than its spread."""

_DIRECTIONS = 64  # Distances in so many principal directions are as good as exact, for any measurable dimension.
_BASIS_VALUES = 2**24  # Of wide rows, about this many values are read to learn those directions.
_NEIGHBOURS = 16
_KEPT_NEIGHBOURS = 4  # Of each point's, in a subset. Among fewer, paths zigzag, which lowers the estimate.
_RESOLUTION = 1e-5  # Lengths below this share of the data's are rounding.
_TRIALS = 8
_MAX_FALL = 0.05  # Noise and ties raise the estimate, so points are thinned while that lowers it by more than this.
_MAX_RISE = 0.15  # Near duplicates lower it, so they are also thinned while that raises it by more than this.
_MIN_THINNED = 32
_ABOVE_NOISE = 3  # Noise lengthens an edge by a twentieth where the edge is this many times as long.
_PROBES = 64  # The points on which that is measured.
# Ever more points lie near a boundary as m grows, so m reads low by about (m / this)² of itself. It was fitted to
# cubes, spheres and Gaussians of 2 to 24 dimensions.
_BOUNDARY = 28
_FLOOR_WIDTH = 8  # A floor of white noise spans at least this many directions.
_FLOOR_SLACK = 1.3  # Its largest squared singular value may be this many times the theoretical one.
_ISOMAP_ROWS = 300  # Isomap needs every distance, so it chooses its neighbourhood on few points.
_ISOMAP_NEIGHBOURS = range(4, 21, 2)


@dataclass(frozen=True)
class DimensionEstimate:
    """The estimate, its standard deviation over resamplings, and the distinct rows and the neighbours behind it.

    Fewer than FEWEST_ROWS distinct rows are isolated points, whose dimension is 0.
    """

    value: float
    spread: float
    rows: int
    neighbours: int


def dimension(samples: Samples, *, paper: bool = False, seed: int = 0) -> DimensionEstimate:
    """`paper` chooses the neighbourhood by Isomap's residual variance, and leaves the boundary's bias in."""
    rng = np.random.default_rng(seed)
    samples = subset(samples, MOST_ROWS, rng)
    stats = statistics(samples)
    distinct = np.sort(np.unique(stats.fingerprints, return_index=True)[1])
    if len(distinct) < FEWEST_ROWS or not stats.variance:
        return DimensionEstimate(0.0, 0.0, len(distinct), 0)
    centred = samples.select(distinct).standardized(stats.moments.mean, 1 / stats.moments.deviation)
    svd = sketch(centred, _DIRECTIONS, basis_rows=max(_BASIS_VALUES // centred.shape[1], 4 * _DIRECTIONS), seed=seed)
    spanned = int((svd.values > _RESOLUTION * svd.values[0]).sum())
    rank = signal_rank(svd)
    points = rng.permutation(svd.scores[:, : min(rank or spanned, spanned)])
    folds = _folds_above_noise(points, svd) if rank else 1

    neighbours = _NEIGHBOURS
    slopes = _stable_slopes(points, folds, neighbours, rng)
    if paper:
        neighbours = _isomap_neighbours(points[:_ISOMAP_ROWS], max(1, round(_dimension_of(slopes))))
        slopes = _stable_slopes(points, folds, neighbours, rng)
    estimate = _dimension_of(slopes)
    unbiased = estimate if paper else estimate * (1 + (estimate / _BOUNDARY) ** 2)
    value = float(min(unbiased, points.shape[1]))
    return DimensionEstimate(
        value, value * estimate * float(slopes.std(ddof=1)), len(points), min(neighbours, len(points) - 1)
    )


def signal_rank(svd: Sketch) -> int | None:
    """How many directions stand above a floor of white noise, if the rest of the spectrum is such a floor.

    Noise of deviation σ has no singular value much above σ(√n + √d).
    """
    n, d = len(svd.scores), svd.basis.shape[1]
    squares = svd.values[: max(0, min(n, d) - _FLOOR_WIDTH + 1)] ** 2
    ranks = np.arange(len(squares))
    noise = (svd.energies.sum() - np.cumsum(squares) + squares) / ((n - ranks) * (d - ranks))
    floor = np.flatnonzero(squares <= _FLOOR_SLACK * noise * (np.sqrt(n - ranks) + np.sqrt(d - ranks)) ** 2)
    return int(floor[0]) if len(floor) else None


def _folds_above_noise(points: Floats, svd: Sketch) -> int:
    """Into how many folds to split the points, so that neighbours lie further apart than the noise that is left."""
    n, kept = points.shape
    d = svd.basis.shape[1]
    variance = (svd.energies.sum() - np.sum(svd.values[:kept] ** 2)) / ((n - kept) * (d - kept))
    folds = 1
    while n // folds >= 2 * _PROBES:
        squares = cdist(points[:_PROBES], points[: n // folds], "sqeuclidean")
        if np.median(np.partition(squares, 1)[:, 1]) > _ABOVE_NOISE**2 * 2 * kept * variance:
            break
        folds *= 2
    return folds


def _stable_slopes(points: Floats, folds: int, neighbours: int, rng: np.random.Generator) -> Floats:
    """The slopes at the finest scale that agrees with the next coarser one."""
    fine = _slopes(points, folds, neighbours, rng)
    folds *= 2
    allowed = _MAX_FALL
    while len(points) // folds >= _MIN_THINNED:
        coarse = _slopes(points, folds, neighbours, rng)
        # Thinning also brings boundaries nearer, and the trials have an error of their own.
        slack = _dimension_of(coarse) * (coarse.std() / np.sqrt(_TRIALS) + 0.1 / _BOUNDARY)
        fall = 1 - _dimension_of(coarse) / _dimension_of(fine)
        if -_MAX_RISE < fall < allowed + slack and _dimension_of(fine) < _DIRECTIONS:
            break
        # Once the estimate has moved, thinning goes on for as long as it falls at all.
        fine = coarse
        folds *= 2
        allowed = 0
    return fine


def _slopes(points: Floats, folds: int, neighbours: int, rng: np.random.Generator) -> Floats:
    """1/m for each trial, from the trees over a fold of the points and over a random share of that fold."""
    graphs = [_graph(points[fold::folds], neighbours) for fold in range(min(folds, _TRIALS))]
    size = len(points) // folds
    fewer = round(size * min(_KEPT_NEIGHBOURS / neighbours, 0.75))
    trials = [(trial % len(graphs), rng.choice(size, fewer, replace=False)) for trial in range(_TRIALS)]
    whole = parallel_map(lambda graph: _log_edge(*graph, np.arange(size)), graphs)
    growth = parallel_map(lambda trial: _log_edge(*graphs[trial[0]], trial[1]) - whole[trial[0]], trials)
    return np.asarray(np.array(growth) / np.log(size / fewer))


def _dimension_of(slopes: Floats) -> float:
    """Where distances tie, a tree's edges do not grow at all."""
    return 1 / max(float(slopes.mean()), 1 / _DIRECTIONS)


def _graph(points: Floats, neighbours: int) -> tuple[Indices, Floats]:
    keys = np.arange(len(points), dtype=np.uint64)
    return Index(points, keys).nearest(points, min(neighbours, len(points) - 1), keys)


def _log_edge(neighbours: Indices, lengths: Floats, members: Indices) -> float:
    """The mean logarithm of the tree's edges. Pieces of the graph that do not connect each have a tree of their own."""
    edges = _tree_edges(neighbours, lengths, members)
    return float(np.log(np.maximum(edges, _RESOLUTION)).sum() / max(len(edges), 1))


def _isomap_neighbours(points: Floats, axes: int) -> int:
    """The neighbourhood whose geodesics are best kept by a flat embedding (Samko, Marshall and Rosin, 2006)."""
    n = len(points)
    neighbours, lengths = _graph(points, _ISOMAP_NEIGHBOURS[-1])

    def residual_variance(count: int) -> float:
        ends = np.repeat(np.arange(n), count), neighbours[:, :count].ravel()
        geodesics = shortest_path(csr_array((lengths[:, :count].ravel(), ends), (n, n)), "D", directed=False)
        if np.isinf(geodesics).any():
            return np.inf
        squares = geodesics**2 - np.mean(geodesics**2, axis=0)
        products = (squares.mean(axis=1, keepdims=True) - squares) / 2
        values, vectors = largest_eigenpairs(products, min(axes, n))
        flat, curved = pdist(vectors * np.sqrt(values.clip(0))), squareform(geodesics, checks=False)
        flat, curved = flat - flat.mean(), curved - curved.mean()
        return float(1 - (flat @ curved) ** 2 / ((flat @ flat) * (curved @ curved) or 1))

    # Largest first, so that it wins if no graph connects.
    counts = [count for count in reversed(_ISOMAP_NEIGHBOURS) if count < n]
    return counts[int(np.argmin(parallel_map(residual_variance, counts)))]


_ROWS = const(numba.int64[::1])


@kernel((const(numba.int64[:, ::1]), const(numba.float64[:, ::1]), _ROWS))
def _tree_edges(neighbours: Indices, lengths: Floats, members: Indices) -> Floats:
    """The edge lengths of the members' minimal spanning forest, under the graph's shortest paths.

    `neighbours` and `lengths` are (n, k), and `members` (m,) are among the n points.

    Only paths between members whose Voronoi cells touch can be in it (Mehlhorn, 1988). Borůvka's rounds choose them.
    """
    n, k = neighbours.shape
    # Bellman-Ford gives each point its nearest member, as its parent, and the distance to it.
    distance = np.full(n, np.inf)
    parent = np.arange(n)
    for member in members:
        distance[member] = 0
    changed = True
    while changed:
        changed = False
        for a in range(n):
            for j in range(k):
                b, length = neighbours[a, j], lengths[a, j]
                if distance[b] + length < distance[a]:
                    distance[a], parent[a], changed = distance[b] + length, parent[b], True
                elif distance[a] + length < distance[b]:
                    distance[b], parent[b], changed = distance[a] + length, parent[a], True
    # A link joins two cells. Each round drops those that have come to lie within one tree.
    starts, ends, spans = np.empty(n * k, np.int64), np.empty(n * k, np.int64), np.empty(n * k)
    links = 0
    for a in range(n):
        for j in range(k):
            b = neighbours[a, j]
            starts[links], ends[links], spans[links] = parent[a], parent[b], distance[a] + lengths[a, j] + distance[b]
            links += parent[a] != parent[b] and spans[links] < np.inf
    edges = np.empty(len(members))
    count = 0
    shortest, partner = np.empty(n), np.zeros(n, np.int64)
    while links:
        shortest.fill(np.inf)
        for link in range(links):
            here, there, span = starts[link], ends[link], spans[link]
            if span < shortest[here]:
                shortest[here], partner[here] = span, there
            if span < shortest[there]:
                shortest[there], partner[there] = span, here
        for a in members:
            here, there = _root(parent, a), _root(parent, partner[a])
            if shortest[a] < np.inf and here != there:
                parent[here] = there
                edges[count] = shortest[a]
                count += 1
        for a in members:
            parent[a] = _root(parent, a)
        before = links
        links = 0
        for link in range(before):
            starts[links], ends[links], spans[links] = parent[starts[link]], parent[ends[link]], spans[link]
            links += starts[links] != ends[links]
    return edges[:count]


@subroutine
def _root(parent: Indices, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node
