"""The filtering step of the dense search, over all rows or down a k-d tree. `dense.py` explains the method.

`panels` is int32[panels, 1 + words, LANES], from `pack`. The queries' int16 `codes` are [queries, features], padded to
whole tiles, and `words` is the same as int32[queries, words].
"""

import numpy as np

from recserve.families.knn.exact.distances import COSINE, L1, Geometry, sort_neighbours, transform_rows
from recserve.families.knn.exact.kdtree import LEAF_ROWS, KdTree
from recserve.families.knn.exact.quantization import UNSIGNED_OFFSET, Quantizer, as_words, code_norm, quantize
from recserve.families.knn.exact.shortlist import (
    HIGHEST_THRESHOLD,
    LOWEST_THRESHOLD,
    IndexedRows,
    SearchState,
    add_to_shortlist,
    flush_shortlist,
)
from recserve.kernels.jit import inline_kernel, kernel
from recserve.kernels.simd import neighbour_tiles
from recserve.kernels.simd.neighbour_tiles import LANES, TILE
from recserve.kernels.topk import clear

_SHORTLIST, _SHORTLIST_PER_K = 512, 4
# The error bounds are themselves computed in float64, so they are widened a little.
_SLACK_STEPS, _SLACK_FACTOR = 0.01, 1 + 1e-9


@inline_kernel
def _box_distance(boxes: np.ndarray, node: int, codes: np.ndarray, query: int, metric: int) -> float:
    """The least distance from the query's codes to a node's bounding box (squared, except for L1)."""
    total = 0.0
    for at in range(codes.shape[1]):
        gap = float(max(boxes[node, 0, at] - codes[query, at], codes[query, at] - boxes[node, 1, at], 0))
        total += gap if metric == L1 else gap * gap
    return total


@kernel
def _scan_all(
    panels: np.ndarray, rows: IndexedRows, geometry: Geometry, is_int8: bool, words: np.ndarray, state: SearchState
) -> None:
    """Brute force: score each panel against all queries, `TILE` of them at a time, so that it is read only once."""
    scores, passed, thresholds = np.empty((TILE, LANES), np.int32), np.empty(TILE, np.int64), state.thresholds
    for panel in range(len(panels)):
        first = np.int64(0)
        while first < len(words):
            if is_int8:
                first = neighbour_tiles.byte_products(panels, panel, words, thresholds, first, scores, passed)
            elif geometry.metric == L1:
                first = neighbour_tiles.minima(panels, panel, words, thresholds, first, scores, passed)
            else:
                first = neighbour_tiles.products(panels, panel, words, thresholds, first, scores, passed)
            for at in range(TILE if first < len(words) else 0):
                if passed[at]:
                    add_to_shortlist(rows, geometry, state, first + at, panel, scores, at, passed[at])
            first += TILE


@kernel
def _search_tree(
    panels: np.ndarray,
    tree: KdTree,
    rows: IndexedRows,
    geometry: Geometry,
    is_int8: bool,
    codes: np.ndarray,
    words: np.ndarray,
    state: SearchState,
) -> None:
    """Depth-first k-d tree search with the nearer child first (Friedman, Bentley and Finkel, 1977).

    A tree without boxes is one leaf that holds all rows, which is how a single query is scanned.
    """
    (boxes, first_rows), metric, limits, thresholds = tree, geometry.metric, state.limits, state.thresholds
    scores, passed = np.empty((1, LANES), np.int32), np.empty(1, np.int64)
    nodes, gaps = np.empty(64, np.int64), np.empty(64)
    leaves = max(len(boxes) // 2, 1)
    leaf_panels = LEAF_ROWS // LANES if len(boxes) else len(panels)
    for query in range(len(limits)):
        nodes[0], gaps[0], stacked = 1, 0.0, 1
        while stacked:
            stacked -= 1
            node = nodes[stacked]
            # With k rows at distance 0, only a row with a lower number can displace one.
            loses_ties = state.heaps[query, 0] == 0 and first_rows[node] > state.found[query, 0]
            if gaps[stacked] > limits[query] or loses_ties:
                continue
            if node < leaves:
                left = _box_distance(boxes, 2 * node, codes, query, metric)
                right = _box_distance(boxes, 2 * node + 1, codes, query, metric)
                nodes[stacked], gaps[stacked] = 2 * node + (left <= right), max(left, right)
                nodes[stacked + 1], gaps[stacked + 1] = 2 * node + (left > right), min(left, right)
                stacked += 2
                continue
            for panel in range((node - leaves) * leaf_panels, min((node - leaves + 1) * leaf_panels, len(panels))):
                if is_int8:
                    hit = neighbour_tiles.byte_products_of_one(panels, panel, words, thresholds, query, scores, passed)
                elif metric == L1:
                    hit = neighbour_tiles.minima_of_one(panels, panel, words, thresholds, query, scores, passed)
                else:
                    hit = neighbour_tiles.products_of_one(panels, panel, words, thresholds, query, scores, passed)
                if hit:
                    add_to_shortlist(rows, geometry, state, query, panel, scores, np.int64(0), passed[0])


@kernel
def first_leaves(boxes: np.ndarray, queries: np.ndarray, geometry: Geometry, quantizer: Quantizer) -> np.ndarray:
    """int64[queries]: the leaf that each query's search reaches first."""
    codes, nodes = quantize(queries, geometry, quantizer)[0], np.ones(len(queries), np.int64)
    while nodes[0] < len(boxes) // 2:
        for query in range(len(queries)):
            left = _box_distance(boxes, 2 * nodes[query], codes, query, L1)
            right = _box_distance(boxes, 2 * nodes[query] + 1, codes, query, L1)
            nodes[query] = 2 * nodes[query] + (left > right)
    return nodes


@kernel
def search(
    panels: np.ndarray,
    tree: KdTree,
    rows: IndexedRows,
    geometry: Geometry,
    quantizer: Quantizer,
    queries: np.ndarray,
    excluded: np.ndarray,
    distances: np.ndarray,
    found: np.ndarray,
) -> int:
    """Fill distances[queries, k] and found[queries, k] with the exact neighbours of float64 queries[queries, features].

    If the rows have groups, each query skips its group in int32 excluded[queries]. Returns how many exact distances it
    computed.
    """
    (count, width), k, metric, (_, _, step, is_int8) = queries.shape, found.shape[1], geometry.metric, quantizer
    quantized, inverse_norms, rounding_errors, clamping_errors = quantize(queries, geometry, quantizer)
    codes = np.zeros((count + -count % TILE, quantized.shape[1]), np.int16)
    exact_queries = np.empty_like(queries) if metric == COSINE else queries
    if metric == COSINE:
        transform_rows(queries, geometry, exact_queries)
    capacity = min(_SHORTLIST + _SHORTLIST_PER_K * k, len(rows.points))
    state = SearchState(
        step=step,
        queries=exact_queries,
        inverse_norms=inverse_norms,
        excluded=excluded,
        norms=np.empty(count),
        rounding_errors=rounding_errors,
        clamping_errors=clamping_errors,
        limits=np.empty(count),
        thresholds=np.empty(len(codes), np.int32),
        best_scores=np.empty((count, k)),
        dummy_indices=np.zeros(k, np.int32),
        shortlist=np.empty((count, capacity, 2), np.int32),
        shortlist_sizes=np.zeros(count, np.int64),
        heaps=distances,
        found=found,
        exact_count=np.zeros(1, np.int64),
    )
    # The queries that pad the last tile keep this threshold, so no row passes for them.
    state.thresholds[:], state.best_scores[:] = HIGHEST_THRESHOLD, -np.inf
    for query in range(count):
        for at in range(width):
            codes[query, at] = quantized[query, at]
        state.norms[query] = code_norm(codes, query, metric)
        state.limits[query], state.thresholds[query] = np.inf, LOWEST_THRESHOLD
        state.rounding_errors[query] += rows.rounding_error + _SLACK_STEPS * (width if metric == L1 else np.sqrt(width))
        state.clamping_errors[query] *= _SLACK_FACTOR
        clear(distances[query], found[query])
    words = as_words(codes, is_int8, np.int64(UNSIGNED_OFFSET))
    if len(tree.boxes) or count == 1:
        _search_tree(panels, tree, rows, geometry, is_int8, codes, words, state)
    else:
        _scan_all(panels, rows, geometry, is_int8, words, state)
    for query in range(count):
        flush_shortlist(rows, geometry, state, query)
    sort_neighbours(distances, found, metric)
    return state.exact_count[0]
