"""Which items were had when, by nobody in particular: popularity, trend and the newest event."""

import threading
import time as clock
from collections.abc import Callable, Hashable

import numpy as np

from recserve.recommender.score_kernels import share_around

DAY = 86_400.0
_MOST_REACH = 8192
_MOST_KEPT = 12
_NO_TIMES = np.empty(0)


def horizon(times: np.ndarray) -> float:
    """The time after which an event is misdated: a day from now, unless most of these sorted times are later."""
    tomorrow = clock.time() + DAY
    return np.inf if len(times) > 2 and times[(len(times) - 1) // 2] > tomorrow else tomorrow


class Timeline:
    """The events in favour of items, sorted by time. Its answers, an entry for each item, must not be changed."""

    def __init__(self) -> None:
        self.newest = 0.0
        self._columns: list[np.ndarray] = [np.empty(0), np.empty(0, np.int32), np.empty(0, np.float32)]
        self._length = self._dated = 0
        self._mostly_ahead = False
        self._counts = np.zeros(0)
        self._kept: dict[Hashable, np.ndarray] = {}
        self._lock = threading.Lock()

    @property
    def horizon(self) -> float:
        """It moves with the clock, also while no event arrives."""
        return np.inf if self._mostly_ahead else horizon(_NO_TIMES)

    def grow(self, items: int) -> None:
        with self._lock:
            if items > len(self._counts):
                self._counts, self._kept = np.append(self._counts, np.zeros(items - len(self._counts))), {}

    def add(self, time: np.ndarray, item: np.ndarray, votes: np.ndarray) -> None:
        """Only the events that are later than the new ones have to move."""
        if not len(liked := np.flatnonzero(votes > 0)):
            return
        new = time[liked], item[liked], votes[liked]
        with self._lock:
            old, length = self._length, self._length + len(liked)
            if length > len(self._columns[0]):
                self._columns = [np.pad(column[:old], (0, length - old + length // 4)) for column in self._columns]
            times = self._columns[0]
            start = int(times[:old].searchsorted(new[0].min(), "right"))
            for column, values in zip(self._columns, new, strict=True):
                column[old:length] = values
            if length - start > 1:
                order = times[start:length].argsort(kind="stable")
                for column in self._columns:
                    column[start:length] = column[start:length][order]
            np.add.at(self._counts, new[1], new[2].astype(np.float64))
            last = horizon(times[:length])
            self._length, self._kept, self._mostly_ahead = length, {}, last == np.inf
            # An event some hours ahead may be in another time zone. It counts, but must not move the present.
            past, self._dated = times[:length].searchsorted([last - DAY, last], "right").tolist()
            self.newest = float(times[max(past - 1, 0)]) if self._dated else 0.0

    def shares(self) -> np.ndarray:
        """Each item's percentage of all votes."""
        return self._remember("shares", lambda: self._counts * (100 / (self._counts.sum() or 1)))

    def trend(self) -> np.ndarray:
        """Each item's percentage of the latest votes."""
        return self._remember("trend", lambda: self._around(self._dated - 1))

    def around(self, time: float) -> np.ndarray:
        """Each item's percentage of the votes just before and after a time."""
        if time >= self.newest:
            return self.trend()
        with self._lock:
            return self._around(int(self._columns[0][: self._dated].searchsorted(time, "right")) - 1)

    def popular(self, days: float | None) -> np.ndarray:
        """log(1 + votes) within `days` of the newest event. The votes of all time break ties."""

        def count() -> np.ndarray:
            ever = np.log1p(self._counts)
            if days is None:
                return ever
            times, items, votes = (column[: self._dated] for column in self._columns)
            start = times.searchsorted(self.newest - days * DAY)
            return np.log1p(np.bincount(items[start:], votes[start:], len(ever)) + ever / 1000)

        return self._remember(days, count)

    def _remember(self, key: Hashable, compute: Callable[[], np.ndarray]) -> np.ndarray:
        with self._lock:
            if key not in self._kept:
                if len(self._kept) >= _MOST_KEPT:
                    self._kept.clear()
                self._kept[key] = compute().astype(np.float32, copy=False)
            return self._kept[key]

    def _around(self, centre: int) -> np.ndarray:
        # A reach in events, not in days, suits a log of any pace.
        reach = min(max(self._dated // 6, 50), _MOST_REACH)
        return share_around(self._columns[1][: self._dated], self._columns[2], centre, reach, len(self._counts))
