"""Cold items, which have terms but no users. Their factors are predicted from their terms."""

from copy import copy

import numpy as np
from scipy.sparse import csr_array

from recserve.recommender.ranking.kernels import scaled, values_at
from recserve.recommender.ranking.retrieval import Retrieval
from recserve.recommender.ranking.sparse_kernels import overlay
from recserve.recommender.state.content.layers import Layers
from recserve.recommender.state.content.vector_index import SCANNED, VectorIndex


class _Predictions(VectorIndex):
    """The predicted factors of some items."""

    def __init__(self, items: np.ndarray, vectors: np.ndarray, clustered: bool) -> None:
        super().__init__(items, vectors, clustered)
        self._inverse_lengths = 1 / (np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[self.order] + np.float32(1e-12))

    def dots(self, query: tuple[np.ndarray, float], places: np.ndarray, unit: bool = False) -> np.ndarray:
        dots = super().dots(query, places)
        return scaled(dots, 1.0, self._inverse_lengths, places) if unit else dots


class ColdItems:
    """Immutable. `from_terms` is float32[terms + 1, factors], with the intercept last."""

    def __init__(self, vectors: Layers, from_terms: np.ndarray, user_counts: np.ndarray) -> None:
        self._from_terms, self._user_counts, self._vectors = from_terms, user_counts, vectors
        described = np.flatnonzero(np.diff(vectors.settled.indptr)).astype(np.int32)
        cold = described[values_at(user_counts, described) == 0]
        self._settled = _Predictions(cold, self._predicted(vectors.settled[cold]), True)
        self._places = np.full(vectors.settled.shape[0] + 1, len(cold), np.int32)
        """Of each item in `_settled`, and past its end for the others."""
        self._places[self._settled.items] = self._settled.places
        self._predict_recent()

    def __bool__(self) -> bool:
        return len(self._settled.items) > 0 or self._has_recent

    def updated(self, vectors: Layers) -> "ColdItems":
        if vectors.settled is not self._vectors.settled:
            return ColdItems(vectors, self._from_terms, self._user_counts)
        new = copy(self)
        new._vectors = vectors
        new._predict_recent()
        return new

    def dots(self, query: tuple[np.ndarray, float], items: np.ndarray, unit: bool = False) -> np.ndarray:
        """The products of a vector from `rounded` with these items' factors, which `unit` scales to length 1."""
        dots, recent = self._settled.dots(query, self._places.take(items, mode="clip"), unit), self._recent
        return (
            overlay(dots, items, recent.items, recent.dots(query, recent.places, unit)) if len(recent.items) else dots
        )

    def propose(
        self, retrieval: Retrieval, vector: np.ndarray, query: tuple[np.ndarray, float], unit: bool = False
    ) -> None:
        """The items with the highest `dots`. `query` is the rounded `vector`."""
        for part in self._settled, self._recent:
            if len(part.items):
                places, items = part.promising(retrieval, vector, SCANNED + 8 * retrieval.depth)
                retrieval.add_best_of(items, part.dots(query, places, unit))

    def vector(self, item: int) -> np.ndarray:
        """A cold item's factors as they are scored."""
        if len(recent := np.flatnonzero(self._recent.items == item)):
            return self._recent.rows[recent[0]] * self._recent.steps[recent[0]]
        return self._settled.rows[self._places[item]] * self._settled.steps[self._places[item]]

    def _predict_recent(self) -> None:
        """Those that are not cold get zeros, which override what they had."""
        items, rows = self._vectors.items, self._vectors.recent
        is_cold = (np.diff(rows.indptr) > 0) & (values_at(self._user_counts, items) == 0)
        self._recent = _Predictions(items, self._predicted(rows) * is_cold[:, None], False)
        self._has_recent = bool(is_cold.any())

    def _predicted(self, rows: csr_array) -> np.ndarray:
        predicted = np.ascontiguousarray(rows @ self._from_terms, np.float32)
        predicted += self._from_terms[-1]
        return predicted
