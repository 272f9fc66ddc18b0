"""What the latest events have in common. It stands in for the links between items until a fit has found some."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from recserve.recommender.ranking.features import Signal, follow_on
from recserve.recommender.ranking.kernels import Sparse, sum_rows
from recserve.recommender.state.baskets import basket_shares, group, holdings
from recserve.recommender.state.event_scale import EventScale
from recserve.recommender.state.events import Events
from recserve.recommender.training.links import parts

_KEPT, _KEPT_OF_A_USER = 10_000, 500


@dataclass(frozen=True, eq=False)
class RecentCooccurrence:
    events: Events = field(default_factory=Events.of)

    def extended(self, events: Events) -> "RecentCooccurrence":
        """It keeps only so many of each user's, so that one user cannot push out the others."""
        new = _latest_of(events) if len(events) > _KEPT_OF_A_USER else events
        joined = Events.joined([self.events, new])
        if len(new) == 1 and np.count_nonzero(joined.user == new.user[0]) <= _KEPT_OF_A_USER:
            return RecentCooccurrence(joined[-_KEPT:])
        return RecentCooccurrence(_latest_of(joined))

    def by_users(self, key: str, items: np.ndarray, weights: np.ndarray) -> Signal:
        """For each item, the share of the users of these items who also have it."""
        return self._signal(key, self._users, items, weights)

    def by_baskets(self, key: str, items: np.ndarray, weights: np.ndarray) -> Signal:
        return self._signal(key, self._baskets, items, weights)

    @cached_property
    def units(self) -> EventScale:
        """With the scale of these events' ratings."""
        return EventScale().rated(self.events)

    @cached_property
    def _liked(self) -> Events:
        users = np.unique(self.events.user, return_inverse=True)[1].astype(np.int32)
        return self.events[self.units.amounts(self.events, users) > 0]

    @cached_property
    def _users(self) -> tuple[Sparse, Sparse]:
        own = self._liked[self._liked.user >= 0]
        return self._both_ways(holdings(np.unique(own.user, return_inverse=True)[1], own.item, self._items))

    @cached_property
    def _baskets(self) -> tuple[Sparse, Sparse]:
        grouped = self._liked[(self._liked.user >= 0) | (self._liked.basket >= 0)]
        return self._both_ways(basket_shares(grouped, group(grouped, EventScale.gap), self._items).sqrt())

    @property
    def _items(self) -> int:
        return int(self.events.item.max(initial=0)) + 1

    @staticmethod
    def _both_ways(held: csr_array) -> tuple[Sparse, Sparse]:
        holders = held.T.tocsr()
        holders.data /= np.repeat(holders.power(2).sum(axis=1) + 1, np.diff(holders.indptr))
        return parts(holders), parts(held)

    @staticmethod
    def _signal(key: str, ways: tuple[Sparse, Sparse], items: np.ndarray, weights: np.ndarray) -> Signal:
        holders, held = ways
        reached = sum_rows(holders, items, weights, len(held[0]) - 1)
        return follow_on(key, holders, reached, held, items, weights, len(holders[0]) - 1)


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
