"""What shares baskets with the items of a cart."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from recserve.kernels.progress import Progress
from recserve.recommender.ranking.blend import Prior
from recserve.recommender.ranking.features import Feature, one_hop, two_hops
from recserve.recommender.ranking.kernels import sum_rows
from recserve.recommender.signals.base import Learned, Priors, Query, Signal, learned_matrix
from recserve.recommender.signals.co_purchase import CoPurchase
from recserve.recommender.signals.item_item import ItemItem
from recserve.recommender.state.baskets import thinned
from recserve.recommender.state.scoring_state import ScoringState
from recserve.recommender.training.data import TrainingData
from recserve.recommender.training.links import lift, regress


class Together(Signal):
    """Market-basket analysis, by a regression, by plain co-occurrence, and by the lift of the cart's terms.

    It learns `links`, EASE over baskets or visits. Where the log has neither, those of `ItemItem` serve. It also learns
    `complements`, (terms, items): what shares baskets with the items that have a term, and lacks the term itself.
    """

    name = "together"
    label = "goes in the same basket"
    priors: ClassVar[Priors] = {
        "together": {
            "together": Prior(0.03, 1.5),
            "together.counted": Prior(0.005, 1),
            "together.by_kind": Prior(0.7, 1, (0.1, 0.1)),
            "together.live": Prior(0.3, 1.5),
        },
        "small_cart": {"together.by_kind": Prior(2, 1.75)},
    }

    @classmethod
    def fit(cls, data: TrainingData, progress: Progress) -> Learned:
        learned = {}
        if data.has_users and (data.ordered or data.has_baskets):
            learned["links"] = regress(data.baskets, data.baskets, progress.part(0, 0.7))
        if data.terms:
            baskets, described = thinned(data.basket_shares), data.term_vectors
            terms = (baskets @ described).sign()
            learned["complements"] = lift(terms, baskets, described.T.tocsr(), progress.part(0.7, 1))
        return learned

    def __init__(self, learned: Learned, state: ScoringState) -> None:
        self._links, self._complements = learned_matrix(learned), learned_matrix(learned, "complements")

    def together(self, query: Query) -> Iterator[Feature]:
        state, cart, weights = query.state, query.items, np.ones(len(query.items), np.float32)
        if state.recent:
            yield state.recent.by_basket.feature("together.live", cart, weights)
        if links := self._links or query.signal(ItemItem).links:
            yield one_hop("together", links, cart, weights, state.size)
        if links := query.signal(CoPurchase).links:
            yield one_hop("together.counted", links, cart, weights, state.size)
        if self._complements:
            terms, rows = state.model_terms.rows(cart), np.arange(len(cart), dtype=np.int32)
            reached = sum_rows(terms, rows, weights, state.model_terms.width)
            yield two_hops("together.by_kind", terms, reached, self._complements, cart, weights, state.size, rows)
