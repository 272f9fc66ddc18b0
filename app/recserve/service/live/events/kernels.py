"""Loops over the event log: finding duplicates, and following and reading one user's events."""

import numpy as np

from recserve.kernels.jit import exact_kernel
from recserve.kernels.simd.prefetch import prefetch

Row = int | np.int64
Known = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The index of timed events by key: their user, item, event and time, and whether the quantity is negative.

Three int32 arrays: a hash table of rows; each row's line number, which counts the earlier rows with its key and basket;
and, at line 0, how many of these lines the current request has matched, which is 0 between requests.
"""

# The line numbers of the first row with its key, which is also line 0 of its basket, and of a row that is not entered.
_FIRST, _ABSENT = -1, -2
_ODD = np.uint64(0x9E3779B97F4A7C15)


@exact_kernel
def _mix(state: np.uint64, value: int | np.int64) -> np.uint64:
    state = (state ^ np.uint64(value)) * _ODD
    return state ^ (state >> np.uint64(32))


@exact_kernel
def _find(known: Known, records: np.ndarray, size: int, row: Row, basket: Row, line: Row) -> tuple[Row, Row]:
    """Which of the first `size` rows has this row's key, this basket and this line number, or -1; and its slot.

    The line `_FIRST` is found under any basket. An entry is checked against its record, so stale ones do no harm.
    """
    slots, lines, _ = known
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
def _line(known: Known, records: np.ndarray, size: int, first: Row, basket: Row, line: Row) -> Row:
    """The row that is this line of a basket, among those with the key of the row `first`; or -1."""
    if line == 0 and records[first].basket == basket:
        return first
    return _find(known, records, size, first, basket, line)[0]


@exact_kernel
def _enter(known: Known, records: np.ndarray, size: int, row: Row, first: Row, slot: Row) -> None:
    """Enter a row, given what `_find` answers for the first with its key."""
    line, basket = np.int64(_FIRST), np.int64(records[row].basket)
    if first >= 0:
        # The lowest free line number, by doubling and then bisection, so that many equal rows stay cheap.
        low, line = np.int64(-1), np.int64(0)
        while _line(known, records, size, first, basket, line) >= 0:
            low, line = line, 2 * line + 1
        while line - low > 1:
            middle = (low + line) // 2
            if _line(known, records, size, first, basket, middle) >= 0:
                low = middle
            else:
                line = middle
        slot = _find(known, records, size, row, basket, line)[1]
    known[0][slot], known[1][row] = row, line


@exact_kernel
def enter(known: Known, id_rows: np.ndarray, records: np.ndarray, size: int, rows: np.ndarray) -> None:
    """Make stored rows known, by key and by `event_id`."""
    for row in rows:
        known[1][row] = _ABSENT
    for row in rows:
        if not np.isnan(records[row].timestamp):
            first, slot = _find(known, records, size, np.int64(row), np.int64(-1), np.int64(_FIRST))
            _enter(known, records, size, np.int64(row), first, slot)
        if records[row].event_id >= 0:
            id_rows[records[row].event_id] = row


@exact_kernel
def _match(known: Known, records: np.ndarray, start: int, row: Row, first: Row) -> tuple[Row, Row]:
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
            head = _line(known, records, start, first, basket, np.int64(0))
            if head >= 0:
                twin = _line(known, records, start, first, basket, np.int64(known[2][head]))
                if twin >= 0:
                    known[2][head] += 1
                    return twin, head
    return none, none


@exact_kernel
def admit(known: Known, id_rows: np.ndarray, records: np.ndarray, size: int, twins: np.ndarray) -> None:
    """Keep those of the `len(twins)` rows after the first `size` that are no duplicates, and close the gaps.

    `twins` gets the row that each repeats, or -1. The rows of one request are together, and share an `import_id`.
    """
    none: Row = np.int64(-1)
    row, start, request = size, size, -1
    heads, matched = np.empty(len(twins), np.int32), 0
    for at in range(len(twins)):
        records[row] = records[size + at]
        if records[row].import_id != request:
            known[2][heads[:matched]] = 0
            start, request, matched = row, records[row].import_id, 0
        id, timed = records[row].event_id, not np.isnan(records[row].timestamp)
        twin = first = slot = none
        if timed:
            first, slot = _find(known, records, row, row, np.int64(-1), np.int64(_FIRST))
        if id >= 0:
            if 0 <= id_rows[id] < row and records[id_rows[id]].event_id == id:
                twin = np.int64(id_rows[id])
            else:
                id_rows[id] = row
        elif first >= 0:
            twin, head = _match(known, records, start, row, first)
            if head >= 0:
                heads[matched], matched = head, matched + 1
        twins[at] = twin
        if twin < 0:
            known[1][row] = _ABSENT
            if timed:
                _enter(known, records, row, row, first, slot)
            row += 1
    known[2][heads[:matched]] = 0


@exact_kernel
def link(latest: np.ndarray, previous: np.ndarray, records: np.ndarray, rows: np.ndarray) -> None:
    """Chain each row to its user's previous one. A guest's is in no chain."""
    for row in rows:
        user = records[row].user
        if user >= 0:
            previous[row], latest[user] = latest[user], row


@exact_kernel
def follow(records: np.ndarray, previous: np.ndarray, latest: np.ndarray, user: int) -> np.ndarray:
    """The rows of a user's chain, oldest first."""
    last = latest[user] if 0 <= user < len(latest) else -1
    count, row = 0, last
    while row >= 0:
        # Each step waits for memory, and the record that is read next can come meanwhile.
        prefetch(records, row)
        count, row = count + 1, previous[row]
    rows, row = np.empty(count, np.int32), last
    for at in range(count - 1, -1, -1):
        rows[at], row = row, previous[row]
    return rows


@exact_kernel
def read_columns(
    records: np.ndarray,
    rows: np.ndarray,
    strengths: np.ndarray,
    seens: np.ndarray,
    user: np.ndarray,
    item: np.ndarray,
    time: np.ndarray,
    timed: np.ndarray,
    strength: np.ndarray,
    weight: np.ndarray,
    rating: np.ndarray,
    basket: np.ndarray,
    seen: np.ndarray,
) -> None:
    """Fill the columns of `Events` from these rows. `strengths` and `seens` go by the number of the event's name."""
    for at, row in enumerate(rows):
        record = records[row]
        user[at], item[at], basket[at] = record.user, record.item, record.basket
        timed[at] = not np.isnan(record.timestamp)
        time[at] = record.timestamp if timed[at] else record.received_at
        strength[at], seen[at] = strengths[record.event], seens[record.event]
        weight[at], rating[at] = record.weight, record.rating
