"""The loops of `Timeline`. `order` lists votes by time and then by arrival, and may include some that count for 0."""

import numpy as np

from recserve.kernels.jit import exact_kernel

Votes = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Each vote's time, voter (-1 for one who votes only once), item, strength, and what it counts for."""

_TIDIED = 256


@exact_kernel
def enter_votes(votes: Votes, rows: np.ndarray, slots: np.ndarray, totals: np.ndarray) -> tuple[int, int]:
    """Make each vote count only for what it exceeds its voter's later ones on the item by, and correct `totals`.

    From any time until now, a voter's votes on an item then add up to the strongest of them. `slots` is a hash table
    of votes by voter and item, with linear probing. Returns how many slots were filled, and how many votes fell to 0.
    """
    time, voter, item, strength, counted = votes
    mask, filled, spent = len(slots) - 1, 0, 0
    for row in rows:
        if voter[row] < 0 or counted[row] == 0:
            continue
        key = np.uint64(voter[row]) << np.uint64(32) | np.uint64(item[row])
        slot, free = np.int64(key * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & mask, -1
        while slots[slot] >= 0:
            other = slots[slot]
            if other != row and voter[other] == voter[row] and item[other] == item[row] and counted[other] > 0:
                earlier, later = (other, row) if (time[other], other) < (time[row], row) else (row, other)
                left = max(min(counted[earlier], strength[earlier] - strength[later]), np.float32(0))
                totals[item[row]] += np.float64(left) - np.float64(counted[earlier])
                spent += left == 0 and counted[earlier] > 0
                counted[earlier] = left
            free = int(slot) if counted[other] == 0 else free
            slot = (slot + 1) & mask
        if counted[row] > 0:
            slots[slot if free < 0 else free] = row
            filled += free < 0
    return filled, spent


@exact_kernel
def merge_into_order(votes: Votes, order: np.ndarray, length: int, rows: np.ndarray) -> int:
    """Merge rows that are sorted by time into order[:length], and return its new length.

    Votes near its end that count for 0 are dropped, so that a flood of one vote leaves nothing to walk through.
    """
    time, _, _, _, counted = votes
    kept = max(length - _TIDIED, 0)
    for row in order[kept:length]:
        order[kept] = row
        kept += 1 if counted[row] > 0 else 0
    length = place = kept + int(np.count_nonzero(counted[rows]))
    for row in rows[::-1]:
        if counted[row] > 0:
            while kept and time[order[kept - 1]] > time[row]:
                kept, place = kept - 1, place - 1
                order[place] = order[kept]
            place -= 1
            order[place] = row
    return length


@exact_kernel
def count_until(time: np.ndarray, order: np.ndarray, last: float) -> int:
    """How many of `order` are no later than `last`."""
    low, high = 0, len(order)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if time[order[middle]] <= last else (low, middle)
    return low


@exact_kernel
def newest_time(votes: Votes, order: np.ndarray, last: float) -> float:
    """That of the last vote that counts until `last`, or else of the first after it; 0 if there is none."""
    time, _, _, _, counted = votes
    until = count_until(time, order, last)
    for step in range(len(order)):
        row = order[until - 1 - step if step < until else step]
        if counted[row] > 0:
            return time[row]
    return 0.0


@exact_kernel
def share_around(
    votes: Votes, order: np.ndarray, split: int, reach: int, most: int, tally: np.ndarray, zero: int, size: int
) -> np.ndarray:
    """float32[size]: each item's percentage of the `reach` votes on either side of a place; nearer ones count more.

    On each side only the nearest `most` votes of a voter are taken. They are counted in `tally`, which needs no
    clearing: an entry up to `zero` stands for none, and the caller raises `zero` by 2 * `most` for the next call.
    """
    _, voter, item, _, counted = votes
    shares, total = np.zeros(size, np.float32), np.float32(0)
    for step in -1, 1:
        at, nearness = split - (step < 0), reach - (step > 0)
        while nearness > 0 and 0 <= at < len(order):
            row = np.uint32(order[np.uint64(at)])
            at += step
            if counted[row] == 0:
                continue
            if voter[row] >= 0:
                taken = max(tally[np.uint32(voter[row])], zero)
                if taken == zero + most:
                    continue
                tally[np.uint32(voter[row])] = taken + 1
            weight = np.float32(nearness * nearness) * counted[row]
            shares[np.uint32(item[row])] += weight
            total += weight
            nearness -= 1
        zero += most
    shares *= np.float32(100) / max(total, np.float32(1e-20))
    return shares
