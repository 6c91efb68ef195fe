"""Histograms of oriented gradients (HOG; Dalal and Triggs, 2005), for detection, poses and the `gradients` features.

A gradient g is a non-negative mix of the two directions either side of it. With directions δ apart, the share of
direction d is `max(0, g·d − |g×d| cot δ)`, which needs no arctangent and so vectorises. Shares are averaged over each
cell, blurred into the neighbouring cells, divided by the gradient strength of the 3×3 cells around, and square-rooted.
"""

from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np

from facetry.core.simd import Vector, add, lanes_of, load, multiply_add, positive, store, zero
from facetry.core.types import Array, Floats
from facetry.kernels import const, kernel, subroutine


@dataclass(frozen=True)
class Gradients:
    """One kind of histogram. The defaults are the usual HOG's."""

    cell: int = 6
    """Pixels along a cell's side."""
    bins: int = 9
    """Directions: at least 3, or if signed an even number of at least 6."""
    signed: bool = False
    """Whether dark-to-light differs from light-to-dark."""
    blur: float = 0.125
    """The weight of each neighbour along a row or column. An eighth is what bilinear voting would give it."""
    floor: float = 0.01
    """Gradients much weaker than this, with white at 1, are noise and stay faint."""

    def __call__(self, grey: Floats, spare: int = 0) -> Floats:
        """Images (n, h, w) to (n, bins + spare, h // cell, w // cell). The `spare` planes are the caller's to fill."""
        n, height, width = grey.shape
        planes = np.empty((n, self.bins + spare, height // self.cell, width // self.cell), np.float32)
        if planes.size:
            grey = np.ascontiguousarray(grey, np.float32)
            _histograms(grey, self.cell, self._axes, self.signed, np.float32(self.blur), np.float32(self.floor), planes)
        return planes

    @cached_property
    def mirrored_bins(self) -> list[int]:
        """The bin that each one becomes when the image is flipped left to right."""
        half_turn = self.bins // 2 if self.signed else self.bins
        return [(half_turn - k) % self.bins for k in range(self.bins)]

    @cached_property
    def _axes(self) -> Floats:
        """For each direction up to half a turn, the weights of (gx, gy) in g·d and in g×d cot δ."""
        angles, spacing = np.linspace(0, np.pi, self.bins // (1 + self.signed), endpoint=False, retstep=True)
        cos, sin = np.cos(angles), np.sin(angles)
        cot = 1 / np.tan(spacing)
        return np.asarray(np.column_stack([cos, sin, -sin * cot, cos * cot]) / self.cell**2, np.float32)


def describe(images: Array, cell: int | None = None) -> Floats:
    """Non-negative histograms (n, rows, columns, bins) of images (n, height, width, channels)."""
    height, width, channels = images.shape[1:]
    grey = images @ np.full(channels, 1 / channels, np.float32)
    if images.dtype == np.uint8:
        grey /= 255
    else:
        # Deeper images come in any units, so each one's own range stands for black to white.
        grey = np.nan_to_num(grey)
        span = np.ptp(grey, axis=(1, 2), keepdims=True)
        grey /= np.where(span > 0, span, 1)
    gradients = Gradients(cell) if cell else _gradients_for(height, width)
    return np.ascontiguousarray(gradients(grey).transpose(0, 2, 3, 1))


def described_shape(height: int, width: int) -> tuple[int, int, int]:
    """The rows, columns and bins that `describe` gives."""
    gradients = _gradients_for(height, width)
    return height // gradients.cell, width // gradients.cell, gradients.bins


def _gradients_for(height: int, width: int) -> Gradients:
    """Cells of 4 to 8 pixels, about 12 of them along the shorter side."""
    side = min(height, width)
    return Gradients(cell=min(max(side // 12, 4), 8, side))


_ZERO = np.float32(0)
_THIRD = np.float32(1 / 3)
_ONE = np.float32(1)
_TWO = np.float32(2)
_LANES = lanes_of(np.float32)
# Rows of cells are joined into runs of about this many pixels: long enough to vectorise, and still in the L1 cache.
_RUN = 768


@subroutine
def _copy_rows(image: Floats, top: int, count: int, width: int, lines: Floats) -> None:
    """Copy `count` rows from `top`, of `width` pixels, into `lines` with a border. Edges are repeated."""
    for line in range(count + 2):
        y = np.uint64(min(max(top + line - 1, 0), len(image) - 1))
        for x in range(width):
            lines[line, x + 1] = image[y, x]
        lines[line, 0] = image[y, 0]
        lines[line, width + 1] = image[y, min(width, image.shape[1] - 1)]


@subroutine
def _dot(total: Vector, a: np.float32, gx: Vector, b: np.float32, gy: Vector) -> Vector:
    return multiply_add(multiply_add(total, a, gx), b, gy)


@subroutine
def _vote(lines: Floats, count: int, cell: int, width: int, axes: Floats, signed: bool, votes: Floats) -> None:
    """Each direction's share of the gradients in `count` rows of cells, summed down each cell, as runs of `votes`."""
    nothing = zero(lines)
    for row in range(count):
        for x in range(0, width, _LANES):
            for k in range(len(axes)):
                a, b, c, d = axes[k, 0], axes[k, 1], axes[k, 2], axes[k, 3]
                forward = backward = nothing
                for y in range(row * cell + 1, (row + 1) * cell + 1):
                    gx = multiply_add(load(lines, y, x + 2), -_ONE, load(lines, y, x))
                    gy = multiply_add(load(lines, y + 1, x + 1), -_ONE, load(lines, y - 1, x + 1))
                    along, across = _dot(nothing, a, gx, b, gy), _dot(nothing, c, gx, d, gy)
                    less = multiply_add(across, -_TWO, positive(across))  # −|across|
                    forward = add(forward, positive(add(less, along)))
                    backward = add(backward, positive(multiply_add(less, -_ONE, along)))
                store(votes, k, row * width + x, forward if signed else add(forward, backward))
                store(votes, k + len(axes), row * width + x, backward)


@subroutine
def _pool(votes: Floats, cell: int, cells: Floats) -> None:
    """Sum runs of `cell` `votes` (width) into `cells` (width // cell)."""
    if cell == 4:  # The scanner's size: only a fixed stride vectorises.
        for x in range(len(cells)):
            cells[x] = votes[4 * x] + votes[4 * x + 1] + votes[4 * x + 2] + votes[4 * x + 3]
    else:
        for x in range(len(cells)):
            total = _ZERO
            for offset in range(cell):
                total += votes[np.uint64(cell * x + offset)]
            cells[x] = total


@subroutine
def _blend(before: Floats, values: Floats, after: Floats, side: np.float32, blended: Floats) -> None:
    middle = np.float32(1) - side - side
    for at in range(len(blended)):
        blended[at] = middle * values[at] + side * (before[at] + after[at])


@subroutine
def _smooth(plane: Floats, columns: int, side: np.float32, scratch: Floats, smoothed: Floats) -> None:
    """Filter a flat `plane` both ways by [side, 1 − 2 side, side], repeating the border. All three are of one size."""
    last_row = len(plane) - columns
    _blend(plane, plane[columns:], plane[2 * columns :], side, scratch[columns:last_row])
    for start in (0, last_row):
        above, below = plane[max(start - columns, 0) :], plane[min(start + columns, last_row) :]
        _blend(above, plane[start:], below, side, scratch[start : start + columns])
    _blend(scratch, scratch[1:], scratch[2:], side, smoothed[1:-1])
    inward = min(columns - 1, 1)
    for first in range(0, len(plane), columns):  # There the flat filter wrapped around.
        last = first + columns - 1
        smoothed[first] = scratch[first] + side * (scratch[first + inward] - scratch[first])
        smoothed[last] = scratch[last] + side * (scratch[last - inward] - scratch[last])


_F = numba.float32


@kernel((const(_F[:, :, ::1]), numba.int64, const(_F[:, ::1]), numba.boolean, _F, _F, _F[:, :, :, ::1]))
def _histograms(
    grey: Floats, cell: int, axes: Floats, signed: bool, blur: np.float32, floor: np.float32, planes: Floats
) -> None:
    """Fill the first bins of `planes` (n, bins or more, rows, columns) from `grey` (n, height, width)."""
    bins = len(axes) * (2 if signed else 1)
    rows, columns = planes.shape[2:]
    width = columns * cell
    band = min(max(_RUN // width, 1), rows)
    lines = np.zeros((band * cell + 2, width + 2 + _LANES), np.float32)
    votes = np.empty((2 * len(axes), band * width + _LANES), np.float32)
    pooled = np.empty((bins, rows * columns), np.float32)
    sums = np.empty((3, rows * columns), np.float32)
    strength, divisor, scratch = sums[0], sums[1], sums[2]
    for index in range(len(grey)):
        for top in range(0, rows, band):
            count = min(band, rows - top)
            _copy_rows(grey[index], top * cell, count * cell, width, lines)
            _vote(lines, count, cell, width, axes, signed, votes)
            for k in range(bins):
                _pool(votes[k], cell, pooled[k, top * columns : (top + count) * columns])
        strength.fill(0)
        for k in range(bins):
            for at in range(len(strength)):
                strength[at] += pooled[k, at]
        _smooth(strength, columns, _THIRD, scratch, divisor)
        for k in range(bins):
            values = planes[index, k].ravel()
            _smooth(pooled[k], columns, blur, scratch, values)
            for at in range(len(values)):
                values[at] = np.sqrt(values[at] / (divisor[at] + floor))
