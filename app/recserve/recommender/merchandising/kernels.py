"""The compiled loops of rotation and exploration. Items are int32, and scores float32."""

import numpy as np

from recserve.kernels.jit import exact_kernel
from recserve.kernels.topk import top_k


@exact_kernel
def dither(
    items: np.ndarray, scores: np.ndarray, noise: np.ndarray, start: int, shift: float, spread: float, leeway: float
) -> tuple[np.ndarray, np.ndarray]:
    """Sort the items, which come best first, by log(rank) + `spread` × noise, and return them with their scores.

    An item's noise is `noise[start + item] + shift`, wrapped into [0, 1). Those more than `leeway` below the best stay.
    """
    keys = np.empty(len(items), np.float32)
    for at in range(len(items)):
        own = noise[(start + items[at]) % len(noise)] + shift if scores[at] >= scores[0] - leeway else np.nan
        keys[at] = -np.log(at + 2.0) - spread * (1.0 if np.isnan(own) else own - np.floor(own))
    order = top_k(keys, len(keys))[0]
    return items[order], scores[order]


@exact_kernel
def first_allowed(queue: np.ndarray, mask: np.ndarray, excluded: np.ndarray, count: int) -> np.ndarray:
    """The first `count` of the queue that are true in `mask`, bool[items], and not among the ascending `excluded`."""
    found, size = np.empty(count, np.int32), 0
    for item in queue:
        if size == count:
            break
        if item < len(mask) and mask[item]:
            at = np.searchsorted(excluded, item)
            if at == len(excluded) or excluded[at] != item:
                found[size] = item
                size += 1
    return found[:size]


@exact_kernel
def distinct_allowed(items: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Each of these ascending items that is true in `mask`, bool[items], once."""
    kept, count = np.empty(len(items), np.int32), 0
    for at, item in enumerate(items):
        kept[count] = item
        count += mask[item] and (at == 0 or item != items[at - 1])
    return kept[:count]


@exact_kernel
def priorities(
    items: np.ndarray, scores: np.ndarray, showings: np.ndarray, votes: np.ndarray, limits: tuple[int, int]
) -> np.ndarray:
    """How much each of these ascending items should be explored, or -inf once its trial has reached the `limits`.

    `showings` is float32[items], and `votes` has an entry for each of `items`. Scores are logarithms, so this divides
    an item's promise by the square of its evidence. Items are numbered as they arrive, and a newer one counts for more,
    so that a launch does not wait behind old stock that never sold.
    """
    most_showings, most_votes = limits
    found, newer = np.full(len(items), -np.inf, np.float32), 0
    for at in range(len(items) - 1, -1, -1):
        evidence = showings[items[at]] + votes[at] * most_showings / most_votes
        if evidence < most_showings:
            found[at] = scores[at] - np.log((1.0 + evidence) ** 2 * (32 + newer))
            newer += 1
    return found
