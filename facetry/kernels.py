"""Compiled inner loops.

A kernel states its argument types, so all of them can be loaded before a worker forks and no job waits for a compiler.
Kernels are serial and release the GIL: numba's own threading does not survive a fork. `parallel_map` runs them on
every core.
"""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough freedom to vectorise sums, while NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}


class _Kernel:
    def __init__(self, function: Callable[..., Any], signatures: list[tuple[Any, ...]], is_exact: bool) -> None:
        self.function = function
        self.signatures = signatures
        self.options = _OPTIONS | {"fastmath": False} if is_exact else _OPTIONS
        update_wrapper(self, function)

    @cached_property
    def compiled(self) -> Any:
        try:
            return numba.njit(self.signatures, cache=True, **self.options)(self.function)
        except RuntimeError:  # numba has no writable folder for its cache, so each process must compile.
            return numba.njit(self.signatures, **self.options)(self.function)

    def __call__(self, *arguments: Any) -> Any:
        return self.compiled(*arguments)


_KERNELS: list[_Kernel] = []


def kernel(*signatures: tuple[Any, ...], is_exact: bool = False) -> Callable[[Function], Function]:
    """Compile a function that Python calls, once for each tuple of numba argument types.

    One that `is_exact` rounds as it is written: no operation is reordered or replaced.
    """

    def register(function: Function) -> Function:
        _KERNELS.append(_Kernel(function, list(signatures), is_exact))
        return cast(Function, _KERNELS[-1])

    return register


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call. numba's cache watches their files only: touch those after a change."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def const(array_type: Any) -> Any:
    """The type of an array that a kernel only reads, so that mapped files and decoded images pass without a copy."""
    return array_type.copy(readonly=True)


def load_kernels(share: slice = slice(None)) -> None:
    """Load the kernels of every imported module from numba's cache, compiling those that it lacks."""
    for each in _KERNELS[share]:
        _ = each.compiled
