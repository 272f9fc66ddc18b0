"""A recommender's events in memory: the log that the writer changes, and the snapshots of it that queries read.

Events are appended to pages that snapshots share, and each snapshot ignores the rows that came after it. A merge or a
deletion copies the pages that it changes. A deleted event leaves a blank row, so no other row's number changes.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import orjson

from recserve.data.roles.event_names import default_weight
from recserve.recommender.state.events import (
    RECORD,
    SCORED,
    TEXTS,
    Events,
    blank_records,
    copy_records,
    joined_records,
    name_code,
    text_codes,
)
from recserve.schemas.live.recommender_data import RecommenderSettings
from recserve.service.live.events.duplicates import drop_duplicates
from recserve.service.live.events.memory import chains, packing
from recserve.service.live.events.memory.pages import Pages
from recserve.service.live.events.memory.texts import Texts, TextTable, grown
from recserve.store.events.blocks import Block, narrowed, taker, unpack
from recserve.store.events.logs import StoredBlock
from recserve.store.files.checkpoints import Checkpoint

NO_ROWS = np.empty(0, np.int32)
NO_RECORDS = blank_records(0)

_ROWS_AT_ONCE = 1 << 16
# Raise it when the pages, the lists or the tables of texts change their form.
_CHECKPOINT_FORMAT = 1
_OWN_TEXTS = [field for field in TEXTS if field != "item"]


def event_weight(event: str | None, settings: RecommenderSettings) -> tuple[float, bool]:
    """The strength of an event with this name, and whether it makes its item seen."""
    if event is None:
        return 1.0, True
    strength = default_weight(event) if settings.event_weights is None else settings.event_weights.get(event, 1.0)
    return strength, settings.seen_events is None or event in settings.seen_events


@dataclass(slots=True, eq=False)
class _Generation:
    """What the snapshots between two edits share. The writer sets `pages` before `heads` points into them."""

    pages: Pages
    heads: np.ndarray
    """The copy of `Heads.users` that queries read."""

    def rows_of(self, user: int, end: int) -> np.ndarray:
        heads = self.heads
        head = heads.item(user) if 0 <= user < len(heads) else 0
        pages = self.pages
        return chains.linked_rows(pages.addresses, head, end) if head else NO_ROWS


@dataclass(slots=True, eq=False)
class LogSnapshot:
    """The log at one moment. Any thread may read it without a lock, and no later write changes what it answers.

    A row is an int32 index into it, which holds until the log is read from the store again. No method gives a deleted
    row. A position identifies an event for good.
    """

    texts: Mapping[str, Texts]
    """What the numbers in each text field stand for. Items are numbered by the catalogue."""
    end: int
    """The number of rows, deleted ones included."""
    _count: int
    _generation: _Generation
    _pages: Pages
    _by_name: tuple[np.ndarray, np.ndarray, np.ndarray]
    """`event_weight` and `name_code`, by the number of the event's name."""

    def __len__(self) -> int:
        return self._count

    def before(self, last: np.ndarray) -> "LogSnapshot":
        """The log without these, its last rows."""
        return replace(self, end=int(last[0]), _count=self._count - len(last)) if len(last) else self

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The records in these rows."""
        return self._pages.take(rows)

    def column(self, field: str, rows: np.ndarray) -> np.ndarray:
        """One field of these ascending rows."""
        return self._pages.column(field, rows)

    def block(self, records: np.ndarray, item_ids: Sequence[str]) -> Block:
        """Records of this log, with the texts that they refer to."""
        takers = {field: texts.take for field, texts in self.texts.items()}
        return narrowed(records, takers | {"item": taker(item_ids)})

    def row_at(self, position: int) -> int:
        """The first row at or after a position. It may be a deleted one."""
        return packing.find_position(self._pages.addresses, self.end, position)

    def rows_between(self, first: int, end: int) -> np.ndarray:
        """The rows of the events at positions from `first` up to `end`."""
        return self.rows_within(self.row_at(first), self.row_at(end))

    def rows_within(self, first: int, end: int) -> np.ndarray:
        """Those of the rows from `first` up to `end` that hold an event."""
        return packing.rows_not_deleted(self._pages.addresses, first, end)

    def count_between(self, first: int, end: int) -> int:
        """How many `rows_between` has, without reading them."""
        return self._pages.count_before(self.row_at(end)) - self._pages.count_before(self.row_at(first))

    def rows_of(self, user: str | int) -> np.ndarray:
        """Of the user with this id or number, oldest first."""
        return self._generation.rows_of(self.texts["user"].get(user) if isinstance(user, str) else user, self.end)

    def scan(self, first: int = 0) -> Iterator[np.ndarray]:
        """All rows from `first` on, some thousands at a time."""
        for start in range(first, self.end, _ROWS_AT_ONCE):
            yield self.rows_within(start, min(start + _ROWS_AT_ONCE, self.end))

    def latest_rows(self, count: int) -> np.ndarray:
        """The last `count` rows, or all."""
        reach = count
        while True:
            rows = self.rows_within(max(self.end - reach, 0), self.end)
            if len(rows) >= min(count, self._count):
                return rows[max(len(rows) - count, 0) :]
            reach *= 2

    def imports_within(self, rows: np.ndarray) -> np.ndarray:
        """The imports that have events in these ascending rows, and in no others."""
        # An import's events are next to each other, so one that has others has one beside these rows.
        beside = np.unique(packing.neighbours(self._pages.addresses, rows, self.end))
        return np.setdiff1d(self.column("import_id", rows), self.column("import_id", beside))

    def users(self) -> np.ndarray:
        """The numbers of the users who have events, in the order of their latest."""
        last = np.full(len(self.texts["user"]) + 1, -1, np.int32)
        for rows in self.scan():
            np.maximum.at(last, self.column("user", rows), rows)
        present = np.flatnonzero(last[:-1] >= 0)
        return present[last[present].argsort()]

    def events(self, records: np.ndarray) -> Events:
        """Records of this log as scoring takes them."""
        return Events.from_records(records, *self._by_name)

    def events_at(self, rows: np.ndarray) -> Events:
        """`events(take(rows))` for many ascending rows, in a fraction of the time and memory."""
        return Events.from_records({field: self.column(field, rows) for field in SCORED}, *self._by_name)

    def times(self, rows: np.ndarray) -> np.ndarray:
        """`events_at(rows).time`."""
        times = self.column("timestamp", rows)
        return (
            np.where(lacking, self.column("received_at", rows), times) if (lacking := np.isnan(times)).any() else times
        )

    def oldest_time(self) -> float:
        """The earliest of all `times`, or infinity."""
        return min((self.times(rows).min(initial=np.inf) for rows in self.scan()), default=np.inf)


class EventLog:
    """Owns the pages and the texts that snapshots share, and the indexes that only writes need.

    Call it under the replica lock. New events are first staged, which numbers their texts, and appended once they are
    on disk.
    """

    def __init__(self) -> None:
        self.texts = {field: Texts(TextTable()) for field in _OWN_TEXTS}
        self.end = self.count = 0
        self._generation = _Generation(Pages(), NO_ROWS)
        self._heads = chains.Heads(NO_ROWS, NO_ROWS, NO_ROWS, np.empty(0))
        self._uses = dict.fromkeys(TEXTS, NO_ROWS)
        """For each text field and number, how many events have it."""
        self._released: dict[str, list[np.ndarray]] = {field: [] for field in _OWN_TEXTS}
        """Numbers that edits have taken from events since `wipe_unused`."""
        self._checked = dict.fromkeys(_OWN_TEXTS, 0)
        """How many texts there were at that call."""
        self._keyed, self._keyed_rows = Counter[int](), 0
        """The events of each import with an idempotency key, in so many rows."""
        self._by_name = RecommenderSettings(), (np.ones(1, np.float32), np.ones(1, bool), np.zeros(1, np.int32))

    def checkpoint(self) -> Checkpoint:
        """It shares only what never changes, so it can be written while the log goes on."""
        pages, waiting = self._generation.pages, self.end % packing.PAGE_ROWS
        records, links = (part[:waiting] for part in packing.open_parts(pages.pages[-1]))
        arrays = {"records": records, "links": links, "deleted": pages.deleted, "format": np.array(_CHECKPOINT_FORMAT)}
        arrays |= {f"heads.{name}": heads.copy() for name, heads in self._heads._asdict().items()}
        arrays |= {f"uses.{field}": uses.copy() for field, uses in self._uses.items()}
        for field, texts in self.texts.items():
            arrays |= {f"{field}.{at}": part for at, part in enumerate(texts.table.copied())}
        return Checkpoint(pages.pages[:-1], arrays)

    @classmethod
    def restored(cls, checkpoint: Checkpoint) -> "EventLog | None":
        """None if another release wrote it."""
        log, (packed, arrays) = cls(), checkpoint
        if arrays.get("format") != _CHECKPOINT_FORMAT or arrays["records"].dtype != RECORD:
            return None
        for field in _OWN_TEXTS:
            characters, starts, slots, seed = (arrays[f"{field}.{at}"] for at in range(4))
            log.texts[field] = Texts(TextTable((characters, starts, slots, int(seed)), len(starts) - 1))
        log._heads = chains.Heads(*(arrays[f"heads.{name}"] for name in chains.Heads._fields))
        log._uses = {field: arrays[f"uses.{field}"] for field in TEXTS}
        pages = Pages([*packed, packing.open_page()], sum(page.nbytes for page in packed), arrays["deleted"])
        log._start_generation(pages.appended(0, arrays["records"], arrays["links"]))
        log.end = len(packed) * packing.PAGE_ROWS + len(arrays["records"])
        log.count = log.end - int(pages.deleted.sum())
        return log

    def load(self, blocks: Iterable[StoredBlock], item_ids: Sequence[str], after: int = 0) -> dict[int, int]:
        """Append the events of stored blocks that come `after` a position, and return the blocks' sizes by start.

        No id becomes a Python object on the way.
        """
        tables = {field: texts.table for field, texts in self.texts.items()} | {"item": TextTable()}
        tables["item"].add(orjson.dumps(item_ids), 0, len(item_ids))
        sizes, parts, waiting = {}, [], 0
        for layout, payload, start in blocks:
            records, lists = unpack(layout, payload, start)
            for field, at in lists.items():
                codes = records[field]
                codes[:] = tables[field].add(payload, at, int(codes.max()) + 1).take(codes)
            parts.append(records[records["position"] > after] if after and start <= after else records)
            sizes[start], waiting = len(records), waiting + len(records)
            if waiting >= _ROWS_AT_ONCE // 4:
                self.append(joined_records(parts), len(item_ids))
                parts, waiting = [], 0
        self.append(joined_records(parts), len(item_ids))
        return sizes

    def size(self) -> int:
        """Bytes, by estimate. Any thread may ask."""
        pages, users, tables = (
            self._generation.pages,
            len(self.texts["user"]),
            [each.table for each in self.texts.values()],
        )
        indexes = 16 * users + 4 * len(self.texts["event_id"]) + self._heads.guests.nbytes + self._uses["item"].nbytes
        open_rows = self.end % packing.PAGE_ROWS * RECORD.itemsize
        return pages.size + open_rows + indexes + sum(table.size() + 4 * table.count for table in tables)

    def snapshot(self, settings: RecommenderSettings) -> LogSnapshot:
        """With events weighted as these settings say."""
        texts, (used, by_name) = self.texts["event"], self._by_name
        if used is not settings or len(by_name[0]) <= len(texts):
            # The last entry, number -1, is for events without a name.
            names = *texts.take(np.arange(len(texts))), None
            strengths, seen = np.array([event_weight(name, settings) for name in names]).T
            by_name = strengths.astype(np.float32), seen.astype(bool), np.fromiter(map(name_code, names), np.int32)
            self._by_name = settings, by_name
        generation = self._generation
        return LogSnapshot(self.texts, self.end, self.count, generation, generation.pages, by_name)

    def item_events(self) -> np.ndarray:
        """int32: how many events each item has. It is no copy, and may be longer than the catalogue or shorter."""
        return self._uses["item"]

    def event_names(self) -> list[str]:
        return self.texts["event"].take(np.flatnonzero(self._uses["event"]))

    def keyed_imports(self, snapshot: LogSnapshot) -> Counter[int]:
        """How many events each import with an idempotency key has. `snapshot` is the latest."""
        for rows in snapshot.scan(self._keyed_rows):
            self._keyed.update(_keyed_counts(snapshot.column("import_id", rows)))
        self._keyed_rows = snapshot.end
        return self._keyed

    def stage(self, block: Block, items: np.ndarray) -> np.ndarray:
        """A block's records with this log's numbers for texts. `items` has the numbers of its item ids."""
        records = copy_records(block.records)
        records["item"] = items.take(records["item"])
        for field, known in self.texts.items():
            if texts := block.texts[field]:
                records[field] = known.add(texts).take(records[field])
        return records

    def drop_duplicates(self, staged: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which of the staged records are new; those; and for each of the others, the record that it repeats."""
        self._make_room(staged)
        pages = self._generation.pages
        rows = chains.similar_rows(pages.addresses, self._heads, staged)
        return drop_duplicates(pages.take(np.unique(rows)) if len(rows) else NO_RECORDS, staged)

    def append(self, records: np.ndarray, items: int) -> None:
        """`items` is the size of the catalogue."""
        self._uses["item"] = grown(self._uses["item"], items)
        self._make_room(records)
        generation, rows = self._generation, np.arange(self.end, self.end + len(records), dtype=np.int32)
        links = chains.link_rows(self._heads, records, rows)
        generation.pages = generation.pages.appended(self.end, records, links)
        # Only now may a reader reach these rows. The last entry of both arrays is no user's, and stays 0.
        users = records["user"]
        generation.heads[users] = self._heads.users.take(users)
        self._count_uses(records, 1)
        self.end, self.count = self.end + len(records), self.count + len(records)

    def edit(self, moved: np.ndarray, users: np.ndarray, deleted: np.ndarray) -> None:
        """`reassign` and `delete`. Any of the arrays may be empty."""
        if len(moved):
            self.reassign(moved, users)
        if len(deleted):
            self.delete(deleted)

    def reassign(self, moved: np.ndarray, users: np.ndarray) -> None:
        """Give each of these ascending rows to the user whose number is beside it."""
        self._make_room(NO_RECORDS)
        pages = self._generation.pages
        affected = np.union1d(pages.column("user", moved), users)
        rows = np.sort(np.concatenate([self._generation.rows_of(user, self.end) for user in affected.tolist()]))
        records, at = pages.take(rows), rows.searchsorted(moved)
        self._release(copy_records(records, at))
        records["user"][at] = users
        self._count_uses(copy_records(records, at), 1)
        self._heads.users[affected] = 0
        links = chains.link_rows(self._heads, records, rows)
        changed = np.union1d(at, np.flatnonzero(links != chains.links_at(pages.addresses, rows)))
        self._start_generation(pages.replaced(rows[changed], copy_records(records, changed), links[changed]))

    def delete(self, deleted: np.ndarray) -> None:
        """Blank these ascending rows."""
        pages = self._generation.pages
        for first in range(0, len(deleted), _ROWS_AT_ONCE):
            rows = deleted[first : first + _ROWS_AT_ONCE]
            records, blanks = pages.take(rows), blank_records(len(rows))
            self._release(records)
            self._keyed.subtract(_keyed_counts(records["import_id"][rows < self._keyed_rows]))
            blanks["position"] = records["position"]
            pages = pages.replaced(rows, blanks, None)
        self.count -= len(deleted)
        self._start_generation(pages)

    def wipe_unused(self) -> None:
        """Wipe the texts that no event has: those of deleted events, and those that were staged and never appended."""
        self._make_room(NO_RECORDS)
        texts = self.texts.copy()
        for field, released in self._released.items():
            uses, checked, self._checked[field] = self._uses[field], self._checked[field], len(texts[field])
            recent = checked + np.flatnonzero(uses[checked : len(texts[field])] == 0)
            if len(unused := np.unique(np.concatenate([recent, *(each[uses[each] == 0] for each in released)]))):
                texts[field] = texts[field].without(unused)
                if field == "user":
                    self._heads.newest[unused] = 0
            released.clear()
        self.texts = texts

    def _start_generation(self, pages: Pages) -> None:
        self._generation = _Generation(pages, self._heads.users.copy())

    def _count_uses(self, records: np.ndarray, step: int) -> None:
        chains.count_uses(tuple(self._uses.values()), text_codes(records), step)

    def _release(self, records: np.ndarray) -> None:
        self._count_uses(records, -1)
        for field, released in self._released.items():
            released.append(np.unique(records[field][records[field] >= 0]))

    def _make_room(self, records: np.ndarray) -> None:
        """In the indexes, for all texts so far and for these records."""
        for field, texts in self.texts.items():
            if texts.table.count >= len(self._uses[field]):
                size, (users, guests, event_ids, newest) = texts.table.count + 1, self._heads
                self._uses[field] = grown(self._uses[field], size)
                if field == "user":
                    users, newest = grown(users, size), grown(newest, size)
                    self._generation.heads = grown(self._generation.heads, size)
                elif field == "event_id":
                    event_ids = grown(event_ids, size)
                self._heads = chains.Heads(users, guests, event_ids, newest)
        if not len(self._heads.guests) and chains.has_dated_guest(records):
            self._heads = self._heads._replace(guests=np.zeros(chains.GUEST_LISTS, np.int32))


def _keyed_counts(import_ids: np.ndarray) -> Counter[int]:
    keyed, counts = np.unique(import_ids[import_ids % 2 == 1], return_counts=True)
    return Counter(dict(zip(keyed.tolist(), counts.tolist(), strict=True)))


def warm() -> None:
    log, block = EventLog(), Block(np.zeros(packing.PAGE_ROWS, RECORD), dict.fromkeys(TEXTS, ("a",)))
    log.append(log.stage(block, np.zeros(1, np.int32)), 1)
    # To numba, the columns of a single record have another type, since they are contiguous.
    log.append(log.stage(Block(block.records[:1].copy(), block.texts), np.zeros(1, np.int32)), 1)
    log.drop_duplicates(block.records[:1].copy())
    log.texts["user"].take(NO_ROWS)
    rows = log.snapshot(RecommenderSettings()).rows_of("a")
    log.reassign(rows, log.texts["user"].add(["b"])[:1].repeat(len(rows)))
    log.wipe_unused()
    snapshot = log.snapshot(RecommenderSettings())
    snapshot.column("item", NO_ROWS)
    snapshot.imports_within(snapshot.rows_between(0, 1))
