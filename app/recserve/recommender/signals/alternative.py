"""Substitutes, which a list of complements should not show."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from recserve.recommender.ranking.blend import Prior
from recserve.recommender.ranking.features import Feature, due_to
from recserve.recommender.signals.base import Priors, Query, Signal
from recserve.recommender.state.content.alike import Alike

# Items whose attributes have a higher cosine than this may be substitutes.
_ALIKE = 0.25


class Alternative(Signal):
    """Counts against the items that closely resemble a cart's only item, in a shop that has baskets."""

    name = "alternative"
    label = "could replace it"
    priors: ClassVar[Priors] = {"small_cart": {"alternative": Prior(2, -2)}}

    def small_cart(self, query: Query) -> Iterator[Feature]:
        content = query.state.content
        if len(query.items) == 1 and query.state.model.has_baskets and content.describes:
            profile = content.feature("alternative", query.items, np.ones(1, np.float32)).profile
            excess = Alike("alternative", profile, None, 0, function=lambda alike, _: np.maximum(alike - _ALIKE, 0))
            yield due_to(query.items, excess).scoring_only()
