"""Helpers for writing intrinsics in LLVM's portable vector types.

numba's own vectorizer keeps no tile of sums in registers, and does not find the processor's paired multiply-add.
Each function here adds instructions to an llvmlite `builder`.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import config
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

HAS_AVX512 = "+avx512bw" in (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)
INT16, INT32, INT64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)


def vector_at(builder: Any, array: Any, kind: Any, at: Any) -> Any:
    """The address of vector number `at`, with a contiguous array seen as a sequence of vectors of that kind."""
    return builder.gep(builder.bitcast(array.data, kind.as_pointer()), [at])


def splat(builder: Any, value: Any, lanes: int) -> Any:
    """A vector with `value` in every lane."""
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, INT32(0))
    return _shuffle(builder, first, [0] * lanes)


def widened(builder: Any, vector: Any) -> Any:
    """A vector of narrower integers, sign-extended to int32."""
    return builder.sext(vector, ir.VectorType(INT32, vector.type.count))


def pair_sums(builder: Any, vector: Any) -> Any:
    """Lanes 0 + 1, 2 + 3, and so on. After a product of `widened` int16, processors do all of it in one instruction."""
    return builder.add(*(_shuffle(builder, vector, range(first, vector.type.count, 2)) for first in (0, 1)))


def prefetch_line(builder: Any, address: Any) -> None:
    """Start loading the cache line at an address."""
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for_reading, keep_close, data = INT32(0), INT32(3), INT32(1)
    builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), for_reading, keep_close, data])


def _shuffle(builder: Any, vector: Any, places: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, len(places))(list(places)))
