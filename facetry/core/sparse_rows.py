"""Rows that are mostly zeros: how they are stored, and their products, which cost only as much as their nonzeros."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from facetry.core.byte_rows import ByteBlock
from facetry.core.sparse_products import right_product, row_squares
from facetry.core.types import Floats, Indices


@dataclass(frozen=True)
class SparseRows:
    """Compressed sparse rows. Row i has `values` at `columns`, both from `starts[i]` to `starts[i + 1]`.

    Unlike SciPy's, they have a length and are sliced without a copy, as the mapped arrays of dense rows are.
    """

    starts: Indices
    columns: Indices
    values: Floats
    width: int

    @classmethod
    def of(cls, matrix: Any) -> Self:
        """From a CSR matrix of floats that has no entry twice."""
        return cls(matrix.indptr, matrix.indices, matrix.data, matrix.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @property
    def nonzeros(self) -> int:
        return int(self.starts[-1] - self.starts[0])

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: slice) -> Self:
        start, stop, _ = rows.indices(len(self))
        return replace(self, starts=self.starts[start : stop + 1])

    def matrix(self, rows: Indices, scale: float, dtype: DTypeLike) -> Any:
        """These rows times `scale`, as SciPy's CSR. Consecutive rows that need no change are not copied."""
        firsts = self.starts[rows]
        lengths = self.starts[rows + 1] - firsts
        starts = np.append(0, lengths.cumsum())
        entries: slice | Indices
        if len(rows) and (np.diff(rows) == 1).all():
            entries = slice(firsts[0], firsts[0] + starts[-1])
        else:
            entries = np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])
        matrix = scipy.sparse.csr_array((len(rows), self.width), dtype=dtype)
        # Set directly, as the constructor would copy any view of a larger array.
        matrix.data = self.values[entries]
        if scale != 1 or dtype != self.dtype:
            matrix.data = np.multiply(matrix.data, np.float64(scale), out=np.empty(starts[-1], dtype))
        matrix.indices = self.columns[entries]
        matrix.indptr = starts.astype(self.columns.dtype)
        return matrix


@dataclass(frozen=True)
class SparseBlock:
    """`matrix · scale − center` for a CSR `matrix` (m, d) and a `center` (d,), in the products that a dense block has.

    With a centre the matrix is float64, so that the difference of two large products keeps its digits.
    """

    matrix: Any
    scale: float
    center: Floats | None
    dtype: np.dtype[Any]

    __array_ufunc__ = None  # NumPy then leaves `array @ block` to this class.

    def __matmul__(self, right: Floats) -> Floats:
        scaled = np.multiply(right, self.scale, dtype=np.result_type(right, self.matrix.dtype))
        product = right_product(self.matrix, scaled)
        return np.asarray(product if self.center is None else product - self.center @ right, self.dtype)

    def __rmatmul__(self, left: Floats) -> Floats:
        product = (left * self.scale) @ self.matrix
        if self.center is not None:
            product -= np.outer(left.sum(axis=1, dtype=np.float64), self.center)
        return np.ascontiguousarray(product, self.dtype)

    def __getitem__(self, rows: Indices) -> Floats:
        """These rows, dense."""
        dense = self.matrix[rows].toarray() * self.scale
        return np.asarray(dense if self.center is None else dense - self.center, self.dtype)

    def energies(self) -> Floats:
        """The rows' squared lengths (m,), in float64."""
        squares = row_squares(self.matrix) * self.scale**2
        if self.center is None:
            return squares
        overlaps = self.matrix @ (self.center * self.scale)
        return np.asarray(np.maximum(squares - 2 * overlaps + self.center @ self.center, 0))


Block = Floats | SparseBlock | ByteBlock


def transposed_product(block: Block, vectors: Floats) -> Floats:
    """`vectors` (k, d) @ `block`ᵀ, C-ordered."""
    return vectors @ block.T if isinstance(block, np.ndarray) else np.ascontiguousarray((block @ vectors.T).T)
