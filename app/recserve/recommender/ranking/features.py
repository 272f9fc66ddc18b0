"""A feature is one number for each item, worked out for one query. Signals make them, and a blend adds them up."""

from collections.abc import Callable

import numpy as np

from recserve.recommender.ranking.kernels import Sparse, dot_rows, read_column, sum_rows, sum_strongest_rows, values_at
from recserve.recommender.ranking.retrieval import Retrieval

Attribution = Callable[[int], tuple[np.ndarray, np.ndarray]]
"""For one item: the items of the query, and how much of its value each of them is behind."""

_SECOND_HOP_WIDTH = 40
_NO_VALUES = np.empty(0, np.float32)


class Feature:
    """Values in an array, float32[items]. Items past its end have 0.

    `key` is the signal's name, then after a dot the variant if there are several, as in "next.last". A feature
    without an `attribution` is the same for every query, or cannot be traced to its items. All variants of one
    signal must attribute to the same array of items.
    """

    proposes = True

    def __init__(self, key: str, values: np.ndarray, attribution: Attribution | None = None) -> None:
        self.key, self.values, self.attribution = key, values, attribution

    def scoring_only(self) -> "Feature":
        """This feature, set to propose nothing: for a variant whose best items are proposed by the others anyway."""
        self.proposes = False
        return self

    def propose(self, retrieval: Retrieval) -> None:
        retrieval.add_best(self.values)

    def at(self, items: np.ndarray) -> np.ndarray:
        """float32: the values of these int32 items."""
        return values_at(self.values, items)


class SparseFeature(Feature):
    """Values for a few ascending `items`, such as those of a history. It proposes them all, and others have 0."""

    def __init__(self, key: str, items: np.ndarray, values: np.ndarray, attribution: Attribution | None = None) -> None:
        super().__init__(key, values, attribution)
        self._items = items

    def propose(self, retrieval: Retrieval) -> None:
        retrieval.add(self._items)

    def at(self, items: np.ndarray) -> np.ndarray:
        if items is self._items:
            return self.values
        places = self._items.searchsorted(items)
        return self.values.take(places, mode="clip") * (self._items.take(places, mode="clip") == items)


class LazyFeature(Feature):
    """Values that `compute` works out for the candidates alone.

    It proposes by `estimates`, float32[items], which need only be in the right order. Without them it proposes nothing.
    """

    def __init__(
        self,
        key: str,
        compute: Callable[[np.ndarray], np.ndarray],
        estimates: np.ndarray = _NO_VALUES,
        attribution: Attribution | None = None,
    ) -> None:
        self.key, self.values, self.attribution = key, estimates, attribution
        self._compute, self.proposes = compute, estimates is not _NO_VALUES

    def at(self, items: np.ndarray) -> np.ndarray:
        return self._compute(items)


def of_one_item(key: str, item: np.ndarray, values: np.ndarray) -> Feature:
    """Values that are wholly due to the query's only item, int32[1]."""
    return Feature(key, values, lambda target: (item, values[target, None]))


def one_hop(key: str, links: Sparse, items: np.ndarray, weights: np.ndarray, size: int) -> Feature:
    """weights @ links[items]: what the query's items link to."""
    values = sum_rows(links, items, weights, size)
    return Feature(key, values, lambda target: (items, weights * read_column(links, items, target)))


def two_hops(
    key: str, first: Sparse, reached: np.ndarray, second: Sparse, items: np.ndarray, weights: np.ndarray, size: int
) -> Feature:
    """reached @ second, where `reached` is weights @ first[items]. Only its strongest entries take the second hop."""
    middle, values = sum_strongest_rows(second, reached, _SECOND_HOP_WIDTH, size)

    def attribution(target: int) -> tuple[np.ndarray, np.ndarray]:
        onward = np.zeros(len(reached), np.float32)
        onward[middle] = read_column(second, middle, target)
        return items, weights * dot_rows(first, items, onward)

    return Feature(key, values, attribution)
