"""The matches of a search that pass its rules: as a selection for the list, and as counts."""

from typing import Any

import numpy as np

from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.rules.index import commonest
from recserve.recommender.rules.selections import Matches, Selection
from recserve.recommender.search import kernels
from recserve.recommender.state.catalogue import Catalogue


class MatchSelection(Selection):
    """Those of some ascending int32 items that are allowed. The selection of `allowed` goes on caching its filters."""

    __slots__ = ("_allowed", "_items")

    def __init__(self, allowed: Allowed, items: np.ndarray) -> None:
        if allowed.members is not None:
            items = np.intersect1d(items, allowed.members, assume_unique=True)
        self._allowed = allowed
        self._items, mask = kernels.passing(items, allowed.selection.mask, allowed.excluded)
        super().__init__(Matches(mask, len(self._items)))

    @property
    def items(self) -> np.ndarray:
        return self._items

    def narrowed(self, conditions: dict[str, Any], field: str, wanted: bool = True) -> "MatchSelection":
        return MatchSelection(self._allowed.passing(conditions, field, wanted), self._items)


def count(catalogue: Catalogue, mask: np.ndarray, items: np.ndarray | None = None) -> int:
    """How many items a mask has, in all or among some. Variants count as one."""
    if not (groups := catalogue.groups):
        return int(np.count_nonzero(mask if items is None else mask.take(items)))
    items = np.flatnonzero(mask) if items is None else items.compress(mask.take(items))
    groups.keep_best(items, scores := np.zeros(len(items), np.float32))
    return int(np.count_nonzero(scores == 0))


def facet(catalogue: Catalogue, name: str, mask: np.ndarray, most: int) -> dict[str, int]:
    """The commonest values of an attribute among the items of a mask. Variants count as one."""
    counts = catalogue.index(name, "facets").counts(mask, catalogue.groups.keys if catalogue.groups else None)
    return commonest(counts, most)
