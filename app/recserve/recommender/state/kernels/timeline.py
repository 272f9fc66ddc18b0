"""The compiled loops of `Timeline` and `VoteTable`. `known` is the number of versions in the snapshot that is read."""

import numpy as np

from recserve.kernels.jit import exact_kernel
from recserve.kernels.simd.internals import unmanaged_inline
from recserve.kernels.simd.prefetch import prefetch

Votes = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""The table. A vote counts for its strength, unless it has a version.

0. float64[rows]: the time.
1. int32[rows]: the voter, which is -1 for one who votes only once; or -2 - the vote's latest version.
2. int32[rows]: the item.
3. uint16[rows]: the strength, in units of 1 / `UNITS`.
4. int32[versions, 4]: what column 1 held before this version, the voter, the units that count, and the vote's row.
"""
UNITS = 4096
"""Sums of such units are exact, so the order of writes changes no count, and a vote that is removed leaves none."""

Order = tuple[int, int, np.ndarray, np.ndarray]
"""Three runs of rows, each by time and then by arrival: those from a first up to an end, and two int32 arrays.

They may include votes that no longer count.
"""

Period = tuple[int, int, float, float]
"""A snapshot's number of rows and of versions, then the times after which and until which its votes count."""

_RUNS, _COMPACTED, _AHEAD = 3, 256, 16


@unmanaged_inline
def _vote(votes: Votes, row: int, known: int) -> tuple[int, int]:
    """A row's voter, and the units that it counts for."""
    own, versions = np.int64(votes[1][np.uint64(row)]), votes[4]
    while own < -1:
        if -2 - own < known:
            return np.int64(versions[-2 - own, 1]), np.int64(versions[-2 - own, 2])  # type: ignore[return-value]
        own = np.int64(versions[-2 - own, 0])
    return own, np.int64(votes[3][np.uint64(row)])  # type: ignore[return-value]


@unmanaged_inline
def _change(votes: Votes, row: int, voter: int, counted: int, published: tuple[int, int], known: int) -> int:
    """Set what `_vote` answers, and return the new `known`. Snapshots read the `published` rows and versions."""
    own, versions = votes[1][row], votes[4]
    if -2 - own >= published[1]:
        versions[-2 - own, 1], versions[-2 - own, 2] = voter, counted
    elif own >= -1 and row >= published[0] and counted == 0:
        votes[3][row] = 0
    else:
        versions[known, 0], versions[known, 1], versions[known, 2] = own, voter, counted
        versions[known, 3], votes[1][row] = row, -2 - known
        return known + 1
    return known


@unmanaged_inline
def _length(order: Order, run: int) -> int:
    return order[1] - order[0] if run == 0 else len(order[2]) if run == 1 else len(order[3])


@unmanaged_inline
def _row(order: Order, run: int, place: int) -> int:
    return order[0] + place if run == 0 else order[2][np.uint64(place)] if run == 1 else order[3][np.uint64(place)]


@unmanaged_inline
def _until(time: np.ndarray, order: Order, run: int, last: float) -> int:
    """How many places of a run have a time no later than `last`."""
    low, high = 0, _length(order, run)
    if high and time[_row(order, run, high - 1)] <= last:
        return high
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if time[_row(order, run, middle)] <= last else (low, middle)
    return low


@unmanaged_inline
def _comes_first(time: np.ndarray, row: int, other: int, step: int) -> bool:
    """By time and then by arrival, or the reverse if `step` is -1."""
    own, others = time[np.uint64(row)], time[np.uint64(other)]
    return (own < others or (own == others and row < other)) == (step > 0)


@unmanaged_inline
def _hash(voter: int, item: int, slots: int, row_mask: int) -> tuple[int, int]:
    """A pair's first slot, and its tag: the bits of a slot above those that hold 1 + the row."""
    mixed = (np.uint64(voter) << np.uint64(32) | np.uint64(item)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    first = np.int64((mixed >> np.uint64(32)) * np.uint64(slots) >> np.uint64(32))
    return first, np.int64(mixed) & 0xFFFFFFFF & ~row_mask  # type: ignore[return-value]


@exact_kernel
def append_votes(votes: Votes, size: int, new: tuple, chosen: np.ndarray, totals: np.ndarray) -> tuple[float, int]:
    """Write the `chosen` entries of `new` (time, voter, item, strength) from row `size` on, and add them to `totals`.

    Returns their sum and their highest voter.
    """
    time, voter, item, strength, _ = votes
    added, last_voter = 0, -1
    for row, at in enumerate(chosen, size):
        units = min(max(int(new[3][at] * UNITS + 0.5), 1), 0xFFFF)
        time[row], voter[row], item[row], strength[row] = new[0][at], new[1][at], new[2][at], units
        totals[item[row]] += units / UNITS
        added, last_voter = added + units, max(last_voter, voter[row])
    return added / UNITS, last_voter


@exact_kernel
def discount_repeats(
    votes: Votes,
    rows: np.ndarray,
    published: tuple[int, int],
    known: int,
    index: tuple[np.ndarray, int],
    totals: np.ndarray,
) -> tuple[int, int, int, float]:
    """Enter these votes in a hash table, and lower each to what it exceeds its voter's later ones on the same item
    by. From any time until now, those votes then add up to the strongest of them.

    `index` is the uint32 slots, keyed by voter and item with linear probing, and the mask of `_hash`. Returns the new
    `known`, how many slots were filled, how many votes fell to 0, and what was taken from `totals` (float64[items]).
    """
    (time, voters, item, strength, _), (slots, row_mask) = votes, index
    filled, zeroed, removed = 0, 0, 0
    for at, row in enumerate(rows):
        coming = rows[min(at + _AHEAD, len(rows) - 1)]
        prefetch(slots, _hash(voters[coming], item[coming], len(slots), row_mask)[0])
        voter, counted = _vote(votes, row, known)
        if voter < 0 or counted == 0:
            continue
        (slot, tag), free = _hash(voter, item[row], len(slots), row_mask), -1
        while slots[slot]:
            if slots[slot] & ~row_mask == tag:
                other = (slots[slot] & row_mask) - 1
                rival, rival_counted = _vote(votes, other, known)
                if other != row and rival == voter and rival_counted and item[other] == item[row]:
                    earlier, later = (other, row) if _comes_first(time, other, row, 1) else (row, other)
                    before = _vote(votes, earlier, known)[1]
                    after = max(np.int64(strength[earlier]) - np.int64(strength[later]), np.int64(0))
                    if after < before:
                        known = _change(votes, earlier, voter, after, published, known)  # type: ignore[arg-type]
                        totals[item[row]] -= (before - after) / UNITS
                        zeroed, removed = zeroed + (after == 0), removed + before - after  # type: ignore[assignment]
                free = slot if _vote(votes, other, known)[1] == 0 else free
            slot = slot + 1 if slot + 1 < len(slots) else 0
        if _vote(votes, row, known)[1]:
            slots[slot if free < 0 else free] = tag | row + 1
            filled += free < 0
    return known, filled, zeroed, removed / UNITS


@exact_kernel
def find_votes(
    votes: Votes, known: int, index: tuple[np.ndarray, int], voters: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """int64[found, 2]: each vote of `voters[i]` on `items[i]` that still counts, as its row and that i.

    It looks them up in the hash table of `discount_repeats`. A vote may be found more than once.
    """
    (slots, row_mask), found = index, []
    for at in range(len(voters)):
        slot, tag = _hash(voters[at], items[at], len(slots), row_mask)
        while slots[slot]:
            if slots[slot] & ~row_mask == tag:
                row = np.int64((slots[slot] & row_mask) - 1)
                voter, counted = _vote(votes, row, known)  # type: ignore[arg-type]
                if voter == voters[at] and counted and votes[2][row] == items[at]:
                    found.append(row)
                    found.append(np.int64(at))
            slot = slot + 1 if slot + 1 < len(slots) else 0
    return np.array(found).reshape(-1, 2)


@exact_kernel
def reassign_votes(votes: Votes, rows: np.ndarray, voters: np.ndarray, published: tuple[int, int]) -> int:
    """Returns the new `known`."""
    known = published[1]
    for at, row in enumerate(rows):
        known = _change(votes, row, voters[at], _vote(votes, row, known)[1], published, known)
    return known


@exact_kernel
def remove_votes(
    votes: Votes, rows: np.ndarray, published: tuple[int, int], totals: np.ndarray
) -> tuple[int, int, float]:
    """Returns the new `known`, how many of them counted, and what was taken from `totals`."""
    known, zeroed, removed = published[1], 0, 0
    for row in rows:
        _, counted = _vote(votes, row, known)
        if counted > 0:
            known = _change(votes, row, -1, 0, published, known)
            totals[votes[2][row]] -= counted / UNITS
            zeroed, removed = zeroed + 1, removed + counted
    return known, zeroed, removed / UNITS


@exact_kernel
def counting_votes(votes: Votes, known: int, first: int, end: int) -> tuple[np.ndarray, ...]:
    """The time, voter, item and float32 strength of these rows. That of one which no longer counts is 0."""
    voters, strengths = np.empty(end - first, np.int32), np.empty(end - first, np.float32)
    for row in range(first, end):
        voters[row - first], counted = _vote(votes, row, known)
        strengths[row - first] = votes[3][row] / UNITS if counted else 0
    return votes[0][first:end], voters, votes[2][first:end], strengths


@exact_kernel
def merge_by_time(votes: Votes, known: int, ordered: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A new array of `ordered` and the later `rows`, which are both sorted by time. It gallops over `ordered`.

    Votes near its end that no longer count are dropped, so that a flood of one vote leaves nothing to walk through.
    """
    time, merged = votes[0], np.empty(len(ordered) + len(rows), np.int32)
    length, done, checked = 0, 0, len(ordered) - _COMPACTED
    for at in range(len(rows) + 1):
        end = len(ordered)
        if at < len(rows):
            step = 1
            while done + step < end and time[ordered[done + step]] <= time[rows[at]]:
                step *= 2
            end = done + _until(time, (0, 0, ordered[done : done + step], rows), 1, time[rows[at]])
        for place in range(done, end):
            merged[length] = ordered[place]
            length += place < checked or _vote(votes, ordered[place], known)[1] > 0
        done = end
        if at < len(rows) and _vote(votes, rows[at], known)[1]:
            merged[length] = rows[at]
            length += 1
    return merged[:length]


@exact_kernel
def rows_until(time: np.ndarray, order: Order, last: float) -> np.ndarray:
    """int32: the rows with a time no later than `last`."""
    rows = [np.int32(0) for _ in range(0)]
    for run in range(_RUNS):
        for place in range(_until(time, order, run, last)):
            rows.append(np.int32(_row(order, run, place)))
    return np.array(rows)


@exact_kernel
def trimmed(votes: Votes, known: int, order: Order) -> Order:
    """Without the votes at the start of each run that no longer count, as when old events have expired."""
    places = np.zeros(_RUNS, np.int64)
    for run in range(_RUNS):
        while places[run] < _length(order, run) and not _vote(votes, _row(order, run, places[run]), known)[1]:
            places[run] += 1
    return order[0] + places[0], order[1], order[2][places[1] :], order[3][places[2] :]


@exact_kernel
def find_present(votes: Votes, known: int, order: Order, present: float, last: float) -> tuple[float, int]:
    """The time of the last vote until `present`, else of the first until `last`, else 0; and how many are later."""
    time, before, after, ahead = votes[0], -np.inf, np.inf, 0
    for run in range(_RUNS):
        split, end = _until(time, order, run, present), _until(time, order, run, last)
        for place in range(split - 1, -1, -1):
            if _vote(votes, _row(order, run, place), known)[1]:
                before = max(before, time[_row(order, run, place)])
                break
        for place in range(split, end):
            if _vote(votes, _row(order, run, place), known)[1]:
                after = min(after, time[_row(order, run, place)])
                break
        for place in range(end, _length(order, run)):
            ahead += _vote(votes, _row(order, run, place), known)[1] > 0
    return before if before > -np.inf else after if after < np.inf else 0.0, ahead


@exact_kernel
def sum_votes(votes: Votes, known: int, order: Order, after: float, last: float, items: int) -> np.ndarray:
    """float64[items]: the votes later than `after`, and until `last`."""
    sums = np.zeros(items)
    for run in range(_RUNS):
        for place in range(_until(votes[0], order, run, after), _until(votes[0], order, run, last)):
            row = _row(order, run, place)
            sums[votes[2][row]] += _vote(votes, row, known)[1] / UNITS
    return sums


@exact_kernel
def changed_rows(votes: Votes, order: Order, then: Period, now: Period, most: int) -> np.ndarray:
    """int32, with repeats: the rows that may count differently in two periods.

    If there are more than `most`, it may return only some of them, but still more than `most`.
    """
    rows = [np.int32(row) for row in range(then[0], now[0])]
    rows.extend([votes[4][version, 3] for version in range(then[1], now[1])])
    for run in range(_RUNS):
        for old, new in (then[2], now[2]), (then[3], now[3]):
            first = _until(votes[0], order, run, min(old, new))
            for place in range(first, min(_until(votes[0], order, run, max(old, new)), first + most + 1)):
                rows.append(np.int32(_row(order, run, place)))
    return np.array(rows)


@exact_kernel
def votes_within(votes: Votes, rows: np.ndarray, period: Period) -> np.ndarray:
    """float64: what each of these rows counts for in a period."""
    (size, known, after, last), counted = period, np.zeros(len(rows))
    for at, row in enumerate(rows):
        if row < size and after < votes[0][row] <= last:
            counted[at] = _vote(votes, row, known)[1] / UNITS
    return counted


@exact_kernel
def walk_votes(
    votes: Votes,
    known: int,
    order: Order,
    last: float,
    moment: float,
    step: int,
    count: int,
    most: int,
    tally: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns of a `Walk` from a moment, back in time if `step` is -1 and forward if it is 1. It merges the runs.

    Only votes until `last` are read, and only the nearest `most` of a voter. Those are counted in `tally`,
    int64[voters + 1]. It never needs clearing: its last entry is the count that stands for 0, and is raised.
    """
    time, item = votes[0], votes[2]
    voters, items = np.empty(count, np.int32), np.empty(count, np.int32)
    weights, found, zero = np.empty(count, np.float32), 0, tally[-1]
    tally[-1] += most
    places, stops = np.empty(_RUNS, np.int64), np.empty(_RUNS, np.int64)
    for run in range(_RUNS):
        places[run] = _until(time, order, run, min(moment, last)) - (step < 0)
        stops[run] = _until(time, order, run, last) if step > 0 else -1
    while found < count:
        # The run whose next vote is nearest is read until that of another is nearer.
        run, nearest, second = -1, -1, -1
        for each in range(_RUNS):
            if places[each] != stops[each]:
                row = _row(order, each, places[each])
                if nearest < 0 or _comes_first(time, row, nearest, step):
                    run, nearest, second = each, row, nearest
                elif second < 0 or _comes_first(time, row, second, step):
                    second = row
        if run < 0:
            break
        place, stop = places[run], stops[run]
        while place != stop and found < count:
            row, at = _row(order, run, place), np.uint64(found)
            if second >= 0 and _comes_first(time, second, row, step):
                break
            place += step
            own, counted = _vote(votes, row, known)
            if counted == 0:
                continue
            if own >= 0:
                taken = max(tally[np.uint32(own)], zero)
                if taken == zero + most:
                    continue
                tally[np.uint32(own)] = taken + 1
            voters[at], items[at], weights[at] = own, item[np.uint64(row)], np.float32(counted) * np.float32(1 / UNITS)
            found += 1
        places[run] = place
    return voters[:found], items[:found], weights[:found]
