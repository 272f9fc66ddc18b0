"""Buying again."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from recserve.kernels.progress import Progress
from recserve.recommender.ranking.blend import ANY_SIGN, Prior
from recserve.recommender.ranking.features import Feature, SparseFeature
from recserve.recommender.signals.base import Learned, Priors, Query, Signal
from recserve.recommender.state.kernels.history import weigh_habits
from recserve.recommender.state.scoring_state import ScoringState
from recserve.recommender.training.data import TrainingData
from recserve.recommender.training.log import MOST_REPEATS

_HABITS = ("repeat.count", "repeat.just", "repeat.lately", "repeat.this_season", "repeat.due")
_HALF_LIFE_IN_GAPS = 4


class Repeat(Signal):
    """How often, how recently and at what interval the user has had an item.

    It learns `rates`, float32[items]: the share of each item's visits that were not a user's first.
    """

    name = "repeat"
    label = "had before"
    priors: ClassVar[Priors] = {
        "repeats": {
            "repeat.any": Prior(1, 0, ANY_SIGN),
            "repeat.count": Prior(5, 1),
            "repeat.just": Prior(1, 0.1, ANY_SIGN),
            "repeat.lately": Prior(2, 0.5),
            "repeat.this_season": Prior(3, 1),
            "repeat.due": Prior(1, 0.7),
            "repeat.faded": Prior(2, 0.3, ordered=True),
            "repeat.singled_out": Prior(1, 0.2, ordered=True),
            "repeat.liking": Prior(2, 0.3, ANY_SIGN),
            "repeat.rate": Prior(0.5, 0.3),
        },
        "together": {"repeat": Prior(0.03, 0.2)},
    }

    @classmethod
    def fit(cls, data: TrainingData, progress: Progress) -> Learned:
        """Each rate is shrunk towards that of the average item."""
        baskets = data.user_baskets
        visits = np.bincount(baskets.indices, np.minimum(MOST_REPEATS * baskets.data, 1), baskets.shape[1])
        repeats = np.maximum(visits - data.user_counts, 0)
        usual = (repeats / np.maximum(visits, 1)).sum() / max(np.count_nonzero(visits), 1)
        return {"rates": ((repeats + 5 * usual) / (visits + 5)).astype(np.float32)}

    def __init__(self, learned: Learned, state: ScoringState) -> None:
        self._rates = learned.get("rates", np.empty(0, np.float32))

    def repeats(self, query: Query) -> Iterator[Feature]:
        history = query.history
        yield SparseFeature("repeat.any", history.items, np.ones(len(history.items), np.float32))
        habits = weigh_habits(history.place, history.time, query.now, len(history.items))
        for key, values in zip(_HABITS, habits, strict=True):
            yield SparseFeature(key, history.items, values)
        if query.state.model.ordered:
            time, half_life = history.time, _HALF_LIFE_IN_GAPS * query.state.model.scale.gap
            faded = np.exp2(np.minimum(time - query.now, 0) / half_life)
            # An item says more of a habit in a small basket than in a large one.
            singled_out = (time.searchsorted(time, "right") - time.searchsorted(time)) ** -0.5
            for key, weights in ("repeat.faded", faded), ("repeat.singled_out", singled_out):
                sums = np.bincount(history.place, weights, len(history.items))
                yield SparseFeature(key, history.items, sums.astype(np.float32))
        yield SparseFeature("repeat.liking", history.items, history.liking)
        yield Feature("repeat.rate", self._rates)

    def together(self, query: Query) -> Iterator[Feature]:
        """The chance that each item of the history is the next to be repeated: a softmax of the repeats' scores."""
        items = query.history.items
        if len(query.history.place):
            scores = query.scorer("repeats").score(items)
            odds = np.exp(scores - scores.max()) * (query.history.liking > 0)
            chances = odds / (odds.sum() or 1)
            yield SparseFeature("repeat", items, chances, lambda item: (items, chances * (items == item)))
