"""A recommender's events in memory: the log that the writer changes, and the snapshots of it that queries read.

Records are only ever appended, so snapshots share them. Each user's rows are linked from the latest backwards, and a
snapshot skips those that came after it. Whatever a merge or a deletion would change is copied first.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from recserve.data.numbering import Numbering
from recserve.data.roles.event_names import default_weight
from recserve.kernels.jit import exact_kernel
from recserve.kernels.simd.prefetch import prefetch
from recserve.recommender.state.events import RECORD, TEXTS, Events, blank_records, copy_records, raw
from recserve.schemas.recommender_data import RecommenderSettings
from recserve.service.live.events.duplicates import DuplicateIndex, grown
from recserve.store.events.blocks import Block

NO_ROWS = np.empty(0, np.int32)
NO_RECORDS = blank_records(0)

# Put last in a table of numbers, it makes the -1 of a missing text stay -1.
_MISSING = np.array([-1], np.int32)
# A record with its entries in the indexes here and in scoring; a short text with its entry in a dict.
_EVENT_BYTES, _TEXT_BYTES = 132, 150


def event_weight(event: str | None, settings: RecommenderSettings) -> tuple[float, bool]:
    """The strength of an event with this name, and whether it makes its item seen."""
    if event is None:
        return 1.0, True
    strength = default_weight(event) if settings.event_weights is None else settings.event_weights.get(event, 1.0)
    return strength, settings.seen_events is None or event in settings.seen_events


@dataclass(slots=True, eq=False)
class LogSnapshot:
    """The log at one moment. Any thread may read it without a lock, and no later write changes what it answers.

    A row is an index into it. A position identifies an event for good, whatever is deleted before it.
    """

    texts: Mapping[str, Numbering]
    """What the numbers in each text field stand for. Items are numbered by the catalogue."""
    _records: np.ndarray
    _users: np.ndarray
    _previous: np.ndarray
    _latest: np.ndarray
    _weights: tuple[np.ndarray, np.ndarray]
    """`event_weight` by the number of the event's name. The other arrays are those of `EventLog`."""

    def __len__(self) -> int:
        return len(self._records)

    def size(self) -> int:
        """Bytes, by estimate."""
        return len(self) * _EVENT_BYTES + sum(map(len, self.texts.values())) * _TEXT_BYTES

    def column(self, field: str) -> np.ndarray:
        """One field of every event. It is no copy, and must not be changed."""
        return self._users[: len(self)] if field == "user" else self._records[field]

    def take(self, rows: np.ndarray) -> np.ndarray:
        """A copy of the records in these rows."""
        return _take(self._records, self._users, rows)

    def block(self, records: np.ndarray, item_ids: Sequence[str]) -> Block:
        """Records of this log, with the texts that they refer to."""
        return Block(records, {field: texts.ids for field, texts in self.texts.items()} | {"item": item_ids})

    def row_at(self, position: int) -> int:
        """The first row at or after a position."""
        # np.searchsorted would first copy the whole column.
        return bisect_left(self._records["position"], position)

    def rows_between(self, first: int, end: int) -> np.ndarray:
        """The rows of the events at positions from `first` up to `end`."""
        return np.arange(self.row_at(first), self.row_at(end))

    def count_between(self, first: int, end: int) -> int:
        """How many `rows_between` has. Every report asks it of the whole log, so it must not read the rows."""
        return self.row_at(end) - self.row_at(first)

    def rows_of(self, user: str) -> np.ndarray:
        """Oldest first."""
        return _rows_of(self._records, self._previous, self._latest, self.texts["user"].get(user))

    def users(self) -> np.ndarray:
        """The numbers of the users who have events, in the order of their latest."""
        last = np.full(len(self._latest), -1)
        np.maximum.at(last, self.column("user"), np.arange(len(self)))
        present = np.flatnonzero(last[:-1] >= 0)
        return present[last[present].argsort()]

    def event_names(self) -> list[str]:
        return [self.texts["event"].ids[code] for code in np.unique(self.column("event")).tolist() if code >= 0]

    def events(self, records: np.ndarray) -> Events:
        """Records of this log as scoring takes them."""
        return Events.from_records(records, *self._weights)

    def all_events(self) -> Events:
        events = self.events(self._records)
        events.user[:] = self.column("user")
        return events


class EventLog:
    """Owns the buffers that snapshots share, and the index of duplicates. Call it under the replica's lock.

    New events are first staged after the last row, where no snapshot looks, and appended once they are on disk.
    """

    _size: int
    _records: np.ndarray
    """RECORD[capacity]. The first `_size` are the log."""
    _users: np.ndarray
    """int32[capacity]: each row's user now. A record keeps the one it came with, so that a merge copies no record."""
    _previous: np.ndarray
    """int32[capacity]: the user's row before this one, or -1."""
    _heads: np.ndarray
    """int32[more than users]: each user's latest row. The last entry, which is that of guests, stays -1."""
    _latest: np.ndarray
    """The copy of `_heads` that snapshots read."""
    _duplicates: DuplicateIndex
    _indexed_records: np.ndarray | None
    """What `drop_duplicates` last returned. They are in the buffers and in the index already."""
    _keyed: set[int]
    """The imports with an idempotency key in the first `_keyed_rows` rows."""
    _keyed_rows: int

    def __init__(self, capacity: int = 0) -> None:
        self.texts = {field: Numbering() for field in TEXTS if field != "item"}
        self._weights = RecommenderSettings(), np.ones(1, np.float32), np.ones(1, bool)
        self._start_over(np.empty(capacity, RECORD), np.empty(capacity, np.int32), 0)

    def snapshot(self, settings: RecommenderSettings) -> LogSnapshot:
        """With events weighted as these settings say."""
        names, (used, strengths, seen) = self.texts["event"].ids, self._weights
        if used is not settings or len(seen) <= len(names):
            # The last entry, number -1, is for events without a name.
            weights = np.array([event_weight(name, settings) for name in (*names, None)])
            strengths, seen = weights[:, 0].astype(np.float32), weights[:, 1].astype(bool)
            self._weights = settings, strengths, seen
        records = self._records[: self._size]
        return LogSnapshot(self.texts, records, self._users, self._previous, self._latest, (strengths, seen))

    def stage(self, blocks: Iterable[tuple[Block, np.ndarray]]) -> np.ndarray:
        """The records of these blocks, in place of any staged before. Each comes with the numbers of its item ids."""
        end = self._size
        for block, items in blocks:
            start, end = end, end + len(block)
            self._reserve(start, end)
            raw(self._records)[start:end] = raw(block.records)
            self.renumber(self._records[start:end], block, items)
        return self._records[self._size : end]

    def renumber(self, records: np.ndarray, block: Block, items: np.ndarray) -> None:
        """Change some of a block's records in place, to hold this log's numbers for texts."""
        records["item"] = items.take(records["item"])
        for field, known in self.texts.items():
            if texts := block.texts[field]:
                records[field] = np.concatenate((known.add(texts), _MISSING)).take(records[field])

    def drop_duplicates(self, staged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The row that each staged event repeats, or -1; and the records of the new ones, which stay staged."""
        size, event_ids = self._size, len(self.texts["event_id"])
        originals = self._duplicates.drop(self._records, self._users, size, len(staged), event_ids)
        self._indexed_records = self._records[size : size + np.count_nonzero(originals < 0)]
        return originals, self._indexed_records

    def take(self, rows: np.ndarray) -> np.ndarray:
        """A copy of the records in these rows, which `drop_duplicates` may have named among the staged ones."""
        return _take(self._records, self._users, rows)

    def keyed_imports(self) -> set[int]:
        """The imports that were sent with an idempotency key."""
        imports = self._records["import_id"][self._keyed_rows : self._size]
        self._keyed.update(np.unique(imports[imports % 2 == 1]).tolist())
        self._keyed_rows = self._size
        return self._keyed

    def append(self, records: np.ndarray) -> None:
        start, end = self._size, self._size + len(records)
        if records is self._indexed_records:
            self._duplicates.size, self._indexed_records = end, None
        else:
            self._reserve(start, end)
            raw(self._records)[start:end] = raw(records)
            self._users[start:end] = records["user"]
        self._size = end
        self._link(np.arange(start, end, dtype=np.int32))

    def reassign(self, rows: np.ndarray, users: np.ndarray) -> None:
        """Give each of these rows to the user whose number is beside it."""
        affected, records = np.union1d(self._users[rows], users), self._records[: self._size]
        theirs = [_rows_of(records, self._previous, self._latest, user) for user in affected.tolist()]
        self._users, self._previous, self._latest = self._users.copy(), self._previous.copy(), self._latest.copy()
        self._users[rows] = users
        linked = affected[affected < len(self._heads)]
        self._heads[linked] = self._latest[linked] = -1
        self._link(np.sort(np.concatenate(theirs)))
        self._duplicates.update(self._records, self._users, rows)

    def delete(self, rows: np.ndarray) -> None:
        """Later rows move up."""
        users = np.delete(self._users[: self._size], rows)
        self._start_over(np.delete(raw(self._records[: self._size]), rows).view(RECORD), users, len(users))

    def _start_over(self, records: np.ndarray, users: np.ndarray, size: int) -> None:
        self._records, self._users, self._size = records, users, size
        self._previous, self._heads, self._latest = np.empty(len(records), np.int32), NO_ROWS, NO_ROWS
        self._duplicates, self._indexed_records = DuplicateIndex(), None
        self._keyed, self._keyed_rows = set(), 0
        self._link(np.arange(size, dtype=np.int32))

    def _reserve(self, used: int, end: int) -> None:
        if end > len(self._records):
            buffers = raw(self._records), self._users, self._previous
            larger = [np.empty(end + end // 2, buffer.dtype) for buffer in buffers]
            for new, old in zip(larger, buffers, strict=True):
                new[:used] = old[:used]
            self._records, self._users, self._previous = larger[0].view(RECORD), *larger[1:]
            # Earlier snapshots keep the shorter `_previous`, so their `_latest` must never point beyond it.
            self._latest = self._latest.copy()

    def _link(self, rows: np.ndarray) -> None:
        if (size := len(self.texts["user"]) + 1) > len(self._heads):
            self._heads, self._latest = grown(self._heads, size), grown(self._latest, size)
        _link_rows(self._heads, self._previous, self._users, rows)
        # Only now may a reader reach these rows: it must not find one whose link is still to be written.
        users = self._users.take(rows)
        self._latest[users] = self._heads.take(users)


def _take(records: np.ndarray, users: np.ndarray, rows: np.ndarray) -> np.ndarray:
    taken = copy_records(records, rows)
    taken["user"] = users.take(rows)
    return taken


def _rows_of(records: np.ndarray, previous: np.ndarray, latest: np.ndarray, user: int) -> np.ndarray:
    return _linked_rows(records, previous, latest.item(user) if user < len(latest) else -1)


@exact_kernel
def _link_rows(heads: np.ndarray, previous: np.ndarray, users: np.ndarray, rows: np.ndarray) -> None:
    """Push ascending rows on their users' linked lists. `heads` is int32[users]; the next two are int32[log rows]."""
    for row in rows:
        if users[row] >= 0:
            previous[row], heads[users[row]] = heads[users[row]], row


@exact_kernel
def _linked_rows(records: np.ndarray, previous: np.ndarray, last: int) -> np.ndarray:
    """The rows of the list that ends in `last`, oldest first, without those beyond `records`."""
    while last >= len(records):
        last = previous[last]
    count, row = 0, last
    while row >= 0:
        # Each step waits for memory, and the record that is read next can come meanwhile.
        prefetch(records, row)
        count, row = count + 1, previous[row]
    rows, row = np.empty(count, np.int32), last
    for at in range(count - 1, -1, -1):
        rows[at], row = row, previous[row]
    return rows


def warm() -> None:
    log = EventLog()
    block = Block(np.zeros(1, RECORD), dict.fromkeys(TEXTS, ("a",)))
    log.append(log.stage([(block, np.zeros(1, np.int32))]))
    log.drop_duplicates(NO_RECORDS)
    log.reassign(np.zeros(1, np.int32), log.texts["user"].add(["b"]))
