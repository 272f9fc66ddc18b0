"""A numba type for a vector of 64 float32 numbers, with + - * / and a few intrinsics. The ALS kernel uses it.

numba's own vectorizer cannot keep a row of sums in registers, and on loops this short it spends more on checks
and remainders than on arithmetic. These are LLVM's portable vectors, which suit any processor.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from recserve.kernels.simd.vectors import INT32, prefetch_line, splat

LANES = 64

_LANES_PER_CACHE_LINE = 16
_FLOAT = ir.FloatType()
_VECTOR = ir.VectorType(_FLOAT, LANES)
_FLAGS = ("reassoc", "contract")


class _LanesType(types.Type):
    pass


_lanes = _LanesType("float32_lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def load(context: Any, array: Any, at: Any) -> Any:
    """The numbers from position `at` of a contiguous array, counted as if it were flat. Nothing checks the bounds."""
    return _lanes(array, types.intp), lambda *call: call[1].load(_address(*call), align=4)


@intrinsic
def store(context: Any, array: Any, at: Any, value: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.none(array, types.intp, _lanes), generate


@intrinsic
def prefetch(context: Any, array: Any, at: Any) -> Any:
    """Start loading into the cache what a later `load` will need."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), _FLOAT.as_pointer())
        for lane in range(0, LANES, _LANES_PER_CACHE_LINE):
            prefetch_line(builder, builder.gep(address, [INT32(lane)]))

    return types.none(array, types.intp), generate


@intrinsic
def broadcast(context: Any, value: Any) -> Any:
    """One number in every lane."""
    return _lanes(types.float32), lambda _, builder, __, arguments: splat(builder, arguments[0], LANES)


@intrinsic
def lane_sum(context: Any, value: Any) -> Any:
    """The sum of all lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_FLOAT, [_FLOAT, _VECTOR])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(function, [_FLOAT(-0.0), arguments[0]], fastmath=_FLAGS)

    return types.float32(_lanes), generate


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(context: Any, left: Any, right: Any) -> Any:
        return _lanes(_lanes, _lanes), lambda _, builder, __, pair: getattr(builder, instruction)(*pair, flags=_FLAGS)

    @overload(operation)
    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares this signature with the lambda's.
        return (lambda left, right: apply(left, right)) if left == right == _lanes else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
