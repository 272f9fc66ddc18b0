"""A recommender's events in memory. One thread writes at a time, while any number read."""

import threading
from bisect import bisect_left
from collections.abc import Sequence
from itertools import chain, count, repeat

import numpy as np

from recserve.data.roles.event_names import default_weight
from recserve.recommender.state.events import KINDS, Events
from recserve.schemas.recommender_data import RecommenderSettings
from recserve.service.live.events import kernels
from recserve.store.events.blocks import RECORD, TEXTS, Block, raw

_NAMED = tuple(name for name in TEXTS if name != "item")
# A record with its places in the chains and tables here and in scoring; a short text with its entry in a dict.
_EVENT_BYTES, _NAME_BYTES = 128, 150


class Names:
    """Texts, numbered as they come."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.numbers: dict[str, int] = {}

    def add(self, texts: Sequence[str]) -> np.ndarray:
        """The number of each text, and then a -1, so that a missing text, at place -1, stays missing."""
        known = self.numbers
        numbers = np.fromiter(chain(map(known.get, texts, repeat(-1)), [-1]), np.int32, len(texts) + 1)
        if places := (numbers[:-1] < 0).nonzero()[0].tolist():
            unknown = list(map(texts.__getitem__, places))
            new = dict(zip(dict.fromkeys(unknown), count(len(self.texts))))
            self.texts += new
            known |= new
            numbers[places] = list(map(new.__getitem__, unknown))
        return numbers


def worth(event: str | None, settings: RecommenderSettings) -> tuple[float, bool]:
    """An event's strength, and whether it makes its item seen."""
    if event is None:
        return 1.0, True
    strength = default_weight(event) if settings.event_weights is None else settings.event_weights.get(event, 1.0)
    return strength, settings.seen_events is None or event in settings.seen_events


def _grown(array: np.ndarray, size: int, fill: int = -1) -> np.ndarray:
    return array if len(array) >= size else np.append(array, np.full(size - len(array) + size // 2, fill, np.int32))


def _keyed(imports: np.ndarray) -> list[int]:
    return np.unique(imports[imports % 2 == 1]).tolist()


class Log:
    """Records hold the catalogue's item numbers, and for other texts those of `names`.

    New events are first placed after the last, where no reader looks, and published once they are on disk.
    """

    def __init__(self, names: dict[str, Names] | None = None, capacity: int = 0) -> None:
        self.names = names or {name: Names() for name in _NAMED}
        self._records = np.empty(capacity, RECORD)
        self._size = self._end = self._entered = 0
        self._id_rows = self._latest = self._previous = none = np.empty(0, np.int32)
        self._known: kernels.Known = none, none, none
        self._chains = threading.Lock()
        self._keyed: set[int] | None = None
        self._worths = RecommenderSettings(), np.ones(1, np.float32), np.ones(1, bool)

    def __len__(self) -> int:
        return self._size

    @property
    def records(self) -> np.ndarray:
        size = self._size
        return self._records[:size]

    @property
    def placed(self) -> np.ndarray:
        return self._records[self._size : self._end]

    def row_at(self, position: int) -> int:
        """The first row at or after a position."""
        # np.searchsorted would first copy the whole column.
        return bisect_left(self.records["position"], position)

    def block(self, records: np.ndarray, items: Sequence[str]) -> Block:
        return Block(records, {name: names.texts for name, names in self.names.items()} | {"item": items})

    def place(self, block: Block, items: np.ndarray) -> np.ndarray:
        """Put events after the last placed, and return them. `items` are the numbers of the block's item ids."""
        start, end = self._end, self._end + len(block)
        if end > len(self._records):
            larger = np.empty(end + end // 2, RECORD)
            raw(larger)[:start] = raw(self._records)[:start]
            self._records = larger
        placed, self._end = self._records[start:end], end
        raw(placed)[:] = raw(block.records)
        return self.numbered(placed, block, items)

    def numbered(self, records: np.ndarray, block: Block, items: np.ndarray) -> np.ndarray:
        """Some of a block's records, changed in place to hold this log's numbers for texts."""
        records["item"] = items.take(records["item"])
        for name in _NAMED:
            if texts := block.texts[name]:
                records[name] = self.names[name].add(texts).take(records[name])
        return records

    def drop_duplicates(self) -> tuple[np.ndarray, np.ndarray]:
        """The row that each placed event repeats, or -1; and the records of those that are new."""
        twins = np.empty(self._end - self._size, np.int32)
        self._make_room(len(twins))
        kernels.admit(self._known, self._id_rows, self._records, self._size, twins)
        self._end = self._size + int(np.count_nonzero(twins < 0))
        return twins, self.placed

    def publish(self) -> None:
        with self._chains:
            self._link(np.arange(self._size, self._end, dtype=np.int32))
            self._size = self._end

    def publish_stored(self) -> None:
        """`publish` events that another process has already checked for duplicates."""
        rows, imports = np.arange(self._size, self._end, dtype=np.int32), self.placed["import_id"]
        if len(self._known[0]):
            self._make_room(len(rows))
            kernels.enter(self._known, self._id_rows, self._records, self._end, rows)
        if self._keyed is not None:
            self._keyed.update(_keyed(imports))
        self.publish()

    def retract(self) -> None:
        self._end = self._size

    def without(self, rows: np.ndarray) -> "Log":
        log = Log(self.names)
        log._records = np.delete(raw(self.records), rows).view(RECORD)
        log._end = len(log._records)
        log.publish()
        return log

    def reassign(self, user: str, heir: str) -> None:
        """Give one user's events to another."""
        moved = self.rows_of(user)
        self.relabel(moved, self.names["user"].add([heir])[:1].repeat(len(moved)))

    def relabel(self, rows: np.ndarray, users: np.ndarray) -> None:
        """Give each of these rows to the user of that number."""
        affected = np.union1d(self._records["user"][rows], users)
        theirs = np.sort(np.concatenate([self._rows_of(number) for number in affected.tolist()]))
        self._make_room(len(rows))
        with self._chains:
            self._records["user"][rows] = users
            self._latest = _grown(self._latest, affected[-1] + 1)
            self._latest[affected] = -1
            self._link(theirs)
        kernels.enter(self._known, self._id_rows, self._records, self._size, rows.astype(np.int32))

    def hide_absent(self, users: np.ndarray) -> None:
        """Keep those of these users who have no events left from readers of earlier logs, since all share the names."""
        names, users = self.names["user"], users[users >= 0]
        for number in users[self._latest[users] < 0].tolist():
            names.numbers.pop(names.texts[number], None)

    def repeats_if_merged(self, user: str, heir: str) -> np.ndarray:
        """The rows of one user that would be duplicates, had they been sent in one request as another's."""
        stored, sent, trial = self.rows_of(heir), self.rows_of(user), Log()
        rows = np.concatenate([stored, sent])
        trial._records, trial._size, trial._end = self.take(rows), len(stored), len(rows)
        trial._records["user"] = trial._records["import_id"] = 0
        # Each stored `event_id` is unique, so any other numbers do, and these keep the table small.
        named = np.flatnonzero(trial._records["event_id"] >= 0)
        trial._records["event_id"][named], trial._id_rows = named, np.full(len(rows), -1, np.int32)
        return sent[trial.drop_duplicates()[0] >= 0]

    def size(self) -> int:
        """Bytes, by estimate."""
        return len(self) * _EVENT_BYTES + sum(len(names.texts) for names in self.names.values()) * _NAME_BYTES

    def rows_of(self, user: str) -> np.ndarray:
        return self._rows_of(self.names["user"].numbers.get(user, -1))

    def _rows_of(self, number: int) -> np.ndarray:
        with self._chains:
            return kernels.follow(self._records, self._previous, self._latest, number)

    def take(self, rows: np.ndarray) -> np.ndarray:
        return raw(self._records).take(rows).view(RECORD)

    def users(self) -> np.ndarray:
        """The numbers of the users who have events, in the order of their latest."""
        with self._chains:
            present = np.flatnonzero(self._latest >= 0)
            return present[np.argsort(self._latest[present])]

    def keyed_imports(self) -> set[int]:
        """The imports that were sent with an idempotency key. The writer adds to the set."""
        if self._keyed is None:
            self._keyed = set(_keyed(self.records["import_id"]))
        return self._keyed

    def event_names(self) -> list[str]:
        return [self.names["event"].texts[code] for code in np.unique(self.records["event"]).tolist() if code >= 0]

    def events(self, records: np.ndarray, settings: RecommenderSettings) -> Events:
        """Records as scoring takes them."""
        return self._read(records, np.arange(len(records), dtype=np.int32), settings)

    def events_at(self, rows: np.ndarray, settings: RecommenderSettings) -> Events:
        return self._read(self._records, rows, settings)

    def _read(self, records: np.ndarray, rows: np.ndarray, settings: RecommenderSettings) -> Events:
        size = len(rows)
        columns = [np.empty(size, kind) for kind in KINDS]
        kernels.read_columns(records, rows, *self._worth_of_names(settings), *columns)
        return Events(*columns)

    def _worth_of_names(self, settings: RecommenderSettings) -> tuple[np.ndarray, np.ndarray]:
        """`worth` by the number of the event's name. The last entry, number -1, is for events without one."""
        names, (used, strength, seen) = self.names["event"].texts, self._worths
        if used is not settings or len(seen) <= len(names):
            strengths, seens = zip(*(worth(name, settings) for name in (*names, None)), strict=True)
            _, strength, seen = self._worths = settings, np.array(strengths, np.float32), np.array(seens)
        return strength, seen

    def _link(self, rows: np.ndarray) -> None:
        self._latest = _grown(self._latest, len(self.names["user"].texts))
        self._previous = _grown(self._previous, self._end)
        kernels.link(self._latest, self._previous, self._records, rows)

    def _make_room(self, count: int) -> None:
        """Keep the table of known events at most half full. It is first built when a write needs it."""
        self._id_rows = _grown(self._id_rows, len(self.names["event_id"].texts))
        self._entered += count
        slots, lines, matches = self._known
        if len(lines) < self._end:
            self._known = slots, _grown(lines, self._end), _grown(matches, self._end, 0)
        if 2 * self._entered >= len(slots):
            self._entered = self._size + count
            self._known = np.full(1 << (3 * self._entered).bit_length(), -1, np.int32), *self._known[1:]
            rows = np.arange(self._size, dtype=np.int32)
            kernels.enter(self._known, self._id_rows, self._records, self._size, rows)


def warm() -> None:
    log = Log()
    log.place(Block(np.zeros(1, RECORD), {name: ["a"] for name in TEXTS}), np.zeros(1, np.int32))
    log.drop_duplicates()
    log.publish()
    log.reassign("a", "b")
    log.events(log.records, RecommenderSettings())
