"""The compiled loops of an attribute's `Index`.

`entries` is int32[entries, 2]: an item and the code of a value, in the order written. The further elements of a list
have ~item in place of the item. Texts are UTF-8 bytes end to end, and the int64 offsets at which they start and end.
"""

import numpy as np

from recserve.kernels.jit import kernel

Texts = tuple[np.ndarray, np.ndarray]


@kernel
def holders(entries: np.ndarray, chosen: np.ndarray, size: int) -> np.ndarray:
    """bool[size]: the items whose latest values include one that is `chosen`, bool[codes]."""
    mask = np.zeros(size, np.bool_)
    for at in range(len(entries)):
        item, is_chosen = entries[at, 0], chosen[np.uint32(entries[at, 1])]
        if item >= 0:
            mask[np.uint32(item)] = is_chosen
        else:
            mask[np.uint32(~item)] |= is_chosen
    return mask


@kernel
def current(entries: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """bool[entries]: those that hold a latest value of an item that is `wanted`, bool[items]."""
    waiting, found = wanted.copy(), np.empty(len(entries), np.bool_)
    for at in range(len(entries) - 1, -1, -1):
        item = entries[at, 0]
        found[at] = waiting[np.uint32(item if item >= 0 else ~item)] & (entries[at, 1] != 0)
        if item >= 0:
            waiting[np.uint32(item)] = False
    return found


@kernel
def latest(entries: np.ndarray) -> np.ndarray:
    """int32: the place of each item's latest value, or -1. It ends with the last item that has an entry."""
    size = 0
    for at in range(len(entries)):
        size = max(size, entries[at, 0] + 1)
    places = np.full(size, -1, np.int32)
    for at in range(len(entries)):
        if entries[at, 0] >= 0:
            places[entries[at, 0]] = at
    return places


@kernel
def held(entries: np.ndarray, places: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The int32 item and code of each latest value of some distinct items. `places` is from `latest`."""
    holders, codes, count = np.empty(len(entries), np.int32), np.empty(len(entries), np.int32), 0
    for item in items:
        at = first = places[item] if item < len(places) else -1
        while 0 <= at < len(entries) and (at == first or entries[at, 0] < 0):
            holders[count], codes[count] = item, entries[at, 1]
            at, count = at + 1, count + (entries[at, 1] != 0)
    return holders[:count], codes[:count]


@kernel
def ranks(texts: Texts, operands: Texts) -> np.ndarray:
    """For each text, by binary search: twice the number of sorted `operands` before it, plus 1 if it is one."""
    (utf8, offsets), (other, other_offsets) = texts, operands
    found = np.empty(len(offsets) - 1, np.int32)
    for at in range(len(found)):
        start, length = offsets[at], offsets[at + 1] - offsets[at]
        low, high, is_equal = 0, len(other_offsets) - 1, False
        while low < high:
            middle = (low + high) // 2
            first, other_length = other_offsets[middle], other_offsets[middle + 1] - other_offsets[middle]
            order = length - other_length
            for place in range(min(length, other_length)):
                if utf8[start + place] != other[first + place]:
                    order = np.int64(utf8[start + place]) - np.int64(other[first + place])
                    break
            is_equal |= order == 0
            low, high = (middle + 1, high) if order > 0 else (low, middle)
        found[at] = 2 * low + is_equal
    return found


@kernel
def kept_texts(texts: Texts, kept: np.ndarray) -> Texts:
    """Those for which `kept`, bool[texts], is true."""
    utf8, offsets = texts
    new, new_offsets, count = np.empty(len(utf8), np.uint8), np.zeros(len(offsets), np.int64), 0
    for at in range(len(kept)):
        if kept[at]:
            end = new_offsets[count]
            for place in range(offsets[at], offsets[at + 1]):
                new[end] = utf8[place]
                end += 1
            count += 1
            new_offsets[count] = end
    return new[: new_offsets[count]].copy(), new_offsets[: count + 1].copy()
