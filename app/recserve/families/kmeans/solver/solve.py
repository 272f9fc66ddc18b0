"""k-means on an array of numbers."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recserve.families.kmeans.solver.breathing import breathe
from recserve.families.kmeans.solver.choose_k import Curve, choose_k
from recserve.families.kmeans.solver.lloyd import DenseLloyd, Lloyd, refine
from recserve.families.kmeans.solver.points import Centroids, Dataset, Points
from recserve.families.kmeans.solver.seeding import (
    coreset,
    distinct_rows,
    kmeans_plus_plus,
    require_distinct,
    sampled_kmeans_plus_plus,
)
from recserve.kernels.progress import SILENT, Progress

MOST_CLUSTERS = 128
_BYTES_PER_ROW = 48


@dataclass(frozen=True)
class Solution:
    """The result of k-means, in the space of the rows that it was given."""

    centroids: np.ndarray
    """float64 (k, d)."""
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
    def of(cls, last: Lloyd, seeds: np.ndarray, curve: Curve | None) -> "Solution":
        sizes = last.sizes.astype(np.int64)
        return cls(last.centroids, seeds, last.labels, last.errors, sizes, last.iterations, last.converged, curve)

    def moved(self, offset: np.ndarray) -> "Solution":
        return replace(self, centroids=self.centroids + offset, initial_centroids=self.initial_centroids + offset)

    @property
    def inertia(self) -> float:
        return float(self.errors.sum())


class Start(NamedTuple):
    """Where Lloyd's iteration on all rows begins."""

    centroids: np.ndarray
    seeds: np.ndarray
    """The centroids as they were first drawn, before any search on a sample."""
    curve: Curve | None


def solve(
    values: np.ndarray,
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
    points = Points.of(values)
    start, iterating = initialize(points, k, seed, progress, init, most)
    lloyd = DenseLloyd(points, start.centroids, iterating.part(0, 0.2))
    lloyd.run(max_iter, tolerance, iterating.part(0.2, 1))
    return Solution.of(lloyd, start.seeds, start.curve)


def initialize(
    points: Dataset, k: int | None, seed: int, progress: Progress, init: str | np.ndarray, most: int = MOST_CLUSTERS
) -> tuple[Start, Progress]:
    """Choose k if it is None, and place the centroids. Also returns the span of `progress` that is left to iterate."""
    progress.need(_BYTES_PER_ROW * len(points) + 64 * (k or most) * points.width, "the clusters of its rows")
    distinct, curve = len(distinct_rows(points, range(len(points)), k or most, progress)), None
    require_distinct(k or 1, distinct)
    if k is None:
        k, curve = choose_k(points, distinct, seed, progress.part(0, 0.6, "choosing k"))
        progress = progress.part(0.6, 1)
    seeds, centroids = _place(points, k, init, seed, progress.part(0, 0.5, "placing centroids"))
    return Start(centroids, seeds, curve), progress.part(0.5, 1, "iterating")


def _place(
    points: Dataset, k: int, init: str | np.ndarray, seed: int, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The seeds, and the centroids from which Lloyd's iteration on all rows starts."""
    if isinstance(init, np.ndarray):
        return init, init
    random = np.random.default_rng(seed)
    if init == "random":
        first = points.take(distinct_rows(points, random.permutation(len(points)), k, progress)).values
        return first, first
    sample = coreset(points, k, random, progress.part(0, 0.3))
    if init == "k-means++":
        first = kmeans_plus_plus(sample, k, random, progress.part(0.3, 1))
        return first, first
    first = sampled_kmeans_plus_plus(sample, k, random, progress.part(0.3, 0.4))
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
