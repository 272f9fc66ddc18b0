"""Dot products of one int16 query with a tile of int8 vectors, for scans of item factors."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from recserve.kernels.simd.vectors import INT16, INT32, pair_sums, splat, vector_at, widened

TILE = 64
"""Vectors in a tile."""


@intrinsic
def tile_dots(context: Any, codes: Any, tile: Any, query: Any, dots: Any) -> Any:
    """dots[j] = the sum over p and h of codes[tile, p, j, h] * query[2p + h], for the `TILE` items of a tile.

    codes: int8[tiles, pairs of factors, TILE, 2]. query: int16[2 * pairs of factors]. dots: int32[TILE].
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        codes, query, dots = (
            context.make_array(signature.args[at])(context, builder, arguments[at]) for at in (0, 2, 3)
        )
        sums = ir.VectorType(INT32, TILE)

        def load(array: Any, kind: Any, at: Any) -> Any:
            return builder.load(vector_at(builder, array, kind, at), align=1)

        pairs = builder.extract_value(codes.shape, 1)
        total = cgutils.alloca_once_value(builder, ir.Constant(sums, None))
        with cgutils.for_range(builder, pairs) as loop:
            at = builder.add(builder.mul(arguments[1], pairs), loop.index)
            items = load(codes, ir.VectorType(ir.IntType(8), 2 * TILE), at)
            pair = splat(builder, load(query, INT32, loop.index), TILE)
            halves = builder.bitcast(pair, ir.VectorType(INT16, 2 * TILE))
            both = pair_sums(builder, builder.mul(widened(builder, items), widened(builder, halves)))
            builder.store(builder.add(builder.load(total), both), total)
        builder.store(builder.load(total), builder.bitcast(dots.data, sums.as_pointer()), align=1)

    return types.none(codes, types.intp, query, dots), generate
