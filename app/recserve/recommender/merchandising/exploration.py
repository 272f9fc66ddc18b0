"""Exploration: which items are on trial, and how urgently each should be shown."""

import threading
from collections.abc import Callable

import numpy as np

from recserve.recommender.rules.allowed import Allowed

Votes = Callable[[np.ndarray], np.ndarray]
"""How many users have chosen each of these int32 items."""

SHOWINGS, USERS = 1000, 10
"""A trial ends after so many showings, or once so many users have chosen the item, or a mix of the two."""

_POOL = 96
# The queue is sorted again after this many lists, or one for so many items, which spreads that pass over the lists.
_LISTS_PER_SORT, _ITEMS_PER_LIST = 16, 100
_REMEMBERED_VISITORS = 100_000
_NO_ITEMS = np.empty(0, np.int32)


class Trials:
    """Owns this process's count of each item's showings in explored places, under `_lock`. Any thread may call it."""

    def __init__(self) -> None:
        self._lock, self._showings = threading.Lock(), np.zeros(0, np.float32)
        self._queue, self._queued_items, self._lists_until_sort = _NO_ITEMS, 0, 0
        self._day, self._shown_today = 0, dict[int, tuple[int, ...]]()

    def pool(self, allowed: Allowed, votes: Votes, visitor: int | None, day: int) -> tuple[np.ndarray, np.ndarray]:
        """Some allowed items that are on trial, as ascending int32, and the urgency to add to the score of each.

        What a visitor was shown today comes first, so that reloading a page neither changes it nor uses up a trial.
        """
        size = len(allowed)
        with self._lock:
            if size > len(self._showings):
                self._showings = np.pad(self._showings, (0, size + size // 8 - len(self._showings)))
            if self._lists_until_sort <= 0 or size > self._queued_items + _POOL:
                self._sort(votes, size)
            self._lists_until_sort -= 1
            queue, queued = self._queue, self._queued_items
            again = self._shown_today.get(visitor, ()) if visitor is not None and day == self._day else ()
        if allowed.members is not None and len(allowed.members) <= _POOL:
            queue, queued = allowed.members, size
        # A request may hold an older snapshot than the one that sorted the queue.
        items = _first_allowed(queue if queued <= size else queue[queue < size], allowed)
        if others := [*range(queued, size), *(item for item in again if item < size)]:
            added = np.array(others, np.int32)
            items = np.concatenate([items, added[allowed[added]]])
        items, urgency = self._on_trial(np.unique(items), votes)
        for at, item in enumerate(again):
            urgency[items == item] = 1e6 * (len(again) - at)
        return items, urgency

    def record(self, items: list[int], visitor: int | None, day: int) -> None:
        """Count the showing of these items from `pool`, in the order of their choice. A visitor counts once a day."""
        with self._lock:
            if day != self._day or len(self._shown_today) > _REMEMBERED_VISITORS:
                self._day, self._shown_today = day, {}
            before = () if visitor is None else self._shown_today.get(visitor, ())
            new = [item for item in items if item not in before]
            for item in new:
                self._showings[item] += 1
            if visitor is not None:
                self._shown_today[visitor] = (*before, *new)[-_POOL:]

    def _sort(self, votes: Votes, size: int) -> None:
        items, urgency = self._on_trial(np.arange(size, dtype=np.int32), votes)
        self._queue, self._queued_items = items[np.argsort(-urgency)], size
        self._lists_until_sort = max(_LISTS_PER_SORT, size // _ITEMS_PER_LIST)

    def _on_trial(self, items: np.ndarray, votes: Votes) -> tuple[np.ndarray, np.ndarray]:
        """Those of these ascending items that are on trial, and their urgency.

        Scores are logarithms, so this divides an item's promise by the square of its evidence. Items are numbered as
        they arrive, and a newer one counts for more, so that a launch does not wait behind old stock that never sold.
        """
        evidence = self._showings.take(items) + votes(items) * (SHOWINGS / USERS)
        items, evidence = items[on_trial := evidence < SHOWINGS], evidence[on_trial]
        return items, -np.log((1.0 + evidence) ** 2 * np.arange(len(items) + 31, 31, -1))


def _first_allowed(queue: np.ndarray, allowed: Allowed) -> np.ndarray:
    """The first `_POOL` allowed items, found without reading more of the queue than the filter makes necessary."""
    length = 2 * _POOL
    while len(found := queue[:length][allowed[queue[:length]]]) < _POOL and length < len(queue):
        length *= 8
    return found[:_POOL]


def explored_places(share: float, offset: int, n: int, seed: int) -> list[int]:
    """The places on a page, from 0, that exploration has. `offset` items came on earlier pages.

    They are evenly spaced from a start that depends on the seed, so a share of 0.05 is one place in half the lists of
    ten. The first place of a longer list stays the best item's.
    """
    step = round(share * 10**6)
    start = seed % max(10**6 - step * (n > 1), 1)
    return [at for at in range(n) if ((offset + at) * step + start) % 10**6 + step >= 10**6]
