"""A feature is one number for each item, worked out for one query. Signals make them, and a blend adds them up."""

from collections.abc import Callable
from copy import copy

import numpy as np

from recserve.recommender.ranking.kernels import (
    Sparse,
    dot_rows,
    read_column,
    strongest,
    sum_rows,
    sum_strongest_rows,
    values_at,
)
from recserve.recommender.ranking.retrieval import Retrieval
from recserve.recommender.ranking.sparse_kernels import scratch, sum_rows_at, sum_sparse_rows, sum_strong_entries
from recserve.recommender.state.lazy import lazy

Attribution = Callable[[int], tuple[np.ndarray, np.ndarray]]
"""For one item: the items of the query, and how much of its value each of them is behind."""

SECOND_HOP_WIDTH = 40
SMALL_CATALOGUE = 40_000
"""Up to this many items, a pass over all of them is quicker than keeping track of the few that matter."""
# To propose, about so many entries of the rows are added up for each candidate.
_ENTRIES_PER_PROPOSAL = 32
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


class SummedRows(Feature):
    """weights @ matrix[rows] in a large catalogue of `size` items.

    `values` are those of `items`, which are in no order. That whole sum is computed only when it is needed.
    """

    def __init__(
        self, key: str, matrix: Sparse, rows: np.ndarray, weights: np.ndarray, size: int, attribution: Attribution
    ) -> None:
        self.key, self.attribution, self._terms, self._size = key, attribution, (matrix, rows, weights), size

    @lazy
    def _sum(self) -> tuple[np.ndarray, np.ndarray]:
        return sum_sparse_rows(*self._terms, scratch(self._size))

    @property
    def items(self) -> np.ndarray:
        return self._sum[0]

    @property
    def values(self) -> np.ndarray:  # type: ignore[override]
        return self._sum[1]

    def propose(self, retrieval: Retrieval) -> None:
        """Propose from the strongest entries, unless the whole sum is already there or they give too few items."""
        if "_sum" not in vars(self):
            most = int(_ENTRIES_PER_PROPOSAL * retrieval.depth / retrieval.share)
            found, is_whole = sum_strong_entries(*self._terms, most, scratch(self._size))
            if is_whole:
                # A list with boosts or variants may retrieve several times.
                self._sum = found
            elif retrieval.add_best_of(*found) >= retrieval.depth:
                return
        retrieval.add_best_of(*self._sum)

    def at(self, items: np.ndarray) -> np.ndarray:
        return sum_rows_at(*self._terms, items, scratch(self._size))


class RetrievedFeature(Feature):
    """Values that `compute` works out for the candidates, with a search of its own to `propose` them.

    `values` says only whether there can be any: if it is all zeros, so is the feature.
    """

    def __init__(
        self,
        key: str,
        compute: Callable[[np.ndarray], np.ndarray],
        search: Callable[[Retrieval], None],
        values: np.ndarray,
        attribution: Attribution | None = None,
    ) -> None:
        super().__init__(key, values, attribution)
        self._compute, self._search = compute, search

    def propose(self, retrieval: Retrieval) -> None:
        self._search(retrieval)

    def at(self, items: np.ndarray) -> np.ndarray:
        return self._compute(items)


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


def due_to(item: np.ndarray, feature: Feature) -> Feature:
    """This feature, set to be wholly due to the query's only item, int32[1]."""
    # The copy keeps the feature from referring to itself, which would leave its arrays to the garbage collector.
    values = copy(feature).at
    feature.attribution = lambda target: (item, values(np.array([target], np.int32)))
    return feature


def one_hop(key: str, links: Sparse, items: np.ndarray, weights: np.ndarray, size: int) -> Feature:
    """weights @ links[items]: what the query's items link to."""
    return _sum(key, links, items, weights, size, lambda target: (items, weights * read_column(links, items, target)))


def two_hops(
    key: str,
    first: Sparse,
    reached: np.ndarray | Feature,
    second: Sparse,
    items: np.ndarray,
    weights: np.ndarray,
    size: int,
    rows: np.ndarray | None = None,
) -> Feature:
    """reached @ second, where `reached` is weights @ first[items], as an array or from `one_hop`.

    Only its strongest entries take the second hop. `rows` are those of the items in `first`, if not their numbers.
    """

    def attribution(target: int) -> tuple[np.ndarray, np.ndarray]:
        onward = np.zeros(max(len(second[0]), len(strengths)), np.float32)
        onward[middle] = read_column(second, middle, target)
        return items, weights * dot_rows(first, items if rows is None else rows, onward)

    strengths = reached.values if isinstance(reached, Feature) else reached
    if size <= SMALL_CATALOGUE and not isinstance(reached, SummedRows):
        middle, values = sum_strongest_rows(second, strengths, SECOND_HOP_WIDTH, size)
        return Feature(key, values, attribution)
    places = strongest(strengths, SECOND_HOP_WIDTH)
    middle = reached.items.take(places) if isinstance(reached, SummedRows) else places
    return _sum(key, second, middle, strengths.take(places), size, attribution)


def _sum(
    key: str, matrix: Sparse, rows: np.ndarray, weights: np.ndarray, size: int, attribution: Attribution
) -> Feature:
    if size <= SMALL_CATALOGUE:
        return Feature(key, sum_rows(matrix, rows, weights, size), attribution)
    return SummedRows(key, matrix, rows, weights, size, attribution)
