"""From scores on the grid to exact neighbours, measuring few rows.

Rounding moves a distance by a known most. So the k best scores so far give a bound above the k-th distance, and that
gives a bar, the lowest score that a neighbour can have. Rows that reach it wait on a shortlist, where most are
overtaken before they are measured.
"""

from typing import NamedTuple

import numpy as np

from recserve.families.knn.measuring import L1, L2, exact
from recserve.kernels.jit import inline_kernel
from recserve.kernels.simd.internals import trailing_zeros, unmanaged, unmanaged_inline
from recserve.kernels.simd.neighbour_tiles import LANES
from recserve.kernels.topk import offer

LOWEST_BAR, HIGHEST_BAR = -(2**31), 2**31 - 1


class Rows(NamedTuple):
    """The training rows, in the order of the panels."""

    points: np.ndarray
    shrink: np.ndarray
    """1 / length, for cosine."""
    clamped: np.ndarray
    """Whether each lies off the grid, so that it may be farther than its score says."""
    rounded: float
    """The most steps that rounding moved any."""
    order: np.ndarray
    """Their numbers, if that order is the tree's."""
    groups: np.ndarray
    """The duplicate group of each number, if a search leaves one out."""


class Hunt(NamedTuple):
    """The state of a search. Most arrays have a line for each query."""

    step: float
    probes: np.ndarray
    lengths: np.ndarray
    own: np.ndarray
    sizes: np.ndarray
    rounded: np.ndarray
    """The most steps by which rounding changes the distance to a row."""
    clamped: np.ndarray
    """The steps from the query to the grid."""
    limits: np.ndarray
    """The greatest grid distance of a neighbour (squared, but for L1)."""
    bars: np.ndarray
    leaders: np.ndarray
    """A heap of the k best scores."""
    unnamed: np.ndarray
    """The indices of those heaps, all 0."""
    shortlist: np.ndarray
    """The score and place of each row that waits."""
    waiting: np.ndarray
    nearness: np.ndarray
    """With `found`, a heap of the k nearest rows that were measured."""
    found: np.ndarray
    measured: np.ndarray


@unmanaged_inline
def _tighten(hunt: Hunt, query: int, steps: float, metric: int) -> None:
    """Take note that k rows lie within so many steps of the query."""
    reach = steps + hunt.rounded[query]
    hunt.limits[query] = min(hunt.limits[query], reach if metric == L1 else reach * reach)
    hunt.bars[query] = max(np.floor((hunt.sizes[query] - hunt.limits[query]) / 2), hunt.bars[query])


@inline_kernel
def _best_lane(scores: np.ndarray, tile_row: int, bits: int) -> int:
    best = -(2**63)
    for lane in range(LANES):
        best = max(best, scores[tile_row, lane] * 256 | lane if bits >> lane & 1 else -(2**63))
    return best & 255


@unmanaged
def measure(rows: Rows, space: tuple, hunt: Hunt, query: int) -> None:
    """Empty the query's shortlist. The leaders go first, since their distances rule most of the others out."""
    heap, metric = hunt.nearness[query], space[0]
    for leading in (True, False):
        for entry in range(hunt.waiting[query]):
            score, at = hunt.shortlist[query, entry, 0], hunt.shortlist[query, entry, 1]
            if score < hunt.bars[query] or (score >= hunt.leaders[query, 0]) != leading:
                continue
            distance = exact(rows.points, at, rows.shrink[at] if len(rows.shrink) else 1.0, hunt.probes, query, space)
            row = rows.order[at] if len(rows.order) else at
            offer(heap, hunt.found[query], -distance if hunt.lengths[query] else -1.0, row)
            worst = -heap[0] if metric == L1 else np.sqrt(-heap[0] if metric == L2 else -2 * heap[0])
            _tighten(hunt, query, worst / hunt.step, metric)
            hunt.measured[0] += 1
    hunt.waiting[query] = 0
    if heap[0] == 0 and not len(rows.order):
        # Later rows can only tie, and lose.
        hunt.bars[query] = HIGHEST_BAR


@unmanaged_inline
def admit(
    rows: Rows, space: tuple, hunt: Hunt, query: int, panel: int, scores: np.ndarray, tile_row: int, bits: int
) -> None:
    """Put the panel's rows that passed on the query's shortlist, and raise its bar."""
    leaders = hunt.leaders[query]
    while bits:
        # At first all pass, and taking the best of them sets the bar soonest.
        lane = _best_lane(scores, tile_row, bits) if leaders[0] == -np.inf else trailing_zeros(bits)
        bits ^= 1 << lane
        score, at = scores[tile_row, lane], panel * LANES + lane
        if score < hunt.bars[query] or at >= len(rows.points):
            continue
        if len(rows.groups) and rows.groups[rows.order[at] if len(rows.order) else at] == hunt.own[query]:
            continue
        entry = hunt.waiting[query]
        hunt.shortlist[query, entry, 0], hunt.shortlist[query, entry, 1], hunt.waiting[query] = score, at, entry + 1
        if score > leaders[0] and not rows.clamped[at]:
            offer(leaders, hunt.unnamed, np.float64(score), 0)
            # A row's starting score is rounded, which can hide 1 of its distance.
            on_grid = hunt.sizes[query] - 2 * leaders[0] + 1
            steps = on_grid if space[0] == L1 else np.sqrt(on_grid)
            _tighten(hunt, query, steps + hunt.clamped[query] + hunt.rounded[query], space[0])
        if entry + 1 == hunt.shortlist.shape[1]:
            measure(rows, space, hunt, query)
