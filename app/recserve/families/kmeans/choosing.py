"""Choosing k: one descent from many clusters to few, scored by silhouette and by the bend in the inertia."""

from dataclasses import dataclass

import numpy as np

from recserve.evaluation.clusters import Silhouette
from recserve.families.kmeans.breathing import breathe, without_least_useful
from recserve.families.kmeans.dense import Centroids, Points, SpreadPoints
from recserve.families.kmeans.judging import judge
from recserve.families.kmeans.lloyd import refine
from recserve.families.kmeans.starts import quick_plus_plus, some_rows, stand_in
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import Progress

# A descent from k clusters takes about rows × (columns + _ROW_COST) × k² steps of work.
_WORK, _ROW_COST = 2e10, 16
_FEWEST_ROWS_EACH = 32
_BREATHE_EVERY = 12
_SCORED_ROWS = 2000
# Shares of the best silhouette.
_NEAR_BEST, _AS_GOOD, _NOISE = 0.15, 0.03, 0.01
# How many times more the last cluster gained than any later one does.
_SHARP_BEND = 1.5


@dataclass(frozen=True)
class Curve:
    """Each k that was tried, from 1 upwards."""

    k: np.ndarray
    inertia: np.ndarray
    silhouette: np.ndarray


def choose_k(points: Points | SpreadPoints, most: int, seed: int, progress: Progress) -> tuple[int, Curve]:
    """The best k up to `most`, and the curve that it was read from. Rows without clusters get the fewest, 2."""
    random, cost = np.random.default_rng(seed), points.values.shape[1] + _ROW_COST
    affordable = (_WORK / cost / _FEWEST_ROWS_EACH) ** (1 / 3)
    most = min(most, max(2, int(min(len(points) / 2, 2 * len(points) ** 0.5, affordable))))
    sample = stand_in(points, most, random, progress.part(0, 0.2), int(_WORK / cost / most**2))
    curve, centroids = _descend(sample, most, random, progress.part(0.2, 1))
    k, stands_out = read_curve(curve)
    if not stands_out:
        values = points.take(some_rows(len(points), _SCORED_ROWS, random)).values
        verdict = judge(values, Centroids(centroids[k]).bounds(values)[0], k, seed)
        if verdict and not verdict.is_better:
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
    partition = refine(points, quick_plus_plus(points, most, random, progress.part(0, 0.05)), progress.part(0.05, 0.1))
    centroids, inertia, labels = {}, np.empty(most), np.empty((most, len(scored)), np.int32)
    for k in range(most, 0, -1):
        stretch = progress.part(0.9 - 0.8 * k / most, 0.9 - 0.8 * (k - 1) / most)
        if k < most:
            partition = refine(points, without_least_useful(partition, 1), stretch.part(0, 0.5))
        if (most - k) % _BREATHE_EVERY == 0:
            partition = breathe(partition, random, stretch.part(0.5, 1))
        centroids[k], inertia[k - 1], labels[k - 1] = partition.centroids, partition.inertia, partition.labels[scored]
    scores = map_blocks(lambda at, _: silhouette(labels[at]), most, 1, progress.part(0.9, 1))
    return Curve(np.arange(1, most + 1), inertia, np.array(scores)), centroids


def read_curve(curve: Curve) -> tuple[int, bool]:
    """The largest k at which the inertia bends sharply and the silhouette peaks near its best, and True.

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
    standing_out = ks[peaks & (gains > _SHARP_BEND * largest_later_gain)]
    plain = ks[shortfall <= _AS_GOOD][0]
    k = int(standing_out.max(initial=plain))
    return k, k in standing_out
