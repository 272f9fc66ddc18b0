"""The compiled loops of a query that visit some items only, so that they cost the same in a catalogue of any size.

Values are float32, and item numbers int32. An item is allowed if it is true in `mask`, bool[items], and is not among
the ascending `excluded`.
"""

import numpy as np

from recserve.kernels.jit import kernel
from recserve.recommender.ranking.kernels import _threshold

_BLOOM = 4096


@kernel
def best_allowed(
    items: np.ndarray, values: np.ndarray, mask: np.ndarray, excluded: np.ndarray, count: int
) -> np.ndarray:
    """The `count` allowed items with the highest positive values, and perhaps a few more, in the order given."""
    # A Bloom filter spares nearly all items the binary search.
    suspect, passes = np.zeros(_BLOOM, np.bool_), np.empty(len(items), np.bool_)
    for item in excluded:
        suspect[np.uint32(item) % _BLOOM] = True
    for at in range(len(items)):
        item = items[at]
        passes[at] = mask[np.uint32(item)]
        if suspect[np.uint32(item) % _BLOOM]:
            passes[at] &= excluded[min(np.searchsorted(excluded, item), len(excluded) - 1)] != item
    bits = values.view(np.int32)
    least, best, found = _threshold(bits, passes, -1, count), np.empty(len(items) + 1, np.int32), 0
    for at in range(len(items)):
        best[np.uint64(found)] = items[at]
        found += passes[at] & (bits[at] >= least)
    return best[:found]


@kernel
def distinct_allowed(items: np.ndarray, mask: np.ndarray, excluded: np.ndarray) -> np.ndarray:
    """Each allowed one of these ascending items, once."""
    kept, found, passed, last = np.empty(len(items) + 1, np.int32), 0, 0, -1
    for item in items:
        while passed < len(excluded) and excluded[passed] < item:
            passed += 1
        is_excluded = passed < len(excluded) and excluded[passed] == item
        kept[np.uint64(found)] = item
        found += (item != last) & mask[np.uint32(item)] & (not is_excluded)
        last = item
    return kept[:found]
