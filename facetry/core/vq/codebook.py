"""Assigning rows to their nearest centres."""

import numpy as np

from facetry.core.byte_rows import ByteBlock
from facetry.core.lengths import cancelled, energies
from facetry.core.parallel import parallel_map
from facetry.core.samples import Samples
from facetry.core.sparse_rows import Block
from facetry.core.types import Array, Floats, Indices

_BLOCK_DISTANCES = 2**17  # The distances that one thread holds at once, which stay in its cache.


class Codebook:
    """Finds the nearest of `centers` (k, d): the c with the least ½‖c‖² − x·c."""

    def __init__(self, centers: Floats) -> None:
        self._origin = centers.mean(axis=0, dtype=np.float64)
        self._unit = float(np.abs(centers - self._origin).max() or np.abs(self._origin).max()) or 1.0
        self._centers = ((centers - self._origin) / self._unit).astype(centers.dtype)
        self._half_squares = np.vecdot(self._centers, self._centers) / 2

    def nearest(self, samples: Samples) -> tuple[Indices, Floats]:
        """Each row's nearest centre, and its distance from it."""
        centers = self._centers
        samples = samples.standardized(self._origin, 1 / self._unit)
        labels, residuals = np.empty(len(samples), np.int64), np.empty(len(samples))

        def assign(rows: slice) -> None:
            block = samples.take(rows, centers.dtype)
            labels[rows] = (self._half_squares - block @ centers.T).argmin(axis=1)
            block -= centers[labels[rows]]
            residuals[rows] = energies(block)

        def assign_by_products(rows: slice, block: Block) -> None:
            halves = self._half_squares - block @ centers.T
            labels[rows] = nearest = halves.argmin(axis=1)
            if isinstance(block, ByteBlock):
                residuals[rows] = block.distances(centers, nearest)
                return
            totals = energies(block)
            residuals[rows] = squares = totals + 2 * halves.min(axis=1)
            for close in cancelled(squares, totals, centers.shape[1]):
                residuals[rows][close] = energies(block[close] - centers[nearest[close]])

        if samples.multiplies_floats(centers.dtype):
            parallel_map(assign, distance_blocks(samples, len(centers)))
        else:
            samples.map_products(assign_by_products, centers.dtype)
        return labels, np.sqrt(residuals) * self._unit


def distance_blocks(samples: Samples, k: int) -> list[slice]:
    if not samples.multiplies_floats(samples.dtype):
        return samples.product_blocks()
    return samples.blocks(max(16, min(samples.blocks()[0].stop, _BLOCK_DISTANCES // k)))


def one_hot(labels: Indices, k: int) -> Array:
    """The coefficients (n, k), as uint8, of rows with these nearest centres."""
    return np.equal.outer(labels, np.arange(k)).view(np.uint8)
