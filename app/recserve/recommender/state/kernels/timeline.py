"""The compiled loops of `Timeline` and `VoteTable`. `size` is the number of rows in the snapshot that is read."""

import numpy as np

from recserve.kernels.jit import exact_kernel
from recserve.kernels.simd.internals import unmanaged_inline

Votes = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""The columns of the table: time, voter (-1 for one who votes only once), item, strength, what the vote counts for,
and the row of its next version (0 for none)."""
VOTE_TYPES = ("f8", "i4", "i4", "f4", "f4", "i4")

Order = tuple[np.ndarray, np.ndarray]
"""Two int32 arrays that, one after the other, list each vote's first row by time and then by arrival. A place is a
position in that list. It may include votes that no longer count."""

_COMPACTED = 256


@unmanaged_inline
def _version(successor: np.ndarray, row: int, size: int) -> np.int64:
    """The row of a vote's last version among the first `size` rows."""
    found = np.uint32(row)
    while np.uint32(successor[found] - 1) < np.uint32(size - 1):
        found = np.uint32(successor[found])
    return np.int64(found)


@unmanaged_inline
def _row(order: Order, place: int) -> int:
    return order[0][np.uint64(place)] if place < len(order[0]) else order[1][np.uint64(place - len(order[0]))]


@unmanaged_inline
def _first_slot(voter: int, item: int, mask: int) -> np.int64:
    key = np.uint64(voter) << np.uint64(32) | np.uint64(item)
    return np.int64(key * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & mask


@exact_kernel
def versions(successor: np.ndarray, rows: np.ndarray, size: int) -> np.ndarray:
    """The last version of each of these votes among the first `size` rows."""
    found = np.empty(len(rows), np.int32)
    for at in range(len(rows)):
        found[at] = _version(successor, rows[at], size)
    return found


@exact_kernel
def append_votes(votes: Votes, size: int, new: tuple, chosen: np.ndarray, totals: np.ndarray) -> tuple[float, int]:
    """Write the `chosen` entries of `new` (time, voter, item, strength) from row `size` on, and add them to `totals`.

    Returns their sum and their highest voter.
    """
    time, voter, item, strength, counted, _ = votes
    added, last_voter = 0.0, -1
    for row, at in enumerate(chosen, size):
        time[row], voter[row], item[row] = new[0][at], new[1][at], new[2][at]
        strength[row] = counted[row] = new[3][at]
        totals[item[row]] += counted[row]
        added, last_voter = added + counted[row], max(last_voter, voter[row])
    return added, last_voter


@exact_kernel
def discount_repeats(
    votes: Votes, rows: np.ndarray, published: int, size: int, slots: np.ndarray, totals: np.ndarray
) -> tuple[int, int, int, int, float]:
    """Enter these votes in the hash table `slots`, and lower each to what it exceeds its voter's later ones on the
    same item by. From any time until now, those votes then add up to the strongest of them.

    The table is keyed by voter and item, with linear probing. A row below `published` is not changed, but gets a new
    version at row `size`. It stops early if there is no room for one. Returns how many of `rows` are done, the new
    size, how many slots were filled, how many votes fell to 0, and how much was taken from `totals` (float64[items]).
    """
    time, voter, item, strength, counted, successor = votes
    mask, filled, zeroed, removed = len(slots) - 1, 0, 0, 0.0
    for done, row in enumerate(rows):
        own = _version(successor, row, size)
        if voter[own] < 0 or counted[own] == 0:
            continue
        slot, free = _first_slot(voter[own], item[row], mask), -1
        while slots[slot] >= 0:
            other = slots[slot]
            current = _version(successor, other, size)
            if other != row and voter[current] == voter[own] and item[other] == item[row] and counted[current] > 0:
                earlier, later = (other, row) if (time[other], other) < (time[row], row) else (row, other)
                target = _version(successor, earlier, size)
                before, after = counted[target], max(strength[earlier] - strength[later], np.float32(0))
                if after < before:
                    if target < published:
                        if size == len(time):
                            return done, size, filled, zeroed, removed
                        time[size], voter[size], item[size] = time[target], voter[target], item[target]
                        strength[size], successor[target] = strength[target], size
                        target, size = np.int64(size), size + 1
                    counted[target], change = after, np.float64(before) - np.float64(after)
                    totals[item[row]] -= change
                    zeroed, removed = zeroed + (after == 0), removed + change
            free = int(slot) if counted[_version(successor, other, size)] == 0 else free
            slot = (slot + 1) & mask
        if counted[_version(successor, row, size)] > 0:
            slots[slot if free < 0 else free] = row
            filled += free < 0
    return len(rows), size, filled, zeroed, removed


@exact_kernel
def find_votes(votes: Votes, size: int, slots: np.ndarray, voters: np.ndarray, items: np.ndarray) -> np.ndarray:
    """int64[found, 2]: each vote of `voters[i]` on `items[i]` that still counts, as its first row and that i.

    It looks them up in the hash table of `discount_repeats`. A vote may be found more than once.
    """
    _, voter, item, _, counted, successor = votes
    mask, found = len(slots) - 1, []
    for at in range(len(voters) if len(slots) else 0):
        slot = _first_slot(voters[at], items[at], mask)
        while slots[slot] >= 0:
            current = _version(successor, slots[slot], size)
            if voter[current] == voters[at] and item[current] == items[at] and counted[current] > 0:
                found.append(np.int64(slots[slot]))
                found.append(np.int64(at))
            slot = (slot + 1) & mask
    return np.array(found).reshape(-1, 2)


@exact_kernel
def merge_by_time(votes: Votes, size: int, ordered: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A new array of `ordered` and the new `rows`, which are both sorted by time.

    Votes near its end that no longer count are dropped, so that a flood of one vote leaves nothing to walk through.
    """
    time, _, _, _, counted, successor = votes
    merged, kept = np.empty(len(ordered) + len(rows), np.int32), max(len(ordered) - _COMPACTED, 0)
    for at in range(kept):
        merged[at] = ordered[at]
    for row in ordered[kept:]:
        merged[kept] = row
        kept += 1 if counted[_version(successor, row, size)] > 0 else 0
    length = place = kept + int(np.count_nonzero(counted[rows]))
    for row in rows[::-1]:
        if counted[row] > 0:
            while kept and time[merged[kept - 1]] > time[row]:
                kept, place = kept - 1, place - 1
                merged[place] = merged[kept]
            place -= 1
            merged[place] = row
    return merged[:length]


@exact_kernel
def count_until(time: np.ndarray, order: Order, last: float) -> int:
    """How many places have a time no later than `last`."""
    low, high = 0, len(order[0]) + len(order[1])
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if time[_row(order, middle)] <= last else (low, middle)
    return low


@exact_kernel
def count_from(votes: Votes, size: int, order: Order, first: int) -> int:
    """How many votes from this place on still count."""
    count = 0
    for place in range(first, len(order[0]) + len(order[1])):
        count += votes[4][_version(votes[5], _row(order, place), size)] > 0
    return count


@exact_kernel
def newest_time(votes: Votes, size: int, order: Order, end: int, last: float) -> float:
    """Of the places before `end`: the time of the last vote until `last`, else of the first after it, else 0."""
    time, _, _, _, counted, successor = votes
    until = min(count_until(time, order, last), end)
    for step in range(end):
        row = _version(successor, _row(order, until - 1 - step if step < until else step), size)
        if counted[row] > 0:
            return time[row]
    return 0.0


@exact_kernel
def sum_votes(votes: Votes, size: int, order: Order, first: int, end: int, items: int) -> np.ndarray:
    """float64[items]: the votes of the places from `first` to `end`."""
    _, _, item, _, counted, successor = votes
    sums = np.zeros(items)
    for place in range(first, end):
        row = _version(successor, _row(order, place), size)
        sums[item[row]] += counted[row]
    return sums


@exact_kernel
def walk_votes(
    votes: Votes, size: int, order: Order, end: int, moment: float, step: int, count: int, most: int, tally: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The columns of a `Walk` from a moment, back in time if `step` is -1 and forward if it is 1.

    Only places before `end` are read, and only the nearest `most` votes of a voter. Those are counted in `tally`,
    int64[voters + 1]. It never needs clearing: its last entry is the count that stands for 0, and is raised.
    """
    time, voter, item, _, counted, successor = votes
    voters, items, nearer = np.empty(count, np.int32), np.empty(count, np.int32), np.zeros(count, np.int32)
    weights, found, zero = np.empty(count, np.float32), 0, tally[-1]
    tally[-1] += most
    for place in range(min(count_until(time, order, moment), end) - (step < 0), end if step > 0 else -1, step):
        row, at = np.uint64(_version(successor, _row(order, place), size)), np.uint64(found)
        if counted[row] == 0:
            continue
        own = voter[row]
        if own >= 0:
            taken = max(tally[np.uint32(own)], zero)
            if taken == zero + most:
                continue
            tally[np.uint32(own)], nearer[at] = taken + 1, taken - zero
        voters[at], items[at], weights[at] = own, item[row], counted[row]
        found += 1
        if found == count:
            break
    return voters[:found], items[:found], weights[:found], nearer[:found]
