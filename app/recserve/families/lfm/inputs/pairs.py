"""Merging rows into one entry for each pair of user and item."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array, csr_array

from recserve.data.roles.event_names import Against

# Far beyond the point where damping makes all weights alike, and small enough that no sum overflows.
_LARGEST_WEIGHT = 1e30
# The weight of a row that cancels the earlier rows of its pair. Later ones count again, as in the recommender.
_CANCELS = -np.inf


@dataclass(frozen=True)
class Pairs:
    """Distinct pairs, ordered by user and then item. User u has the pairs `indptr[u]` to `indptr[u + 1]`."""

    shape: tuple[int, int]
    indptr: np.ndarray
    item: np.ndarray
    rating: np.ndarray | None
    """The latest rating; NaN if the pair has none."""
    weight: np.ndarray | None
    """The sum of the weights; None if every pair counts once."""
    time: np.ndarray | None
    """The latest time; NaN if the pair has none."""
    repeated: int
    """How many pairs had several rows."""

    def matrix(self, values: np.ndarray) -> csr_array:
        return csr_array((values, self.item, self.indptr), shape=self.shape)


def signed_weights(count: int, weight: np.ndarray | None, against: np.ndarray | None) -> np.ndarray:
    """Weights for `merge_pairs`. A return takes back its quantity, or without one everything, as a dislike does."""
    weight = np.full(count, np.nan) if weight is None else weight.copy()
    if against is not None:
        returned = against == Against.RETURN.value
        weight[returned] = -np.abs(weight[returned])
        weight[(against != 0) & (~returned | np.isnan(weight))] = _CANCELS
    return weight


def merge_pairs(
    user: np.ndarray,
    item: np.ndarray,
    shape: tuple[int, int],
    rating: np.ndarray | None = None,
    weight: np.ndarray | None = None,
    time: np.ndarray | None = None,
) -> Pairs:
    """Merge the rows of each pair: the latest rating counts, and weights add up.

    An empty weight is 1. So is every row of a table with neither weights nor ratings.
    """
    grouped = _rows_by_pair(user, item, shape)
    rows, items = grouped.data, grouped.indices
    is_first = np.ones(len(rows) + 1, bool)
    np.not_equal(items[1:], items[:-1], out=is_first[1:-1])
    is_first[grouped.indptr] = True
    rating, weight, time = (None if column is None else column[rows] for column in (rating, weight, time))
    cancels = None if weight is None else weight == _CANCELS
    if weight is not None:
        weight = np.nan_to_num(weight, copy=False, nan=1.0, neginf=0.0).clip(-_LARGEST_WEIGHT, _LARGEST_WEIGHT)
    if is_first.all():
        return Pairs(shape, grouped.indptr, items, rating, weight, time, 0)

    bounds = np.flatnonzero(is_first)
    starts, sizes = bounds[:-1], np.diff(bounds)
    if weight is not None and cancels is not None and cancels.any():
        weight[_cancelled(cancels, time, starts, sizes)] = 0
    if weight is not None or rating is None:
        weight = sizes.astype(np.float64) if weight is None else np.add.reduceat(weight, starts)
    if rating is not None:
        rating = _latest(rating, time, starts, sizes)
    time = None if time is None else np.fmax.reduceat(time, starts)
    indptr = np.searchsorted(starts, grouped.indptr).astype(grouped.indptr.dtype)
    return Pairs(shape, indptr, items[starts], rating, weight, time, int((sizes > 1).sum()))


def _rows_by_pair(user: np.ndarray, item: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """Row numbers as entries, repeats kept in their order. Each change of format is a stable counting sort."""
    by_item = csr_array((user, item, np.arange(len(user) + 1, dtype=np.int32)), shape=(len(user), shape[1])).tocsc()
    return csc_array((by_item.indices, by_item.data, by_item.indptr), shape=shape).tocsr()


def _cancelled(cancels: np.ndarray, time: np.ndarray | None, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Which rows come before their pair's latest row that `cancels`: by time, and then by position."""
    place = np.arange(len(cancels))
    latest = np.repeat(_latest(np.where(cancels, place, np.nan), time, starts, sizes), sizes)
    if time is None:
        return place < latest
    when, has_one = np.nan_to_num(time, nan=-np.inf), ~np.isnan(latest)
    then = when[np.where(has_one, latest, 0).astype(np.int64)]
    return has_one & ((when < then) | ((when == then) & (place < latest)))


def _latest(rating: np.ndarray, time: np.ndarray | None, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each pair's rating with the latest time, and among those the last. Its rows begin at `starts`."""
    counts = ~np.isnan(rating)
    if time is not None:
        when = np.where(counts & ~np.isnan(time), time, -np.inf)
        counts &= when == np.repeat(np.maximum.reduceat(when, starts), sizes)
    last = np.maximum.reduceat(np.where(counts, np.arange(len(rating)), -1), starts)
    return np.where(last >= 0, rating[last], np.nan)
