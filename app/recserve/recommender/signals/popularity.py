"""Popularity of all time."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from recserve.recommender.ranking.blend import Prior
from recserve.recommender.ranking.features import Feature, LazyFeature
from recserve.recommender.ranking.kernels import values_at
from recserve.recommender.signals.base import Priors, Query, Signal


class Popularity(Signal):
    """An item's percentage of all votes. It needs no fit, since the timeline follows every event."""

    name = "popular"
    label = "popular"
    priors: ClassVar[Priors] = {
        # Other signals already favour popular items, so a long history may count popularity against them.
        "recommend": {"popular": Prior(0.3, 0.15, (0, -np.inf))},
        "repeats": {"popular": Prior(0.2, 0.1)},
        "together": {"popular": Prior(0.2, 0.3)},
        "small_cart": {"popular": Prior(0.1, -0.75)},
        "similar": {"popular": Prior(0.2, 0.1)},
    }

    def recommend(self, query: Query) -> Iterator[Feature]:
        timeline = query.state.timeline
        percent = np.float32(100 / (timeline.total or 1))
        yield LazyFeature("popular", lambda items: values_at(timeline.counts, items) * percent, timeline.counts)

    repeats = together = recommend

    def similar(self, query: Query) -> Iterator[Feature]:
        """Here popularity only breaks ties."""
        return (feature.scoring_only() for feature in self.recommend(query))
