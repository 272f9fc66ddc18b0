"""The best items for each of several vectors: a scan of 8-bit codes, with exact scores for the few that may win."""

from typing import Any

import numpy as np

from recserve.kernels.jit import inline_kernel, kernel
from recserve.kernels.simd.int8_dots import TILE, tile_dots
from recserve.kernels.topk import clear, offer, sort_heap

_CODE_LEVELS = 127
# Covers the rounding of single-precision sums, relative to the product of two lengths.
_ROUNDING = 1e-5
# A group of queries scans a span of tiles while it is in cache. Each has a bit in `blocked` to mark its seen items.
_GROUP, _SPAN = 15, 32
_EXCLUDED = 1 << _GROUP


@inline_kernel
def _query_levels(factors: int) -> int:
    """As many as fit in 16 bits and cannot overflow a 32-bit sum."""
    return min(2**15 - 1, (2**31 - 1) // (_CODE_LEVELS * factors))


@inline_kernel
def _score(vectors: np.ndarray, item: int, queries: np.ndarray, row: int) -> Any:
    # Summed in double precision, so that the order of the sum does not show in the result.
    total = 0.0
    for f in range(vectors.shape[1]):
        total += np.float64(vectors[item, f]) * np.float64(queries[row, f])
    return np.float32(total)


@kernel
def encode(vectors: np.ndarray, order: np.ndarray, codes: np.ndarray, steps: np.ndarray, slack: np.ndarray) -> None:
    """Item `order[at]` is about `steps[at]` times its codes, and a unit query's coded score is within `slack[at]`."""
    factors = vectors.shape[1]
    query_error = factors**0.5 / _query_levels(factors) + _ROUNDING
    for at in range(len(order)):
        item, largest, squares, errors = order[at], np.float32(1e-30), 0.0, 0.0
        for f in range(factors):
            largest = max(largest, abs(vectors[item, f]))
        step = np.float32(largest / _CODE_LEVELS)
        for f in range(factors):
            code = np.rint(vectors[item, f] / step)
            codes[at // TILE, f // 2, at % TILE, f % 2] = code
            squares += np.float64(vectors[item, f]) ** 2
            errors += np.float64(vectors[item, f] - code * step) ** 2
        steps[at], slack[at] = step, errors**0.5 + squares**0.5 * query_error


@inline_kernel
def encode_query(queries: np.ndarray, row: int, coded: np.ndarray) -> tuple[np.float32, np.float32]:
    """Fill `coded`, and return its unit and a little more than the query's length."""
    factors, squares = queries.shape[1], 0.0
    for f in range(factors):
        squares += np.float64(queries[row, f]) ** 2
    step = max(squares**0.5, 1e-30) / _query_levels(factors)
    for f in range(factors):
        coded[f] = np.rint(queries[row, f] / step)
    return np.float32(step), np.float32(squares**0.5 * (1 + _ROUNDING))


@kernel
def coded_dots(codes: np.ndarray, steps: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """float32[tiles * TILE]: the product of the first query with each vector as it is coded."""
    coded, dots = np.zeros(2 * codes.shape[1], np.int16), np.empty(TILE, np.int32)
    products, unit = np.empty(len(steps), np.float32), encode_query(queries, 0, coded)[0]
    for tile in range(len(codes)):
        tile_dots(codes, tile, coded, dots)
        for j in range(TILE):
            at = np.uint64(tile * TILE) + np.uint64(j)
            products[at] = np.float32(dots[j]) * unit * steps[at]
    return products


@inline_kernel
def _toggle_seen(blocked: np.ndarray, bit: int, seen: np.ndarray, start: int, stop: int) -> None:
    """Block a query's distinct items, or undo that."""
    for at in range(start, stop):
        blocked[seen[at]] ^= 1 << bit


@inline_kernel
def _finish(scores: np.ndarray, items: np.ndarray) -> None:
    for at in range(sort_heap(scores, items), len(items)):
        items[at] = -1


@kernel
def scan(
    vectors: np.ndarray,
    order: np.ndarray,
    codes: np.ndarray,
    steps: np.ndarray,
    slack: np.ndarray,
    longest: np.ndarray,
    queries: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    seen: np.ndarray,
    excluded: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill each row of `items` and `scores` from all items but `excluded` and `seen[starts[row]:stops[row]]`.

    Items come longest first, and `longest` is the greatest length in each tile, so the scan can stop early.

    vectors: float32[items, factors]. order: int32[items], the item at each place of the codes.
    codes, steps, slack: see `Codes`. longest: [tiles]. queries: float32[rows, factors].
    starts, stops: int32[rows]. items: int32[rows, n]. scores: float32[rows, n].
    """
    coded, dots = np.zeros((_GROUP, 2 * codes.shape[1]), np.int16), np.empty(TILE, np.int32)
    units, lengths = np.empty(_GROUP, np.float32), np.empty(_GROUP, np.float32)
    bounds, blocked = np.empty(TILE, np.float32), np.zeros(len(vectors), np.uint16)
    for item in excluded:
        blocked[item] = _EXCLUDED
    for group in range(0, len(queries), _GROUP):
        members = min(_GROUP, len(queries) - group)
        for member in range(members):
            row = group + member
            clear(scores[row], items[row])
            _toggle_seen(blocked, member, seen, starts[row], stops[row])
            units[member], lengths[member] = encode_query(queries, row, coded[member])
        for span in range(0, len(codes), _SPAN):
            for member in range(members):
                row, unit, length = group + member, units[member], lengths[member]
                if longest[span] * length < scores[row, 0]:
                    continue
                best, best_items, query = scores[row], items[row], coded[member]
                for tile in range(span, min(span + _SPAN, len(codes))):
                    worst, passed, first = best[0], np.int32(0), np.uint64(tile * TILE)
                    if longest[tile] * length < worst:
                        break
                    tile_dots(codes, tile, query, dots)
                    for j in range(TILE):
                        at = first + np.uint64(j)
                        bounds[j] = np.float32(dots[j]) * unit * steps[at] + slack[at] * length
                        passed += np.int32(bounds[j] >= worst)
                    for j in range(min(TILE, len(order) - tile * TILE) if passed else 0):
                        if bounds[j] >= best[0]:
                            item = order[tile * TILE + j]
                            if not blocked[item] & (_EXCLUDED | 1 << member):
                                offer(best, best_items, _score(vectors, item, queries, row), item)
        for member in range(members):
            row = group + member
            _toggle_seen(blocked, member, seen, starts[row], stops[row])
            _finish(scores[row], items[row])


@kernel
def rank_among(
    vectors: np.ndarray,
    queries: np.ndarray,
    firsts: np.ndarray,
    ends: np.ndarray,
    candidates: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    seen: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill each row of `items` and `scores` from `candidates[firsts[row]:ends[row]]`, without what it has seen."""
    blocked = np.zeros(len(vectors), np.uint8)
    for row in range(len(queries)):
        best, best_items = scores[row], items[row]
        clear(best, best_items)
        _toggle_seen(blocked, 0, seen, starts[row], stops[row])
        for at in range(firsts[row], ends[row]):
            item = candidates[at]
            if not blocked[item]:
                offer(best, best_items, _score(vectors, item, queries, row), item)
        _toggle_seen(blocked, 0, seen, starts[row], stops[row])
        _finish(best, best_items)
