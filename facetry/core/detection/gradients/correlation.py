"""Separable correlation of many templates with one grid of cells, and the local maxima of their responses.

R[y, x] = b + Σᵣ Σⱼ across[r, j] Σᵢ down[r, i] Σₖ mixing[r, k] cells[k, y + i, x + j], so all filters are 1-D.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numba
import numpy as np

from facetry.core.detection.template import Template
from facetry.core.simd import four_rows, in_fours, lanes_of, load, multiply_add, store
from facetry.core.types import Floats, Indices
from facetry.kernels import const, kernel, subroutine

_LANES = lanes_of(np.float32)
# The channels are read once for so many terms.
_TERMS_AT_ONCE = 4


class TemplateBank(NamedTuple):
    """Templates of the same channels, packed so that one call of a kernel applies them all."""

    terms: Floats
    """(templates, ρ, length): each term's mixing, down and across in one row, padded with zeros."""
    shapes: Indices
    """(templates, 3): ρ, rows and columns."""
    biases: Floats

    @classmethod
    def of(cls, templates: Sequence[Template]) -> Self:
        shapes = np.array([(len(each.factors[0]), *each.shape[1:]) for each in templates], np.int64)
        rank = in_fours(shapes[:, 0].max())
        terms = np.zeros((len(templates), rank, max(sum(each.shape) for each in templates)), np.float32)
        for packed, each in zip(terms, templates, strict=True):
            np.concatenate(each.factors, axis=1, out=packed[: len(each.factors[0]), : sum(each.shape)])
        return cls(terms, shapes, np.array([each.bias for each in templates], np.float32))

    def peaks(self, cells: Floats, chosen: Indices, floors: Floats) -> list[Floats]:
        """For each chosen template, a row `[x, y, response]` for each inner local maximum above its floor."""
        return _peaks_of_each(cells, *self, floors, chosen)


def correlate(cells: Floats, template: Template) -> Floats:
    """The template's response at each place where it fits in `cells` (channels, rows, columns)."""
    return _responses_of_first(cells, *TemplateBank.of([template]))


@subroutine
def _workspace(cells: Floats) -> tuple[Floats, Floats]:
    """The channels as flat rows, and rows for partial sums. Each is long enough to be read in whole vectors."""
    channels, rows, columns = cells.shape
    length = (rows * columns // _LANES + 3) * _LANES
    count = channels + _TERMS_AT_ONCE + 3
    space = np.empty(count * length + _LANES, np.float32)
    start = -np.int64(space.ctypes.data) // 4 % _LANES  # A vector that straddles two cache lines is slow to read.
    planes = space[start : start + count * length].reshape(count, length)
    planes[channels:] = 0
    for channel in range(channels):
        source, target = cells[channel].ravel(), planes[channel]
        for at in range(len(source)):
            target[at] = source[at]
        target[len(source) :] = 0
    return planes[:channels], planes[channels:]


@subroutine
def _filter(sums: Floats, source: int, stride: int, weights: Floats, base: int, target: int, count: int) -> None:
    """`sums[target, i] = sums[base, i] + Σₜ weights[t] · sums[source, i + t · stride]` for at least `count` i."""
    for at in range(0, count, 2 * _LANES):
        first, second = load(sums, base, at), load(sums, base, at + _LANES)
        for tap in range(len(weights)):
            first = multiply_add(first, weights[tap], load(sums, source, at + tap * stride))
            second = multiply_add(second, weights[tap], load(sums, source, at + tap * stride + _LANES))
        store(sums, target, at, first)
        store(sums, target, at + _LANES, second)


@subroutine
def _responses(
    planes: Floats, sums: Floats, rows: int, columns: int, terms: Floats, shape: Indices, bias: float
) -> Floats:
    """One template's responses, as a view of `sums`. Planes are filtered as flat, and what wraps around is cut off."""
    rank, height, width = shape[0], shape[1], shape[2]
    channels = len(planes)
    count = (rows - height + 1) * columns
    zeros, summed, total = _TERMS_AT_ONCE, _TERMS_AT_ONCE + 1, _TERMS_AT_ONCE + 2
    sums[total].fill(bias)
    for first in range(0, rank, _TERMS_AT_ONCE):
        for at in range(0, rows * columns, _LANES):
            a, b, c, d = four_rows(terms, first, 0, planes[:, at:])
            store(sums, 0, at, a)
            store(sums, 1, at, b)
            store(sums, 2, at, c)
            store(sums, 3, at, d)
        for term in range(first, min(first + _TERMS_AT_ONCE, rank)):
            taps = terms[term, channels:]
            _filter(sums, term - first, columns, taps[:height], zeros, summed, count)
            _filter(sums, summed, 1, taps[height : height + width], total, total, count - width + 1)
    return sums[total, :count].reshape(-1, columns)


@subroutine
def _peaks(responses: Floats, columns: int, floor: float) -> Floats:
    """Among the first `columns` of the responses."""
    rows = len(responses)
    places = np.empty((rows + 1) // 2 * ((columns + 1) // 2) + 1, np.int64)
    count = 0
    for y in range(1, rows - 1):
        above, row, below = responses[y - 1], responses[y], responses[y + 1]
        above_floor = False
        for x in range(columns):
            above_floor |= row[x] > floor
        for x in range(columns - 2 if above_floor else 0):
            before = max(above[x], above[x + 1], above[x + 2], row[x], floor)
            later = max(below[x], below[x + 1], below[x + 2], row[x + 2])
            # In training most responses top the floor, and a branch would be guessed wrong at every peak.
            places[count] = y * columns + x + 1
            count += (row[x + 1] > before) & (row[x + 1] >= later)
    found = np.empty((count, 3))
    for at in range(count):
        y, x = divmod(places[at], columns)
        found[at, 0], found[at, 1], found[at, 2] = x, y, responses[y, x]
    return found


_F = numba.float32
_CELLS_AND_BANK = (const(_F[:, :, ::1]), const(_F[:, :, ::1]), const(numba.int64[:, ::1]), const(_F[::1]))


@kernel(_CELLS_AND_BANK)
def _responses_of_first(cells: Floats, terms: Floats, shapes: Indices, biases: Floats) -> Floats:
    _, rows, columns = cells.shape
    planes, sums = _workspace(cells)
    return _responses(planes, sums, rows, columns, terms[0], shapes[0], biases[0])[:, : columns - shapes[0, 2] + 1]


@kernel((*_CELLS_AND_BANK, const(_F[::1]), const(numba.int64[::1])))
def _peaks_of_each(
    cells: Floats, terms: Floats, shapes: Indices, biases: Floats, floors: Floats, chosen: Indices
) -> list[Floats]:
    _, rows, columns = cells.shape
    planes, sums = _workspace(cells)
    found = []
    for at in chosen:
        responses = _responses(planes, sums, rows, columns, terms[at], shapes[at], biases[at])
        found.append(_peaks(responses, columns - shapes[at, 2] + 1, floors[at]))
    return found
