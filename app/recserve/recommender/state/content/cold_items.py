"""Cold items, which have terms but no users. Their factors are predicted from their terms."""

from copy import copy

import numpy as np
from scipy.sparse import csr_array

from recserve.families.lfm.index import Codes
from recserve.recommender.ranking.kernels import quantized_dots, values_at
from recserve.recommender.ranking.retrieval import Retrieval
from recserve.recommender.ranking.sparse_kernels import overlay
from recserve.recommender.state.content.layers import Layers

# Of more cold items than this, a query scans about so many: those of the clusters that suit it best.
_SCANNED = 4096
_CLUSTER_SIZE, _MOST_CLUSTERS, _ROUNDS, _SAMPLE, _AT_ONCE = 256, 512, 4, 20_000, 20_000


class _Predictions:
    """The predicted factors of some `items`, quantized. Clustered, they are an inverted file index (Jégou 2011)."""

    def __init__(self, items: np.ndarray, vectors: np.ndarray, clustered: bool) -> None:
        self.places = order = np.arange(len(items), dtype=np.int32)
        self.centroids, self.sizes = vectors[:0], np.empty(0, np.int64)
        if clustered:
            self.centroids, labels = _clusters(vectors)
            order = labels.argsort(kind="stable").astype(np.int32)
            self.sizes = np.bincount(labels, minlength=len(self.centroids))
        self.clusters = np.split(self.places, self.sizes.cumsum())
        codes = Codes(vectors, order)
        self.items, self.rows, self.steps = items[order], codes.rows(), codes.steps
        self.inverse_lengths = 1 / (np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[order] + np.float32(1e-12))

    def dots(self, query: tuple[np.ndarray, float], places: np.ndarray, unit: bool) -> np.ndarray:
        dots = quantized_dots(self.rows, self.steps, *query, places)
        return dots * values_at(self.inverse_lengths, places) if unit else dots

    def promising(self, vector: np.ndarray, count: int) -> np.ndarray:
        """The places of at least `count` items, or of all."""
        if not len(self.sizes) or count >= len(self.places):
            return self.places
        best = (self.centroids @ -vector).argsort()
        taken = self.sizes.take(best).cumsum().searchsorted(count) + 1
        return np.concatenate([self.clusters[cluster] for cluster in best[:taken].tolist()])


class ColdItems:
    """Immutable. `from_terms` is float32[terms + 1, factors], with the intercept last."""

    def __init__(self, vectors: Layers, from_terms: np.ndarray, user_counts: np.ndarray) -> None:
        self._from_terms, self._user_counts, self._vectors = from_terms, user_counts, vectors
        described = np.flatnonzero(np.diff(vectors.settled.indptr)).astype(np.int32)
        cold = described[values_at(user_counts, described) == 0]
        self._settled = _Predictions(cold, self._predicted(vectors.settled[cold]), len(cold) > 2 * _SCANNED)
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
        """The products of a vector from `Codes.rounded` with these items' factors, which `unit` scales to length 1."""
        dots, recent = self._settled.dots(query, self._places.take(items, mode="clip"), unit), self._recent
        return (
            overlay(dots, items, recent.items, recent.dots(query, recent.places, unit)) if len(recent.items) else dots
        )

    def propose(
        self, retrieval: Retrieval, vector: np.ndarray, query: tuple[np.ndarray, float], unit: bool = False
    ) -> None:
        """The items with the highest `dots`. `query` is the rounded `vector`."""
        places = self._settled.promising(vector, _SCANNED + 8 * retrieval.depth)
        for part, scanned in (self._settled, places), (self._recent, self._recent.places):
            if len(scanned):
                items = part.items if scanned is part.places else part.items.take(scanned)
                retrieval.add_best_of(items, part.dots(query, scanned, unit))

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


def _clusters(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centroids from a few of Lloyd's rounds on a sample, and the nearest one to each vector."""
    sample = vectors[:: -(-len(vectors) // _SAMPLE)]
    centroids = sample[np.linspace(0, len(sample) - 1, min(len(vectors) // _CLUSTER_SIZE, _MOST_CLUSTERS), dtype=int)]

    def nearest(points: np.ndarray) -> np.ndarray:
        return (points @ centroids.T - (centroids**2).sum(axis=1) / 2).argmax(axis=1)

    for _ in range(_ROUNDS):
        labels, ones = nearest(sample), np.ones(len(sample), np.float32)
        members = csr_array((ones, (labels, np.arange(len(sample)))), shape=(len(centroids), len(sample)))
        sizes = members.sum(axis=1)
        centroids[sizes > 0] = (members @ sample)[sizes > 0] / sizes[sizes > 0, None]
    return centroids, np.concatenate([nearest(vectors[at : at + _AT_ONCE]) for at in range(0, len(vectors), _AT_ONCE)])
