"""Coordinate descent on min ½ tr FᵀGF − tr PᵀF over F (k, m) ≥ 0, for a tile of F's columns at a time."""

import numba
import numpy as np

from facetry.core.parallel import batches, parallel_map
from facetry.core.simd import add, aligned_zeros, four_rows, in_fours, lanes_of, load, multiply_add, positive, store
from facetry.core.types import Floats
from facetry.kernels import const, kernel, subroutine

_TASK_WORK = 2**24  # The multiply-adds in a task that repay waking another thread.
_NO_EFFECT = 1e-30  # A diagonal entry up to this counts as zero.


def hals(gram: Floats, products: Floats, factor: Floats, sweeps: int) -> None:
    """Improve `factor` (k, m) in place by sweeps of exact coordinate descent (Cichocki and Phan, 2009):

        fⱼ ← max(0, (pⱼ − Σᵢ≠ⱼ Gⱼᵢ fᵢ) / Gⱼⱼ)   for each row j in turn.

    `factor` is C-ordered, float32 or float64, and `products` has its shape. A row whose diagonal entry is zero has no
    effect on the loss and stays as it is, so that a later step can bring its component back.
    """
    rank, width = factor.shape
    products = np.ascontiguousarray(products, factor.dtype)
    gram = np.ascontiguousarray(gram, np.float64)

    def sweep(task: slice) -> None:
        tile, targets = aligned_zeros((2, in_fours(rank), lanes_of(factor.dtype)), factor.dtype)
        _sweep(gram, products, factor, task.start, task.stop, sweeps, tile, targets)

    parallel_map(sweep, batches(width, _TASK_WORK // (rank * rank * sweeps), width or 1))


@kernel(
    *(
        (const(numba.float64[:, ::1]), const(real[:, ::1]), real[:, ::1], *[numba.int64] * 3, *[real[:, ::1]] * 2)
        for real in (numba.float32, numba.float64)
    )
)
def _sweep(
    gram: Floats, products: Floats, factor: Floats, first: int, last: int, sweeps: int, tile: Floats, targets: Floats
) -> None:
    """`hals` on the columns from `first` to `last`. `tile` and `targets` (≥ k, lanes) are zeros to work in."""
    rank, lanes = len(factor), tile.shape[1]
    inverses, coupling, recent = sweep_weights(gram, tile)
    for start in range(first, last, lanes):
        width = min(lanes, last - start)
        for j in range(rank):
            values, given = factor[j, start:], products[j, start:]
            for column in range(width):
                tile[j, column] = values[column]
            for column in range(width):
                targets[j, column] = given[column] * inverses[j]
        sweep_tile(coupling, recent, targets, tile, sweeps)
        for j in range(rank):
            values = factor[j, start:]
            for column in range(width):
                values[column] = tile[j, column]


@subroutine
def sweep_weights(gram: Floats, tile: Floats) -> tuple[Floats, Floats, Floats]:
    """1/Gⱼⱼ (k,), and −Gⱼᵢ/Gⱼⱼ in two parts, for `gram` (k, k). They are typed and padded as the `tile` is.

    Rows are swept four at a time. `recent` (k, 3) holds the weights of the earlier rows of the same four, and
    `coupling` (k, k) all others.
    """
    rank = len(gram)
    inverses = np.zeros(len(tile), tile.dtype)
    coupling, recent = np.zeros((len(tile), rank), tile.dtype), np.zeros((len(tile), 3), tile.dtype)
    for j in range(rank):
        if gram[j, j] <= _NO_EFFECT:
            coupling[j, j] = 1
            continue
        inverses[j] = inverse = 1 / gram[j, j]
        for other in range(rank):
            coupling[j, other] = -gram[j, other] * inverse
        for other in range(j // 4 * 4, j):
            recent[j, other % 4] = coupling[j, other]
            coupling[j, other] = 0
        coupling[j, j] = 0
    return inverses, coupling, recent


@subroutine
def sweep_tile(coupling: Floats, recent: Floats, targets: Floats, tile: Floats, sweeps: int) -> None:
    """Sweep a `tile` (≥ k, lanes) of F, whose `targets` are pⱼ/Gⱼⱼ, with the `sweep_weights`."""
    rows = tile[: coupling.shape[1]]
    for _ in range(sweeps):
        for j in range(0, len(tile), 4):
            a, b, c, d = four_rows(coupling, j, 0, rows)
            a = positive(add(a, load(targets, j, 0)))
            b = positive(multiply_add(add(b, load(targets, j + 1, 0)), recent[j + 1, 0], a))
            c = multiply_add(add(c, load(targets, j + 2, 0)), recent[j + 2, 0], a)
            c = positive(multiply_add(c, recent[j + 2, 1], b))
            d = multiply_add(add(d, load(targets, j + 3, 0)), recent[j + 3, 0], a)
            d = positive(multiply_add(multiply_add(d, recent[j + 3, 1], b), recent[j + 3, 2], c))
            store(tile, j, 0, a)
            store(tile, j + 1, 0, b)
            store(tile, j + 2, 0, c)
            store(tile, j + 3, 0, d)
