"""Items that are bought with the same things, and so can stand in for each other."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from recserve.kernels.progress import Progress
from recserve.recommender.ranking.blend import Prior
from recserve.recommender.ranking.features import Feature, one_hop, two_hops
from recserve.recommender.ranking.kernels import csr_arrays
from recserve.recommender.signals.base import Learned, Priors, Query, Signal, learned_matrix
from recserve.recommender.state.scoring_state import ScoringState
from recserve.recommender.training.data import TrainingData
from recserve.recommender.training.links import associate


class CoPurchase(Signal):
    """Second-order co-occurrence: the cosine of two items' rows of `links`, which say what each shares baskets with.

    It also learns `guest_counts`, float32[items]: the guests' baskets that hold each item. Items past its end have 0.
    """

    name = "company"
    label = "liked by the same people"
    priors: ClassVar[Priors] = {"similar": {"company": Prior(1, 3)}}

    @classmethod
    def fit(cls, data: TrainingData, progress: Progress) -> Learned:
        return {
            "links": associate(data.baskets, data.baskets, progress),
            "guest_counts": data.guest_baskets.sum(axis=0),
        }

    def __init__(self, learned: Learned, state: ScoringState) -> None:
        self.links, self._matrices, model = learned_matrix(learned), None, state.model
        if self.links and (model.ordered or model.has_baskets):
            links, guests = learned["links"], learned["guest_counts"]
            buyers = model.user_counts + np.pad(guests, (0, len(model.user_counts) - len(guests)))
            # Rows get length 1, or less for an item with few buyers.
            rows = csr_array(links * (buyers / (buyers + 10) / np.sqrt(links.power(2).sum(axis=1) + 1e-20))[:, None])
            self._matrices = csr_arrays(rows), csr_arrays(rows.T.tocsr())

    def similar(self, query: Query) -> Iterator[Feature]:
        if self._matrices:
            (rows, columns), weights, size = self._matrices, np.ones(1, np.float32), query.state.size
            reached = one_hop("company", rows, query.items, weights, size)
            yield two_hops("company", rows, reached, columns, query.items, weights, size)
