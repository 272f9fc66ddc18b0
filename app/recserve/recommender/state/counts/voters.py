"""Who chose what among the latest votes, for finding the voters who are like a user."""

import numpy as np

from recserve.recommender.ranking.kernels import dot_rows, sum_rows, values_at
from recserve.recommender.state.counts.tally import Tally
from recserve.recommender.state.counts.timeline import Walk
from recserve.recommender.state.kernels.vote_window import faded
from recserve.recommender.state.kernels.voters import by_item

# An item counts as having had this many more votes of average voters, so that a single one says little.
_SHRINKAGE = np.float32(3)


class Voters:
    """The voters of a walk back over `reach` votes. It never changes, and any thread may read it."""

    def __init__(self, walk: Walk, reach: int) -> None:
        voter, item, weight = walk.voter, walk.item, faded(walk.weight, reach)
        if not (known := voter >= 0).all():
            voter, item, weight = voter[known], item[known], weight[known]
        self._items, voters = Tally.of(item, weight, len(item)), Tally.of(voter, weight, len(voter))
        shape = len(self._items.items), len(voters.items)
        starts, columns, votes, idfs = by_item(self._items.places(item), voters.places(voter), weight, *shape)
        self._votes, self._idfs = (starts, columns, votes), (starts, columns, idfs)
        self._shares = voters.values / (weight.sum() or 1)

    def likeness(self, items: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
        """float32[voters]: how much each has in common with these weighted items, 1 being usual for a vote.

        None if no voter has any of them.
        """
        shared = sum_rows(self._idfs, self._items.places(items), weights, len(self._shares))
        return shared / usual if (usual := shared @ self._shares) > 0 else None

    def lifts(self, likeness: np.ndarray, items: np.ndarray) -> np.ndarray:
        """float32: by how much the mean `likeness` of each item's voters exceeds 1. It is 0 for an item with none."""
        places = self._items.places(items)
        votes = values_at(self._items.values, places)
        return (dot_rows(self._votes, places, likeness) - votes) / (votes + _SHRINKAGE)

    def links(self, items: np.ndarray, target: int) -> np.ndarray:
        """float32: how much likeness each of these items, at a weight of 1, gives to the votes for the `target`."""
        row = self._items.places(np.array([target], np.int32))
        votes = sum_rows(self._votes, row, np.ones(1, np.float32), len(self._shares))
        return dot_rows(self._idfs, self._items.places(items), votes)
