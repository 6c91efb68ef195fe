"""Kernels over the nonzeros of a CSR matrix (m, d)."""

from typing import Any

import numba
import numpy as np

from facetry.core import simd
from facetry.core.parallel import slices
from facetry.core.types import Floats, Indices
from facetry.kernels import const, kernel

_MIN_COLUMN_VALUES = 4  # With fewer nonzeros for each column, packing a panel costs more than it saves.
_MIN_WIDTH = 4  # A narrower product leaves most of a vector idle.


def right_product(matrix: Any, right: Floats) -> Floats:
    """`matrix @ right`, for `right` (d, k) or (d,). It goes in panels one vector wide, whose sums stay in registers."""
    is_wide = right.ndim == 2 and right.shape[1] >= _MIN_WIDTH
    if not is_wide or right.dtype != matrix.dtype or len(matrix.data) < _MIN_COLUMN_VALUES * len(right):
        return np.asarray(matrix @ right)
    starts, values = _rows(matrix)
    columns = np.ascontiguousarray(matrix.indices, np.int32)
    lanes = simd.lanes_of(matrix.dtype)
    sums, panel = (simd.aligned_zeros((side, lanes), matrix.dtype) for side in matrix.shape)
    product = np.empty((len(sums), right.shape[1]), matrix.dtype)
    for part in slices(right.shape[1], lanes):
        width = part.stop - part.start
        panel[:, :width] = right[:, part]
        _multiply(starts, values, columns, panel, sums)
        product[:, part] = sums[:, :width]
    return product


def row_squares(matrix: Any) -> Floats:
    """The rows' squared lengths (m,), in float64."""
    return _row_squares(*_rows(matrix))


def _rows(matrix: Any) -> tuple[Indices, Floats]:
    return matrix.indptr.astype(np.uint64), np.ascontiguousarray(matrix.data)


_REALS = (numba.float32, numba.float64)
_STARTS = const(numba.uint64[::1])


@kernel(*((_STARTS, const(real[::1]), const(numba.int32[::1]), const(real[:, ::1]), real[:, ::1]) for real in _REALS))
def _multiply(starts: Indices, values: Floats, columns: Indices, panel: Floats, sums: Floats) -> None:
    """`sums` (m, lanes) = X @ `panel` (d, lanes)."""
    for row in range(len(sums)):
        total = simd.zero(sums)
        for entry in range(starts[row], starts[row + 1]):
            total = simd.multiply_add(total, values[entry], simd.load(panel, columns[entry], 0))
        simd.store(sums, row, 0, total)


@kernel(*((_STARTS, const(real[::1])) for real in _REALS))
def _row_squares(starts: Indices, values: Floats) -> Floats:
    """The sums (m,) of each row's squared `values`."""
    squares = np.empty(len(starts) - 1)
    for row in range(len(squares)):
        total = 0.0
        for entry in range(starts[row], starts[row + 1]):
            total += np.float64(values[entry]) ** 2
        squares[row] = total
    return squares
