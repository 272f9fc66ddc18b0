"""Retrieval: collecting the items that are worth scoring."""

import numpy as np

from recserve.recommender.ranking.kernels import mark_best, marked
from recserve.recommender.ranking.sparse_kernels import best_allowed, distinct_allowed
from recserve.recommender.rules.allowed import Allowed

_LEADERS = 4096
_NO_ITEMS = np.empty(0, np.int32)


def leaders(values: np.ndarray) -> np.ndarray:
    """For `Retrieval.add_leading`: the int32 items with the highest positive values, float32[items], best first."""
    everything, marks = np.ones(len(values), bool), np.zeros(len(values), bool)
    mark_best(values, everything, _LEADERS, marks)
    items = marked(marks, everything)
    return items[np.argsort(-values[items], kind="stable")[:_LEADERS]]


class Retrieval:
    """The candidates of one list. Each feature adds its `depth` best items among the allowed ones."""

    def __init__(self, allowed: Allowed, depth: int) -> None:
        self.depth, self._allowed, self._proposed = depth, allowed, list[np.ndarray]()
        self.mask, self.excluded = allowed.selection.mask, allowed.excluded
        """An item is allowed if it is true in the first, and not in the second."""
        self._marks: tuple[np.ndarray, np.ndarray] | None = None

    def add(self, items: np.ndarray) -> None:
        self._proposed.append(items)

    def add_best(self, values: np.ndarray) -> None:
        """Propose the items with the highest positive values, float32[items]. It takes a pass over all items."""
        if self._marks is None:
            self._marks = np.zeros(len(self.mask), bool), self._allowed.mask()
        mark_best(values, self._marks[1], self.depth, self._marks[0])

    def add_best_of(self, items: np.ndarray, values: np.ndarray, times: int = 1) -> None:
        """Propose those of these int32 items, in any order, that have the highest positive float32 values.

        It takes `times` the depth.
        """
        # A mask that already lacks the excluded items spares the search among them.
        mask, excluded = (self._marks[1], _NO_ITEMS) if self._marks else (self.mask, self.excluded)
        self._proposed.append(best_allowed(items, values, mask, excluded, times * self.depth))

    def add_leading(self, values: np.ndarray, leading: np.ndarray) -> None:
        """Like `add_best`, but it looks no further than `leading`, which is `leaders(values)`, if it need not."""
        selection = self._allowed.selection
        expected = (self.depth + len(self.excluded)) * len(self.mask) // max(selection.count, 1)
        for items in leading[: 2 * expected], leading:
            best = best_allowed(items, values.take(items), self.mask, self.excluded, self.depth)
            if len(best) >= self.depth or len(items) == len(leading) < _LEADERS:
                return self.add(best)
        items = selection.items[: selection.items.searchsorted(len(values))]
        return self.add_best_of(items, values.take(items))

    def candidates(self) -> np.ndarray:
        """int32, ascending: the proposed items that are allowed."""
        items = np.concatenate([_NO_ITEMS, *self._proposed], dtype=np.int32)
        if self._marks is not None:
            self._marks[0].put(items, True)
            return marked(*self._marks)
        items.sort()
        return distinct_allowed(items, self.mask, self.excluded)
