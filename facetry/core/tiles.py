"""A long matrix as tiles of one vector's width, so that a kernel can finish with each tile while it is in cache."""

from numpy.typing import DTypeLike

from facetry.core.simd import add_product, aligned_zeros, in_fours, lanes_of
from facetry.core.types import Floats
from facetry.kernels import subroutine


def tiled(matrix: Floats) -> Floats:
    """(tiles, rows, lanes), padded with zeros to whole tiles and whole fours of rows."""
    rows, width = matrix.shape
    lanes = lanes_of(matrix.dtype)
    whole, rest = divmod(width, lanes)
    tiles = aligned_zeros((whole + bool(rest), in_fours(rows), lanes), matrix.dtype)
    tiles[:whole, :rows] = matrix[:, : width - rest].reshape(rows, whole, lanes).swapaxes(0, 1)
    tiles[whole:, :rows, :rest] = matrix[:, width - rest :]
    return tiles


def untiled(tiles: Floats, rows: int, width: int) -> Floats:
    return tiles[:, :rows].swapaxes(0, 1).reshape(rows, -1)[:, :width]


class TileMoments:
    """Sums over the tiles of F (k, m), of a weighted copy G of it, and of C (r, m). `add_moments` fills them."""

    def __init__(self, k: int, r: int, dtype: DTypeLike) -> None:
        lanes = lanes_of(dtype)
        self.panels = aligned_zeros((-(-k // lanes), lanes, lanes), dtype)
        self.sums = aligned_zeros((in_fours(k) + in_fours(r), len(self.panels) * lanes), dtype)
        self.gram = self.sums[:k, :k]
        """FGᵀ (k, k)."""
        self.projection = self.sums[in_fours(k) :][:r, :k].T
        """GCᵀ (k, r)."""


@subroutine
def add_moments(factor: Floats, columns: Floats, weighted: Floats, panels: Floats, sums: Floats) -> None:
    """Add one tile each of F, C and G to the `sums` of `TileMoments`, whose `panels` take G's transpose."""
    lanes = factor.shape[1]
    for panel in range(len(panels)):
        part, transposed = weighted[panel * lanes : (panel + 1) * lanes], panels[panel]
        for j in range(len(part)):
            for lane in range(lanes):
                transposed[lane, j] = part[j, lane]
        add_product(factor, 0, transposed, sums, panel * lanes)
        add_product(columns, 0, transposed, sums[len(factor) :], panel * lanes)
