"""What tends to come next."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from recserve.kernels.progress import Progress
from recserve.recommender.ranking.blend import Prior
from recserve.recommender.ranking.features import Feature, one_hop
from recserve.recommender.signals.base import Learned, Priors, Query, Signal, learned_matrix
from recserve.recommender.signals.trend import TallyFeature
from recserve.recommender.state.counts.tally import Tally
from recserve.recommender.state.scoring_state import ScoringState
from recserve.recommender.training.data import TrainingData
from recserve.recommender.training.links import regress


class NextItem(Signal):
    """The regression of `ItemItem`, from a user's last ten events to their next six. It learns `links`.

    Those stand still between fits, so it also counts what came next among the latest votes.
    """

    name = "next"
    label = "often comes next"
    priors: ClassVar[Priors] = {
        "recommend": {
            "next.last": Prior(0.01, 0.4, ordered=True),
            "next.visit": Prior(0.03, 0.6, ordered=True),
            "next.live": Prior(0.05, 0.2, ordered=True),
        }
    }

    @classmethod
    def fit(cls, data: TrainingData, progress: Progress) -> Learned:
        if not data.ordered:
            return {}
        windows = data.sequences(progress).windows
        return {"links": regress(windows(10, 0.7, 0, -1), windows(6, 0.7, 1, 1), progress)}

    def __init__(self, learned: Learned, state: ScoringState) -> None:
        self._links = learned_matrix(learned)

    def recommend(self, query: Query) -> Iterator[Feature]:
        for key, row in ("next.last", 0), ("next.visit", 2):
            if self._links and query.recommends_by(key):
                yield one_hop(key, self._links, query.history.items, query.history.recency[row], query.state.size)
        if query.recommends_by("next.live"):
            yield came_next(query)


def came_next(query: Query, scale: float = 1.0) -> Feature:
    """About the share of those who lately chose the history's last items that went on to each item."""
    sources = query.history.items
    places, items, parts = query.state.window.followers(sources, query.history.recency[0] * np.float32(scale))

    def attribution(target: int) -> tuple[np.ndarray, np.ndarray]:
        return sources, np.bincount(places, parts * (items == target), len(sources))

    return TallyFeature("next.live", Tally.of(items, parts, query.state.size), attribution)
