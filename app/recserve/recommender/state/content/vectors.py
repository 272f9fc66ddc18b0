"""The items' TF-IDF vectors."""

from copy import copy

import numpy as np
from scipy.sparse import csr_array

from recserve.data.text.weighting import Weighting
from recserve.recommender.ranking.kernels import csr_arrays
from recserve.recommender.state.content.layers import NO_ROWS, Layers


class TermVectors:
    """The TF-IDF vectors of all items, from float32 counts[items, terms]. Immutable.

    Rows have length 1. A term that only one item has cannot make it like another, and is left out.

    A term's weight depends on how many items have it, so strictly every write changes every vector. `updated` weighs
    only the recent items, by the numbers of items that were last counted, and `settled` weighs all again.
    """

    def __init__(self, counts: csr_array = NO_ROWS) -> None:
        sizes = np.diff(counts.indptr)
        self._weighting = Weighting("bm25", int(np.count_nonzero(sizes)))
        self._item_counts = np.bincount(counts.indices, minlength=counts.shape[1]).astype(np.int32)
        self._holder = np.zeros(counts.shape[1], np.int32)
        """For each term, one of the items that have it."""
        self._holder[counts.indices] = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
        vectors = self._weighed(counts, self._item_counts.take(counts.indices))
        self.counts, self.vectors = Layers(counts), Layers(vectors)
        # The less else an item has, the more each of its terms weighs.
        order = np.argsort(vectors.sign() @ self._weighting.idf(self._item_counts) ** 2, kind="stable").astype(np.int32)
        starts, places, values = csr_arrays(vectors[order].T.tocsr())
        self.postings = starts, order.take(places), values
        """(terms, items), of the settled vectors. The items of a term come roughly in order of its weight in them."""

    @property
    def size(self) -> int:
        """Bytes."""
        arrays = *self.postings, self._item_counts, self._holder
        return self.counts.size + self.vectors.size + sum(array.nbytes for array in arrays)

    @property
    def recent(self) -> np.ndarray:
        """The ascending items that were weighed since all were."""
        return self.counts.items

    @property
    def entries(self) -> int:
        return self.counts.settled.nnz + self.counts.recent.nnz

    def has(self, items: np.ndarray) -> np.ndarray:
        return np.diff(self.vectors.rows(items)[0]) > 0

    def updated(self, items: np.ndarray, counts: csr_array) -> "TermVectors":
        """With these counts for these distinct items. It is this very object if they are no different."""
        old = self.counts.matrix(items)
        old.resize(counts.shape)
        if not len(differing := np.flatnonzero(np.diff((old != counts).indptr))):
            return self
        items, counts = items[differing], counts[differing]
        # An item that was alone with a term has no weight for it yet.
        holders = np.setdiff1d(self._holder[counts.indices[self._settled_counts(counts.indices) == 1]], items)
        layers = self.counts.updated(holders, self.counts.matrix(holders)) if len(holders) else self.counts
        new = copy(self)
        new.counts = layers.updated(items, counts)
        recent = new.counts.recent
        item_counts = self._settled_counts(recent.indices)
        is_rare = item_counts <= 1
        _, term, among_recent = np.unique(recent.indices[is_rare], return_inverse=True, return_counts=True)
        item_counts[is_rare] = among_recent[term]
        new.vectors = Layers(self.vectors.settled, new.recent, self._weighed(recent, item_counts, len(new.recent)))
        return new

    def settled(self) -> "TermVectors":
        """As if built afresh. It takes a pass over all items, nearly all of it without the GIL."""
        if not len(self.recent):
            return self
        size = max(self.counts.settled.shape[0], self.recent[-1] + 1)
        return TermVectors(self.counts.matrix(np.arange(size, dtype=np.int32)))

    def _settled_counts(self, terms: np.ndarray) -> np.ndarray:
        found, is_known = np.zeros(len(terms), np.int32), terms < len(self._item_counts)
        found[is_known] = self._item_counts[terms[is_known]]
        return found

    def _weighed(self, counts: csr_array, item_counts: np.ndarray, more_items: int = 0) -> csr_array:
        """`item_counts` has, for each entry, the number of items with its term."""
        if not counts.nnz:
            return counts
        # While most items are recent, their number says more than the settled ones'.
        weighting = Weighting("bm25", max(self._weighting.documents, more_items))
        idf = np.zeros(counts.shape[1], np.float32)
        idf[counts.indices] = weighting.idf(item_counts) * (item_counts > 1)
        return weighting.unit_vectors(counts.copy(), idf)
