"""One pass over X for what every fit must know of it: its moments, its invalid values, and a hash of each row."""

from dataclasses import dataclass
from functools import lru_cache

import numba
import numpy as np
from numpy.typing import DTypeLike

from facetry.core.byte_rows import ByteBlock
from facetry.core.samples import Samples
from facetry.core.sparse_rows import Block, SparseBlock
from facetry.core.types import Array, Floats, Indices
from facetry.kernels import const, kernel

LARGEST_VALUE = 1e30
"""Beyond this, a row's length no longer fits in float32."""
NEGATIVE = 1
MISSING = 2
HUGE = 4
_INT32_ROWS = 2**15  # The squares of this many bytes add up within an int32.


@dataclass(frozen=True)
class Moments:
    """The column means (d,), and the root mean square of the values about those means and about zero.

    Missing cells count in none of them, and make X `incomplete`.
    """

    mean: Floats
    deviation: float
    magnitude: float
    incomplete: bool


@dataclass(frozen=True)
class Statistics:
    """`flaws` (n,) holds each row's NEGATIVE, MISSING and HUGE bits. Equal rows have equal `fingerprints` (n,).

    `energy` is ‖X‖², and `variance` the same about the column means. Missing cells count in neither.
    """

    moments: Moments
    energy: float
    variance: float
    flaws: Indices
    fingerprints: Indices


def statistics(samples: Samples) -> Statistics:
    # Sums are taken about values of the first rows, so that a large offset does no harm.
    origin = np.fmax.reduce(samples.take(slice(8), samples.dtype)).astype(np.float64)
    origin[~np.isfinite(origin)] = 0
    with np.errstate(over="ignore", invalid="ignore"):
        flaws, fingerprints, (totals, squares, missing) = _scan(samples, samples.dtype, origin)
        counts = len(samples) - missing
        shift = totals / np.maximum(counts, 1)
        mean = origin + shift
        variance = max(float(np.sum(squares - totals * shift)), 0.0)
        energy = variance + float(counts @ mean**2)
        cells = max(counts.sum(), 1)
    moments = Moments(mean, float(np.sqrt(variance / cells)), float(np.sqrt(energy / cells)), bool(missing.any()))
    return Statistics(moments, energy, variance, flaws, fingerprints)


def identify(samples: Samples, dtype: DTypeLike) -> tuple[Indices, Indices]:
    """The rows' flaws and fingerprints alone, as they would be if the rows were of `dtype`."""
    return _scan(samples, dtype, np.zeros(samples.shape[1]))[:2]


def mean_imputed(samples: Samples) -> Samples:
    """A float32 copy with each NaN replaced by its column's mean."""
    matrix = samples.take()
    missing = np.isnan(matrix)
    means = np.nansum(matrix, axis=0) / np.maximum(len(matrix) - missing.sum(axis=0), 1)
    np.copyto(matrix, means, where=missing)
    return Samples.of(matrix)


def _scan(samples: Samples, dtype: DTypeLike, origin: Floats) -> tuple[Indices, Indices, Floats]:
    flaws, fingerprints = np.empty(len(samples), np.uint8), np.empty(len(samples), np.uint64)

    def scan_block(rows: slice, block: Block) -> Floats:
        sums = np.zeros((3, len(origin)))
        if isinstance(block, SparseBlock):
            values = np.ascontiguousarray(block.matrix.data)
            places = block.matrix.indptr.astype(np.int64), block.matrix.indices.astype(np.int32, copy=False)
            words = values.view(np.uint32).reshape(len(values), values.itemsize // 4)
            keys = _keys(words.shape[1] * len(origin))
            _scan_sparse(*places, values, words, keys, origin, sums, flaws[rows], fingerprints[rows])
        elif isinstance(block, ByteBlock):
            levels, keys = np.round(origin / block.scale).astype(np.int16), _keys(len(origin))
            _scan_bytes(block.stored, block.rows, block.scale, keys, levels, sums, fingerprints[rows])
            flaws[rows] = 0
        else:
            words = block.view(np.uint32)
            _scan_block(block, words, _keys(words.shape[1]), origin, sums, flaws[rows], fingerprints[rows])
        return sums

    are_stored_values = samples.center is None and samples.scale == 1
    return flaws, fingerprints, (samples.sum_products if are_stored_values else samples.sum)(scan_block, dtype)


@lru_cache(8)
def _keys(count: int) -> Array:
    """Odd multipliers. Exported models hold fingerprints, and NumPy promises that this stream never changes."""
    return np.random.PCG64(0).random_raw(count).astype(np.uint32) | np.uint32(1)


_REALS = (numba.float32, numba.float64)
_SCAN_ARGUMENTS = (
    const(numba.uint32[:, ::1]),
    const(numba.uint32[::1]),
    const(numba.float64[::1]),
    numba.float64[:, ::1],
    numba.uint8[::1],
    numba.uint64[::1],
)


@kernel(*((const(real[:, ::1]), *_SCAN_ARGUMENTS) for real in _REALS))
def _scan_block(
    block: Floats, words: Array, keys: Array, origin: Floats, sums: Floats, flaws: Array, fingerprints: Array
) -> None:
    """Set `flaws` and `fingerprints` (m,) for a `block` (m, d), whose bits are `words` (m, w), with `keys` (w,).

    `sums` (3, d) gains each column's sum and sum of squares about `origin` (d,), and its count of missing values.
    """
    totals, squares, missing = sums[0], sums[1], sums[2]
    for row in range(len(block)):
        values, bits = block[row], words[row]
        fingerprint = np.uint64(0)
        valid = True
        for column in range(len(bits)):
            fingerprint += np.uint64(bits[column]) * np.uint64(keys[column])
        for column in range(len(values)):
            valid &= (values[column] >= np.float32(0)) & (values[column] <= np.float32(LARGEST_VALUE))
        found = 0
        if not valid:
            for column in range(len(values)):
                value = values[column]
                found |= NEGATIVE * (value < 0) | MISSING * (value != value) | HUGE * (abs(value) > LARGEST_VALUE)
                missing[column] += value != value
        for column in range(len(values)):
            shift = values[column] - origin[column]
            shift = shift if shift == shift else 0.0
            totals[column] += shift
            squares[column] += shift * shift
        flaws[row], fingerprints[row] = found, fingerprint


@kernel(
    (
        *(const(numba.uint8[:, ::1]), const(numba.int64[::1]), numba.float64),
        *(const(numba.uint32[::1]), numba.int16[::1], numba.float64[:, ::1], numba.uint64[::1]),
    )
)
def _scan_bytes(
    stored: Array, rows: Indices, unit: float, keys: Array, origin: Array, sums: Floats, fingerprints: Array
) -> None:
    """`_scan_block` for `stored[rows] · unit`, with sums in integers."""
    totals, squares = np.zeros(len(origin), np.int32), np.zeros(len(origin), np.int32)
    for place in range(len(rows)):
        row = stored[rows[place]]
        fingerprint = np.uint64(0)
        for column in range(len(row)):
            fingerprint += np.uint64(np.float32(row[column] * unit).view(np.uint32)) * np.uint64(keys[column])
        fingerprints[place] = fingerprint
        for column in range(len(row)):
            shift = np.int32(row[column] - origin[column])
            totals[column] += shift
            squares[column] += shift * shift
        if (place + 1) % _INT32_ROWS == 0 or place + 1 == len(rows):
            for column in range(len(row)):
                sums[0, column] += totals[column] * unit
                sums[1, column] += squares[column] * unit * unit
                totals[column] = squares[column] = 0


@kernel(*((const(numba.int64[::1]), const(numba.int32[::1]), const(real[::1]), *_SCAN_ARGUMENTS) for real in _REALS))
def _scan_sparse(
    starts: Indices,
    columns: Indices,
    values: Floats,
    words: Array,
    keys: Array,
    origin: Floats,
    sums: Floats,
    flaws: Array,
    fingerprints: Array,
) -> None:
    """`_scan_block` for CSR rows, with a row of `words` for each of the `values`. A zero adds nothing to a hash."""
    totals, squares, missing = sums[0], sums[1], sums[2]
    zeros = np.full(len(origin), len(flaws))
    for row in range(len(flaws)):
        fingerprint = np.uint64(0)
        found = 0
        for entry in range(starts[row], starts[row + 1]):
            column, value = columns[entry], values[entry]
            for word in range(words.shape[1]):
                fingerprint += np.uint64(words[entry, word]) * np.uint64(keys[column * words.shape[1] + word])
            found |= NEGATIVE * (value < 0) | MISSING * (value != value) | HUGE * (abs(value) > LARGEST_VALUE)
            zeros[column] -= 1
            if value != value:
                missing[column] += 1
            else:
                totals[column] += value - origin[column]
                squares[column] += (value - origin[column]) ** 2
        flaws[row], fingerprints[row] = found, fingerprint
    for column in range(len(origin)):
        totals[column] -= zeros[column] * origin[column]
        squares[column] += zeros[column] * origin[column] ** 2
