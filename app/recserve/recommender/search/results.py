"""The matches of a search that pass its rules: as a selection for the list, and as counts."""

from typing import Any

import numpy as np

from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.rules.index import commonest
from recserve.recommender.rules.selections import Selection
from recserve.recommender.state.catalogue import Catalogue


class MatchSelection(Selection):
    """Those of some ascending int32 items that are in another selection, which goes on caching its filters."""

    __slots__ = ("_items", "_whole")

    def __init__(self, whole: Selection, items: np.ndarray) -> None:
        self._whole, self._items = whole, items.compress(whole.mask.take(items))
        mask = np.zeros(len(whole.mask), bool)
        mask.put(self._items, True)
        super().__init__(mask)

    @property
    def items(self) -> np.ndarray:
        return self._items

    def narrowed(self, conditions: dict[str, Any], field: str, wanted: bool = True) -> "MatchSelection":
        return MatchSelection(self._whole.narrowed(conditions, field, wanted), self._items)


def among(allowed: Allowed, matches: np.ndarray) -> Allowed:
    """Unlike `Allowed.among`, it suits many items: a list scores only those that its scorer proposes."""
    return Allowed(MatchSelection(allowed.selection, matches), allowed.excluded, allowed.members)


def count(catalogue: Catalogue, mask: np.ndarray, items: np.ndarray | None = None) -> int:
    """How many items a mask has, in all or among some. Variants count as one."""
    if not catalogue.groups:
        return int(np.count_nonzero(mask if items is None else mask.take(items)))
    items = np.flatnonzero(mask) if items is None else items.compress(mask.take(items))
    catalogue.groups.keep_best(items, scores := np.zeros(len(items), np.float32))
    return int(np.count_nonzero(scores == 0))


def facet(catalogue: Catalogue, name: str, mask: np.ndarray, most: int) -> dict[str, int]:
    """The commonest values of an attribute among the items of a mask. Variants count as one."""
    counts = catalogue.index(name, "facets").counts(mask, catalogue.groups.keys if catalogue.groups else None)
    return commonest(counts, most)
