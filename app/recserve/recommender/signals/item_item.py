"""Item-item collaborative filtering: people who have these items also have those."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from recserve.kernels.progress import Progress
from recserve.recommender.ranking.blend import Prior
from recserve.recommender.ranking.features import Feature, LazyFeature, one_hop, two_hops
from recserve.recommender.signals.base import Learned, Priors, Query, Signal, learned_matrix
from recserve.recommender.state.baskets import length_normalized
from recserve.recommender.state.scoring_state import ScoringState
from recserve.recommender.training.data import TrainingData
from recserve.recommender.training.links import regress

# One user counts as at most this many for a pair of items.
_MOST_LIKING = 2.0
# As a share of the log. What goes together changes, though more slowly than what is popular.
_HALF_LIFE = 0.5


class ItemItem(Signal):
    """A sparse, non-negative form of EASE (Steck 2019, "Embarrassingly Shallow Autoencoders for Sparse Data").

    It learns `links`, (items, items). Until there are some, it counts co-occurrences in the latest events.
    """

    name = "neighbours"
    label = "liked by the same people"
    priors: ClassVar[Priors] = {
        "recommend": {
            "neighbours": Prior(0.1, 1),
            "neighbours.live": Prior(0.3, 1.5),
            "neighbours.recent": Prior(0.02, 0.3, ordered=True),
            "neighbours.wider": Prior(0.03, 0.2, ordered=False),
        },
        "repeats": {"neighbours": Prior(0.3, 0.1)},
        "together": {"neighbours": Prior(0.1, 0.2)},
        "similar": {"neighbours": Prior(0.2, 1), "neighbours.live": Prior(0.5, 1.5)},
    }

    @classmethod
    def fit(cls, data: TrainingData, progress: Progress) -> Learned:
        """In a log of guests alone, baskets take the place of users."""
        rows = length_normalized(_counted_likings(data)) if data.has_users else data.baskets
        return {"links": regress(rows, rows, progress)}

    def __init__(self, learned: Learned, state: ScoringState) -> None:
        self.links = learned_matrix(learned)

    def recommend(self, query: Query) -> Iterator[Feature]:
        links, items, weights, size = self.links, query.history.items, query.history.weights, query.state.size
        if links:
            yield (near := one_hop("neighbours", links, items, weights, size))
            if query.recommends_by("neighbours.wider"):
                yield two_hops("neighbours.wider", links, near, links, items, weights, size).scoring_only()
            if query.recommends_by("neighbours.recent"):
                yield one_hop("neighbours.recent", links, items, query.history.recency[2], size).scoring_only()
        if recent := query.state.recent:
            yield recent.by_user.feature("neighbours.live", items, weights)

    def repeats(self, query: Query) -> Iterator[Feature]:
        """A repeat is explained by itself, so this names no other item."""
        return (LazyFeature("neighbours", feature.at) for feature in self.together(query))

    def together(self, query: Query) -> Iterator[Feature]:
        if self.links and len(query.history.items):
            yield one_hop("neighbours", self.links, query.history.items, query.history.weights, query.state.size)

    def similar(self, query: Query) -> Iterator[Feature]:
        state, weights = query.state, np.ones(1, np.float32)
        if state.recent:
            yield state.recent.by_user.feature("neighbours.live", query.items, weights)
        # With baskets or visits, an item's neighbours are mostly its complements, and `CoPurchase` answers instead.
        if self.links and not (state.model.ordered or state.model.has_baskets):
            yield one_hop("neighbours", self.links, query.items, weights, state.size)


def _counted_likings(data: TrainingData) -> csr_array:
    """Where the log has a time order, newer likings count for more, and the average one as much as without."""
    likings = data.log.likings
    values = np.minimum(likings.data, _MOST_LIKING)
    if data.ordered:
        recency = np.exp2(-data.log.ages / _HALF_LIFE)
        values *= recency / recency.mean()
    return csr_array((values, likings.indices, likings.indptr), shape=likings.shape)
