"""The loops of the dense search, over every panel or down a tree. `dense.py` explains the method."""

import numpy as np

from recserve.families.knn.grid import UNSIGNED, as_words, size_of, snap
from recserve.families.knn.measuring import COSINE, L1, finish, place_all
from recserve.families.knn.shortlist import HIGHEST_BAR, LOWEST_BAR, Hunt, Rows, admit, measure
from recserve.kernels.jit import inline_kernel, kernel
from recserve.kernels.simd import neighbour_tiles
from recserve.kernels.simd.neighbour_tiles import LANES, TILE
from recserve.kernels.topk import clear

LEAF = 64
"""Rows in a leaf of the tree."""
_SHORTLIST, _SHORTLIST_EACH = 512, 4
# Steps in each coordinate, and a share, that cover the rounding of float64.
_SAFETY, _SHADE = 0.01, 1 + 1e-9


@inline_kernel
def _gap(boxes: np.ndarray, node: int, codes: np.ndarray, query: int, metric: int) -> float:
    """The least grid distance from the query to a node's box."""
    total = 0.0
    for at in range(codes.shape[1]):
        gap = float(max(boxes[node, 0, at] - codes[query, at], codes[query, at] - boxes[node, 1, at], 0))
        total += gap if metric == L1 else gap * gap
    return total


@kernel
def _sweep(panels: np.ndarray, rows: Rows, space: tuple, coarse: bool, words: np.ndarray, hunt: Hunt) -> None:
    """Every panel against every query, a tile at a time."""
    scores, passed, bars = np.empty((TILE, LANES), np.int32), np.empty(TILE, np.int64), hunt.bars
    for panel in range(len(panels)):
        first = np.int64(0)
        while first < len(words):
            if coarse:
                first = neighbour_tiles.byte_products(panels, panel, words, bars, first, scores, passed)
            elif space[0] == L1:
                first = neighbour_tiles.minima(panels, panel, words, bars, first, scores, passed)
            else:
                first = neighbour_tiles.products(panels, panel, words, bars, first, scores, passed)
            for at in range(TILE if first < len(words) else 0):
                if passed[at]:
                    admit(rows, space, hunt, first + at, panel, scores, at, passed[at])
            first += TILE


@kernel
def _walk(
    panels: np.ndarray,
    tree: tuple,
    rows: Rows,
    space: tuple,
    coarse: bool,
    codes: np.ndarray,
    words: np.ndarray,
    hunt: Hunt,
) -> None:
    """Each query down the tree, nearer side first. Node i has the children 2i and 2i + 1; no boxes is one leaf."""
    (boxes, firsts), metric, limits, bars = tree, space[0], hunt.limits, hunt.bars
    scores, passed = np.empty((1, LANES), np.int32), np.empty(1, np.int64)
    nodes, gaps = np.empty(64, np.int64), np.empty(64)
    leaves = max(len(boxes) // 2, 1)
    leaf_panels = LEAF // LANES if len(boxes) else len(panels)
    for query in range(len(limits)):
        nodes[0], gaps[0], waiting = 1, 0.0, 1
        while waiting:
            waiting -= 1
            node = nodes[waiting]
            if gaps[waiting] > limits[query] or (hunt.nearness[query, 0] == 0 and firsts[node] > hunt.found[query, 0]):
                continue
            if node < leaves:
                left, right = (
                    _gap(boxes, 2 * node, codes, query, metric),
                    _gap(boxes, 2 * node + 1, codes, query, metric),
                )
                nodes[waiting], gaps[waiting] = 2 * node + (left <= right), max(left, right)
                nodes[waiting + 1], gaps[waiting + 1] = 2 * node + (left > right), min(left, right)
                waiting += 2
                continue
            for panel in range((node - leaves) * leaf_panels, min((node - leaves + 1) * leaf_panels, len(panels))):
                if coarse:
                    hit = neighbour_tiles.byte_products_of_one(panels, panel, words, bars, query, scores, passed)
                elif metric == L1:
                    hit = neighbour_tiles.minima_of_one(panels, panel, words, bars, query, scores, passed)
                else:
                    hit = neighbour_tiles.products_of_one(panels, panel, words, bars, query, scores, passed)
                if hit:
                    admit(rows, space, hunt, query, panel, scores, np.int64(0), passed[0])


@kernel
def home_leaves(boxes: np.ndarray, queries: np.ndarray, space: tuple, grid: tuple) -> np.ndarray:
    """The leaf that each query's walk reaches first."""
    codes, homes = snap(queries, space, grid)[0], np.ones(len(queries), np.int64)
    while homes[0] < len(boxes) // 2:
        for query in range(len(queries)):
            left = 2 * homes[query]
            homes[query] = left + (_gap(boxes, left, codes, query, L1) > _gap(boxes, left + 1, codes, query, L1))
    return homes


@kernel
def nearest(
    panels: np.ndarray,
    tree: tuple,
    rows: Rows,
    space: tuple,
    grid: tuple,
    queries: np.ndarray,
    own: np.ndarray,
    distances: np.ndarray,
    found: np.ndarray,
) -> int:
    """Fill distances[queries, k] and found[queries, k], passing over the rows in each query's `own` group.

    Returns how many rows it measured.
    """
    (count, width), k, metric, (_, _, step, coarse) = queries.shape, found.shape[1], space[0], grid
    snapped, lengths, rounded, clamped = snap(queries, space, grid)
    codes = np.zeros((count + -count % TILE, snapped.shape[1]), np.int16)
    probes = np.empty_like(queries) if metric == COSINE else queries
    if metric == COSINE:
        place_all(queries, space, probes)
    room = min(_SHORTLIST + _SHORTLIST_EACH * k, len(rows.points))
    hunt = Hunt(
        step=step,
        probes=probes,
        lengths=lengths,
        own=own,
        sizes=np.empty(count),
        rounded=rounded,
        clamped=clamped,
        limits=np.empty(count),
        bars=np.empty(len(codes), np.int32),
        leaders=np.empty((count, k)),
        unnamed=np.zeros(k, np.int32),
        shortlist=np.empty((count, room, 2), np.int32),
        waiting=np.zeros(count, np.int64),
        nearness=distances,
        found=found,
        measured=np.zeros(1, np.int64),
    )
    hunt.bars[:], hunt.leaders[:] = HIGHEST_BAR, -np.inf
    for query in range(count):
        for at in range(width):
            codes[query, at] = snapped[query, at]
        hunt.sizes[query], hunt.limits[query], hunt.bars[query] = size_of(codes, query, metric), np.inf, LOWEST_BAR
        hunt.rounded[query] += rows.rounded + _SAFETY * (width if metric == L1 else np.sqrt(width))
        hunt.clamped[query] *= _SHADE
        clear(distances[query], found[query])
    words = as_words(codes, coarse, np.int64(UNSIGNED))
    if len(tree[0]) or count == 1:
        _walk(panels, tree, rows, space, coarse, codes, words, hunt)
    else:
        _sweep(panels, rows, space, coarse, words, hunt)
    for query in range(count):
        measure(rows, space, hunt, query)
    finish(distances, found, metric)
    return hunt.measured[0]
