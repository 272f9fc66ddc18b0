"""What the latest events have in common. It stands in for the links between items until a fit has found some."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from recserve.recommender.baskets import group, holdings
from recserve.recommender.events import Events
from recserve.recommender.links import parts
from recserve.recommender.score_kernels import Sparse, sum_rows
from recserve.recommender.signals import Signal, follow_on
from recserve.recommender.units import Units

_KEPT = 10_000


@dataclass(frozen=True, eq=False)
class Latest:
    events: Events = field(default_factory=Events.of)

    def extended(self, events: Events) -> "Latest":
        return Latest(Events.joined([self.events, events[-_KEPT:]])[-_KEPT:])

    def by_users(self, key: str, items: np.ndarray, weights: np.ndarray) -> Signal:
        """For each item, the share of the users of these items who also have it."""
        return self._signal(key, self._users, items, weights)

    def by_baskets(self, key: str, items: np.ndarray, weights: np.ndarray) -> Signal:
        return self._signal(key, self._baskets, items, weights)

    @cached_property
    def units(self) -> Units:
        """With the scale of these events' ratings."""
        return Units().rated(self.events)

    @cached_property
    def _liked(self) -> Events:
        users = np.unique(self.events.user, return_inverse=True)[1].astype(np.int32)
        return self.events[self.units.amounts(self.events, users) > 0]

    @cached_property
    def _users(self) -> tuple[Sparse, Sparse]:
        return self._both_ways(np.unique(self._liked.user, return_inverse=True)[1])

    @cached_property
    def _baskets(self) -> tuple[Sparse, Sparse]:
        return self._both_ways(group(self._liked, Units.gap))

    def _both_ways(self, holder: np.ndarray) -> tuple[Sparse, Sparse]:
        held = holdings(holder, self._liked.item, int(self._liked.item.max(initial=0)) + 1)
        holders = held.T.tocsr()
        counts = np.diff(holders.indptr)
        holders.data /= np.repeat(counts + 1, counts)
        return parts(holders), parts(held)

    @staticmethod
    def _signal(key: str, ways: tuple[Sparse, Sparse], items: np.ndarray, weights: np.ndarray) -> Signal:
        holders, held = ways
        reached = sum_rows(holders, items, weights, len(held[0]) - 1)
        return follow_on(key, holders, reached, held, items, weights, len(holders[0]) - 1)
