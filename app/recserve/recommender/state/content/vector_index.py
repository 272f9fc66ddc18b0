"""Finding the items whose dense vectors have the highest products with a query, without reading them all."""

import numpy as np
from scipy.sparse import csr_array

from recserve.families.lfm.index import Codes
from recserve.recommender.ranking.kernels import quantized_dots
from recserve.recommender.ranking.retrieval import Retrieval

SCANNED = 4096
"""A search reads at least about so many vectors, or all."""
_CLUSTER_SIZE, _MOST_CLUSTERS, _ROUNDS, _SAMPLE, _AT_ONCE = 256, 512, 4, 20_000, 20_000


class VectorIndex:
    """The vectors of some int32 `items`, quantized. Many of them make an inverted file index (Jégou 2011). Immutable.

    A place is a position in `items`, which are in the order of their clusters. `order` has each place's position
    among the items as they were given.
    """

    def __init__(
        self, items: np.ndarray, vectors: np.ndarray, clustered: bool = True, rows: np.ndarray | None = None
    ) -> None:
        """`rows` has each item's int32 row of `vectors`, if that holds others too."""
        self.places = self.order = np.arange(len(items), dtype=np.int32)
        rows = self.places if rows is None else rows
        self._centroids, self._sizes = vectors[:0], np.empty(0, np.int64)
        if clustered and len(items) > 2 * SCANNED:
            self._centroids, labels = _clusters(vectors, rows)
            self.order = labels.argsort(kind="stable").astype(np.int32)
            self._sizes = np.bincount(labels, minlength=len(self._centroids))
        self._clusters = np.split(self.places, self._sizes.cumsum())
        codes = Codes(vectors, rows[self.order])
        self.items, self.rows, self.steps = items[self.order], codes.rows(), codes.steps

    @property
    def size(self) -> int:
        """Bytes."""
        return self.rows.nbytes + 4 * self.places.nbytes

    def dots(self, query: tuple[np.ndarray, float], places: np.ndarray) -> np.ndarray:
        """The products with a vector from `rounded`, and 0 past the last place."""
        return quantized_dots(self.rows, self.steps, *query, places)

    def promising(self, retrieval: Retrieval, vector: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The places and items of the clusters that suit a vector best, with about `count` allowed items; or all."""
        if not len(self._sizes):
            return self.places, self.items
        best = (self._centroids @ -vector).argsort()
        taken = self._sizes.take(best).cumsum().searchsorted(int(count / retrieval.share)) + 1
        places = np.concatenate([self._clusters[cluster] for cluster in best[:taken].tolist()])
        if retrieval.share < 0.5:
            places = places.compress(retrieval.mask.take(self.items.take(places)))
        return places, self.items.take(places)


def _clusters(vectors: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centroids from a few of Lloyd's rounds on a sample, and the nearest one to each of `vectors[rows]`."""
    sample = vectors[rows[:: -(-len(rows) // _SAMPLE)]]
    centroids = sample[np.linspace(0, len(sample) - 1, min(len(rows) // _CLUSTER_SIZE, _MOST_CLUSTERS), dtype=int)]

    def nearest(points: np.ndarray) -> np.ndarray:
        return (points @ centroids.T - (centroids**2).sum(axis=1) / 2).argmax(axis=1)

    for _ in range(_ROUNDS):
        labels, ones = nearest(sample), np.ones(len(sample), np.float32)
        members = csr_array((ones, (labels, np.arange(len(sample)))), shape=(len(centroids), len(sample)))
        sizes = members.sum(axis=1)
        centroids[sizes > 0] = (members @ sample)[sizes > 0] / sizes[sizes > 0, None]
    blocks = (vectors[rows[at : at + _AT_ONCE]] for at in range(0, len(rows), _AT_ONCE))
    return centroids, np.concatenate([nearest(block) for block in blocks])
