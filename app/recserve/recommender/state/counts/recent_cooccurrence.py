"""Co-occurrence in the latest events. It stands in for the links between items until a fit has found some."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recserve.recommender.ranking.features import Feature, two_hops
from recserve.recommender.ranking.kernels import Sparse, csr_arrays, sum_rows
from recserve.recommender.state.baskets import basket_numbers, basket_shares, incidence
from recserve.recommender.state.event_scale import EventScale
from recserve.recommender.state.events import Events
from recserve.recommender.state.lazy import lazy

_KEPT, _KEPT_OF_A_USER = 10_000, 500
# New events wait in parts of their own until a query reads them, or there are so many.
_MOST_PARTS = 64


class Cooccurrence(NamedTuple):
    """A bipartite graph of items and holders, which are users or baskets."""

    holders: Sparse
    """(items, holders), each row divided by about its number of holders."""
    held: Sparse
    """(holders, items)."""

    @classmethod
    def of(cls, held: csr_array) -> "Cooccurrence":
        holders = held.T.tocsr()
        holders.data /= np.repeat(holders.power(2).sum(axis=1) + 1, np.diff(holders.indptr))
        return cls(csr_arrays(holders), csr_arrays(held))

    def feature(self, key: str, items: np.ndarray, weights: np.ndarray) -> Feature:
        """For each item, the share of the holders of these items that also hold it."""
        reached = sum_rows(self.holders, items, weights, len(self.held[0]) - 1)
        return two_hops(key, self.holders, reached, self.held, items, weights, len(self.holders[0]) - 1)


class RecentCooccurrence:
    """An immutable window of the latest events.

    The first query to need a graph builds it. That takes milliseconds, which every single event would otherwise cost.
    """

    def __init__(self, *parts: Events) -> None:
        self._parts = parts

    def with_events(self, events: Events) -> "RecentCooccurrence":
        """It keeps only so many of each user's events, so that one user cannot push out the others."""
        is_read = "_events" in vars(self)
        is_long = len(self._parts) > _MOST_PARTS or sum(map(len, self._parts)) > 4 * _KEPT
        new = _latest_of(events) if len(events) > _KEPT else events
        return RecentCooccurrence(*([self._events] if is_read or is_long else self._parts), new)

    @lazy
    def _events(self) -> Events:
        return _latest_of(Events.joined(self._parts))

    @lazy
    def _items(self) -> int:
        return int(self._events.item.max(initial=0)) + 1

    @lazy
    def scale(self) -> EventScale:
        """With the scale of these events' ratings."""
        return EventScale().rated(self._events)

    @lazy
    def by_user(self) -> Cooccurrence:
        own = self._liked[self._liked.user >= 0]
        return Cooccurrence.of(incidence(np.unique(own.user, return_inverse=True)[1], own.item, self._items))

    @lazy
    def by_basket(self) -> Cooccurrence:
        own = self._liked[(self._liked.user >= 0) | (self._liked.basket >= 0)]
        return Cooccurrence.of(basket_shares(own, basket_numbers(own, EventScale.gap), self._items).sqrt())

    @lazy
    def _liked(self) -> Events:
        users = np.unique(self._events.user, return_inverse=True)[1].astype(np.int32)
        return self._events[self.scale.amounts(self._events, users) > 0]


def _latest_of(events: Events) -> Events:
    """The last `_KEPT` of the events that are a guest's, or among their user's last `_KEPT_OF_A_USER`."""
    size = _KEPT
    while True:
        tail = events[-size:]
        order = np.argsort(tail.user, kind="stable")
        users = tail.user[order]
        later = users.searchsorted(users, "right") - np.arange(len(users))
        kept = np.sort(order[(later <= _KEPT_OF_A_USER) | (users < 0)])
        if len(kept) >= _KEPT or size >= len(events):
            return tail[kept[-_KEPT:]]
        size *= 4
