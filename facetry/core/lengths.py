"""Squared lengths of rows, and of their residuals."""

import numba
import numpy as np

from facetry.core.parallel import slices
from facetry.core.samples import BLOCK_VALUES, MIN_BLOCK_ROWS
from facetry.core.sparse_rows import Block
from facetry.core.types import Floats, Indices
from facetry.kernels import const, kernel

_CANCELLATION = 1e-2  # As a float32 difference, a squared residual below this share of ‖x‖² loses its fifth digit.


def energies(block: Block) -> Floats:
    """The rows' squared lengths (m,), in float64, which holds them whatever their unit."""
    return _energies(np.ascontiguousarray(block)) if isinstance(block, np.ndarray) else block.energies()


def cancelled(squares: Floats, totals: Floats, width: int, share: float = _CANCELLATION) -> list[Indices]:
    """The rows, in blocks, whose squared residuals are too small to be had as differences from their energies."""
    rows = np.flatnonzero(squares < share * totals)
    return [rows[part] for part in slices(len(rows), max(MIN_BLOCK_ROWS, BLOCK_VALUES // width))]


@kernel(*((const(real[:, ::1]),) for real in (numba.float32, numba.float64)))
def _energies(rows: Floats) -> Floats:
    totals = np.empty(len(rows))
    for row in range(len(rows)):
        total = 0.0
        for column in range(rows.shape[1]):
            total += np.float64(rows[row, column]) ** 2
        totals[row] = total
    return totals
