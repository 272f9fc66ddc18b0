"""Exploration: which items are on trial, and how urgently each should be shown."""

import threading
from collections.abc import Callable

import numpy as np

from recserve.kernels.topk import top_k
from recserve.recommender.merchandising.kernels import first_allowed, priorities
from recserve.recommender.rules.allowed import Allowed

Votes = Callable[[np.ndarray], np.ndarray]
"""How many users have chosen each of these int32 items."""

SHOWINGS, USERS = 1000, 10
"""A trial ends after so many showings, or once so many users have chosen the item, or a mix of the two."""

_POOL = 64
# The queue is sorted again after this many lists, or one for so many items, which spreads that pass over the lists.
_LISTS_PER_SORT, _ITEMS_PER_LIST = 16, 25
_REMEMBERED_VISITORS = 100_000
_NO_ITEMS = np.empty(0, np.int32)


class Trials:
    """Owns this process's count of each item's showings in explored places, under `_lock`. Any thread may call it."""

    def __init__(self) -> None:
        self._lock, self._showings = threading.Lock(), np.zeros(0, np.float32)
        self._queue, self._queued_items, self._lists_until_sort = _NO_ITEMS, 0, 0
        self._day, self._shown_today = 0, dict[int, tuple[int, ...]]()

    def pool(self, allowed: Allowed, votes: Votes, visitor: int | None, day: int) -> np.ndarray:
        """The allowed items that are worth scoring for an explored place, as int32. Some may come twice."""
        size = len(allowed)
        with self._lock:
            if size > len(self._showings):
                self._showings = np.pad(self._showings, (0, size + size // 8 - len(self._showings)))
            if self._lists_until_sort <= 0 or size > self._queued_items + _POOL:
                self._sort(votes, size)
            self._lists_until_sort -= 1
            queue, first = self._queue, [*self._shown(visitor, day), *range(self._queued_items, size)]
        if allowed.members is not None:
            return allowed.items()
        mask, excluded = allowed.selection.mask, allowed.excluded
        items = first_allowed(queue, mask, excluded, _POOL)
        if not first:
            return items
        return np.concatenate([items, first_allowed(np.array(first, np.int32), mask, excluded, len(first))])

    def by_priority(
        self, items: np.ndarray, scores: np.ndarray, votes: Votes, visitor: int | None, day: int
    ) -> list[int]:
        """The places of those of these ascending items that are on trial, in the order in which to show them.

        What a visitor was shown today comes first, so that reloading a page neither changes it nor uses up a trial.
        """
        with self._lock:
            showings, again = self._showings, self._shown(visitor, day)
        order = top_k(priorities(items, scores, showings, votes(items), (SHOWINGS, USERS)), len(items))[0]
        if not again:
            return order.tolist()
        places = dict(zip(items.take(order).tolist(), order.tolist(), strict=True))
        return [places.pop(item) for item in again if item in places] + list(places.values())

    def record(self, items: list[int], visitor: int | None, day: int) -> None:
        """Count the showing of these items from `pool`, in the order of their choice. A visitor counts once a day."""
        with self._lock:
            if day != self._day or len(self._shown_today) > _REMEMBERED_VISITORS:
                self._day, self._shown_today = day, {}
            before = self._shown(visitor, day)
            new = [item for item in items if item not in before]
            for item in new:
                self._showings[item] += 1
            if visitor is not None:
                self._shown_today[visitor] = (*before, *new)[-_POOL:]

    def _shown(self, visitor: int | None, day: int) -> tuple[int, ...]:
        return self._shown_today.get(visitor, ()) if visitor is not None and day == self._day else ()

    def _sort(self, votes: Votes, size: int) -> None:
        """Queue the items that are on trial, as `by_priority` would if all had the same score."""
        items = np.arange(size, dtype=np.int32)
        priority = priorities(items, np.zeros(size, np.float32), self._showings, votes(items), (SHOWINGS, USERS))
        items = items[priority > -np.inf]
        self._queue, self._queued_items = items[np.argsort(-priority[items])], size
        self._lists_until_sort = max(_LISTS_PER_SORT, size // _ITEMS_PER_LIST)


def explored_places(share: float, offset: int, n: int, seed: int) -> list[int]:
    """The places on a page, from 0, that exploration has. `offset` items came on earlier pages.

    They are evenly spaced from a start that depends on the seed, so a share of 0.05 is one place in half the lists of
    ten. The first place of a longer list stays the best item's.
    """
    step = round(share * 10**6)
    start = seed % max(10**6 - step * (n > 1), 1)
    return [at for at in range(n) if ((offset + at) * step + start) % 10**6 + step >= 10**6]
