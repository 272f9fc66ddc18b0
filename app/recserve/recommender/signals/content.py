"""Content-based filtering: items whose attributes are alike."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from recserve.recommender.ranking.blend import Prior
from recserve.recommender.ranking.features import Feature, due_to
from recserve.recommender.signals.base import Priors, Query, Signal
from recserve.recommender.signals.factors import Factors
from recserve.recommender.state.content.alike import Alike
from recserve.recommender.state.kernels.history import any_known, mix_evenly

# With this many users, an item is placed half by them and half by its attributes alone.
_HALF_EVIDENCE = 10
# How many postings a search reads for each candidate. Likeness is most of `similar`, and a small part of `recommend`.
_BUDGET, _SIMILAR_BUDGET = 20, 300


class ContentBased(Signal):
    """The cosine of TF-IDF vectors and of embeddings. It needs no fit, since `Content` follows the catalogue."""

    name = "content"
    label = "similar attributes"
    priors: ClassVar[Priors] = {
        # The floors keep a new item reachable, even if the log has had no new items to learn from.
        "recommend": {
            "content": Prior(0.3, 1, (0.05, 0.05)),
            "content.new": Prior(0.1, 1.5, (1.5, 1.5)),
            "content.added": Prior(0.5, 1.5),
            "content.unlinked": Prior(1, 3),
        },
        "similar": {"content": Prior(1, 6), "content.added": Prior(1, 4)},
    }

    def recommend(self, query: Query) -> Iterator[Feature]:
        state, history = query.state, query.history
        if not state.content.describes:
            return
        weights = mix_evenly(history.weights, history.recency[1])
        yield (alike := state.content.feature("content", history.items, weights, _BUDGET))
        if state.size > (fitted := len(state.model.user_counts)):
            # No link leads to an item that was added since the fit, so its attributes count for more.
            yield Alike("content.added", alike.profile, alike.attribution, _BUDGET, fitted)
        if state.model.has_links and not any_known(history.items, state.model.user_counts):
            # No link leads from such a history either, and the weight of `content` was learned beside the links.
            yield Alike("content.unlinked", alike.profile, alike.attribution, _BUDGET).scoring_only()
        yield from query.signal(Factors).for_cold_items("content.new", query)

    def similar(self, query: Query) -> Iterator[Feature]:
        """The more users an item has, the more its attributes count only where they are close and the factors agree."""
        content, users, item = query.state.content, query.state.model.user_counts, query.items
        if not content.describes:
            return
        profile, fitted = content.feature("content", item, np.ones(1, np.float32)).profile, len(users)
        if query.state.size > fitted:
            # An item that was added since the fit is assumed to be used like the items that it closely resembles.
            yield due_to(
                item, Alike("content.added", profile, None, _SIMILAR_BUDGET, fitted, lambda alike, _: alike**4)
            )
        cosines = query.signal(Factors).cosines(query)

        def confirmed(alike: np.ndarray, items: np.ndarray) -> np.ndarray:
            if cosines is None:
                return alike
            doubt = _HALF_EVIDENCE / (_HALF_EVIDENCE + users.item(item[0]))
            # An added item has no factors to agree, so its attributes stand in for them.
            return alike * (doubt + (1 - doubt) * alike * np.where(items < fitted, cosines.at(items), alike))

        yield due_to(item, Alike("content", profile, None, _SIMILAR_BUDGET, function=confirmed))
