"""Which items were chosen when: the source of popularity, of trends, and of the time of the newest event."""

import threading
import time as clock
from copy import copy
from typing import NamedTuple

import numpy as np

from recserve.recommender.state.events import Events
from recserve.recommender.state.item_counts import ItemCounts
from recserve.recommender.state.kernels import timeline as kernels
from recserve.recommender.state.vote_table import VoteTable

DAY = 86_400.0
_LEAST_REACH, _MOST_REACH = 50, 8192
# A trend rests on at least so many voters, though each may have a few items in it.
_TREND_VOTERS, _FEW_ITEMS = 32, 5
# About so many of the latest votes are kept in an array of their own, which is all of the order that a write copies.
_TAIL = 2048
_CACHED_WINDOWS = 12
_NO_TIMES, _NO_ROWS = np.empty(0), np.empty(0, np.int32)
_scratch = threading.local()


def horizon(times: np.ndarray) -> float:
    """The time after which an event is misdated: a day from now, unless most of these sorted times are later."""
    tomorrow = clock.time() + DAY
    return np.inf if len(times) > 2 and times[(len(times) - 1) // 2] > tomorrow else tomorrow


def voters(events: Events) -> np.ndarray:
    """Even for a user, odd for a guest's basket, and -1 for a guest without one."""
    return np.where(events.user >= 0, 2 * events.user, 2 * events.basket + 1)


class Walk(NamedTuple):
    """Votes that count, the nearest to some moment first. None is misdated."""

    voter: np.ndarray
    item: np.ndarray
    weight: np.ndarray
    """float32: what the vote counts for."""
    nearer: np.ndarray
    """How many of the same voter's votes come before it in the walk."""


class Timeline:
    """A snapshot of the votes, which are the events in favour of an item. Any thread may read it, with no lock.

    A voter counts once for an item: with their strongest vote, at the time of their latest. The `with_` methods are
    for one writer at a time. They return a new snapshot, which shares this one's `VoteTable`.
    """

    def __init__(self, items: int) -> None:
        self.items = items
        self.votes, self.total = ItemCounts(), 0.0
        """The votes of all time, by item and in all."""
        self.newest = 0.0
        """The time of the newest vote that is not ahead of the clock."""
        self._table = VoteTable()
        self._votes, self._size, self._voters = self._table.columns, 0, 0
        self._order = _NO_ROWS, _NO_ROWS
        # The places of the order from `_dated` on are those of misdated votes.
        self._dated, self.reach, self._mostly_ahead = 0, 0, False
        self._windows: dict[float, np.ndarray] = {}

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
        base, chosen = self._writable(), chosen[time[chosen].argsort(kind="stable")]
        table, (head, tail) = base._table, base._order
        rows = table.add((time, voter, item, strength), chosen, base._order, self.items)
        if len(head) and time[chosen[0]] < table.columns[0][head[-1]]:
            head, tail = _NO_ROWS, np.concatenate([head, tail])
        return base._next((head, kernels.merge_by_time(table.columns, table.size, tail, rows)), item)

    def with_merged_users(self, user: np.ndarray, item: np.ndarray, into: np.ndarray) -> "Timeline":
        """With each `user`'s votes on the `item` beside them given to the user in `into`."""
        base = self._writable()
        votes, places = base._table.find(2 * user, item)
        if not len(votes):
            return self
        base._table.reassign(votes, 2 * into[places], base._order)
        return base._next(base._order, item[places])

    def without(self, user: np.ndarray, item: np.ndarray) -> "Timeline":
        """Without each `user`'s votes on the `item` beside them."""
        base = self._writable()
        votes, places = base._table.find(2 * user, item)
        if not len(votes):
            return self
        base._table.remove(votes)
        return base._next(base._order, item[places])

    def walk(self, time: float, step: int, count: int, most: int) -> Walk:
        """Up to `count` votes until a time (`step` -1) or after it (1), with at most `most` of one voter."""
        if len(tally := getattr(_scratch, "tally", _NO_ROWS)) <= self._voters:
            tally = _scratch.tally = np.zeros(self._voters + self._voters // 4 + 1, np.int64)
        order, end = self._order, self._dated
        return Walk(*kernels.walk_votes(self._votes, self._size, order, end, float(time), step, count, most, tally))

    def around(self, time: float) -> np.ndarray:
        """float32[items]: each item's percentage of the votes just before and after a time."""
        shares, most = np.zeros(self.items), max(self.reach // _TREND_VOTERS, _FEW_ITEMS)
        for step, reach in (-1, self.reach), (1, self.reach - 1):
            walk = self.walk(time, step, reach, most)
            shares += np.bincount(walk.item, walk.weight * (reach - np.arange(len(walk.item))) ** 2, self.items)
        return (100 * shares / (shares.sum() or 1)).astype(np.float32)

    def counts_within(self, days: float) -> np.ndarray:
        """float32[items]: the votes within `days` of the newest, with those of all time to break ties.

        A request may name any number of days, so the first that does has to count them.
        """
        if (counts := self._windows.get(days)) is None:
            first = kernels.count_until(self._votes[0], self._order, np.nextafter(self.newest - days * DAY, -np.inf))
            sums = kernels.sum_votes(self._votes, self._size, self._order, first, self._dated, self.items)
            if len(self._windows) >= _CACHED_WINDOWS:
                self._windows.clear()
            counts = self._windows[days] = (sums + np.log1p(self.counts) / 1000).astype(np.float32)
        return counts

    def _writable(self) -> "Timeline":
        """This snapshot or, if a later one has already added to the table, an equal one with a table of its own."""
        if self._size == self._table.size:
            return self
        rows = kernels.versions(self._votes[5], np.concatenate(self._order), self._size)
        return Timeline(self.items).with_votes(*(column[rows] for column in self._votes[:4]))

    def _next(self, order: kernels.Order, changed_items: np.ndarray) -> "Timeline":
        """The snapshot of the table as it is now."""
        new, table = copy(self), self._table
        votes, size = new._votes, new._size = table.columns, table.size
        new.votes = self.votes.updated(table.totals[: self.items], changed_items)
        new.total, new._voters, new._windows = table.total, table.voters, {}

        (head, tail), last = order, horizon(_NO_TIMES)
        dated = kernels.count_until(votes[0], order, last)
        ahead = kernels.count_from(votes, size, order, dated) if dated < len(head) + len(tail) else 0
        new._mostly_ahead = table.counting > 2 and 2 * ahead > table.counting
        if new._mostly_ahead:
            dated, ahead, last = len(head) + len(tail), 0, np.inf
        if (cut := dated - len(head) - _TAIL) > _TAIL:
            order = np.concatenate([head, tail[:cut]]), tail[cut:].copy()
        new._order, new._dated = order, dated
        # A reach in votes, not in days, suits a log of any pace.
        new.reach = min(max((table.counting - ahead) // 6, _LEAST_REACH), _MOST_REACH)
        # An event some hours ahead may be in another time zone. It counts, but must not move the present.
        new.newest = kernels.newest_time(votes, size, order, dated, last - DAY)
        return new
