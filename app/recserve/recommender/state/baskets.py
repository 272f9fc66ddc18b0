"""Which events belong together: those of a basket, or else a user's events that are close in time."""

import numpy as np
from scipy.sparse import csr_array

from recserve.evaluation.holdout import entry_rows, keep_entries
from recserve.recommender.state.events import Events

_PAUSE = 1800.0
_LONGEST_VISIT = 20
_FEWEST_JOINED = 0.1
_LONGEST_ROW = 2500
_CORROBORATING = 2


def basket_numbers(events: Events, gap: float) -> np.ndarray:
    """A number from 0 for each event's group. A user's events with neither basket nor given time are one group.

    A visit ends after a pause of half an hour or, where that leaves nearly all events alone, of the typical `gap`.
    """
    time = np.where(events.timed & (events.basket < 0), events.time, np.nan)
    order = np.lexsort((time, events.basket, events.user))
    time, loose = time[order], np.isnan(time[order])
    same = (np.diff(events.user[order]) == 0) & (np.diff(events.basket[order]) == 0) & (loose[1:] == loose[:-1])
    pauses = np.diff(time)
    is_sparse = np.count_nonzero(same & (pauses <= _PAUSE)) < _FEWEST_JOINED * np.count_nonzero(~loose)
    opens = np.append(True, ~same | (pauses > (max(gap, _PAUSE) if is_sparse else _PAUSE)))[: len(order)]
    rows = np.arange(len(order))
    opens |= ~loose & ((rows - np.maximum.accumulate(rows * opens)) % _LONGEST_VISIT == 0)
    groups = np.empty(len(order), np.int32)
    groups[order] = np.cumsum(opens) - 1
    return groups


def incidence(holder: np.ndarray, item: np.ndarray, items: int) -> csr_array:
    """float32 (holders, items), with 1 where the user or group has the item."""
    shape = int(holder.max(initial=0)) + 1, items
    matrix = csr_array((np.ones(len(item), np.float32), (holder.astype(np.int32), item)), shape=shape)
    matrix.data[:] = 1
    return matrix


def repeat_shares(item: np.ndarray, times: np.ndarray) -> np.ndarray:
    """What each of a user's `times` with an item counts for, given every pair of user and item.

    Repeats count in full as far as other users bear them out: up to r, the times of its third most frequent user.
    Past that, n times together count r^2 / n, but at least 1. So a flood counts once, and weekly milk every week.
    """
    order = np.lexsort((-times, item))
    place = item[order].searchsorted(item) + _CORROBORATING
    rival = order[np.minimum(place, len(order) - 1)]
    usual = np.where((place < len(order)) & (item[rival] == item), times[rival], 1)
    return np.clip((usual / times) ** 2, 1 / times, 1).astype(np.float32)


def basket_shares(events: Events, groups: np.ndarray, items: int) -> csr_array:
    """float32 (groups, items): the `repeat_shares` of their items. Each group of a guest is a user of its own.

    A pair of items counts the product of the square roots, so a flood of one pair adds up to 1 too.
    """
    numbers, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    owners = np.where(events.user[first] < 0, -1 - np.arange(len(numbers)), events.user[first].astype(np.int64))
    shares = incidence(groups, events.item, items)
    keys = owners[entry_rows(shares)] * items + shares.indices
    keys, pair, times = np.unique(keys, return_inverse=True, return_counts=True)
    shares.data = repeat_shares(keys % items, times)[pair]
    return shares


def thinned(matrix: csr_array) -> csr_array:
    """With very long rows thinned evenly, since a row's cost is the square of its length."""
    if (strides := -(-np.diff(matrix.indptr) // _LONGEST_ROW)).max(initial=0) > 1:
        return keep_entries(matrix, np.arange(matrix.nnz) % strides[entry_rows(matrix)] == 0)
    return matrix


def length_normalized(matrix: csr_array) -> csr_array:
    """The square roots, with rows scaled by their length^(-1/4), so that a long row's many pairs count for less."""
    matrix = thinned(matrix)
    lengths = np.diff(matrix.indptr)
    weights = np.repeat(np.maximum(lengths, 1) ** -0.5, lengths)
    counted = np.minimum(matrix.data, 1)
    values = np.sqrt(matrix.data * weights * counted.sum() / ((weights * counted).sum() or 1))
    return csr_array((values.astype(np.float32), matrix.indices, matrix.indptr), shape=matrix.shape)
