"""The innermost loop of k-means: a panel of rows against every centroid, keeping the two nearest in registers.

A BLAS product of this shape spends most of its time packing and storing, and numba's vectorizer keeps no tile of sums
in registers, so the loop is written in LLVM's portable vector types. A panel is `LANES` rows, transposed so that each
row is one lane of a vector. A tile is the `TILE` centroids that are scored together.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from recserve.kernels.simd.vectors import HAS_AVX512, INT32, INT64, prefetch_line, splat, vector_at

# Rows in a panel, and centroids in a tile: as many sums as the registers hold.
LANES = 64 if HAS_AVX512 else 16
TILE = 4
# Rows are transposed into a panel in squares of this side.
SIDE = 8
_CACHE_LINE = 64

_FLOATS, _LABELS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(INT32, LANES)


def _arrays(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    return [context.make_array(kind)(context, builder, value) for kind, value in zip(kinds, values, strict=True)]


def _prefetch_rows(builder: Any, points: Any, rows: Any, first: Any, count: Any) -> None:
    """Start loading `points[rows[first : first + count]]` into the cache."""
    size, stop = builder.extract_value(points.strides, 0), builder.add(first, count)
    stop = builder.select(builder.icmp_signed("<", stop, rows.nitems), stop, rows.nitems)
    memory = builder.bitcast(points.data, cgutils.voidptr_t)
    with cgutils.for_range_slice(builder, first, stop, INT64(1)) as (at, _):
        start = builder.mul(builder.load(builder.gep(rows.data, [at])), size)
        end = builder.add(builder.add(start, size), INT64(_CACHE_LINE - 1))
        with cgutils.for_range_slice(builder, start, end, INT64(_CACHE_LINE)) as (offset, _):
            prefetch_line(builder, builder.gep(memory, [offset]))


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    panel, packed, scores, labels, points, later = _arrays(context, builder, signature.args, arguments)
    width, tiles = (
        builder.extract_value(panel.shape, 0),
        builder.udiv(builder.extract_value(packed.shape, 0), INT64(TILE)),
    )
    share = builder.udiv(builder.add(tiles, INT64(LANES - 1)), tiles)

    def line(array: Any, at: Any, kind: Any = _FLOATS) -> Any:
        return vector_at(builder, array, kind, at)

    def packed_value(cluster: Any, column: Any) -> Any:
        place = builder.add(builder.mul(cluster, builder.add(width, INT64(1))), column)
        return splat(builder, builder.load(builder.gep(packed.data, [place])), LANES)

    def add_product(total: Any, left: Any, right: Any) -> None:
        product = builder.fmul(left, right, flags=["contract"])
        builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)

    def lower(left: Any, right: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), left, right)

    infinite = _FLOATS([float("inf")] * LANES)
    lengths, best, second, found = (
        cgutils.alloca_once_value(builder, start) for start in (_FLOATS(None), infinite, infinite, _LABELS(None))
    )
    with cgutils.for_range(builder, width) as column:
        values = builder.load(line(panel, column.index), align=4)
        add_product(lengths, values, values)
    with cgutils.for_range(builder, tiles) as tile:
        _prefetch_rows(builder, points, later, builder.mul(tile.index, share), share)
        clusters = [builder.add(builder.mul(tile.index, INT64(TILE)), INT64(at)) for at in range(TILE)]
        sums = [cgutils.alloca_once_value(builder, packed_value(cluster, width)) for cluster in clusters]
        with cgutils.for_range(builder, width) as column:
            values = builder.load(line(panel, column.index), align=4)
            for cluster, total in zip(clusters, sums, strict=True):
                add_product(total, values, packed_value(cluster, column.index))
        for cluster, total in zip(clusters, sums, strict=True):
            score, lowest = builder.load(total), builder.load(best)
            wins = builder.fcmp_ordered("<", score, lowest)
            builder.store(lower(builder.select(wins, lowest, score), builder.load(second)), second)
            builder.store(builder.select(wins, score, lowest), best)
            label = splat(builder, builder.trunc(cluster, INT32), LANES)
            builder.store(builder.select(wins, label, builder.load(found)), found)
    for at, result in enumerate((lengths, best, second)):
        builder.store(builder.load(result), line(scores, INT64(at)), align=4)
    builder.store(builder.load(found), line(labels, INT64(0), _LABELS), align=4)


@intrinsic
def rank_panel(_: Any, panel: Any, packed: Any, scores: Any, labels: Any, points: Any, later: Any) -> Any:
    """`panel` is float32 (d, LANES), a row to a lane. `packed` is float32 (a multiple of TILE, d + 1): -2c, then |c|².

    Writes |x|² and the two lowest of |c|² - 2x·c to `scores` (3, LANES), and where the lowest is to int32 `labels`.
    Meanwhile it prefetches `points[later]`, the next panel's rows, which may be scattered.
    """
    return types.none(panel, packed, scores, labels, points, later), _generate


def _transposed(builder: Any, lines: list[Any]) -> list[Any]:
    """Transpose `SIDE` vectors. Each round swaps one bit of the vector's index with that bit of the lane's index."""
    for bit in (1 << power for power in range(SIDE.bit_length() - 1)):
        low = [lane - bit + SIDE if lane & bit else lane for lane in range(SIDE)]
        masks = [ir.VectorType(INT32, SIDE)([lane + shift for lane in low]) for shift in (0, bit)]
        lines = [builder.shuffle_vector(lines[at & ~bit], lines[at | bit], masks[at & bit > 0]) for at in range(SIDE)]
    return lines


@intrinsic
def transpose_square(_: Any, points: Any, rows: Any, origin: Any, panel: Any, lane: Any, column: Any) -> Any:
    """`panel[column + j, lane + i] = points[rows[lane + i], column + j] - origin[column + j]`, for i and j < SIDE."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        points, rows, origin, panel = _arrays(context, builder, signature.args[:4], arguments[:4])
        (lane, column), width = arguments[4:], builder.extract_value(panel.shape, 0)
        narrow, wide = ir.VectorType(ir.FloatType(), SIDE), ir.VectorType(ir.DoubleType(), SIDE)
        given = narrow if signature.args[0].dtype == types.float32 else wide

        def run(array: Any, at: Any, kind: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [at]), kind.as_pointer())

        middle, lines = builder.load(run(origin, column, wide), align=8), []
        for at in range(SIDE):
            row = builder.load(builder.gep(rows.data, [builder.add(lane, INT64(at))]))
            values = builder.load(run(points, builder.add(builder.mul(row, width), column), given), align=4)
            lines.append(builder.fptrunc(builder.fsub(builder.fpext(values, wide), middle), narrow))
        for at, line in enumerate(_transposed(builder, lines)):
            place = builder.add(builder.mul(builder.add(column, INT64(at)), INT64(LANES)), lane)
            builder.store(line, run(panel, place, narrow), align=4)

    return types.none(points, rows, origin, panel, types.int64, types.int64), generate
