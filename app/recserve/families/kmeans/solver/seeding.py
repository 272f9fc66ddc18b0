"""Seeding with k-means++, and the weighted sample on which a large table is searched."""

import numpy as np

from recserve.data.messages import counted
from recserve.errors import Invalid
from recserve.families.kmeans.solver.points import Centroids, Dataset, Points, squared_lengths
from recserve.kernels.progress import SILENT, Progress

_SEEDING_ROWS, _SEEDING_ROWS_PER_CLUSTER = 2048, 8
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER = 8192, 128
_LARGEST_BATCH = 1 << 14


def distinct_rows(points: Dataset, order: range | np.ndarray, most: int, progress: Progress) -> list[int]:
    """The first `most` rows in `order` that differ, or all that there are."""
    found: dict[bytes, int] = {}
    seen = 0
    # In growing batches, since the first few rows nearly always suffice.
    while len(rows := np.asarray(order[seen : seen + min(most + seen, _LARGEST_BATCH)])):
        # Adding 0 gives -0.0 the bytes of 0.0.
        for row, cells in zip(rows.tolist(), points.take(rows).values + 0, strict=True):
            found.setdefault(cells.tobytes(), row)
            if len(found) == most:
                return list(found.values())
        seen += len(rows)
        progress.advance(0)
    return list(found.values())


def require_distinct(k: int, distinct: int) -> None:
    if distinct < k:
        raise Invalid(
            f"k is {k:,}, but the data has only {counted(distinct, 'distinct row')}. Use {distinct:,} or fewer."
        )


def sample_rows(rows: int, most: int, random: np.random.Generator) -> np.ndarray:
    """A uniform sample of row numbers, in order."""
    return np.arange(rows) if rows <= most else np.sort(random.choice(rows, most, replace=False))


def kmeans_plus_plus(points: Points, k: int, random: np.random.Generator, progress: Progress) -> np.ndarray:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007). Returns the centroids, (k, d).

    Each step draws a few rows in proportion to their squared distance from the centroids so far, and adds the one
    that lowers the inertia most.
    """
    centred = points.values - points.origin
    lengths, ones = squared_lengths(centred), np.ones(len(points))
    # With these two, one product gives |c|² - 2c·x + |x|².
    as_centroids, as_columns = np.column_stack([-2 * centred, lengths, ones]), np.vstack([centred.T, ones, lengths])
    chosen = [_draw(points.weights, 1, random)[0]]
    errors = squared_lengths(centred - centred[chosen[0]])
    while len(chosen) < k:
        progress.advance(len(chosen) / k)
        candidates = _draw(errors * points.weights, 2 + int(np.log(k)), random)
        after = as_centroids[candidates] @ as_columns
        np.minimum(after, errors, out=after)
        best = (after @ points.weights).argmin()
        chosen.append(candidates[best])
        errors = np.maximum(after[best], 0)
    return points.values[chosen]


def sampled_kmeans_plus_plus(points: Dataset, k: int, random: np.random.Generator, progress: Progress) -> np.ndarray:
    """k-means++ on a uniform sample, with a few rows for each centroid."""
    rows = sample_rows(len(points), max(_SEEDING_ROWS, _SEEDING_ROWS_PER_CLUSTER * k), random)
    return kmeans_plus_plus(points.take(rows), k, random, progress)


def _draw(odds: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    running = odds.cumsum()
    return running[:-1].searchsorted(random.random(count) * running[-1], side="right")


def coreset(points: Dataset, k: int, random: np.random.Generator, progress: Progress, most: float = np.inf) -> Points:
    """An importance sample, weighted so that any k centroids have about the same inertia on it as on all rows.

    A uniform sample would miss a small, distant cluster. So half the draws are shared equally among the clusters of a
    rough fit, and half go by squared distance from that fit.
    """
    wanted = min(max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER * k), most)
    if len(points) <= min(2 * wanted, most):
        return points.take(slice(None))
    rough = sampled_kmeans_plus_plus(points, k, random, progress.part(0, 0.3))
    labels, distances, spare = points.bounds(Centroids(rough), progress.part(0.3, 1))
    chances = np.square(distances, out=distances)
    chances *= wanted / 2 / (chances.sum() or 1)
    chances += (wanted / 2 / k / np.bincount(labels).clip(min=1)).take(labels, out=spare, mode="clip")
    draws = random.random(len(points), out=spare)
    # Weights are whole numbers, so each chance is rounded down to 1 over one.
    rows = np.flatnonzero(draws < chances)
    rows = rows[draws[rows] * np.ceil(1 / chances[rows]) < 1]
    if len(distinct_rows(points, rows, k, SILENT)) < k:
        # Most rows are repeats, and the draws missed some that are not.
        rows = np.union1d(rows, distinct_rows(points, range(len(points)), k, progress.part(1, 1)))
    return Points(points.take(rows).values, np.ceil(1 / chances[rows]))
