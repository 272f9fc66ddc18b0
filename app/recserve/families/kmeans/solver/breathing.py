"""Escaping local optima, after Fritzke's breathing k-means (2020).

A breath splits the clusters that gain most from it, then drops as many of the least useful centroids, with Lloyd's
iteration after each half. It is kept if the inertia falls; if not, the next breath is shallower.
"""

import numpy as np

from recserve.families.kmeans.solver import kernels
from recserve.families.kmeans.solver.lloyd import DenseLloyd, refine
from recserve.families.kmeans.solver.points import Centroids, squared_lengths
from recserve.kernels.progress import Progress

_DEPTH = 5
_LEAST_GAIN = 1e-3
_SPLIT_PASSES = 3
# A centroid's utility overstates what dropping it costs, since its neighbours then move in.
_UTILITY_DISCOUNT = 0.25
# The budget, in products of a row's column with a centroid's, for one pass of each breath.
_WORK = 2e10
_FEWEST_BREATHS, _MOST_BREATHS = 2, 40


def breathe(best: DenseLloyd, random: np.random.Generator, progress: Progress) -> DenseLloyd:
    """The best clustering found from `best`, with as many clusters."""
    points, k = best.points, len(best.centroids)
    depth = min(max(_DEPTH, k // 10), k) if k > 1 else 0
    breaths = int(np.clip(_WORK / (points.values.size * k), _FEWEST_BREATHS, _MOST_BREATHS))
    for done in range(breaths):
        if not depth:
            break
        span = progress.part(done / (done + 5), (done + 1) / (done + 6))
        halves, gains = _splits(best, random)
        if gains.max() <= _UTILITY_DISCOUNT * _utilities(best).min():
            break
        chosen = np.argsort(-gains, kind="stable")[: min(depth, np.count_nonzero(gains))]
        grown = np.vstack([np.delete(best.centroids, chosen, axis=0), *halves[chosen]])
        with_splits = refine(points, grown, span.part(0, 0.5))
        trial = refine(points, without_least_useful(with_splits, len(chosen)), span.part(0.5, 1))
        if trial.inertia > best.inertia * (1 - _LEAST_GAIN):
            depth = depth * 2 // 3
        if trial.inertia < best.inertia:
            best = trial
    return best


def without_least_useful(lloyd: DenseLloyd, count: int) -> np.ndarray:
    """The centroids, less the `count` that would be missed least."""
    centroids, utilities = lloyd.centroids, _utilities(lloyd)
    kept = np.ones(len(centroids), bool)
    for _ in range(count):
        candidates = np.flatnonzero(kept)
        dropped = candidates[utilities[candidates].argmin()]
        kept[dropped] = False
        # Two close centroids both look useless, but only one of them is.
        neighbour = np.where(kept, squared_lengths(centroids - centroids[dropped]), np.inf).argmin()
        utilities[neighbour] = np.inf
    return centroids[kept]


def _utilities(lloyd: DenseLloyd) -> np.ndarray:
    """How much the inertia would rise if each centroid's rows went to their second nearest."""
    labels, nearest, second = Centroids(lloyd.centroids).bounds(lloyd.points.values)
    losses = np.maximum(second**2 - nearest**2, 0) * lloyd.weights
    return np.bincount(labels, losses, len(lloyd.centroids))


def _splits(lloyd: DenseLloyd, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The two centroids (k, 2, d) that each cluster would split into, and the fall in inertia from that.

    Two cuts are tried: through the centroid, which parts equal halves, and halfway to the farthest row, which parts
    a small group from a large one.
    """
    centroids, values = lloyd.centroids, lloyd.points.values
    # The largest of odds / exponential is a draw in proportion to the odds.
    draws = lloyd.errors * lloyd.weights / random.exponential(size=len(values))
    drawn = values[_largest_in_each(lloyd, draws)]
    farthest = values[_largest_in_each(lloyd, lloyd.errors)]
    even, even_gains = _split_from(lloyd, np.stack([2 * centroids - drawn, drawn], axis=1))
    uneven, uneven_gains = _split_from(lloyd, np.stack([centroids, farthest], axis=1))
    return np.where((even_gains > uneven_gains)[:, None, None], even, uneven), np.maximum(even_gains, uneven_gains)


def _largest_in_each(lloyd: DenseLloyd, scores: np.ndarray) -> np.ndarray:
    """The row of each cluster with the largest score; row 0 for an empty cluster."""
    largest, rows = np.zeros(len(lloyd.centroids)), np.zeros(len(lloyd.centroids), np.intp)
    np.maximum.at(largest, lloyd.labels, scores)
    winners = np.flatnonzero(scores == largest[lloyd.labels])
    rows[lloyd.labels[winners]] = winners
    return rows


def _split_from(lloyd: DenseLloyd, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """2-means inside every cluster at once. Halves of weights a and b gain |mean_a - mean_b|² ab / (a + b)."""
    halves, sides = pairs.reshape(-1, pairs.shape[2]), np.empty_like(lloyd.labels)
    for _ in range(_SPLIT_PASSES):
        kernels.choose_half(lloyd.points.values, halves, lloyd.labels, sides)
        halves, sizes = lloyd.points.means(sides, halves)
    reduced = sizes[::2] * sizes[1::2] / np.maximum(lloyd.sizes, 1)
    return halves.reshape(pairs.shape), reduced * squared_lengths(halves[::2] - halves[1::2])
