"""Finding the events that a log already has: by `event_id`, or else by user, item, event and timestamp."""

import numpy as np

from recserve.kernels.jit import exact_kernel
from recserve.recommender.state.events import copy_records, joined_records

Row = int | np.int64
Index = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Events with a timestamp, by key: their user, item, event and time, and whether the quantity is negative.

0. int32[a power of 2]: a hash table of rows, with linear probing.
1. int32[rows]: the row's line number, which counts the earlier rows with its key and basket.
2. int32[rows]: at line 0, how many of these lines the current request has matched. It is 0 between requests.
"""

# The line numbers of the first row with its key, which is also line 0 of its basket, and of a row that is not entered.
_FIRST, _ABSENT = -1, -2
_ODD = np.uint64(0x9E3779B97F4A7C15)


def drop_duplicates(stored: np.ndarray, sent: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which of the records `sent` are new; those; and for each of the others, the record that it repeats.

    `stored` has, in the log's order, at least the records that share a key or an `event_id` with one of them.
    """
    if len(sent) == 1 and not len(stored):
        return np.ones(1, bool), sent, stored
    records = joined_records([stored, sent])
    originals, end = _drop_duplicates(records, len(stored))
    is_new = originals < 0
    return is_new, records[len(stored) : end], copy_records(records, originals[~is_new])


def duplicates_if_merged(kept: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """Which of the records `moved` would be duplicates, had they been sent in one request for the user of `kept`."""
    records = joined_records([kept, moved])
    records["user"] = records["import_id"] = 0
    return _drop_duplicates(records, len(kept))[0] >= 0


@exact_kernel
def _mix(state: np.uint64, value: int | np.int64) -> np.uint64:
    state = (state ^ np.uint64(value)) * _ODD
    return state ^ (state >> np.uint64(32))


@exact_kernel
def _find(index: Index, records: np.ndarray, size: int, row: Row, basket: Row, line: Row) -> tuple[Row, Row]:
    """Which of the first `size` rows has this row's key, this basket and this line number, or -1; and its slot.

    The line `_FIRST` is found under any basket.
    """
    slots, lines, _ = index
    new = records[row]
    state = _mix(_mix(np.uint64(new.user), new.item * 2**32 + new.event), np.int64(new.timestamp * 1e6))
    at = np.int64(_mix(state, basket * 2**32 + line) & np.uint64(len(slots) - 1))
    while slots[at] >= 0:
        if slots[at] < size and lines[slots[at]] == line:
            old = records[slots[at]]
            alike = old.timestamp == new.timestamp and old.user == new.user and old.item == new.item
            alike = alike and old.event == new.event and (old.weight < 0) == (new.weight < 0)
            if alike and (line == _FIRST or old.basket == basket):
                return np.int64(slots[at]), at
        at = (at + 1) & (len(slots) - 1)
    return np.int64(-1), at


@exact_kernel
def _line(index: Index, records: np.ndarray, size: int, first: Row, basket: Row, line: Row) -> Row:
    """The row that is this line of a basket, among those with the key of the row `first`; or -1."""
    if line == 0 and records[first].basket == basket:
        return first
    return _find(index, records, size, first, basket, line)[0]


@exact_kernel
def _enter(index: Index, records: np.ndarray, size: int, row: Row, first: Row, slot: Row) -> None:
    """Enter a row, given what `_find` answers for the first with its key."""
    line, basket = np.int64(_FIRST), np.int64(records[row].basket)
    if first >= 0:
        # The lowest free line number, by doubling and then bisection, so that many equal rows stay cheap.
        low, line = np.int64(-1), np.int64(0)
        while _line(index, records, size, first, basket, line) >= 0:
            low, line = line, 2 * line + 1
        while line - low > 1:
            middle = (low + line) // 2
            if _line(index, records, size, first, basket, middle) >= 0:
                low = middle
            else:
                line = middle
        slot = _find(index, records, size, row, basket, line)[1]
    index[0][slot], index[1][row] = row, line


@exact_kernel
def _id_slot(slots: np.ndarray, records: np.ndarray, id: Row) -> Row:
    """In a hash table of rows by `event_id`, the slot that has this one, or the free one where it belongs."""
    at = np.int64(_mix(_ODD, id) & np.uint64(len(slots) - 1))
    while slots[at] >= 0 and records[slots[at]].event_id != id:
        at = (at + 1) & (len(slots) - 1)
    return at


@exact_kernel
def _match(index: Index, records: np.ndarray, start: int, row: Row, first: Row) -> tuple[Row, Row]:
    """The earlier row that this one repeats, or -1; and the row whose count of matches it raised, or -1.

    The lines of an order match those stored before its request, at `start`, one for one. Events in different baskets
    are different events, but one without a basket matches one with any.
    """
    new, none = records[row], np.int64(-1)
    is_line = new.basket >= 0 or new.user < 0 or not np.isnan(new.weight)
    if not is_line or (first < start and new.basket < 0 <= records[first].basket):
        return first, none
    if first < start:
        for basket in (np.int64(new.basket), none):
            head = _line(index, records, start, first, basket, np.int64(0))
            if head >= 0:
                original = _line(index, records, start, first, basket, np.int64(index[2][head]))
                if original >= 0:
                    index[2][head] += 1
                    return original, head
    return none, none


@exact_kernel
def _drop_duplicates(records: np.ndarray, size: int) -> tuple[np.ndarray, int]:
    """Keep those of the rows after the first `size` that are no duplicates, and close the gaps.

    Returns the row that each repeats, or -1; and where the kept rows end. The rows of one request are together, and
    share an `import_id`.
    """
    none: Row = np.int64(-1)
    slots, originals = 4, np.empty(len(records) - size, np.int32)
    while slots < 2 * len(records):
        slots *= 2
    index = np.full(slots, -1, np.int32), np.full(len(records), _ABSENT, np.int32), np.zeros(len(records), np.int32)
    id_slots, heads, matched = np.full(slots, -1, np.int32), np.empty(len(originals), np.int32), 0
    row, start, request = 0, size, -1
    for at in range(-size, len(originals)):
        if row != size + at:
            records[row] = records[size + at]
        if at >= 0 and records[row].import_id != request:
            index[2][heads[:matched]] = 0
            start, request, matched = row, records[row].import_id, 0
        id, timed = np.int64(records[row].event_id), not np.isnan(records[row].timestamp)
        original = first = slot = none
        if timed:
            first, slot = _find(index, records, row, row, np.int64(-1), np.int64(_FIRST))
        if id >= 0:
            own = _id_slot(id_slots, records, id)
            if id_slots[own] < 0:
                id_slots[own] = row
            elif at >= 0:
                original = np.int64(id_slots[own])
        elif first >= 0 and at >= 0:
            original, head = _match(index, records, start, row, first)
            if head >= 0:
                heads[matched], matched = head, matched + 1
        if at >= 0:
            originals[at] = original
        if original < 0:
            if timed:
                _enter(index, records, row, row, first, slot)
            row += 1
    return originals, row
