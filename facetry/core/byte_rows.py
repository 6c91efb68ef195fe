"""Products with rows of 8-bit pixels, in integers: twice the multiplications a cycle, and no copy as floats.

The other factor is rounded to 16 bits, each of its vectors on its own scale. That moves a product by about a fiftieth
of what the pixels' own rounding does. For `exact` scores, a second product with what was rounded off makes it good.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np

from facetry.core.simd import add_product, aligned_zeros, in_fours, lanes_of, load, store
from facetry.core.types import Array, Floats, Indices
from facetry.kernels import const, kernel

_LANES = lanes_of(np.int32)
_LEVELS = 32767
_DEPTH = 128  # An int32 holds the sum of this many pairs of products, each at most 255 · `_LEVELS`.
_TILE_ROWS = 32  # Rows that are widened to 16 bits at once, and stay in cache meanwhile.
_TILE_PANELS = 1024 // _LANES  # The same for the columns of `_DEPTH` pairs of rows.


@dataclass(frozen=True)
class ByteBlock:
    """`(stored[rows] − center) · scale` for uint8 `stored` (n, d), in the float32 products that a dense block has."""

    stored: Array
    rows: Indices
    center: Floats
    scale: float
    exact: bool

    __array_ufunc__ = None  # NumPy then leaves `array @ block` to this class.

    def __matmul__(self, right: Floats) -> Floats:
        sums = _rounded_product(right.T, 1 + self.exact, self._dots_with_rows)
        return np.asarray((sums.T - self._fraction @ right) * self.scale, np.float32, order="C")

    def __rmatmul__(self, left: Floats) -> Floats:
        sums = _rounded_product(left, 1, self._sums_of_rows)
        if self._fraction.any():
            sums -= np.outer(left.sum(axis=1), self._fraction)
        sums *= self.scale
        return sums

    def __getitem__(self, rows: Indices) -> Floats:
        """These rows, as floats."""
        return np.asarray((self.stored[self.rows[rows]] - self._whole - self._fraction) * np.float32(self.scale))

    def energies(self) -> Floats:
        """The rows' squared lengths (m,), in float64."""
        return self.distances(np.zeros((1, len(self.center)), np.float32), np.zeros(len(self.rows), np.int64))

    def distances(self, points: Floats, labels: Indices) -> Floats:
        """Each row's squared distance (m,) from the one of the `points` (k, d) that its label (m,) names."""
        offsets = np.asarray(points / self.scale + self._fraction, np.float32, order="C")
        totals = np.empty(len(self.rows))
        _distances(self.stored, self.rows, self._whole, offsets, labels, totals)
        return totals * self.scale**2

    def sums_by(self, labels: Indices, k: int) -> Floats:
        """The float64 sums (k, d) of the rows that have each label."""
        sums = np.zeros((k, len(self.center)), np.int32)
        _sum_by(self.stored, self.rows, labels, sums)
        return (sums - np.outer(np.bincount(labels, minlength=k), self.center)) * self.scale

    def _dots_with_rows(self, pairs: Array) -> Floats:
        depth = pairs.shape[1]
        panels = aligned_zeros((-(-len(pairs) // _LANES), depth, _LANES), np.int32)
        for panel, first in zip(panels, range(0, len(pairs), _LANES), strict=True):
            panel[:, : len(pairs) - first] = pairs[first : first + _LANES].T
        sums = aligned_zeros((len(self.rows) + _TILE_ROWS, len(panels) * _LANES), np.float32)
        tile = np.zeros((_TILE_ROWS, 2 * depth), np.int16)
        _dots(self.stored, self.rows, self._whole, panels, tile, tile.view(np.int32), sums)
        return sums[: len(self.rows)].T

    def _sums_of_rows(self, pairs: Array) -> Floats:
        width = self.stored.shape[1]
        padded = np.zeros((in_fours(len(pairs)), pairs.shape[1]), np.int32)
        padded[: len(pairs)] = pairs
        sums = aligned_zeros((len(padded), (width // _LANES + 1) * _LANES), np.float32)
        panels = aligned_zeros((min(_TILE_PANELS, sums.shape[1] // _LANES), _DEPTH, _LANES), np.int32)
        _sums(self.stored, self.rows, self._whole, padded, panels, np.zeros((1, len(panels) * _LANES), np.int32), sums)
        return sums[:, :width]

    @cached_property
    def _whole(self) -> Array:
        """The centre's nearest levels. They are subtracted in integers, so that an offset costs no digits."""
        return np.asarray(self.center.round().clip(0, 255), np.int16)

    @cached_property
    def _fraction(self) -> Floats:
        return np.asarray(self.center - self._whole, np.float32)


def _rounded_product(vectors: Floats, terms: int, multiply: Callable[[Array], Floats]) -> Floats:
    """`multiply(vectors)`, for a linear function of rows of int16 in pairs. Each of the `terms` adds 16 bits."""
    count, length = vectors.shape
    rest = np.array(vectors, np.float32, order="C")
    levels = np.zeros((terms, count, length + length % 2), np.int16)
    steps = np.empty((terms, count), np.float32)
    for digits, step in zip(levels, steps, strict=True):
        step[:] = np.maximum(rest.max(axis=1), -rest.min(axis=1)) / _LEVELS
        _round_off(rest, step, digits)
    sums = multiply(levels.reshape(steps.size, -1).view(np.int32))[: steps.size]
    sums *= steps.reshape(-1, 1)
    return sum((sums[term * count : (term + 1) * count] for term in range(1, terms)), sums[:count])


_BLOCK = const(numba.uint8[:, ::1]), const(numba.int64[::1]), const(numba.int16[::1])
_LABELS = const(numba.int64[::1])
_SINGLE = numba.float32[:, ::1]
_PAIRS = numba.int32[:, ::1]
_PANELS = numba.int32[:, :, ::1]


@kernel((*_BLOCK[:2], _LABELS, _PAIRS))
def _sum_by(stored: Array, rows: Indices, labels: Indices, sums: Array) -> None:
    for place in range(len(rows)):
        row, total = stored[rows[place]], sums[labels[place]]
        for column in range(len(row)):
            total[column] += row[column]


@kernel((*_BLOCK, _SINGLE, _LABELS, numba.float64[::1]))
def _distances(stored: Array, rows: Indices, whole: Array, offsets: Floats, labels: Indices, totals: Floats) -> None:
    for place in range(len(rows)):
        row, offset = stored[rows[place]], offsets[labels[place]]
        total = np.float32(0)
        for column in range(len(row)):
            value = np.float32(np.int16(row[column] - whole[column])) - offset[column]
            total += value * value
        totals[place] = total


@kernel((_SINGLE, numba.float32[::1], numba.int16[:, ::1]))
def _round_off(vectors: Floats, steps: Floats, levels: Array) -> None:
    """Set `levels` (r, ≥ d) to `vectors` (r, d) in whole `steps` (r,), and leave the remainders in `vectors`."""
    for j in range(len(vectors)):
        vector, digits, step = vectors[j], levels[j], np.float64(steps[j])
        inverse = 1 / step if step > 0 else 0.0
        for column in range(len(vector)):
            level = min(max(np.rint(vector[column] * inverse), -_LEVELS), _LEVELS)
            digits[column] = np.int32(level)
            vector[column] -= level * step


@kernel((*_BLOCK, _PANELS, numba.int16[:, ::1], _PAIRS, _SINGLE))
def _dots(stored: Array, rows: Indices, whole: Array, panels: Array, tile: Array, pairs: Array, sums: Floats) -> None:
    """`sums` (≥ m, p · lanes) gains the rows (m, d) times `panels` (p, d/2, lanes). `pairs` is a view of `tile`."""
    depth = panels.shape[1]
    for top in range(0, len(rows), _TILE_ROWS):
        for i in range(min(_TILE_ROWS, len(rows) - top)):
            row, levels = stored[rows[top + i]], tile[i]
            for column in range(len(row)):
                levels[column] = row[column] - whole[column]
        for first in range(0, depth, _DEPTH):
            for panel in range(len(panels)):
                add_product(pairs, first, panels[panel, first : first + _DEPTH], sums[top:], panel * _LANES)


@kernel((*_BLOCK, _PAIRS, _PANELS, _PAIRS, _SINGLE))
def _sums(stored: Array, rows: Indices, whole: Array, pairs: Array, panels: Array, joined: Array, sums: Floats) -> None:
    """`sums` (r, ≥ d) gains `pairs` (r, m/2) times the rows (m, d). `panels` and `joined` are work space."""
    for left in range(0, stored.shape[1], joined.size):
        levels = whole[left : left + joined.size]
        count = -(-len(levels) // _LANES)
        for first in range(0, pairs.shape[1], _DEPTH):
            depth = min(_DEPTH, pairs.shape[1] - first)
            for pair in range(depth):
                # A last row without a partner takes itself, which has no weight there.
                top = 2 * (first + pair)
                upper, lower = stored[rows[top], left:], stored[rows[min(top + 1, len(rows) - 1)], left:]
                for column in range(len(levels)):
                    level = levels[column]
                    joined[0, column] = (upper[column] - level) & 0xFFFF | (lower[column] - level) << 16
                for panel in range(count):
                    store(panels[panel], pair, 0, load(joined, 0, panel * _LANES))
            for panel in range(count):
                add_product(pairs, first, panels[panel, :depth], sums, left + panel * _LANES)
