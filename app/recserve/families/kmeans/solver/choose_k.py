"""Choosing k: fit many clusters, drop them one by one, and score each k by silhouette and the inertia's elbow."""

from dataclasses import dataclass

import numpy as np

from recserve.evaluation.clusters import Silhouette
from recserve.families.kmeans.solver.breathing import breathe, without_least_useful
from recserve.families.kmeans.solver.lloyd import refine
from recserve.families.kmeans.solver.points import Centroids, Dataset, Points
from recserve.families.kmeans.solver.seeding import coreset, sample_rows, sampled_kmeans_plus_plus
from recserve.families.kmeans.solver.silhouette import silhouette_test
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import Progress

# A descent from k clusters takes about rows × (columns + _ROW_COST) × k² steps of work.
_WORK, _ROW_COST = 2e10, 16
_FEWEST_ROWS_PER_CLUSTER = 32
_BREATHE_EVERY = 12
_SCORED_ROWS = 2000
# How far below the best silhouette, as a share of it, a peak may be; a k is as good; and a difference is noise.
_NEAR_BEST, _AS_GOOD, _NOISE = 0.15, 0.03, 0.01
# At an elbow, the last cluster added lowered the inertia this many times more than any later one does.
_SHARP_ELBOW = 1.5


@dataclass(frozen=True)
class Curve:
    """Each k that was tried, from 1 upwards."""

    k: np.ndarray
    inertia: np.ndarray
    silhouette: np.ndarray


def choose_k(points: Dataset, most: int, seed: int, progress: Progress) -> tuple[int, Curve]:
    """The best k up to `most`, and the curve that it was read from. Rows without clusters get the fewest, 2."""
    random, cost = np.random.default_rng(seed), points.width + _ROW_COST
    affordable = (_WORK / cost / _FEWEST_ROWS_PER_CLUSTER) ** (1 / 3)
    most = min(most, max(2, int(min(len(points) / 2, 2 * len(points) ** 0.5, affordable))))
    sample = coreset(points, most, random, progress.part(0, 0.2), int(_WORK / cost / most**2))
    curve, centroids = _descend(sample, most, random, progress.part(0.2, 1))
    k, stands_out = read_curve(curve)
    if not stands_out:
        scored = points.take(sample_rows(len(points), _SCORED_ROWS, random))
        test = silhouette_test(scored, Centroids(centroids[k]).bounds(scored.values)[0], k, seed)
        if test and not test.is_better:
            k = 2
    return k, curve


def _descend(
    points: Points, most: int, random: np.random.Generator, progress: Progress
) -> tuple[Curve, dict[int, np.ndarray]]:
    """Fit `most` clusters, then drop the least useful centroid and iterate, again and again."""
    scored = np.arange(len(points))
    if len(points) > _SCORED_ROWS:
        scored = random.choice(len(points), _SCORED_ROWS, p=points.weights / points.weights.sum(), replace=False)
    silhouette = Silhouette(points.values[scored])
    lloyd = refine(
        points, sampled_kmeans_plus_plus(points, most, random, progress.part(0, 0.05)), progress.part(0.05, 0.1)
    )
    centroids, inertia, labels = {}, np.empty(most), np.empty((most, len(scored)), np.int32)
    for k in range(most, 0, -1):
        span = progress.part(0.9 - 0.8 * k / most, 0.9 - 0.8 * (k - 1) / most)
        if k < most:
            lloyd = refine(points, without_least_useful(lloyd, 1), span.part(0, 0.5))
        if (most - k) % _BREATHE_EVERY == 0:
            lloyd = breathe(lloyd, random, span.part(0.5, 1))
        centroids[k], inertia[k - 1], labels[k - 1] = lloyd.centroids, lloyd.inertia, lloyd.labels[scored]
    scores = map_blocks(lambda at, _: silhouette(labels[at]), most, 1, progress.part(0.9, 1))
    return Curve(np.arange(1, most + 1), inertia, np.array(scores)), centroids


def read_curve(curve: Curve) -> tuple[int, bool]:
    """The largest k at which the inertia has a sharp elbow and the silhouette peaks near its best, and True.

    The silhouette alone hardly notices small clusters, and favours a few groups of clusters over the clusters. Where
    no k stands out, the answer is the smallest that is about as good as any, and False.
    """
    if len(curve.k) < 3:
        return len(curve.k), False
    ks, scores = curve.k[1:], curve.silhouette[1:]
    shortfall = (scores.max() - scores) / (abs(scores.max()) or 1)
    beside = np.minimum(np.append(shortfall[1:], 0), np.append(np.inf, shortfall[:-1]))
    peaks = shortfall <= np.minimum(beside + _NOISE, _NEAR_BEST)
    gains = -np.diff(curve.inertia)
    largest_later_gain = np.append(np.maximum.accumulate(gains[::-1])[-2::-1], np.inf)
    standing_out = ks[peaks & (gains > _SHARP_ELBOW * largest_later_gain)]
    plain = ks[shortfall <= _AS_GOOD][0]
    k = int(standing_out.max(initial=plain))
    return k, k in standing_out
