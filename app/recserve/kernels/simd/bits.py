"""Counting the bits of a number, which most processors do in one instruction."""

from typing import Any

from numba import types
from numba.extending import intrinsic


@intrinsic
def popcount(context: Any, bits: Any) -> Any:
    """How many bits of a uint64 are set, as a uint64."""
    return types.uint64(types.uint64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])
