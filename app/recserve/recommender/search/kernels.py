"""The compiled loops between the matches and the list. Items are int32 and ascending, and a mask is bool[items]."""

import numpy as np

from recserve.kernels.jit import exact_kernel, inline_kernel
from recserve.kernels.topk import top_k

TASTE = 1.0
"""The most by which taste can part two items. A completion, a slip or a word outside the title each cost more."""
# A score of this size, the logarithm of 3,000 votes, gets three quarters of what a high one can.
_HIGH_SCORE = 8.0
_SHARE_BELOW_ZERO = 0.2


@inline_kernel
def _place(items: np.ndarray, item: int, first: int) -> int:
    """Where an item is or would be, by a galloping search from `first`."""
    step = 1
    while first + step <= len(items) and items[first + step - 1] < item:
        first, step = first + step, 2 * step
    while step > 1:
        step //= 2
        if first + step <= len(items) and items[first + step - 1] < item:
            first += step
    return first


@exact_kernel
def passing(items: np.ndarray, mask: np.ndarray, excluded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of the items that are true in a mask and not excluded, as a list and as a mask."""
    passes, kept, count = np.zeros(len(mask), np.bool_), np.empty(len(items), np.int32), np.uint64(0)
    for item in items:
        passes[np.uint32(item)] = mask[np.uint32(item)]
    for item in excluded:
        passes[item] = False
    for item in items:
        kept[count] = item
        count += np.uint64(passes[np.uint32(item)])
    return kept[:count], passes


@exact_kernel
def contenders(items: np.ndarray, scores: np.ndarray, mask: np.ndarray, excluded: np.ndarray, depth: int) -> np.ndarray:
    """Those of the items in a mask, less the excluded, that taste could lift among the `depth` with the best scores."""
    allowed, place = np.empty(len(items), np.float32), 0
    for at in range(len(items)):
        allowed[at] = scores[at] if mask[np.uint32(items[at])] else -np.inf
    for item in excluded:
        place = _place(items, item, place)
        if place < len(items) and items[place] == item:
            allowed[place] = -np.inf
    best, kept, count = top_k(allowed, depth)[1], np.empty(len(items), np.int32), np.uint64(0)
    least = best[-1] - np.float32(TASTE) if len(best) else np.float32(np.inf)
    for at in range(len(items)):
        kept[count] = items[at]
        count += np.uint64(allowed[at] >= least)
    return kept[:count]


@exact_kernel
def with_taste(items: np.ndarray, tastes: np.ndarray, matches: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """float32[items]: a bounded function of each item's taste, plus its score if it is one of the `matches`."""
    sums, place = np.zeros(len(items), np.float32), 0
    for at in range(len(items)):
        if tastes[at]:
            squashed = np.tanh(tastes[at] / _HIGH_SCORE)
            sums[at] = max(squashed, _SHARE_BELOW_ZERO * squashed) * (TASTE / (1 + _SHARE_BELOW_ZERO))
        place = _place(matches, items[at], place)
        if place < len(matches) and matches[place] == items[at]:
            sums[at] += scores[place]
    return sums
