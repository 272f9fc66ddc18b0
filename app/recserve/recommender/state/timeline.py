"""Which items were had when: popularity, trend and the newest event. Each voter counts once for an item."""

import threading
import time as clock
from collections.abc import Callable, Hashable
from typing import cast

import numpy as np

from recserve.recommender.state.events import Events
from recserve.recommender.state.kernels.timeline import (
    Votes,
    count_until,
    enter_votes,
    merge_into_order,
    newest_time,
    share_around,
)

DAY = 86_400.0
_LEAST_REACH, _MOST_REACH = 50, 8192
# A trend rests on at least so many voters, though each may have a few items in it.
_TREND_VOTERS, _FEW_ITEMS = 32, 5
_MOST_KEPT = 12
_NO_TIMES = np.empty(0)


def horizon(times: np.ndarray) -> float:
    """The time after which an event is misdated: a day from now, unless most of these sorted times are later."""
    tomorrow = clock.time() + DAY
    return np.inf if len(times) > 2 and times[(len(times) - 1) // 2] > tomorrow else tomorrow


def voters(events: Events) -> np.ndarray:
    """Even for a user, odd for a guest's basket, and -1 for a guest without one."""
    return np.where(events.user >= 0, 2 * events.user, 2 * events.basket + 1)


class Timeline:
    """The votes for items, which are the events in their favour. It owns them under a lock of its own.

    A voter counts for an item with their strongest vote, at the time of their latest. The answers have an entry for
    each item, and must not be changed.
    """

    def __init__(self) -> None:
        self.newest = 0.0
        self._votes = cast(Votes, tuple(np.empty(0, kind) for kind in ("f8", "i4", "i4", "f4", "f4")))
        self._order, self._slots, self._tally = np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int64)
        self._stored = self._counting = self._filled = self._tally_zero = 0
        self._ordered = self._dated = self._reach = 0
        self._mostly_ahead = False
        self._totals = np.zeros(0)
        self._kept: dict[Hashable, np.ndarray] = {}
        self._lock = threading.Lock()

    @property
    def horizon(self) -> float:
        """It moves with the clock, also while no event arrives."""
        return np.inf if self._mostly_ahead else horizon(_NO_TIMES)

    def grow(self, items: int) -> None:
        with self._lock:
            if items > len(self._totals):
                self._totals, self._kept = np.append(self._totals, np.zeros(items - len(self._totals))), {}

    def add(self, time: np.ndarray, voter: np.ndarray, item: np.ndarray, strength: np.ndarray) -> None:
        """Only the votes that are later than the new ones have to move."""
        if not len(new := np.flatnonzero(strength > 0)):
            return
        new = new[time[new].argsort(kind="stable")]
        time, voter, item, strength = time[new], voter[new], item[new], strength[new]
        with self._lock:
            first, end = self._stored, self._stored + len(new)
            if end > len(self._order):
                room = (0, end + end // 4 - len(self._order))
                self._votes = cast(Votes, tuple(np.pad(column, room) for column in self._votes))
                self._order = np.pad(self._order, room)
            for column, values in zip(self._votes, (time, voter, item, strength, strength), strict=True):
                column[first:end] = values
            np.add.at(self._totals, item, strength.astype(np.float64))
            self._stored, self._counting = end, self._counting + len(new)
            rows = np.arange(first, end, dtype=np.int32)
            self._enter(rows, int(voter.max()))
            self._ordered = merge_into_order(self._votes, self._order, self._ordered, rows)
            self._find_present()

    def merge_users(self, users: np.ndarray, into: np.ndarray) -> None:
        """Give all votes of each of these users, who are ascending, to the one beside them in `into`."""
        with self._lock:
            voter = self._votes[1][: self._stored]
            rows = np.flatnonzero(np.isin(voter, 2 * users, kind="sort")).astype(np.int32)
            if len(rows):
                voter[rows] = 2 * into[users.searchsorted(voter[rows] // 2)]
                self._enter(rows, 2 * int(into.max()))
                self._find_present()

    def shares(self) -> np.ndarray:
        """Each item's percentage of all votes."""
        return self._remember("shares", lambda: self._totals * (100 / (self._totals.sum() or 1)))

    def trend(self) -> np.ndarray:
        """Each item's percentage of the latest votes."""
        return self._remember("trend", lambda: self._around(np.inf))

    def around(self, time: float) -> np.ndarray:
        """Each item's percentage of the votes just before and after a time."""
        if time >= self.newest:
            return self.trend()
        with self._lock:
            return self._around(time)

    def popular(self, days: float | None) -> np.ndarray:
        """log(1 + votes) within `days` of the newest event. The votes of all time break ties."""

        def count() -> np.ndarray:
            ever = np.log1p(self._totals)
            if days is None:
                return ever
            (time, _, item, _, counted), order = self._votes, self._order[: self._dated]
            rows = order[count_until(time, order, np.nextafter(self.newest - days * DAY, -np.inf)) :]
            return np.log1p(np.bincount(item[rows], counted[rows], len(ever)) + ever / 1000)

        return self._remember(days, count)

    def _enter(self, rows: np.ndarray, last_voter: int) -> None:
        """Weigh these votes against the others of their voters. The hash table stays at most half full."""
        if last_voter >= len(self._tally):
            self._tally = np.zeros(last_voter + last_voter // 4 + 1, np.int64)
        if 2 * (self._filled + len(rows)) >= len(self._slots):
            self._slots, self._filled = np.full(1 << (5 * self._counting // 2).bit_length(), -1, np.int32), 0
            rows = np.arange(self._stored, dtype=np.int32)
        filled, spent = enter_votes(self._votes, rows, self._slots, self._totals)
        self._filled, self._counting = self._filled + filled, self._counting - spent

    def _find_present(self) -> None:
        (time, _, _, _, counted), order, last = self._votes, self._order[: self._ordered], horizon(_NO_TIMES)
        dated = count_until(time, order, last)
        ahead = int(np.count_nonzero(counted[order[dated:]])) if dated < len(order) else 0
        self._mostly_ahead = self._counting > 2 and 2 * ahead > self._counting
        if self._mostly_ahead:
            dated, ahead, last = len(order), 0, np.inf
        # A reach in votes, not in days, suits a log of any pace.
        self._reach = min(max((self._counting - ahead) // 6, _LEAST_REACH), _MOST_REACH)
        # An event some hours ahead may be in another time zone. It counts, but must not move the present.
        self.newest = newest_time(self._votes, order[:dated], last - DAY)
        self._dated, self._kept = dated, {}

    def _remember(self, key: Hashable, compute: Callable[[], np.ndarray]) -> np.ndarray:
        with self._lock:
            if key not in self._kept:
                if len(self._kept) >= _MOST_KEPT:
                    self._kept.clear()
                self._kept[key] = compute().astype(np.float32, copy=False)
            return self._kept[key]

    def _around(self, time: float) -> np.ndarray:
        order, most = self._order[: self._dated], max(self._reach // _TREND_VOTERS, _FEW_ITEMS)
        split, zero = count_until(self._votes[0], order, float(time)), self._tally_zero
        self._tally_zero += 2 * most
        return share_around(self._votes, order, split, self._reach, most, self._tally, zero, len(self._totals))
