"""A number for each item, of which a new version costs far less than a copy."""

import math
from typing import NamedTuple

import numpy as np

from recserve.recommender.state.kernels.item_counts import counts_at

# So few items are copied in less time than it takes to keep their changes apart.
_FEW_ITEMS = 40_000
_NO_ITEMS, _NO_VALUES = np.empty(0, np.int32), np.empty(0, np.float32)


class ItemCounts(NamedTuple):
    """Immutable. Versions share `base` until the square root of its length has changed."""

    base: np.ndarray = _NO_VALUES
    """float32. Items past its end have 0."""
    changed: np.ndarray = _NO_ITEMS
    """int32, ascending: the items whose count has changed since `base` was made."""
    values: np.ndarray = _NO_VALUES
    """float32: their counts."""

    def at(self, items: np.ndarray) -> np.ndarray:
        """float32: the counts of these int32 items."""
        return counts_at(self.base, self.changed, self.values, items)

    def updated(self, totals: np.ndarray, items: np.ndarray) -> "ItemCounts":
        """The version whose counts are `totals`, which differ from this one's only at `items`."""
        if len(totals) <= _FEW_ITEMS or len(self.changed) + len(items) > math.isqrt(len(totals)):
            return ItemCounts(totals.astype(np.float32))
        changed = np.union1d(self.changed, items).astype(np.int32)
        return ItemCounts(self.base, changed, totals[changed].astype(np.float32))

    def dense(self, size: int) -> np.ndarray:
        """float32[size]. The caller must not change it."""
        if len(self.base) == size and not len(self.changed):
            return self.base
        counts = np.pad(self.base, (0, size - len(self.base)))
        counts[self.changed] = self.values
        return counts
