"""The items that one list may show."""

from typing import Any

import numpy as np

from recserve.recommender.rules.selections import Selection

_NO_ITEMS = np.empty(0, np.int32)


class Allowed:
    """A `selection` that many requests share, less a few `excluded` items, and perhaps cut down to a few `members`.

    It is immutable, and making one takes no pass over the catalogue. Both arrays are int32 and ascending.
    """

    __slots__ = ("excluded", "members", "selection")

    def __init__(
        self, selection: Selection, excluded: np.ndarray = _NO_ITEMS, members: np.ndarray | None = None
    ) -> None:
        self.selection, self.excluded, self.members = selection, excluded, members

    def __len__(self) -> int:
        """The size of the catalogue."""
        return len(self.selection.mask)

    def __getitem__(self, items: Any) -> Any:
        """Whether an item is allowed, or each of an array of items."""
        passes = self.selection.mask[items] & ~_is_in(items, self.excluded)
        return passes if self.members is None else passes & _is_in(items, self.members)

    def without(self, items: np.ndarray) -> "Allowed":
        if not len(items):
            return self
        excluded = np.concatenate([self.excluded, items], dtype=np.int32)
        excluded.sort()
        return Allowed(self.selection, excluded, self.members)

    def among(self, items: np.ndarray) -> "Allowed":
        # Sorting is several times quicker than `np.unique`, which hashes.
        members = np.sort(items).astype(np.int32, copy=False)
        members = members[np.diff(members, prepend=-1) > 0]
        members = members if self.members is None else members[_is_in(members, self.members)]
        return Allowed(self.selection, self.excluded, members)

    def passing(self, conditions: dict[str, Any], field: str, wanted: bool = True) -> "Allowed":
        """Those that also pass a filter, or that fail it. `field` names the filter in messages."""
        return Allowed(self.selection.narrowed(conditions, field, wanted), self.excluded, self.members)

    def items(self) -> np.ndarray:
        """All of them, as ascending int32. The caller must not change the array."""
        items = self.selection.items if self.members is None else self.members[self.selection.mask[self.members]]
        return items[~_is_in(items, self.excluded)] if len(self.excluded) else items

    def mask(self) -> np.ndarray:
        """All of them, as a new bool[items]."""
        if self.members is None:
            mask = self.selection.mask.copy()
        else:
            mask = np.zeros(len(self), bool)
            mask[self.members] = self.selection.mask[self.members]
        mask.put(self.excluded, False)
        return mask


def _is_in(items: Any, ascending: np.ndarray) -> Any:
    return ascending.searchsorted(items, "right") > ascending.searchsorted(items)
