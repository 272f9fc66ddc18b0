"""How alike items are to those of a query, as a feature that never visits the whole catalogue."""

from collections.abc import Callable, Sequence

import numpy as np

from recserve.recommender.ranking.features import SECOND_HOP_WIDTH, Attribution, Feature
from recserve.recommender.ranking.retrieval import Retrieval
from recserve.recommender.ranking.sparse_kernels import scratch
from recserve.recommender.state.content import kernels
from recserve.recommender.state.content.embeddings import Embeddings, EmbeddingSum
from recserve.recommender.state.content.vectors import TermVectors

# A longer search also proposes more items.
_POSTINGS_PER_PROPOSAL = 60


class Profile:
    """The strongest terms of the weighted sum of some items' vectors. Only the thread that made it uses it.

    The closeness of an item's embedding to the `sums` is added to its product with the profile.
    """

    def __init__(
        self,
        vectors: TermVectors,
        items: np.ndarray,
        weights: np.ndarray,
        embeddings: Embeddings,
        sums: Sequence[EmbeddingSum] = (),
    ) -> None:
        self._vectors, self._items, self._weights, layers = vectors, items, weights, vectors.vectors
        self.terms, self.strengths, self._recent = kernels.profile(
            *layers.arrays, items, weights, SECOND_HOP_WIDTH, scratch(layers.width)
        )
        self._embeddings, self.sums = embeddings, sums
        self._scored = self._values = self._recent[:0]

    def at(self, items: np.ndarray) -> np.ndarray:
        """The products with these items' vectors. Several features ask about the same array of candidates."""
        if items is not self._scored:
            layers, profile = self._vectors.vectors, (self.terms, self.strengths)
            values = kernels.products(*layers.arrays[:2], self._recent, profile, items, scratch(layers.width))
            self._scored, self._values = items, values + self.close(items) if self.sums else values
        return self._values

    def close(self, items: np.ndarray) -> np.ndarray:
        """The part of `at` that is due to embeddings."""
        values = np.zeros(len(items), np.float32)
        for direction, strength in self.sums:
            values += strength * self._embeddings.closeness(direction, items)
        return values

    def propose(self, retrieval: Retrieval, budget: int, first: int = 0) -> None:
        """The best items from `first` on, as far as `budget` postings or vectors for each wanted item show them."""
        vectors, mask = self._vectors, retrieval.mask
        profile, recent = (self.terms, self.strengths), (vectors.recent, self._recent)
        found = kernels.search(
            vectors.postings, profile, recent, mask, first, budget * retrieval.depth, scratch(len(mask))
        )
        retrieval.add_best_of(*found, max(budget // _POSTINGS_PER_PROPOSAL, 1))
        for direction, strength in self.sums:
            if strength > 0:
                self._embeddings.propose(retrieval, direction, budget * retrieval.depth, first)

    def parts(self, item: int) -> np.ndarray:
        """How much of an item's product is due to each of the query's items."""
        layers = self._vectors.vectors
        _, terms, values = layers.rows(np.array([item], np.int32))
        is_used = np.isin(terms, self.terms)
        rows, at = layers.rows(self._items), np.arange(len(self._items), dtype=np.int32)
        shared = terms[is_used], values[is_used]
        return self._weights * kernels.products(rows, at[:0], values[:0], shared, at, scratch(layers.width))


class Alike(Feature):
    """The products with a profile, or a function of them and their items. Items before `first` have 0.

    It proposes the items with the highest products. `values` are all zeros only if the feature is.
    """

    def __init__(
        self,
        key: str,
        profile: Profile,
        attribution: Attribution | None,
        budget: int,
        first: int = 0,
        function: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
    ) -> None:
        super().__init__(key, profile.sums[0].direction if profile.sums else profile.strengths, attribution)
        self.profile, self._budget, self._first, self._function = profile, budget, first, function

    def propose(self, retrieval: Retrieval) -> None:
        self.profile.propose(retrieval, self._budget, self._first)

    def at(self, items: np.ndarray) -> np.ndarray:
        values = self.profile.at(items)
        values = values if self._function is None else self._function(values, items)
        return values * (items >= self._first) if self._first else values
