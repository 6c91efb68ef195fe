"""Nearest neighbours among points of any width: exact by matrix products, or among many by an inverted-file index."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numba
import numpy as np

from facetry.core.parallel import parallel_map, slices
from facetry.core.samples import Samples
from facetry.core.statistics import identify
from facetry.core.types import Floats, Indices
from facetry.kernels import const, kernel

# More than the strays of one kind that a collection is likely to hold, so that their lists reach past each other.
NEIGHBOURS = 40
# Up to here, comparing every pair takes no longer than building and searching an index.
EXACT_POINTS = 30_000
# A block of products of this shape stays in a core's cache.
_QUERIES, _POINTS = 256, 1024
# The index has 2√n lists, learnt from this many points each, and a search reads this many of them.
_TRAINING_POINTS_EACH = 40
_TRAINING_ROUNDS = 6
_PROBES = 16
# Lists hold 4-bit codes, and this many times the wanted neighbours are measured again exactly.
_SHORTLIST = 3
# Narrower points are as quick to compare as their codes.
_CODED_WIDTH = 32


class Neighbours(NamedTuple):
    """`rows` and `distances` (m, count), nearest first."""

    rows: Indices
    distances: Floats


def standardized(points: Floats) -> Floats:
    """Centred float32 points of mean square length 1, whatever their offset and unit."""
    samples = Samples.of(points).standardized(points.mean(axis=0, dtype=np.float64))
    energy = samples.sum(lambda _, block: np.asarray(np.vdot(block, block)), np.float64)
    return samples.standardized(scale=1 / (math.sqrt(energy / len(points)) or 1)).take()


class ExactSearch:
    """Over float32 points (n, d) near the origin."""

    def __init__(self, points: Floats) -> None:
        self._points = points
        self._halves = np.vecdot(points, points) / 2

    def nearest(self, queries: Floats, count: int) -> Neighbours:
        rows = np.zeros((len(queries), min(count, len(self._points))), np.int64)

        def search(part: slice) -> None:
            costs = np.full(rows[part].shape, np.inf, np.float32)
            for block in slices(len(self._points), _POINTS * _QUERIES // len(costs)):
                _keep_least(queries[part] @ self._points[block].T, self._halves[block], block.start, rows[part], costs)

        parallel_map(search, slices(len(queries), _QUERIES))
        return _measured(self._points, queries, rows)


def neighbour_graph(points: Floats, count: int = NEIGHBOURS) -> Neighbours:
    """Each of the `standardized` points' nearest others. There are fewer than `count` only if n is that small."""
    search = ExactSearch(points).nearest if len(points) <= EXACT_POINTS else _InvertedFile(points, count + 1).nearest
    rows, distances = search(points, count + 1)
    # A point leaves its own list, and one that its copies have pushed out drops the last.
    own = rows == np.arange(len(rows))[:, None]
    others = np.arange(rows.shape[1]) != np.where(own.any(axis=1), own.argmax(axis=1), rows.shape[1] - 1)[:, None]
    return Neighbours(rows[others].reshape(len(rows), -1), distances[others].reshape(len(rows), -1))


def _measured(points: Floats, queries: Floats, rows: Indices) -> Neighbours:
    """From differences, since products lose the smallest distances to rounding."""
    distances = np.empty(rows.shape, np.float32)

    def measure(part: slice) -> None:
        differences = points[rows[part]] - queries[part, None]
        distances[part] = np.sqrt(np.vecdot(differences, differences))

    parallel_map(measure, slices(len(rows), 1 + _QUERIES * _POINTS // (rows.shape[1] * points.shape[1])))
    order = np.lexsort((rows, distances))
    return Neighbours(np.take_along_axis(rows, order, 1), np.take_along_axis(distances, order, 1))


class _InvertedFile:
    """Faiss's index (Douze and others, 2024). It lists at most `copies` of equal points, which would share one list."""

    def __init__(self, points: Floats, copies: int) -> None:
        self._points = points
        self._listed = np.flatnonzero(ranks_among_equals(identify(Samples.of(points), np.float32)[1]) < copies)
        lists = max(1, min(2 * math.isqrt(len(self._listed)), len(self._listed) // _TRAINING_POINTS_EACH))
        coded = points.shape[1] > _CODED_WIDTH and lists > _PROBES
        self._shortlist = _SHORTLIST if coded else 1
        self._padding = (0, 0), (0, -points.shape[1] % 4)
        width = points.shape[1] + self._padding[1][1]
        training = np.random.default_rng(0).permutation(self._listed)[: lists * _TRAINING_POINTS_EACH]
        with _serial_faiss() as faiss:
            self._index = faiss.index_factory(width, f"IVF{lists},{f'PQ{width // 2}x4fs' if coded else 'Flat'}")
            self._index.cp.niter = _TRAINING_ROUNDS
            self._index.cp.min_points_per_centroid = 1
            self._index.nprobe = _PROBES
            self._index.train(np.pad(points[training], self._padding))
            for part in slices(len(self._listed), _QUERIES * _POINTS):
                self._index.add(np.pad(points[self._listed[part]], self._padding))

    def nearest(self, queries: Floats, count: int) -> Neighbours:
        def search(part: slice) -> Neighbours:
            with _serial_faiss():
                found = self._index.search(np.pad(queries[part], self._padding), count * self._shortlist)[1]
            # Where the lists that were read run out, the first points stand in.
            found = np.where(found < 0, np.arange(found.shape[1]) % len(self._listed), found)
            rows, distances = _measured(self._points, queries[part], self._listed[found])
            return Neighbours(rows[:, :count].copy(), distances[:, :count].copy())

        return Neighbours(*map(np.concatenate, zip(*parallel_map(search, slices(len(queries), _POINTS)), strict=True)))


def ranks_among_equals(keys: Indices) -> Indices:
    """How many earlier entries have each entry's key."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks


@contextmanager
def _serial_faiss() -> Iterator[Any]:
    """Faiss, held to the calling thread: OpenMP's own threads hang a forked child."""
    import faiss

    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield faiss
    finally:
        faiss.omp_set_num_threads(threads)


_F = numba.float32


@kernel((const(_F[:, ::1]), const(_F[::1]), numba.int64, numba.int64[:, ::1], _F[:, ::1]))
def _keep_least(products: Floats, halves: Floats, first: int, rows: Indices, costs: Floats) -> None:
    """Merge the costs ‖p‖²/2 − q·p of a block of points into each query's sorted `rows` and `costs` (m, count)."""
    last = rows.shape[1] - 1
    for query in range(len(products)):
        reach = costs[query, last]
        for point in range(len(halves)):
            cost = halves[point] - products[query, point]
            if cost < reach:
                place = last
                while place and costs[query, place - 1] > cost:
                    costs[query, place] = costs[query, place - 1]
                    rows[query, place] = rows[query, place - 1]
                    place -= 1
                costs[query, place] = cost
                rows[query, place] = first + point
                reach = costs[query, last]
