"""The compiled loops of `Tally` and `VoteWindow`. Keys are int32, and a walk's votes are the nearest first."""

import numpy as np

from recserve.kernels.jit import exact_kernel, inline_kernel

_FOLLOWERS, _DECAY = 4, 0.4
_MOST_OCCURRENCES, _FEWEST_OCCURRENCES = 400, 8


@inline_kernel
def _slot(slots: np.ndarray, keys: np.ndarray, key: int) -> np.uint32:
    """Where a key is in a hash table with linear probing, or else the free slot for it."""
    mask = np.uint32(len(slots) - 1)
    # An odd factor permutes the slots, so keys below their number never collide.
    slot = np.uint32(np.uint32(key) * np.uint32(0x9E3779B1) & mask)
    while slots[slot] >= 0 and keys[np.uint32(slots[slot])] != key:
        slot = np.uint32((slot + np.uint32(1)) & mask)
    return slot


@inline_kernel
def _free_slots(keys: int) -> np.ndarray:
    size = 2
    while size < 2 * keys:
        size *= 2
    return np.full(size, -1, np.int32)


@exact_kernel
def sum_by_key(keys: np.ndarray, weights: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A hash table of places in the distinct keys, of which there are at most `most`; those keys; and their sums."""
    most = min(most, len(keys))
    slots, distinct, sums, count = _free_slots(most), np.empty(most, np.int32), np.zeros(most, np.float32), 0
    for at in range(len(keys)):
        slot = _slot(slots, distinct, keys[at])
        if slots[slot] < 0:
            slots[slot], distinct[count] = count, keys[at]
            count += 1
        sums[np.uint32(slots[slot])] += weights[at]
    return slots, distinct[:count], sums[:count]


@exact_kernel
def look_up(slots: np.ndarray, keys: np.ndarray, values: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """float32[len(asked)]: the values of these keys in the table of `sum_by_key`, and 0 for one that it lacks."""
    found = np.zeros(len(asked), np.float32)
    for at in range(len(asked)):
        place = slots[_slot(slots, keys, asked[at])]
        if place >= 0:
            found[at] = values[np.uint32(place)]
    return found


@exact_kernel
def find(slots: np.ndarray, keys: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """int32[len(asked)]: the places of these keys in the table of `sum_by_key`, and len(keys) for one that it lacks."""
    found = np.empty(len(asked), np.int32)
    for at in range(len(asked)):
        place = slots[_slot(slots, keys, asked[at])]
        found[at] = place if place >= 0 else len(keys)
    return found


@exact_kernel
def faded(weights: np.ndarray, reach: int) -> np.ndarray:
    """A new array, with the nth weight multiplied by (1 - n / reach)^2."""
    step, found = np.float32(1 / reach), np.empty_like(weights)
    for at in range(len(weights)):
        found[at] = weights[at] * (np.float32(reach - at) * step) ** 2
    return found


@exact_kernel
def damp(weights: np.ndarray, voters: np.ndarray) -> None:
    """Divide each weight by the square root of its voter's number of votes. Votes without a voter (-1) stay whole."""
    slots, distinct, sums = sum_by_key(voters, np.ones(len(voters), np.float32), len(voters))
    counts = look_up(slots, distinct, sums, voters)
    for at in range(len(weights)):
        if voters[at] >= 0:
            weights[at] /= np.sqrt(counts[at])


@exact_kernel
def cap_single_voters(
    slots: np.ndarray, keys: np.ndarray, values: np.ndarray, items: np.ndarray, voters: np.ndarray, most: float
) -> None:
    """In the table of `sum_by_key` for a walk's `items`, lower to `most` the values of those that have one voter.

    A voter is in a walk twice for an item if a weaker event followed a stronger one. Each -1 is another voter.
    """
    latest, changes = np.full(len(keys), -1, np.int32), np.zeros(len(keys), np.int32)
    for at in range(len(items)):
        place = np.uint32(slots[_slot(slots, keys, items[at])])
        changes[place] += (voters[at] < 0) | (voters[at] != latest[place])
        latest[place] = voters[at]
    for at in range(len(keys)):
        values[at] = min(values[at], most) if changes[at] == 1 else values[at]


@exact_kernel
def chain(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Linked lists of equal keys: a hash table of each key's first place, then each place's next and previous one.

    -1 ends a list, and a negative key is in none.
    """
    slots, after, before = _free_slots(len(keys)), np.full(len(keys), -1, np.int32), np.full(len(keys), -1, np.int32)
    for at in range(len(keys) - 1, -1, -1):
        if keys[at] >= 0:
            slot = _slot(slots, keys, keys[at])
            after[at], slots[slot] = slots[slot], at
            if after[at] >= 0:
                before[after[at]] = at
    return slots, after, before


@exact_kernel
def follow(
    item: np.ndarray, slots: np.ndarray, older: np.ndarray, later: np.ndarray, sources: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What voters chose after each of the `sources`, as entries: the source's place, the item, and its weight.

    `item` has the items of a walk back in time. `slots` and `older` chain the votes on each item, and `later` is the
    same voter's next vote. Only a source's latest votes are read. Its weight is shared among them, and decays with
    each step onward.
    """
    active = int(np.count_nonzero(weights > 0))
    most = max(_MOST_OCCURRENCES // max(active, 1), _FEWEST_OCCURRENCES)
    room, count = active * most * _FOLLOWERS, 0
    places, items, parts = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.float32)
    for place in range(len(sources)):
        vote, first, occurrences = slots[_slot(slots, item, sources[place])] if weights[place] > 0 else -1, count, 0
        while vote >= 0 and occurrences < most:
            onward, part = later[vote], weights[place]
            for _ in range(_FOLLOWERS):
                if onward < 0:
                    break
                places[count], items[count], parts[count] = place, item[onward], part
                onward, part, count = later[onward], part * np.float32(_DECAY), count + 1
            vote, occurrences = older[vote], occurrences + 1
        for at in range(first, count):
            parts[at] /= occurrences + 3
    return places[:count], items[:count], parts[:count]
