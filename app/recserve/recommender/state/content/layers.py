"""A sparse matrix with a row for each item, of which a write copies only the few rows that changed of late."""

import numpy as np
from scipy.sparse import csr_array, vstack

from recserve.recommender.ranking.kernels import Sparse, csr_arrays
from recserve.recommender.ranking.sparse_kernels import gather_rows

NO_ITEMS = np.empty(0, np.int32)
NO_ROWS = csr_array((0, 0), dtype=np.float32)


class Layers:
    """The `recent` rows belong to the ascending `items`, and override those of `settled`. Other items have none.

    Immutable.
    """

    def __init__(self, settled: csr_array = NO_ROWS, items: np.ndarray = NO_ITEMS, recent: csr_array = NO_ROWS) -> None:
        self.settled, self.items, self.recent = settled, items, recent
        self.width = max(settled.shape[1], recent.shape[1])
        self.arrays = csr_arrays(settled), items, csr_arrays(recent)

    @property
    def size(self) -> int:
        """Bytes."""
        return sum(array.nbytes for array in (*self.arrays[0], *self.arrays[2]))

    def rows(self, items: np.ndarray) -> Sparse:
        """A row for each of these int32 items."""
        return gather_rows(*self.arrays, items)

    def matrix(self, items: np.ndarray) -> csr_array:
        """The same, for SciPy."""
        return csr_array(self.rows(items)[::-1], shape=(len(items), self.width))

    def updated(self, items: np.ndarray, rows: csr_array) -> "Layers":
        """With these rows for these distinct items, as recent ones."""
        kept, first = np.unique(np.concatenate([items, self.items], dtype=np.int32), return_index=True)
        # Numbered after the new rows, the old ones form a second layer to pick from.
        both = Layers(rows, np.arange(len(items), len(items) + len(self.items), dtype=np.int32), self.recent)
        return Layers(self.settled, kept, both.matrix(first.astype(np.int32)))


def stacked(parts: list[csr_array]) -> csr_array:
    """One above the other, as wide as the widest."""
    width = max(part.shape[1] for part in parts)
    return vstack([csr_array((each.data, each.indices, each.indptr), (each.shape[0], width)) for each in parts], "csr")
