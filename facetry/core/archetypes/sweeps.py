"""An approximate step for the coefficients, for a search that takes hundreds of them on the same few rows.

From the last step's coefficients, it misses a few percent of what the exact step would gain.
"""

import numba
import numpy as np

from facetry.core.archetypes.problem import Assignment, PointCloud, assign
from facetry.core.lengths import energies
from facetry.core.parallel import batches
from facetry.core.samples import total
from facetry.core.simd import add_product, aligned_zeros, in_fours
from facetry.core.simplex_sweeps import LANES, SWEEPS_TYPES, WORK_TILES, SimplexSweeps, penalized_weights, sweep_rows
from facetry.core.tiles import TileMoments, add_moments, tiled
from facetry.core.types import Floats
from facetry.kernels import const, kernel

_LEAST_LOSS = 1e-3  # Errors are float32 differences here, which need this share of the rows' energy to be left over.
_LOSS_PER_CONDITION = 2e-5  # What sweeps miss grows with the condition number, so the share must grow with it.
_THREAD_WORK = 2**15  # Tiles times k(k + d) that repay waking a thread.
_MOST_TILES = 256  # Bounds the rounding of float32 sums.
_WORK_TILES = 3 + WORK_TILES


class SweepAssigner:
    """`assign` for one cloud, from coefficients that are on the simplex. It is exact where sweeps would not do."""

    def __init__(self, cloud: PointCloud) -> None:
        points = cloud.rows.take()
        self._cloud = cloud
        self._energies = energies(points)
        self._points = tiled(points.T)

    def __call__(self, archetypes: Floats, off_subspace: Floats, coefficients: Floats) -> Assignment:
        cloud = self._cloud
        if sweeps := SimplexSweeps.of(archetypes @ archetypes.T + np.diag(off_subspace)):
            errors, hessian, projection = self._sweep(sweeps, archetypes, coefficients)
            least_share = max(_LEAST_LOSS, _LOSS_PER_CONDITION * sweeps.condition)
            if cloud.weights @ errors > least_share * (cloud.weights @ self._energies):
                return Assignment.of(cloud, off_subspace, errors, hessian, projection - hessian @ archetypes)
        return assign(cloud, archetypes, off_subspace, coefficients)

    def _sweep(self, sweeps: SimplexSweeps, archetypes: Floats, coefficients: Floats) -> tuple[Floats, Floats, Floats]:
        """Improve the `coefficients` A in place. Gives the rows' errors (n,), AᵀWA (k, k) and AᵀWX (k, d)."""
        k, d = archetypes.shape
        scaled, inner = np.zeros((in_fours(k), d), np.float32), np.zeros((in_fours(k), k), np.float32)
        scaled[:k] = archetypes / sweeps.unit
        inner[:k] = archetypes @ archetypes.T / sweeps.unit
        errors = self._energies.copy()

        def sweep_share(share: slice) -> Floats:
            rows = slice(share.start * LANES, share.stop * LANES)
            moments = TileMoments(k, d, np.float32)
            _assign_tiles(
                sweeps.gram,
                sweeps.offsets,
                sweeps.unit,
                self._points[share],
                self._cloud.weights[rows],
                scaled,
                inner,
                coefficients[rows],
                errors[rows],
                aligned_zeros((_WORK_TILES, len(scaled), LANES), np.float32),
                moments.panels,
                moments.sums,
            )
            return np.hstack([moments.gram, moments.projection])

        sums = total(sweep_share, batches(len(self._points), _THREAD_WORK // (k * (k + d)), _MOST_TILES))
        return errors, sums[:, :k].copy(), sums[:, k:]


_MATRIX = numba.float32[:, ::1]
_STACK = numba.float32[:, :, ::1]


@kernel((*SWEEPS_TYPES, _STACK, const(numba.float64[::1]), *[_MATRIX] * 3, numba.float64[::1], _STACK, _STACK, _MATRIX))
def _assign_tiles(
    gram: Floats,
    offsets: Floats,
    unit: float,
    points: Floats,
    weights: Floats,
    archetypes: Floats,
    inner: Floats,
    coefficients: Floats,
    errors: Floats,
    tiles: Floats,
    panels: Floats,
    sums: Floats,
) -> None:
    """Improve `coefficients` (n, k), and turn `errors` (n,) from the rows' squared lengths into their errors.

    The first three are `SimplexSweeps`. `points` are the `tiled` Xᵀ, with `weights` (n,). `archetypes` Z (≥ k, d) and
    `inner` ZZᵀ (≥ k, k) are divided by the unit. `tiles` are to work in, and the rest is of `TileMoments`.
    """
    k = len(offsets)
    tile, products, scratch, work = tiles[0], tiles[1], tiles[2], tiles[3:]
    penalized = penalized_weights(gram, tile)
    shares, changes = np.zeros(LANES, np.float32), np.zeros(LANES, np.float32)
    for number in range(len(points)):
        first = number * LANES
        own = coefficients[first : first + LANES]
        products[:] = scratch[:] = shares[:] = changes[:] = 0
        add_product(archetypes, 0, points[number, : archetypes.shape[1]], products, 0)
        sweep_rows(gram, offsets, penalized, work, products, own, tile)
        add_product(inner, 0, tile[:k], scratch, 0)
        for lane in range(len(own)):
            shares[lane] = weights[first + lane]
        for j in range(k):
            for lane in range(LANES):
                changes[lane] += tile[j, lane] * (scratch[j, lane] - products[j, lane] - products[j, lane])
                scratch[j, lane] = tile[j, lane] * shares[lane]
        for lane in range(len(own)):
            errors[first + lane] = max(errors[first + lane] + changes[lane] * unit, 0)
        add_moments(tile, points[number], scratch, panels, sums)
