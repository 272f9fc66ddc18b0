"""The innermost loop of kNN's dense search: a few queries against a panel of rows, all in vector registers.

Coordinates are int16, two to an int32, which processors multiply and add in one instruction. Those with AVX-512 VNNI
do the same for four bytes.
A panel is `LANES` training rows, one to a lane. A tile is the `TILE` queries that are scored against it together.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, register_jitable

from recserve.kernels.simd.vectors import HAS_AVX512, INT16, INT32, INT64, pair_sums, splat, vector_at, widened

# Rows in a panel and queries in a tile: as many sums as leave a few registers over.
LANES, TILE = (64, 6) if HAS_AVX512 else (16, 5)

HAS_BYTE_PRODUCTS = HAS_AVX512 and "+avx512vnni" in (config.CPU_FEATURES or get_host_cpu_features())

_SUMS, _HALVES = ir.VectorType(INT32, LANES), ir.VectorType(INT16, 2 * LANES)
_REGISTER = ir.VectorType(INT32, 16)


def _add_products(builder: Any, total: Any, rows: Any, word: Any) -> Any:
    """Add x * q for the two coordinates in each lane."""
    rows, query = builder.bitcast(rows, _HALVES), builder.bitcast(splat(builder, word, LANES), _HALVES)
    return builder.add(total, pair_sums(builder, builder.mul(widened(builder, rows), widened(builder, query))))


def _add_minima(builder: Any, total: Any, rows: Any, word: Any) -> Any:
    """Add min(x, q) for the two coordinates in each lane."""
    rows, query = builder.bitcast(rows, _HALVES), builder.bitcast(splat(builder, word, LANES), _HALVES)
    least = builder.select(builder.icmp_signed("<", rows, query), rows, query)
    return builder.add(total, pair_sums(builder, widened(builder, least)))


def _add_byte_products(builder: Any, total: Any, rows: Any, word: Any) -> Any:
    """Add signed x * unsigned q for the four bytes in each lane. LLVM finds this instruction in no portable form."""
    kind, lanes = ir.FunctionType(_REGISTER, [_REGISTER] * 3), _REGISTER.count
    add = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.vpdpbusd.512")
    parts = []
    for first in range(0, LANES, lanes):
        places = _REGISTER(list(range(first, first + lanes)))
        some_sums, some_rows = (builder.shuffle_vector(each, each, places) for each in (total, rows))
        parts.append(builder.call(add, [some_sums, splat(builder, word, lanes), some_rows]))
    while len(parts) > 1:
        lanes *= 2
        places = ir.VectorType(INT32, lanes)(list(range(lanes)))
        parts = [builder.shuffle_vector(*pair, places) for pair in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _tile(height: int, add: Callable[..., Any]) -> Any:
    """Make `tile(panels, panel, codes, thresholds, first, scores, passed)` for `height` queries from `first`.

    panels: int32[panels, 1 + words, LANES], in which each row's starting score comes before its coordinates.
    codes: int32[queries, words]. The tile writes int32 scores[height, LANES] and, in int64 passed[height], a bit for
    each score that reaches its query's threshold. It returns whether any did.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        panel, first = arguments[1], arguments[4]
        panels, codes, thresholds, scores, passed = (
            context.make_array(signature.args[at])(context, builder, arguments[at]) for at in (0, 2, 3, 5, 6)
        )
        words = builder.extract_value(codes.shape, 1)

        def lanes(array: Any, at: Any) -> Any:
            return vector_at(builder, array, _SUMS, at)

        top = builder.mul(panel, builder.add(words, INT64(1)))
        queries = [builder.add(first, INT64(row)) for row in range(height)]
        sums = [cgutils.alloca_once_value(builder, builder.load(lanes(panels, top), align=4)) for _ in queries]
        with cgutils.for_range(builder, words) as loop:
            rows = builder.load(lanes(panels, builder.add(top, builder.add(loop.index, INT64(1)))), align=4)
            for query, total in zip(queries, sums, strict=True):
                code = builder.load(builder.gep(codes.data, [builder.add(builder.mul(query, words), loop.index)]))
                builder.store(add(builder, builder.load(total), rows, code), total)
        found = INT64(0)
        for row, (query, total) in enumerate(zip(queries, sums, strict=True)):
            score, threshold = (
                builder.load(total),
                splat(builder, builder.load(builder.gep(thresholds.data, [query])), LANES),
            )
            bits = builder.zext(builder.bitcast(builder.icmp_signed(">=", score, threshold), ir.IntType(LANES)), INT64)
            builder.store(score, lanes(scores, INT64(row)), align=4)
            builder.store(bits, builder.gep(passed.data, [INT64(row)]))
            found = builder.or_(found, bits)
        return builder.icmp_unsigned("!=", found, INT64(0))

    def tile(_: Any, panels: Any, panel: Any, codes: Any, thresholds: Any, first: Any, scores: Any, passed: Any) -> Any:
        return types.boolean(panels, types.int64, codes, thresholds, types.int64, scores, passed), generate

    return intrinsic(tile)


def _until_hit(add: Callable[..., Any]) -> Any:
    """Make a function that runs tiles from query `first` on. It returns where a score first passes, or the end.

    It takes a tile's arguments. As a separate function, it has every register for its sums.
    """
    tile = _tile(TILE, add)

    @register_jitable(_nrt=False)
    def until_hit(
        panels: np.ndarray,
        panel: int,
        codes: np.ndarray,
        thresholds: np.ndarray,
        first: int,
        scores: np.ndarray,
        passed: np.ndarray,
    ) -> int:
        while first < len(codes) and not tile(panels, panel, codes, thresholds, first, scores, passed):
            first += TILE
        return first

    return until_hit


# Other processors get no coarse grid, but the branch that reads one must compile.
_ADDERS = _add_products, _add_minima, _add_byte_products if HAS_BYTE_PRODUCTS else _add_products
products, minima, byte_products = map(_until_hit, _ADDERS)
products_of_one, minima_of_one, byte_products_of_one = (_tile(1, add) for add in _ADDERS)
