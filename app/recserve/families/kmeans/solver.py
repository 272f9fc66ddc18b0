"""k-means on an array of numbers."""

from dataclasses import dataclass, replace

import numpy as np

from recserve.data.features.tall import Tall
from recserve.families.kmeans.breathing import breathe
from recserve.families.kmeans.choosing import Curve, choose_k
from recserve.families.kmeans.dense import Centroids, Points, SpreadPoints, as_rows
from recserve.families.kmeans.lloyd import DensePartition, Partition, refine
from recserve.families.kmeans.spread import SpreadPartition
from recserve.families.kmeans.starts import distinct_rows, plus_plus, quick_plus_plus, require_distinct, stand_in
from recserve.kernels.progress import SILENT, Progress

MOST_CLUSTERS = 128
_BYTES_A_ROW = 48


@dataclass(frozen=True)
class Solution:
    centroids: np.ndarray
    initial_centroids: np.ndarray
    labels: np.ndarray
    """Each row's nearest centroid."""
    errors: np.ndarray
    """Each row's squared distance to it."""
    sizes: np.ndarray
    iterations: int
    converged: bool
    curve: Curve | None
    """What k was chosen from, if it was not given."""

    @classmethod
    def of(cls, last: Partition, first: np.ndarray, curve: Curve | None) -> "Solution":
        sizes = last.sizes.astype(np.int64)
        return cls(last.centroids, first, last.labels, last.errors, sizes, last.iterations, last.converged, curve)

    def moved(self, offset: np.ndarray) -> "Solution":
        return replace(self, centroids=self.centroids + offset, initial_centroids=self.initial_centroids + offset)

    @property
    def inertia(self) -> float:
        return float(self.errors.sum())


def solve(
    values: np.ndarray | Tall,
    k: int | None,
    seed: int = 0,
    progress: Progress = SILENT,
    most: int = MOST_CLUSTERS,
    init: str | np.ndarray = "breathing",
    max_iter: int = 300,
    tolerance: float | None = None,
) -> Solution:
    """Cluster finite rows (n, d) into `k` clusters, or into the best number up to `most`.

    `init` is the starting centroids (k, d), "random", "k-means++" or "breathing". Only the last searches beyond plain
    Lloyd iteration, and it numbers the clusters roughly from large to small.
    """
    points, curve = SpreadPoints(values) if isinstance(values, Tall) else Points.of(values), None
    progress.need(_BYTES_A_ROW * len(points) + 64 * (k or most) * values.shape[1], "the clusters of its rows")
    distinct = len(distinct_rows(points.values, range(len(points)), k or most, progress))
    require_distinct(k or 1, distinct)
    if k is None:
        k, curve = choose_k(points, distinct, seed, progress.part(0, 0.6, "choosing k"))
        progress = progress.part(0.6, 1)
    first, start = _place(points, k, init, seed, progress.part(0, 0.5, "placing centroids"))
    labelling = progress.part(0.5, 0.6, "iterating")
    partition: Partition
    if isinstance(points, Points):
        partition = DensePartition(points, start, labelling)
    else:
        partition = SpreadPartition(points.values, start, labelling)
    partition.settle(max_iter, tolerance, progress.part(0.6, 1, "iterating"))
    return Solution.of(partition, first, curve)


def _place(
    points: Points | SpreadPoints, k: int, init: str | np.ndarray, seed: int, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The first centroids, and those from which Lloyd's iteration on all rows starts."""
    if isinstance(init, np.ndarray):
        return init, init
    random = np.random.default_rng(seed)
    if init == "random":
        first = as_rows(points.values[distinct_rows(points.values, random.permutation(len(points)), k, progress)])
        return first, first
    sample = stand_in(points, k, random, progress.part(0, 0.3))
    if init == "k-means++":
        first = plus_plus(sample, k, random, progress.part(0.3, 1))
        return first, first
    first = quick_plus_plus(sample, k, random, progress.part(0.3, 0.4))
    best = breathe(refine(sample, first, progress.part(0.4, 0.5)), random, progress.part(0.5, 1))
    start = best.centroids[np.argsort(-best.sizes, kind="stable")]
    return _in_order_of(start, first), start


def _in_order_of(centroids: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The seeds, each in the place of its nearest centroid if no other took it, so that the two can be compared."""
    places, placed = np.unique(Centroids(centroids).bounds(seeds)[0], return_index=True)
    ordered = np.empty_like(seeds)
    ordered[places] = seeds[placed]
    ordered[np.setdiff1d(np.arange(len(seeds)), places)] = np.delete(seeds, placed, axis=0)
    return ordered
