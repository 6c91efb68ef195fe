"""Vectors for kernels, and the inner loop of a matrix product made of them.

A compiler vectorises a loop, but does not keep several rows of sums in registers across it. These few operations let a
kernel say so. They are plain LLVM vector code, which compiles for any processor.

numba's cache does not watch this file: after changing it, touch the files that import it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, register_model
from numpy.typing import DTypeLike

from facetry.core.types import Array
from facetry.kernels import subroutine

_FEATURES = (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
HAS_PAIR_PRODUCTS = "+avx2" in _FEATURES
"""Whether one instruction multiplies pairs of 16-bit integers and adds each pair."""
# Two registers. Four such sums keep the multipliers busy, and leave registers for their operands.
VECTOR_BYTES = 128 if "+avx512f" in _FEATURES else 64
_CACHE_LINE = 64  # In bytes.

Vector = Any
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of the vector that starts at `matrix[row, column]`, which are the first three arguments."""
    matrix = signature.args[0]
    array = context.make_array(matrix)(context, builder, arguments[0])
    address = cgutils.get_item_pointer(context, builder, matrix, array, arguments[1:3])
    return builder.bitcast(address, context.get_value_type(_VectorType(matrix.dtype)).as_pointer())


def _shuffled(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes))


@_intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The vector from `matrix[row, column]` on. The row must be long enough."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return _VectorType(matrix.dtype)(matrix, types.intp, types.intp), emit


@_intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=1)

    return types.void(matrix, types.intp, types.intp, _VectorType(matrix.dtype)), emit


@_intrinsic
def zero(_: Any, matrix: Any) -> Any:
    """A vector of zeros, of the matrix's type."""
    vector = _VectorType(matrix.dtype)
    return vector(matrix), lambda context, *_: context.get_constant_null(vector)


@_intrinsic
def positive(_: Any, vector: Any) -> Any:
    """max(vector, 0) of floats. NaN gives 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zeros = context.get_constant_null(vector)
        return builder.select(builder.fcmp_ordered(">", arguments[0], zeros), arguments[0], zeros)

    return vector(vector), emit


@_intrinsic
def add(_: Any, floats: Any, other: Any) -> Any:
    """`floats + other`, where `other` may hold integers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, second = arguments
        return builder.fadd(first, second if other == floats else builder.sitofp(second, first.type))

    return floats(floats, other), emit


@_intrinsic
def multiply_add(_: Any, total: Any, factor: Any, vector: Any) -> Any:
    """`total + factor * vector`. An int32 is taken as a pair of int16, and the product of two pairs is their dot."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, number, values = arguments
        first_lane = builder.insert_element(sums, number, ir.IntType(32)(0))
        factors = _shuffled(builder, first_lane, [0] * total.lanes)
        if total.dtype != types.int32:
            return builder.fadd(sums, builder.fmul(factors, values, flags=["contract"]), flags=["contract"])
        halves, wide = (ir.VectorType(ir.IntType(bits), 2 * total.lanes) for bits in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(each, halves), wide) for each in (factors, values)))
        even, odd = (_shuffled(builder, products, [*range(first, 2 * total.lanes, 2)]) for first in (0, 1))
        return builder.add(sums, builder.add(even, odd))

    return total(total, total.dtype, total), emit


@subroutine
def four_rows(left: Array, row: int, first: int, right: Array) -> tuple[Vector, Vector, Vector, Vector]:
    """`left[row : row + 4, first : first + k] @ right`, where `right` is k rows of one vector each."""
    a = b = c = d = zero(right)
    factors = left[row, first:], left[row + 1, first:], left[row + 2, first:], left[row + 3, first:]
    for inner in range(len(right)):
        values = load(right, inner, 0)
        a = multiply_add(a, factors[0][inner], values)
        b = multiply_add(b, factors[1][inner], values)
        c = multiply_add(c, factors[2][inner], values)
        d = multiply_add(d, factors[3][inner], values)
    return a, b, c, d


@subroutine
def add_product(left: Array, first: int, right: Array, sums: Array, column: int) -> None:
    """`sums[:m, column : column + lanes] += left[:, first : first + k] @ right`, for whole fours m of `left`'s rows."""
    for row in range(0, len(left), 4):
        a, b, c, d = four_rows(left, row, first, right)
        store(sums, row, column, add(load(sums, row, column), a))
        store(sums, row + 1, column, add(load(sums, row + 1, column), b))
        store(sums, row + 2, column, add(load(sums, row + 2, column), c))
        store(sums, row + 3, column, add(load(sums, row + 3, column), d))


def lanes_of(dtype: DTypeLike) -> int:
    """The values in a vector."""
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def in_fours(rows: int) -> int:
    """This many rows, padded for `four_rows`."""
    return -(-rows // 4) * 4


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array that starts on a cache line. Vectors that straddle two take half as long again to read."""
    size = math.prod(shape)
    space = np.zeros(size + _CACHE_LINE, dtype)
    start = -space.ctypes.data % _CACHE_LINE // space.itemsize
    return space[start : start + size].reshape(shape)
