"""Finding the events that a log already has: by `event_id`, or else by user, item, event and timestamp."""

import numpy as np

from recserve.kernels.jit import exact_kernel

Row = int | np.int64
Index = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Events with a timestamp, by key: their user, item, event and time, and whether the quantity is negative.

0. int32[a power of 2]: a hash table of rows, with linear probing.
1. int32[rows]: the row's line number, which counts the earlier rows with its key and basket.
2. int32[rows]: at line 0, how many of these lines the current request has matched. It is 0 between requests.
3. int32[rows]: the row's user.
"""

# The line numbers of the first row with its key, which is also line 0 of its basket, and of a row that is not entered.
_FIRST, _ABSENT = -1, -2
_ODD = np.uint64(0x9E3779B97F4A7C15)


class DuplicateIndex:
    """The index of one `EventLog`, which passes in its buffers. It is filled only when a write needs it."""

    def __init__(self) -> None:
        self.size = 0
        """How many of the log's rows have been entered."""
        self._slots = self._lines = self._matches = self._id_rows = np.empty(0, np.int32)
        self._filled = 0

    def drop(self, records: np.ndarray, users: np.ndarray, size: int, count: int, event_ids: int) -> np.ndarray:
        """Remove the duplicates among `count` rows after the first `size`. Returns the row that each repeats, or -1.

        `event_ids` is how many distinct ones there are. The caller raises `self.size` if it keeps the new rows.
        """
        end = size + count
        self._id_rows = grown(self._id_rows, event_ids)
        self._lines, self._matches = grown(self._lines, end), grown(self._matches, end, 0)
        self._make_room(end - self.size, end)
        index = self._slots, self._lines, self._matches, users
        if self.size < size:
            _enter_rows(index, self._id_rows, records, size, np.arange(self.size, size, dtype=np.int32))
            self.size = size
        originals = np.empty(count, np.int32)
        _drop_duplicates(index, self._id_rows, records, size, originals)
        return originals

    def update(self, records: np.ndarray, users: np.ndarray, rows: np.ndarray) -> None:
        """Enter these rows again, after their users have changed."""
        if self.size:
            self._make_room(len(rows), self.size)
            index = self._slots, self._lines, self._matches, users
            _enter_rows(index, self._id_rows, records, self.size, rows[rows < self.size].astype(np.int32))

    def _make_room(self, count: int, rows: int) -> None:
        """Keep the hash table at most half full after `count` more entries, by starting a new one for `rows`."""
        self._filled += count
        if 2 * self._filled >= len(self._slots):
            self.size, self._filled = 0, rows
            self._slots = np.full(1 << (3 * rows).bit_length(), -1, np.int32)


def duplicates_if_merged(kept: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """Which of the records `moved` would be duplicates, had they been sent in one request for the user of `kept`."""
    records = np.concatenate([kept, moved])
    records["user"] = records["import_id"] = 0
    # Each stored `event_id` is unique, so any other numbers do, and these keep the table small.
    named = np.flatnonzero(records["event_id"] >= 0)
    records["event_id"][named] = named
    return DuplicateIndex().drop(records, np.zeros(len(records), np.int32), len(kept), len(moved), len(records)) >= 0


def grown(array: np.ndarray, size: int, fill: int = -1) -> np.ndarray:
    """This int32 array if it has `size` entries, or else a copy with those and room to spare."""
    return array if len(array) >= size else np.append(array, np.full(size - len(array) + size // 2, fill, np.int32))


@exact_kernel
def _mix(state: np.uint64, value: int | np.int64) -> np.uint64:
    state = (state ^ np.uint64(value)) * _ODD
    return state ^ (state >> np.uint64(32))


@exact_kernel
def _find(index: Index, records: np.ndarray, size: int, row: Row, basket: Row, line: Row) -> tuple[Row, Row]:
    """Which of the first `size` rows has this row's key, this basket and this line number, or -1; and its slot.

    The line `_FIRST` is found under any basket. An entry is checked against its record, so stale ones do no harm.
    """
    slots, lines, _, users = index
    new = records[row]
    state = _mix(_mix(np.uint64(users[row]), new.item * 2**32 + new.event), np.int64(new.timestamp * 1e6))
    at = np.int64(_mix(state, basket * 2**32 + line) & np.uint64(len(slots) - 1))
    while slots[at] >= 0:
        if slots[at] < size and lines[slots[at]] == line:
            old = records[slots[at]]
            alike = old.timestamp == new.timestamp and users[slots[at]] == users[row] and old.item == new.item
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
def _enter_rows(index: Index, id_rows: np.ndarray, records: np.ndarray, size: int, rows: np.ndarray) -> None:
    """Make stored rows index, by key and by `event_id`."""
    for row in rows:
        index[1][row] = _ABSENT
    for row in rows:
        if not np.isnan(records[row].timestamp):
            first, slot = _find(index, records, size, np.int64(row), np.int64(-1), np.int64(_FIRST))
            _enter(index, records, size, np.int64(row), first, slot)
        if records[row].event_id >= 0:
            id_rows[records[row].event_id] = row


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
def _drop_duplicates(index: Index, id_rows: np.ndarray, records: np.ndarray, size: int, originals: np.ndarray) -> None:
    """Keep those of the `len(originals)` rows after the first `size` that are no duplicates, and close the gaps.

    `originals` gets the row that each repeats, or -1. The rows of one request are together, and share an `import_id`.
    """
    none: Row = np.int64(-1)
    row, start, request = size, size, -1
    heads, matched = np.empty(len(originals), np.int32), 0
    for at in range(len(originals)):
        records[row] = records[size + at]
        index[3][row] = records[row].user
        if records[row].import_id != request:
            index[2][heads[:matched]] = 0
            start, request, matched = row, records[row].import_id, 0
        id, timed = records[row].event_id, not np.isnan(records[row].timestamp)
        original = first = slot = none
        if timed:
            first, slot = _find(index, records, row, row, np.int64(-1), np.int64(_FIRST))
        if id >= 0:
            if 0 <= id_rows[id] < row and records[id_rows[id]].event_id == id:
                original = np.int64(id_rows[id])
            else:
                id_rows[id] = row
        elif first >= 0:
            original, head = _match(index, records, start, row, first)
            if head >= 0:
                heads[matched], matched = head, matched + 1
        originals[at] = original
        if original < 0:
            index[1][row] = _ABSENT
            if timed:
                _enter(index, records, row, row, first, slot)
            row += 1
    index[2][heads[:matched]] = 0
