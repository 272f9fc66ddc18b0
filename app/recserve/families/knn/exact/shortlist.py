"""The refinement step of the dense search: from scores of quantized rows to exact neighbours.

Rounding changes a distance by at most a known amount. The k best scores so far therefore bound the k-th distance from
above, which gives a threshold: the lowest score that a neighbour can have. Rows that reach it go on a shortlist, and by
the time their exact distances are due the threshold has risen past most of them. Only kernels call these functions.
"""

from typing import NamedTuple

import numpy as np

from recserve.families.knn.exact.distances import L1, L2, Geometry, exact_distance
from recserve.kernels.jit import inline_kernel
from recserve.kernels.simd.internals import trailing_zeros, unmanaged, unmanaged_inline
from recserve.kernels.simd.neighbour_tiles import LANES
from recserve.kernels.topk import offer

LOWEST_THRESHOLD, HIGHEST_THRESHOLD = -(2**31), 2**31 - 1


class IndexedRows(NamedTuple):
    """The training rows in the order of the panels. A position is a place in that order."""

    points: np.ndarray
    """[rows, features] in the data's own units."""
    inverse_norms: np.ndarray
    """float64[rows] for cosine, and otherwise empty."""
    is_clamped: np.ndarray
    """bool[rows]. A clamped row may be much farther than its score says."""
    rounding_error: float
    """The most steps that rounding moved any row."""
    order: np.ndarray
    """int32[rows]: the row number at each position. Empty without a k-d tree, when the two are the same."""
    groups: np.ndarray
    """int32[rows]: the duplicate group of each row number. Empty unless searches exclude a group."""


class SearchState(NamedTuple):
    """What one call of `scan.search` knows about its queries. Arrays are [queries] unless a shape is given."""

    step: float
    queries: np.ndarray
    """float64[queries, features], as `exact_distance` takes them."""
    inverse_norms: np.ndarray
    """0 for a zero vector under cosine, which is at distance 1 from every row."""
    excluded: np.ndarray
    """The duplicate group whose rows the query skips."""
    norms: np.ndarray
    """The `code_norm` of the query."""
    rounding_errors: np.ndarray
    """The most steps by which rounding changes the distance to a row."""
    clamping_errors: np.ndarray
    """The steps that clamping moved the query."""
    limits: np.ndarray
    """The greatest distance between codes that a neighbour can have (squared, except for L1)."""
    thresholds: np.ndarray
    """int32, padded to whole tiles: the lowest score that a neighbour can have."""
    best_scores: np.ndarray
    """float64[queries, k]: a top-k heap of the scores so far."""
    dummy_indices: np.ndarray
    """int32[k] of zeros. A heap needs indices, and those of `best_scores` are never read."""
    shortlist: np.ndarray
    """int32[queries, capacity, 2]: the score and position of each row that awaits its exact distance."""
    shortlist_sizes: np.ndarray
    heaps: np.ndarray
    """float64[queries, k]: a top-k heap of the negated exact distances."""
    found: np.ndarray
    """int32[queries, k]: the row numbers of that heap."""
    exact_count: np.ndarray
    """int64[1]: how many exact distances were computed."""


@unmanaged_inline
def _tighten(state: SearchState, query: int, steps: float, metric: int) -> None:
    """Lower the query's limit and raise its threshold, given that k rows lie within so many steps of it."""
    reach = steps + state.rounding_errors[query]
    state.limits[query] = min(state.limits[query], reach if metric == L1 else reach * reach)
    state.thresholds[query] = max(np.floor((state.norms[query] - state.limits[query]) / 2), state.thresholds[query])


@inline_kernel
def _best_lane(scores: np.ndarray, tile_row: int | np.int64, bits: int) -> int:
    """The lane with the highest score among those whose bit is set."""
    best = -(2**63)
    for lane in range(LANES):
        best = max(best, scores[tile_row, lane] * 256 | lane if bits >> lane & 1 else -(2**63))
    return best & 255


@unmanaged
def flush_shortlist(rows: IndexedRows, geometry: Geometry, state: SearchState, query: int) -> None:
    """Compute the exact distances of the query's shortlist, and empty it.

    The rows with the k best scores go first, since their distances rule out most of the others.
    """
    heap, metric = state.heaps[query], geometry.metric
    for among_best in (True, False):
        for entry in range(state.shortlist_sizes[query]):
            score, at = state.shortlist[query, entry, 0], state.shortlist[query, entry, 1]
            if score < state.thresholds[query] or (score >= state.best_scores[query, 0]) != among_best:
                continue
            distance = exact_distance(
                rows.points,
                at,
                rows.inverse_norms[at] if len(rows.inverse_norms) else 1.0,
                state.queries,
                query,
                geometry,
            )
            row = rows.order[at] if len(rows.order) else at
            offer(heap, state.found[query], -distance if state.inverse_norms[query] else -1.0, row)
            worst = -heap[0] if metric == L1 else np.sqrt(-heap[0] if metric == L2 else -2 * heap[0])
            _tighten(state, query, worst / state.step, metric)
            state.exact_count[0] += 1
    state.shortlist_sizes[query] = 0
    if heap[0] == 0 and not len(rows.order):
        # With k rows at distance 0, a later row can only tie, and ties go to the earlier row.
        state.thresholds[query] = HIGHEST_THRESHOLD


@unmanaged_inline
def add_to_shortlist(
    rows: IndexedRows,
    geometry: Geometry,
    state: SearchState,
    query: int,
    panel: int,
    scores: np.ndarray,
    tile_row: int | np.int64,
    bits: int,
) -> None:
    """Shortlist the rows of a panel that reached the query's threshold, and raise that threshold.

    `scores` is a tile's int32[TILE, LANES], in which this query has `tile_row`. `bits` has a bit for each such row.
    """
    best_scores = state.best_scores[query]
    while bits:
        # At first all pass, and taking the best first raises the threshold soonest.
        lane = _best_lane(scores, tile_row, bits) if best_scores[0] == -np.inf else trailing_zeros(bits)
        bits ^= 1 << lane
        score, at = scores[tile_row, lane], panel * LANES + lane
        if score < state.thresholds[query] or at >= len(rows.points):
            continue
        if len(rows.groups) and rows.groups[rows.order[at] if len(rows.order) else at] == state.excluded[query]:
            continue
        entry = state.shortlist_sizes[query]
        state.shortlist[query, entry, 0], state.shortlist[query, entry, 1], state.shortlist_sizes[query] = (
            score,
            at,
            entry + 1,
        )
        if score > best_scores[0] and not rows.is_clamped[at]:
            offer(best_scores, state.dummy_indices, np.float64(score), 0)
            # A row's starting score is rounded, which can hide 1 of its distance.
            code_distance = state.norms[query] - 2 * best_scores[0] + 1
            steps = code_distance if geometry.metric == L1 else np.sqrt(code_distance)
            _tighten(state, query, steps + state.clamping_errors[query] + state.rounding_errors[query], geometry.metric)
        if entry + 1 == state.shortlist.shape[1]:
            flush_shortlist(rows, geometry, state, query)
