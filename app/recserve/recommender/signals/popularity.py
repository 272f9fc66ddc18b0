"""Popularity of all time."""

from collections.abc import Callable, Iterator
from typing import ClassVar, Self

import numpy as np

from recserve.recommender.ranking.blend import Prior
from recserve.recommender.ranking.features import SMALL_CATALOGUE, Feature
from recserve.recommender.ranking.retrieval import Retrieval, leaders
from recserve.recommender.signals.base import Learned, Priors, Query, Signal
from recserve.recommender.state.counts.item_counts import ItemCounts
from recserve.recommender.state.events import Events
from recserve.recommender.state.scoring_state import ScoringState


class Popularity(Signal):
    """An item's percentage of all votes. It needs no fit, since the timeline follows every event."""

    name = "popular"
    label = "popular"
    priors: ClassVar[Priors] = {
        # Other signals already favour popular items, so a long history may count popularity against them.
        # That correction is not logarithmic.
        "recommend": {"popular": Prior(0.3, 0.15, (0, -np.inf))},
        "newcomer": {"popular": Prior(0.9, 0.5, (0.05, 0.05), logarithmic=True)},
        "repeats": {"popular": Prior(0.2, 0.1)},
        "together": {"popular": Prior(0.2, 0.3)},
        "small_cart": {"popular": Prior(0.1, -0.75)},
        "similar": {"popular": Prior(0.2, 0.1)},
    }

    def __init__(self, learned: Learned, state: ScoringState) -> None:
        self._base = state.timeline.votes.base
        self._leaders = leaders(self._base) if len(self._base) > SMALL_CATALOGUE else None

    def with_events(self, state: ScoringState, events: Events) -> Self:
        return self if state.timeline.votes.base is self._base else type(self)({}, state)

    def recommend(self, query: Query) -> Iterator[Feature]:
        percent = np.float32(100 / (query.state.timeline.total or 1))
        yield self.feature(query.state, lambda votes: votes * percent)

    newcomer = repeats = together = recommend

    def similar(self, query: Query) -> Iterator[Feature]:
        """Here popularity only breaks ties."""
        return (feature.scoring_only() for feature in self.recommend(query))

    def feature(self, state: ScoringState, transform: Callable[[np.ndarray], np.ndarray]) -> Feature:
        """An increasing function of each item's votes."""
        return _Votes(state.timeline.votes, self._leaders, transform)


class _Votes(Feature):
    def __init__(
        self, votes: ItemCounts, leading: np.ndarray | None, transform: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        super().__init__("popular", votes.base)
        self._votes, self._leading, self._transform = votes, leading, transform

    def propose(self, retrieval: Retrieval) -> None:
        if self._leading is None:
            retrieval.add_best(self.values)
        else:
            retrieval.add_leading(self.values, self._leading)
        if len(self._votes.changed):
            retrieval.add_best_of(self._votes.changed, self._votes.values)

    def at(self, items: np.ndarray) -> np.ndarray:
        return self._transform(self._votes.at(items))
