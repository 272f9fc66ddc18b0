"""The compiled loops of `Retrieval`. Values are float32, and item numbers int32.

`marks` is int64[2, words]: a bitset of the proposed items, and one of the excluded items. An item is allowed if it is
true in `mask`, bool[items], and is not excluded.
"""

import numpy as np

from recserve.kernels.jit import kernel
from recserve.kernels.simd.internals import trailing_zeros, unmanaged_inline
from recserve.recommender.ranking.kernels import reaching, threshold

_PROPOSED, _EXCLUDED = 0, 1


@unmanaged_inline
def _set(marks: np.ndarray, row: int, item: int) -> None:
    marks[row, np.uint32(item) >> np.uint32(6)] |= 1 << (item & 63)


@kernel
def new_marks(size: int, excluded: np.ndarray) -> np.ndarray:
    marks = np.zeros((2, -(-size // 64)), np.int64)
    for item in excluded:
        _set(marks, _EXCLUDED, item)
    return marks


@kernel
def mark(marks: np.ndarray, items: np.ndarray) -> None:
    for item in items:
        _set(marks, _PROPOSED, item)


@kernel
def mark_best(marks: np.ndarray, mask: np.ndarray, excluded: np.ndarray, values: np.ndarray, count: int) -> None:
    """Mark the `count` allowed items with the highest positive values, and perhaps a few more. It reads every value."""
    allowed = mask.copy()
    for item in excluded:
        allowed[np.uint32(item)] = False
    # As integers, the bits of positive floats order as the floats do, and those of negative ones are negative.
    bits = values[: len(mask)].view(np.int32)
    mark(marks, reaching(bits, allowed, -1, threshold(bits, allowed, -1, count)))


@kernel
def mark_best_of(marks: np.ndarray, mask: np.ndarray, items: np.ndarray, values: np.ndarray, count: int) -> int:
    """The same among some items, each with its value. Returns how many it marked."""
    allowed, bits = np.empty(len(items), np.bool_), values.view(np.int32)
    for at, item in enumerate(items):
        allowed[at] = mask[np.uint32(item)] & ~marks[_EXCLUDED, np.uint32(item) >> np.uint32(6)] >> (item & 63) & 1
    places = reaching(bits, allowed, -1, threshold(bits, allowed, -1, count))
    for place in places:
        _set(marks, _PROPOSED, items[np.uint32(place)])
    return len(places)


@kernel
def marked(marks: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The proposed items that are allowed, ascending."""
    filled, fill = np.empty(marks.shape[1] + 1, np.uint32), 0
    for at in range(marks.shape[1]):
        filled[np.uint64(fill)] = at
        fill += marks[_PROPOSED, at] != 0
    found, count = np.empty(64 * fill + 1, np.int32), 0
    for at in filled[:fill]:
        word = marks[_PROPOSED, at] & ~marks[_EXCLUDED, at]
        while word:
            found[np.uint64(count)] = item = 64 * at + trailing_zeros(word)
            word, count = word & (word - 1), count + mask[np.uint32(item)]
    return found[:count]
