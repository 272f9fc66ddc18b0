"""Retrieval: collecting the items that are worth scoring."""

import numpy as np

from recserve.recommender.ranking.kernels import strongest
from recserve.recommender.ranking.retrieval_kernels import mark, mark_best, mark_best_of, marked, new_marks
from recserve.recommender.rules.allowed import Allowed

_LEADERS = 4096


def leaders(values: np.ndarray) -> np.ndarray:
    """For `Retrieval.add_leading`: the int32 items with the highest positive values, float32[items], best first."""
    items = strongest(np.maximum(values, 0), _LEADERS)
    return items[np.argsort(-values[items], kind="stable")[:_LEADERS]]


class Retrieval:
    """The candidates of one list. Each feature adds its `depth` best items among the allowed ones."""

    def __init__(self, allowed: Allowed, depth: int) -> None:
        self.depth, self._selection = depth, allowed.selection
        self.mask, self.excluded = allowed.selection.mask, allowed.excluded
        """An item is allowed if it is true in the first, and not in the second."""
        self.share = max(allowed.selection.count, 1) / max(len(self.mask), 1)
        """About how much of the catalogue is allowed."""
        self._marks = new_marks(len(self.mask), self.excluded)

    def add(self, items: np.ndarray) -> None:
        """Propose these int32 items."""
        mark(self._marks, items)

    def add_best(self, values: np.ndarray) -> None:
        """Propose the items with the highest positive values, float32[items]. It takes a pass over all items."""
        mark_best(self._marks, self.mask, self.excluded, values, self.depth)

    def add_best_of(self, items: np.ndarray, values: np.ndarray, times: int = 1) -> int:
        """Propose those of these int32 items, in any order, that have the highest positive float32 values.

        It takes `times` the depth, and returns how many it found.
        """
        return mark_best_of(self._marks, self.mask, items, values, times * self.depth)

    def add_leading(self, values: np.ndarray, leading: np.ndarray) -> None:
        """Like `add_best`, but it looks no further than `leading`, which is `leaders(values)`, if it need not."""
        expected = int((self.depth + len(self.excluded)) / self.share)
        for items in leading[: 2 * expected], leading:
            if self.add_best_of(items, values.take(items)) >= self.depth or len(items) == len(leading) < _LEADERS:
                return
        items = self._selection.items
        items = items[: items.searchsorted(len(values))]
        self.add_best_of(items, values.take(items))

    def candidates(self) -> np.ndarray:
        """int32, ascending: the proposed items that are allowed."""
        return marked(self._marks, self.mask)
