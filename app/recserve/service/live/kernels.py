"""Loops over the event log: finding duplicates, and following and reading one user's events."""

import numpy as np

from recserve.kernels.jit import exact_kernel
from recserve.kernels.prefetching import prefetch

Row = int | np.int64

_ODD = np.uint64(0x9E3779B97F4A7C15)


@exact_kernel
def _mix(state: np.uint64, value: int | np.int64) -> np.uint64:
    state = (state ^ np.uint64(value)) * _ODD
    return state ^ (state >> np.uint64(32))


@exact_kernel
def _twin(slots: np.ndarray, records: np.ndarray, size: int, row: Row, by_basket: np.bool_) -> int:
    """Another of the first `size` rows with this row's user, item, event and time; or -1, after entering this one.

    `slots` is a hash table of rows. An entry is checked against its record, so stale ones do no harm.
    """
    new = records[row]
    state = _mix(_mix(np.uint64(new.user), new.item * 2**32 + new.event), np.int64(new.timestamp * 1e6))
    at = np.int64(_mix(state, new.basket if by_basket else -1) & np.uint64(len(slots) - 1))
    while slots[at] >= 0:
        if slots[at] < size and slots[at] != row:
            old = records[slots[at]]
            alike = old.timestamp == new.timestamp and old.user == new.user and old.item == new.item
            if alike and old.event == new.event and (not by_basket or old.basket == new.basket):
                return slots[at]
        at = (at + 1) & (len(slots) - 1)
    slots[at] = row
    return -1


@exact_kernel
def _repeats(slots: np.ndarray, records: np.ndarray, size: int, row: Row) -> bool:
    """Whether an event is known by its time. Two in different baskets are two events."""
    if np.isnan(records[row].timestamp):
        return False
    twin = _twin(slots, records, size, row, np.bool_(False))
    if twin < 0:
        return False
    basket, other = records[row].basket, records[twin].basket
    return basket == other or min(basket, other) < 0 or _twin(slots, records, size, row, np.bool_(True)) >= 0


@exact_kernel
def enter(slots: np.ndarray, id_rows: np.ndarray, records: np.ndarray, size: int, rows: np.ndarray) -> None:
    """Make stored rows known, by time and by `event_id`."""
    for row in rows:
        _repeats(slots, records, size, np.int64(row))
        if records[row].event_id >= 0:
            id_rows[records[row].event_id] = row


@exact_kernel
def admit(slots: np.ndarray, id_rows: np.ndarray, records: np.ndarray, size: int, fresh: np.ndarray) -> None:
    """Of the `len(fresh)` rows after the first `size`, mark those that are no duplicates, and close the gaps."""
    row = size
    for at in range(len(fresh)):
        records[row] = records[size + at]
        id = records[row].event_id
        if id < 0:
            fresh[at] = not _repeats(slots, records, row, row)
        else:
            fresh[at] = not (0 <= id_rows[id] < row and records[id_rows[id]].event_id == id)
            if fresh[at]:
                id_rows[id] = row
                _repeats(slots, records, row, row)
        row += fresh[at]


@exact_kernel
def link(latest: np.ndarray, previous: np.ndarray, records: np.ndarray, rows: np.ndarray) -> None:
    """Chain each row to its user's previous one."""
    for row in rows:
        user = records[row].user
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
