"""What tends to come shortly before or after."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from recserve.kernels.progress import Progress
from recserve.recommender.ranking.blend import Prior
from recserve.recommender.ranking.features import Feature, one_hop, two_hops
from recserve.recommender.signals.base import Learned, Priors, Query, Signal, learned_matrix
from recserve.recommender.state.scoring_state import ScoringState
from recserve.recommender.training.data import TrainingData
from recserve.recommender.training.links import associate


class Nearby(Signal):
    """Co-occurrence within ten events either way. It learns `links`, and follows them twice to reach rare items."""

    name = "nearby"
    label = "chosen around the same time"
    priors: ClassVar[Priors] = {
        "recommend": {"nearby": Prior(0.005, 0.6, ordered=True), "nearby.wider": Prior(0.0005, 0.4, ordered=True)}
    }

    @classmethod
    def fit(cls, data: TrainingData, progress: Progress) -> Learned:
        if not data.ordered:
            return {}
        windows = data.sequences(progress).windows
        around = windows(10, 0.8, 1, 1) + windows(10, 0.8, -1, -1) * np.float32(0.6)
        return {"links": associate(windows(1, 1.0, 0, 1), around, progress)}

    def __init__(self, learned: Learned, state: ScoringState) -> None:
        self._links = learned_matrix(learned)

    def recommend(self, query: Query) -> Iterator[Feature]:
        if links := self._links:
            items, weights, size = query.history.items, query.history.recency[1], query.state.size
            yield (near := one_hop("nearby", links, items, weights, size))
            if query.recommends_by("nearby.wider"):
                yield two_hops("nearby.wider", links, near, links, items, weights, size).scoring_only()
