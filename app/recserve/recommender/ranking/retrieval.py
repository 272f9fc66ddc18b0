"""Retrieval: collecting the items that are worth scoring."""

import numpy as np

from recserve.recommender.ranking.kernels import mark_best, marked


class Retrieval:
    """The candidates of one list. Each feature adds its `depth` best items among the `allowed` ones, bool[items].

    No signal knows of boosts. So every `boosted` item is a candidate, and the features propose among the others.
    """

    def __init__(self, allowed: np.ndarray, depth: int, boosted: np.ndarray | None = None) -> None:
        self._allowed, self._depth = allowed, depth
        self._searched = allowed if boosted is None else allowed & ~boosted
        self._proposed = np.zeros(len(allowed), bool) if boosted is None else boosted.copy()

    def add(self, items: np.ndarray) -> None:
        self._proposed[items] = True

    def add_best(self, values: np.ndarray) -> None:
        """Propose the items with the highest positive values, float32[items]."""
        mark_best(values, self._searched, self._depth, self._proposed)

    def candidates(self) -> np.ndarray:
        """int32, ascending: the proposed items that are allowed."""
        return marked(self._proposed, self._allowed)
