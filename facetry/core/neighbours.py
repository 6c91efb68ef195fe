"""Exact nearest neighbours among points of a few dozen dimensions, by a scan with partial distances."""

import numba
import numpy as np

from facetry.core.parallel import parallel_map, slices
from facetry.core.types import Array, Floats, Indices
from facetry.kernels import const, kernel

_TILE = 128  # Points compared at once, as the lanes of a few vector registers.
_AXES = 4  # Axes summed between tests of whether any point of a tile can still be near enough.
_QUERIES = 128  # Queries that share one reading of the tiles.
_FAR = 1e15  # Keeps the squares of a far query within float32.


class Index:
    """Points (n, k), each with a uint64 key. A search skips the points that have its own key."""

    def __init__(self, points: Floats, keys: Indices) -> None:
        n, k = points.shape
        self._center = points.mean(axis=0, dtype=np.float64)
        subsample = points[:: 1 + n // 4096] - self._center
        # The widest axes come first, so that far points are ruled out early.
        axes = np.linalg.eigh(subsample.T @ subsample)[1][:, ::-1]
        self._unit = float(np.ptp(points)) or 1.0
        self._axes = np.pad(axes, ((0, 0), (0, -k % _AXES))) / self._unit
        tiles = np.full((-(-n // _TILE), _TILE, self._axes.shape[1]), np.inf, np.float32)
        rotated = tiles.reshape(-1, tiles.shape[2])[:n]
        parallel_map(lambda rows: np.copyto(rotated[rows], self._rotated(points[rows])), slices(n, 4096))
        self._tiles = np.ascontiguousarray(tiles.transpose(0, 2, 1))
        self._keys = keys

    def nearest(self, queries: Floats, count: int, keys: Indices) -> tuple[Indices, Floats]:
        """The rows (m, count) of each query's neighbours, nearest first, and their distances. -1 is no neighbour."""
        rotated = self._rotated(queries)
        rows, squares = np.full((len(rotated), count), -1), np.full((len(rotated), count), np.inf, np.float32)
        parallel_map(
            lambda part: _scan(self._tiles, self._keys, rotated[part], keys[part], rows[part], squares[part]),
            slices(len(rotated), _QUERIES),
        )
        return rows, np.sqrt(squares, dtype=np.float64) * self._unit

    def _rotated(self, points: Floats) -> Floats:
        return np.asarray((points - self._center) @ self._axes).clip(-_FAR, _FAR).astype(np.float32)


_F = numba.float32
_KEYS = const(numba.uint64[::1])


@kernel((const(_F[:, :, ::1]), _KEYS, const(_F[:, ::1]), _KEYS, numba.int64[:, ::1], _F[:, ::1]))
def _scan(tiles: Floats, keys: Array, queries: Floats, query_keys: Array, rows: Indices, squares: Floats) -> None:
    """Insert the nearest points into `rows` and `squares` (m, count), which stay sorted by squared distance.

    `tiles` (t, k, _TILE) hold the points, whose `keys` are (n,). `queries` are (m, k), and `query_keys` (m,).
    """
    # Unsigned indices spare each access a test for counting from the end.
    last, one = np.uint64(rows.shape[1] - 1), np.uint64(1)
    sums = np.empty(_TILE, np.float32)
    for tile in range(len(tiles)):
        for query in range(len(queries)):
            bound = squares[query, last]
            near = False
            for lane in range(_TILE):
                sums[lane] = 0
            for axis in range(0, queries.shape[1], _AXES):
                q0, q1 = queries[query, axis], queries[query, axis + 1]
                q2, q3 = queries[query, axis + 2], queries[query, axis + 3]
                near = False
                for lane in range(_TILE):
                    d0, d1 = tiles[tile, axis, lane] - q0, tiles[tile, axis + 1, lane] - q1
                    d2, d3 = tiles[tile, axis + 2, lane] - q2, tiles[tile, axis + 3, lane] - q3
                    total = sums[lane] + d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3
                    sums[lane] = total
                    near |= total < bound
                if not near:
                    break
            for lane in range(_TILE if near else 0):
                square = sums[lane]
                if square < bound and keys[tile * _TILE + lane] != query_keys[query]:
                    place = last
                    while place and squares[query, place - one] > square:
                        squares[query, place] = squares[query, place - one]
                        rows[query, place] = rows[query, place - one]
                        place -= one
                    squares[query, place], rows[query, place] = square, tile * _TILE + lane
                    bound = squares[query, last]
