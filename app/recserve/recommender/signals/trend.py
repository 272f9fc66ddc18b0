"""Popularity of late."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from recserve.recommender.ranking.blend import Prior
from recserve.recommender.ranking.features import Feature
from recserve.recommender.signals.base import Learned, Priors, Query, Signal
from recserve.recommender.state.events import Events
from recserve.recommender.state.scoring_state import ScoringState


class Trend(Signal):
    """An item's percentage of the latest votes, and of those around the user's own last event.

    It learns nothing, but counts only after a fit has found the log to have a time order.
    """

    name = "trend"
    label = "popular lately"
    priors: ClassVar[Priors] = {
        "recommend": {"trend": Prior(0.3, 0.15, ordered=True), "trend.then": Prior(0.3, 0.3, ordered=True)},
        "repeats": {"trend": Prior(0.2, 0)},
        "together": {"trend": Prior(0.2, 0.2, ordered=True)},
    }

    def __init__(self, learned: Learned, state: ScoringState) -> None:
        self._shares = state.timeline.around(np.inf) if state.model.ordered else None

    def with_events(self, state: ScoringState, events: Events) -> Self:
        return type(self)({}, state)

    def recommend(self, query: Query) -> Iterator[Feature]:
        yield from self.together(query)
        if self._shares is not None and query.recommends_by("trend.then"):
            history, timeline = query.history, query.state.timeline
            if history.timed and history.time[-1] < timeline.newest:
                yield Feature("trend.then", timeline.around(history.time[-1]))
            else:
                yield Feature("trend.then", self._shares).scoring_only()

    def together(self, query: Query) -> Iterator[Feature]:
        if self._shares is not None:
            yield Feature("trend", self._shares)

    repeats = together
