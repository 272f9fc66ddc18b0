"""Reading memory by its address, for kernels over more arrays than can be passed. The caller keeps them alive."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from recserve.kernels.simd.vectors import prefetch_line


def _loader(kind: Any) -> Any:
    @intrinsic
    def load(context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(builder.inttoptr(arguments[0], ir.IntType(kind.bitwidth).as_pointer()))

        return kind(types.int64), generate

    return load


load_int32, load_int64 = _loader(types.int32), _loader(types.int64)


@intrinsic
def prefetch_address(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        prefetch_line(builder, builder.inttoptr(arguments[0], ir.IntType(8).as_pointer()))

    return types.none(types.int64), generate
