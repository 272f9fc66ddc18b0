"""How new an item is."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from recserve.kernels.progress import Progress
from recserve.recommender.ranking.blend import ANY_SIGN, Prior
from recserve.recommender.ranking.features import Feature, LazyFeature
from recserve.recommender.signals.base import Learned, Priors, Query, Signal
from recserve.recommender.signals.kernels import newness
from recserve.recommender.state.scoring_state import ScoringState
from recserve.recommender.training.data import TrainingData


class Age(Signal):
    """Up to 1 for an item whose first vote came after the fit, and less for an older one. One voter alone gives 0.

    It learns `ages`, float32[items]: the share of the log that came after each item's first event.
    """

    name = "new"
    label = "new"
    priors: ClassVar[Priors] = {"recommend": {"new": Prior(0.3, 0, ANY_SIGN, ordered=True)}}

    @classmethod
    def fit(cls, data: TrainingData, progress: Progress) -> Learned:
        if not data.ordered:
            return {}
        ages = np.zeros(data.log.shape[1], np.float32)
        np.maximum.at(ages, data.log.likings.indices, data.log.ages)
        return {"ages": ages}

    def __init__(self, learned: Learned, state: ScoringState) -> None:
        self._ages = np.array(learned["ages"]) if learned else None

    def recommend(self, query: Query) -> Iterator[Feature]:
        ages, votes = self._ages, query.state.timeline.votes
        if ages is not None:
            yield LazyFeature("new", lambda items: newness(votes.at(items), ages, items))
