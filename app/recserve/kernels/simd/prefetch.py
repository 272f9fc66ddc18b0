"""Software prefetching, for kernels that read scattered rows, which the processor cannot predict."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from recserve.kernels.simd.vectors import prefetch_line

LINE = 16
"""Four-byte numbers in a cache line."""


@intrinsic
def prefetch(context: Any, array: Any, at: Any) -> Any:
    """Start loading `array[at]` into the cache. An index outside the array does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        prefetch_line(builder, builder.gep(data, [arguments[1]]))

    return types.none(array, types.intp), generate
