"""Approximate least squares over the simplex, for a vector of rows at once: min ½ aᵀGa − pᵀa over a ≥ 0 with Σa = 1.

The method of multipliers (Hestenes, 1969) moves the sum into the loss, as λ(Σa − 1) + ½ρ(Σa − 1)². What is left is
`hals`, with λ ← λ + ρ(Σa − 1) between its rounds.
"""

from typing import NamedTuple, Self

import numba
import numpy as np

from facetry.core.hals import sweep_tile, sweep_weights
from facetry.core.simd import add_product, aligned_zeros, in_fours, lanes_of
from facetry.core.types import Floats
from facetry.kernels import const, kernel, subroutine

LANES = lanes_of(np.float32)
_ROUNDS = 3
_SWEEPS = 4  # In each round.
# ρ, over the vertices' mean squared distance from their centroid. A larger one slows the sweeps, a smaller one λ.
_PENALTY = 0.5
_MAX_CONDITION = 2e4  # Of the vertices about their centroid. Sweeps make too little way in a flatter simplex.
WORK_TILES = 3  # That `sweep_rows` needs.


class SimplexSweeps(NamedTuple):
    """G (≥ k, k) about the vertices' centroid and in their `unit`, which goes with the products p/`unit` − `offsets`.

    That changes all of a row's slopes alike, and so not its solution. The higher G's `condition` number within the
    simplex, the less way a sweep makes.
    """

    gram: Floats
    offsets: Floats
    unit: float
    condition: float

    @classmethod
    def of(cls, gram: Floats) -> Self | None:
        """None if the simplex is too flat."""
        k = len(gram)
        means = gram.mean(axis=0)
        centred = gram - means - means[:, None] + means.mean()
        variances = np.linalg.eigvalsh(centred)
        if k < 2 or not variances[-1] < _MAX_CONDITION * variances[1]:
            return None
        unit = float(variances.mean())
        padded = np.zeros((in_fours(k), k), np.float32)
        padded[:k] = centred / unit
        return cls(padded, means / unit, unit, float(variances[-1] / variances[1]))

    def improve(self, products: Floats, weights: Floats) -> None:
        """Sweep float64 `weights` (n, k) in place, for `products` (n, k). A row of zeros starts from equal weights."""
        tiles = aligned_zeros((2 + WORK_TILES, len(self.gram), LANES), np.float32)
        _improve(self.gram, self.offsets, self.unit, products, weights, tiles)


SWEEPS_TYPES = numba.float32[:, ::1], numba.float64[::1], numba.float64  # Of `gram`, `offsets` and `unit`.


@kernel((*SWEEPS_TYPES, const(numba.float64[:, ::1]), numba.float64[:, ::1], numba.float32[:, :, ::1]))
def _improve(gram: Floats, offsets: Floats, unit: float, products: Floats, weights: Floats, tiles: Floats) -> None:
    """`SimplexSweeps.improve`, with `tiles` to work in."""
    tile, given, work = tiles[0], tiles[1], tiles[2:]
    penalized = penalized_weights(gram, tile)
    for first in range(0, len(weights), LANES):
        own = products[first : first + LANES]
        for lane in range(len(own)):
            for j in range(len(offsets)):
                given[j, lane] = own[lane, j] / unit
        sweep_rows(gram, offsets, penalized, work, given, weights[first : first + LANES], tile)


@subroutine
def penalized_weights(gram: Floats, tile: Floats) -> tuple[Floats, Floats, Floats]:
    return sweep_weights(gram[: gram.shape[1]] + np.float32(_PENALTY), tile)


@subroutine
def sweep_rows(
    gram: Floats,
    offsets: Floats,
    penalized: tuple[Floats, Floats, Floats],
    work: Floats,
    products: Floats,
    weights: Floats,
    tile: Floats,
) -> None:
    """Improve `weights` (≤ lanes, k), for a tile of p/unit as `products`. `tile` gets their transpose.

    `penalized` are the `penalized_weights`, and `work` holds `WORK_TILES` tiles.
    """
    k = len(offsets)
    inverses, coupling, recent = penalized
    fitted, targets, multipliers, totals = work[0], work[1], work[2, 0], work[2, 1]
    rho = np.float32(_PENALTY)
    for lane in range(len(weights)):
        for j in range(k):
            tile[j, lane] = weights[lane, j]
    _add_up(tile, totals)
    for j in range(k):
        for lane in range(LANES):
            tile[j, lane] = tile[j, lane] if totals[lane] > 0 else np.float32(1 / k)
    # The first λ is aᵀ(p − Ga), which is exact if the weights are.
    fitted[:] = multipliers[:] = 0
    add_product(gram, 0, tile[:k], fitted, 0)
    for j in range(k):
        offset = np.float32(offsets[j])
        for lane in range(LANES):
            multipliers[lane] += tile[j, lane] * (products[j, lane] - offset - fitted[j, lane])
    for _ in range(_ROUNDS):
        for j in range(k):
            offset = np.float32(offsets[j]) - rho
            for lane in range(LANES):
                targets[j, lane] = (products[j, lane] - offset - multipliers[lane]) * inverses[j]
        sweep_tile(coupling, recent, targets, tile, _SWEEPS)
        _add_up(tile, totals)
        for lane in range(LANES):
            multipliers[lane] += rho * (totals[lane] - 1)
    for lane in range(len(weights)):
        for j in range(k):
            if 0 < totals[lane] < np.inf:
                weights[lane, j] = tile[j, lane] / totals[lane]
            tile[j, lane] = weights[lane, j]


@subroutine
def _add_up(tile: Floats, totals: Floats) -> None:
    totals[:] = 0
    for j in range(len(tile)):
        for lane in range(LANES):
            totals[lane] += tile[j, lane]
