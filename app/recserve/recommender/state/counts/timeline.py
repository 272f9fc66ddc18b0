"""Which items were chosen when: the source of popularity, of trends, and of the time of the newest event."""

import threading
import time as clock
from collections.abc import Callable, Iterable
from copy import copy
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np

from recserve.recommender.state.counts.item_counts import ItemCounts
from recserve.recommender.state.counts.periods import PeriodCounts
from recserve.recommender.state.counts.replacement import Replacement
from recserve.recommender.state.counts.vote_table import NewVotes, VoteTable
from recserve.recommender.state.event_scale import EventScale
from recserve.recommender.state.events import Events
from recserve.recommender.state.kernels import timeline as kernels

Value = TypeVar("Value")

DAY = 86_400.0
_LEAST_REACH, _MOST_REACH = 50, 8192
# At most so many of the latest arrivals are in a run of their own, which is all of the order that a write copies.
_TAIL = 2048
_CACHED_WINDOWS = 12
# A table of so many votes is built in some tens of milliseconds.
_QUICK_TO_REBUILD = 250_000
_NO_TIMES, _NO_ROWS = np.empty(0), np.empty(0, np.int32)
_scratch = threading.local()


def horizon(times: np.ndarray) -> float:
    """The time after which an event is misdated: a day from now, unless most of these sorted times are later."""
    tomorrow = clock.time() + DAY
    return np.inf if len(times) > 2 and times[(len(times) - 1) // 2] > tomorrow else tomorrow


def voters(events: Events) -> np.ndarray:
    """Even for a user, odd for a guest's basket, and -1 for a guest without one."""
    return np.where(events.user >= 0, 2 * events.user, 2 * events.basket + 1)


def votes_of(events: Events, scale: EventScale) -> NewVotes:
    return events.time, voters(events), events.item, scale.votes(events)


class Walk(NamedTuple):
    """Votes that count, the nearest to some moment first. None is misdated."""

    voter: np.ndarray
    item: np.ndarray
    weight: np.ndarray
    """float32: what the vote counts for."""


class Timeline:
    """A snapshot of the votes, which are the events in favour of an item. Any thread may read it, with no lock.

    A voter counts once for an item: with their strongest vote, at the time of their latest. The `with_` methods are
    for one writer at a time. They return a new snapshot, which shares this one's `VoteTable`.
    """

    def __init__(self, items: int, parts: Iterable[NewVotes] = (), most: int = 0) -> None:
        """With the votes of these parts, which are `most` at most. Only one part is in memory at a time."""
        table = VoteTable(items, parts, most)
        if table.counting < most - most // 8 - _TAIL:
            table = VoteTable(items, table.parts(table.moment), table.counting)
        self.items, self._table = items, table
        self._counted: dict[float, PeriodCounts] = {}
        """By the number of days. Later snapshots share it."""
        self.votes = ItemCounts(table.totals.astype(np.float32))
        """The votes of all time, by item."""
        self._follow((0, table.size, _NO_ROWS, _NO_ROWS))

    def size(self) -> int:
        """Bytes."""
        return self._table.nbytes() + self._order[2].nbytes + self.votes.base.nbytes

    @property
    def horizon(self) -> float:
        """The time after which an event is misdated. It moves with the clock, also while no event arrives."""
        return np.inf if self._mostly_ahead else horizon(_NO_TIMES)

    @property
    def counts(self) -> np.ndarray:
        """`votes` as float32[items]. In a large catalogue each call makes a copy."""
        return self.votes.dense(self.items)

    def with_items(self, items: int) -> "Timeline":
        if items == self.items:
            return self
        grown = copy(self)
        grown.items, grown._windows = items, {}
        return grown

    def with_votes(self, time: np.ndarray, voter: np.ndarray, item: np.ndarray, strength: np.ndarray) -> "Timeline":
        """Entries whose `strength` is not positive are no votes, and are ignored."""
        if not len(chosen := (strength > 0).nonzero()[0]):
            return self
        new = time, voter, item, strength
        if len(chosen) > self._counting + _TAIL:
            return Timeline(self.items, chain(self._table.parts(self._moment), [new]), self._counting + len(chosen))
        in_order = chosen[time[chosen].argsort(kind="stable")]
        return self._written(lambda base: base._with_new(new, in_order), len(chosen))

    def with_merged_users(self, user: np.ndarray, item: np.ndarray, into: np.ndarray) -> "Timeline":
        """With each `user`'s votes on the `item` beside them given to the user in `into`."""
        return self._written(lambda base: base._with_voters(2 * user, item, 2 * into), len(user))

    def without(self, user: np.ndarray, item: np.ndarray) -> "Timeline":
        """Without each `user`'s votes on the `item` beside them."""
        return self._written(lambda base: base._without_rows(base._table.find(2 * user, item)[0]))

    def after(self, time: float) -> "Timeline":
        """Without the votes until this time."""
        return self._written(
            lambda base: base._without_rows(kernels.rows_until(base._table.columns[0], base._order, float(time)))
        )

    def walk(self, time: float, step: int, count: int, most: int) -> Walk:
        """Up to `count` votes until a time (`step` -1) or after it (1), with at most `most` of one voter."""
        if len(tally := getattr(_scratch, "tally", _NO_ROWS)) <= self._voters:
            tally = _scratch.tally = np.zeros(self._voters + self._voters // 4 + 1, np.int64)
        votes, known, order = self._table.columns, self._moment[1], self._order
        return Walk(*kernels.walk_votes(votes, known, order, self._last, float(time), step, count, most, tally))

    def counts_within(self, days: float) -> np.ndarray:
        """float32[items]: the votes within `days` of the newest, with those of all time to break ties.

        A request may name any number of days, so the first that does has to count them. Later snapshots go on from
        that count.
        """
        if (counts := self._windows.get(days)) is None:
            period = *self._moment, float(np.nextafter(self.newest - days * DAY, -np.inf)), self._last
            earlier, state = self._counted.get(days), (self._table, self._order, period)
            if earlier is None or (counts := earlier.later(*state, self.votes, self.items)) is None:
                counts = _remember(self._counted, days, PeriodCounts(*state, self.counts)).counts
            _remember(self._windows, days, counts)
        return counts

    def _written(self, write: Callable[["Timeline"], "Timeline"], count: int = 0) -> "Timeline":
        """After a `write` that adds or reassigns `count` votes."""
        base, items = self._writable(count), self.items
        if replacement := base._table.replacement:
            replacement.record(lambda rebuilt: rebuilt.with_items(items)._written(write, count))
        return write(base)

    def _writable(self, count: int) -> "Timeline":
        """This snapshot; or an equal one with a new table, if this one's is full or a later snapshot wrote to it.

        A large table is rebuilt in the background shortly before it is full, so that no small write waits for that.
        """
        table = self._table
        if self._moment != table.moment:
            return self._rebuilt(count)
        if replacement := table.replacement:
            if table.has_room(count) and not replacement.done():
                return self
            table.replacement = None
            return replacement.result().with_items(self.items)._writable(count)
        if not table.is_nearly_full(count):
            return self
        if table.size <= _QUICK_TO_REBUILD or count > _QUICK_TO_REBUILD or not table.has_room(count):
            return self._rebuilt(count)
        table.replacement = Replacement(lambda: self._rebuilt(count))
        return self

    def _rebuilt(self, count: int) -> "Timeline":
        new = copy(self)
        new._table = VoteTable(self.items, self._table.parts(self._moment), self._counting + count)
        new._follow((0, new._table.size, _NO_ROWS, _NO_ROWS))
        return new

    def _with_new(self, new: NewVotes, in_order: np.ndarray) -> "Timeline":
        table, (first, end, earlier, tail) = self._table, self._order
        rows = table.add(new, in_order, self.items)
        tail = kernels.merge_by_time(table.columns, table.versions, tail, rows)
        if len(tail) > _TAIL:
            earlier, tail = kernels.merge_by_time(table.columns, table.versions, earlier, tail), _NO_ROWS
        return self._next((first, end, earlier, tail), new[2])

    def _with_voters(self, voter: np.ndarray, item: np.ndarray, into: np.ndarray) -> "Timeline":
        rows, places = self._table.find(voter, item)
        if not len(rows):
            return self
        self._table.reassign(rows, into[places])
        return self._next(self._order, item[places])

    def _without_rows(self, rows: np.ndarray) -> "Timeline":
        table = self._table
        table.remove(rows)
        if len(rows) > table.size // 8 + _TAIL:
            # Every walk would have to pass over them.
            return Timeline(self.items, table.parts(table.moment), table.counting)
        return self._next(kernels.trimmed(table.columns, table.versions, self._order), table.columns[2][rows])

    def _next(self, order: kernels.Order, changed_items: np.ndarray) -> "Timeline":
        new = copy(self)
        new.votes = self.votes.updated(self._table.totals[: self.items], changed_items)
        new._follow(order)
        return new

    def _follow(self, order: kernels.Order) -> None:
        """Make this new snapshot that of the table as it is now."""
        table, last = self._table, horizon(_NO_TIMES)
        self._order, self._moment, self._counting, self._voters = order, table.moment, table.counting, table.voters
        self._windows: dict[float, np.ndarray] = {}
        # An event some hours ahead may be in another time zone. It counts, but must not move the present.
        newest, ahead = kernels.find_present(table.columns, table.versions, order, last - DAY, last)
        self._mostly_ahead = table.counting > 2 and 2 * ahead > table.counting
        if self._mostly_ahead:
            last = np.inf
            newest, ahead = kernels.find_present(table.columns, table.versions, order, last, last)
        self._last = last
        """Votes after this time are misdated."""
        self.total, self.newest = table.total, newest
        """All votes of all time, and the time of the newest that is not ahead of the clock."""
        # A reach in votes, not in days, suits a log of any pace.
        self.reach = min(max((table.counting - ahead) // 6, _LEAST_REACH), _MOST_REACH)


def _remember(cache: dict[float, Value], days: float, value: Value) -> Value:
    if len(cache) >= _CACHED_WINDOWS:
        cache.clear()
    cache[days] = value
    return value
