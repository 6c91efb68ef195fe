"""The data matrix X (n, d) as solvers see it: float blocks, made on demand from arrays or mapped files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar, cast

import numba
import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from facetry.core.byte_rows import ByteBlock
from facetry.core.parallel import batches, parallel_map, shares, slices
from facetry.core.passes import count_rows
from facetry.core.simd import HAS_PAIR_PRODUCTS
from facetry.core.sparse_rows import Block, SparseBlock, SparseRows
from facetry.core.types import Array, Floats, Indices
from facetry.kernels import const, kernel

Result = TypeVar("Result")

BLOCK_VALUES = 2**18  # A float32 block of this many values stays in cache between its conversion and its product.
MIN_BLOCK_ROWS = 64  # A matrix product of fewer rows is slow, however long they are.
_MIN_STRIP_COLUMNS = 1024  # The same for a product of columns.
_SPARSE_BLOCK_VALUES = (2**16, 2**21)  # Enough nonzeros to repay a thread, and few enough to copy on each one.
_BYTE_BLOCK_ROWS = (256, 2048)  # Enough to repay rounding the other factor, and few enough to bound the product.
_BYTE_BLOCK_VALUES = 2**23  # Within those bounds, what a second product still finds in the last-level cache.
_MIN_BYTE_SIDE = 128  # With fewer rows or columns, floats are as quick.
_ALL = slice(None)


@dataclass(frozen=True)
class Part:
    """Consecutive rows of X, which stand for `stored * unit`: C-ordered uint8, float32 or float64, or sparse floats."""

    stored: Array | SparseRows
    unit: float = 1.0


@dataclass(frozen=True)
class Samples:
    """The rows `selection` (default: all) of the stacked `parts`, each read as `(row - center) * scale`.

    If they are `approximate`, an `operand`'s products may have errors of about 3·10⁻⁵ of a typical one.
    """

    parts: Sequence[Part]
    selection: Indices | None = None
    center: Floats | None = None
    scale: float = 1.0
    approximate: bool = False

    @classmethod
    def of(cls, matrix: Array) -> Self:
        """A matrix in memory, in its own units. A sparse one is SciPy's CSR of floats, with no entry twice."""
        if scipy.sparse.issparse(matrix):
            return cls([Part(SparseRows.of(matrix))])
        return cls([Part(np.ascontiguousarray(matrix, np.result_type(matrix.dtype, np.float32)))])

    @cached_property
    def shape(self) -> tuple[int, int]:
        rows = sum(len(part.stored) for part in self.parts) if self.selection is None else len(self.selection)
        return rows, self.parts[0].stored.shape[1]

    @cached_property
    def dtype(self) -> np.dtype[np.floating]:
        """The narrowest float type that loses nothing of the stored values."""
        return np.result_type(np.float32, *{part.stored.dtype for part in self.parts})

    @property
    def holds_bytes(self) -> bool:
        """Whether the rows are 8-bit pixels, which run from 0 to 1 and so need no check."""
        return all(part.stored.dtype == np.uint8 for part in self.parts)

    @cached_property
    def is_sparse(self) -> bool:
        return all(isinstance(part.stored, SparseRows) for part in self.parts)

    def __len__(self) -> int:
        return self.shape[0]

    def select(self, rows: Indices) -> Self:
        """A view of these rows."""
        return replace(self, selection=rows if self.selection is None else self.selection[rows])

    def standardized(self, center: Floats | None = None, scale: float = 1.0) -> Self:
        """A view of `(X - center) * scale`. It is computed in float64, so float32 blocks survive a large offset."""
        if center is None:
            return replace(self, scale=self.scale * scale)
        shift = np.asarray(center, np.float64) / self.scale
        return replace(self, center=shift if self.center is None else self.center + shift, scale=self.scale * scale)

    def approximated(self) -> Self:
        return replace(self, approximate=True)

    def multiplies_floats(self, dtype: DTypeLike = np.float32) -> bool:
        """Whether an `operand` is a plain array."""
        return not self.is_sparse and not (self._multiplies_bytes and dtype == np.float32)

    def blocks(self, rows: int | None = None) -> list[slice]:
        """Slices that cover X, by default of a size that suits the cache."""
        return slices(len(self), rows or max(MIN_BLOCK_ROWS, BLOCK_VALUES // self.shape[1]))

    def strips(self) -> list[slice]:
        """The same for the columns. A sum over the strips of a wide X has small terms, where its blocks' are large."""
        return slices(self.shape[1], max(_MIN_STRIP_COLUMNS, BLOCK_VALUES // len(self)))

    def take(self, rows: slice | Indices = _ALL, dtype: DTypeLike = np.float32, columns: slice = _ALL) -> Floats:
        """A new float32 or float64 array of these rows, and of consecutive `columns`."""
        wanted = self._stored_rows(rows)
        first, last, _ = columns.indices(self.shape[1])
        block = np.empty((len(wanted), last - first), dtype)
        for part, sources, targets in self._locate(wanted):
            stored, offset = part.stored, first
            center = self._center
            if isinstance(stored, SparseRows):
                matrix = stored.matrix(sources, 1, stored.dtype)
                stored = (matrix if columns == _ALL else matrix[:, columns]).toarray()
                sources, offset, center = np.arange(len(sources)), 0, center[first:]
            _convert(stored, sources, offset, part.unit, center, self.scale, block, targets)
        return block

    def view(self, rows: slice, dtype: DTypeLike = np.float32) -> Floats:
        """`take`, for a caller that only reads: rows that need no conversion are not copied."""
        if self._plain is None or self._plain.dtype != dtype:
            return self.take(rows, dtype)
        count_rows(len(block := self._plain[rows]))
        return block

    def map(self, function: Callable[[slice, Floats], Result], dtype: DTypeLike = np.float32) -> list[Result]:
        """`function(rows, X[rows])` for each block, on every core."""
        return parallel_map(lambda rows: function(rows, self.take(rows, dtype)), self.blocks())

    def sum(self, function: Callable[[slice, Floats], Array], dtype: DTypeLike = np.float32) -> Floats:
        """The `total` of `function(rows, X[rows])` over the blocks."""
        return total(lambda rows: function(rows, self.take(rows, dtype)), self.blocks())

    def product_blocks(self, dtype: DTypeLike = np.float32) -> list[slice]:
        """`blocks` for `operand`. Sparse rows and bytes go in far longer ones, as each product has a dense side."""
        if self.multiplies_floats(dtype):
            return self.blocks()
        if not self.is_sparse:
            least, most = _BYTE_BLOCK_ROWS
            return batches(len(self), MIN_BLOCK_ROWS, min(max(least, _BYTE_BLOCK_VALUES // self.shape[1]), most))
        stored = [part.stored for part in self.parts if isinstance(part.stored, SparseRows)]
        per_row = 1 + sum(each.nonzeros for each in stored) // sum(map(len, stored))
        least, most = (max(1, values // per_row) for values in _SPARSE_BLOCK_VALUES)
        return batches(len(self), least, min(most, BLOCK_VALUES))

    def operand(self, rows: slice, dtype: DTypeLike = np.float32) -> Block:
        """`view`, for a caller that only multiplies: sparse rows stay sparse, and bytes stay bytes."""
        if self.multiplies_floats(dtype):
            return self.view(rows, dtype)
        if not self.is_sparse:
            unit = self.parts[0].unit
            return ByteBlock(*self.stored_bytes(rows), self._center / unit, unit * self.scale, not self.approximate)
        precision = dtype if self.center is None else np.float64
        # Values that must be converted are scaled first, to stay in range. The others are used where they lie.
        early, late = (1.0, float(self.scale)) if precision == self.dtype else (self.scale, 1.0)
        matrices, order = [], []
        for part, sources, targets in self._locate(self._stored_rows(rows)):
            assert isinstance(part.stored, SparseRows)
            matrices.append(part.stored.matrix(sources, part.unit * early, precision))
            order.append(targets)
        matrix = matrices[0] if len(order) == 1 else scipy.sparse.vstack(matrices)[np.concatenate(order).argsort()]
        return SparseBlock(matrix, late, None if self.center is None else self.center * self.scale, np.dtype(dtype))

    def map_products(self, function: Callable[[slice, Block], Result], dtype: DTypeLike = np.float32) -> list[Result]:
        """`map` over `operand`s."""
        return parallel_map(lambda rows: function(rows, self.operand(rows, dtype)), self.product_blocks(dtype))

    def sum_products(self, function: Callable[[slice, Block], Array], dtype: DTypeLike = np.float32) -> Floats:
        """`sum` over `operand`s."""
        return total(lambda rows: function(rows, self.operand(rows, dtype)), self.product_blocks(dtype))

    def stored_bytes(self, rows: slice) -> tuple[Array, Indices]:
        """If it `holds_bytes`: a matrix of them, and where these rows are in it. Rows of one part are not copied."""
        wanted = self._stored_rows(rows)
        located = [(cast(Array, part.stored), sources, targets) for part, sources, targets in self._locate(wanted)]
        if len(located) == 1:
            return located[0][:2]
        gathered = np.empty((len(wanted), self.shape[1]), np.uint8)
        for stored, sources, targets in located:
            gathered[targets] = stored[sources]
        return gathered, np.arange(len(wanted))

    @cached_property
    def _multiplies_bytes(self) -> bool:
        is_large = min(self.shape) >= _MIN_BYTE_SIDE
        return HAS_PAIR_PRODUCTS and is_large and self.holds_bytes and len({part.unit for part in self.parts}) == 1

    def _stored_rows(self, rows: slice | Indices) -> Indices:
        """Where these rows are in the stacked parts."""
        wanted = (
            np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else np.ascontiguousarray(rows, np.int64)
        )
        return wanted if self.selection is None else self.selection[wanted].astype(np.int64, copy=False)

    def _locate(self, rows: Indices) -> Iterator[tuple[Part, Indices, Indices]]:
        """Each part that holds some of these rows, with their places in it and among `rows`."""
        count_rows(len(rows))
        if len(self.parts) == 1:
            yield self.parts[0], rows, np.arange(len(rows))
            return
        owners = self._starts[1:-1].searchsorted(rows, side="right")
        for owner in np.bincount(owners).nonzero()[0].tolist():
            targets = (owners == owner).nonzero()[0]
            yield self.parts[owner], rows[targets] - self._starts[owner], targets

    @cached_property
    def _starts(self) -> Indices:
        return np.cumsum([0, *(len(part.stored) for part in self.parts)])

    @cached_property
    def _center(self) -> Floats:
        return np.zeros(self.shape[1]) if self.center is None else self.center

    @cached_property
    def _plain(self) -> Array | None:
        """X itself, if it is stored as it is read."""
        first, *others = self.parts
        changed = others or self.selection is not None or self.center is not None or first.unit * self.scale != 1
        return None if changed or isinstance(first.stored, SparseRows) else first.stored


def total(term: Callable[[slice], Array], pieces: Sequence[slice]) -> Floats:
    """The float64 sum of `term(piece)`, on every core, in an order that never varies."""

    def subtotal(share: slice) -> Floats:
        terms = map(term, pieces[share])
        result = np.array(next(terms), np.float64)
        for each in terms:
            result += each
        return result

    first, *rest = parallel_map(subtotal, shares(len(pieces)))
    return sum(rest, first)


_ROWS = const(numba.int64[::1])
_CENTER = const(numba.float64[::1])


@kernel(
    *(
        (const(stored[:, ::1]), _ROWS, numba.int64, numba.float64, _CENTER, numba.float64, out[:, ::1], _ROWS)
        for stored in (numba.uint8, numba.float32, numba.float64)
        for out in (numba.float32, numba.float64)
    )
)
def _convert(
    stored: Array, sources: Indices, first: int, unit: float, center: Floats, scale: float, block: Floats, to: Indices
) -> None:
    """block[to] = (stored[sources] · unit − center) · scale, from column `first` on.

    `stored` is (n, d), `center` (d,), `sources` and `to` (m,), and `block` (≥ m, ≤ d − first).
    """
    offsets = center[first:]
    for position in range(len(sources)):
        if not 0 <= sources[position] < len(stored):
            raise IndexError("a row is out of range")
        source, target = stored[sources[position], first:], block[to[position]]
        for column in range(len(target)):
            target[column] = (source[column] * unit - offsets[column]) * scale
