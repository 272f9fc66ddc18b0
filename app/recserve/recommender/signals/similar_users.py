"""User-based collaborative filtering on the latest votes: what people like this user are choosing now."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar

import numpy as np

from recserve.recommender.ranking.blend import Prior
from recserve.recommender.ranking.features import Feature, LazyFeature
from recserve.recommender.signals.base import Priors, Query, Signal


class SimilarUsers(Signal):
    """How much more than usual an item's latest voters have in common with the user.

    It needs no fit, so it can tell whom an item suits that became popular after one. It proposes nothing, since such
    items are proposed by `Trend`.
    """

    name = "similar_users"
    label = "chosen lately by similar users"
    priors: ClassVar[Priors] = {"recommend": {"similar_users": Prior(1, 0.15, ordered=True)}}

    def recommend(self, query: Query) -> Iterator[Feature]:
        if not query.recommends_by(self.name):
            return
        # The root lets the visits before the last one count for more.
        voters, items, weights = query.state.window.voters, query.history.items, np.sqrt(query.history.recency[2])
        if (likeness := voters.likeness(items, weights)) is None:
            return
        lifts = partial(voters.lifts, likeness)

        def attribution(target: int) -> tuple[np.ndarray, np.ndarray]:
            """A negative value is due to what the history lacks, and so to none of its items."""
            parts, lift = weights * voters.links(items, target), lifts(np.array([target], np.int32))[0]
            return items, parts * (lift / parts.sum() if lift > 0 else 0)

        yield LazyFeature(self.name, lifts, attribution=attribution)
