"""Content-based filtering: items whose attributes are alike."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from recserve.recommender.ranking.blend import Prior
from recserve.recommender.ranking.features import Feature, of_one_item
from recserve.recommender.signals.base import Priors, Query, Signal
from recserve.recommender.signals.factors import Factors
from recserve.recommender.state.kernels.history import mix_evenly

# With this many users, an item is placed half by them and half by its attributes alone.
_HALF_EVIDENCE = 10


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
        },
        "similar": {"content": Prior(1, 6), "content.added": Prior(1, 4)},
    }

    def recommend(self, query: Query) -> Iterator[Feature]:
        state, history = query.state, query.history
        if not state.content.describes:
            return
        yield (
            alike := state.content.feature("content", history.items, mix_evenly(history.weights, history.recency[1]))
        )
        if len(alike.values) > (fitted := len(state.model.user_counts)):
            # No link leads to an item that was added since the fit, so its attributes count for more.
            added = alike.values.copy()
            added[:fitted] = 0
            yield Feature("content.added", added, alike.attribution)
        yield from query.signal(Factors).for_cold_items("content.new", query)

    def similar(self, query: Query) -> Iterator[Feature]:
        """The more users an item has, the more its attributes count only where they are close and the factors agree."""
        content, users, item = query.state.content, query.state.model.user_counts, query.items
        if not content.describes:
            return
        alike = content.feature("content", item, np.ones(1, np.float32)).values
        if len(alike) > len(users):
            # An item that was added since the fit is assumed to be used like the items that it closely resembles.
            close = alike**4
            close[: len(users)] = 0
            yield of_one_item("content.added", item, close)
        if (cosines := query.signal(Factors).cosines(query)) is not None:
            doubt = _HALF_EVIDENCE / (_HALF_EVIDENCE + users.item(item[0]))
            # Such an item has no factors to agree, so its attributes stand in for them.
            agreement = np.append(cosines[: min(len(users), len(alike))], alike[len(users) :])
            alike = alike * (doubt + (1 - doubt) * alike * agreement)
        yield of_one_item("content", item, alike)
