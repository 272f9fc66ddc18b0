"""The private parts of numba that kernels use."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import register_jitable

__all__ = ["trailing_zeros", "unmanaged", "unmanaged_inline"]

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def unmanaged(function: Function) -> Function:
    """Compile a helper of kernels without reference counting, which can take a third of a short function's time.

    The helper cannot allocate arrays.
    """
    return cast(Function, register_jitable(**_OPTIONS)(function))


def unmanaged_inline(function: Function) -> Function:
    """Like `unmanaged`, and always inlined by LLVM."""
    return cast(Function, register_jitable(**_OPTIONS, forceinline=True)(function))
