"""Metrics for ranked lists, and the popularity baseline.

`lists` is int[users, n], best first and padded with -1. `relevant` is [users, items], and its stored entries are the
items that each user's list should hold. Each metric returns float64[users], with 0 for a user who has no relevant item.
"""

import numpy as np
from scipy.sparse import csr_array

from recserve.evaluation.holdout import entry_rows
from recserve.kernels.pool import CACHED_ROWS, map_blocks


def hits(lists: np.ndarray, relevant: csr_array) -> np.ndarray:
    """Whether each listed item is a stored entry of its user's row, as bool[users, n]."""
    items = np.int64(relevant.shape[1])
    wanted = np.append(np.sort(entry_rows(relevant) * items + relevant.indices), np.iinfo(np.int64).max)
    listed = np.arange(len(lists))[:, None] * items + lists
    return (wanted[np.searchsorted(wanted, listed)] == listed) & (lists >= 0)


def ndcg(lists: np.ndarray, relevant: csr_array) -> np.ndarray:
    """Normalized discounted cumulative gain: the hits' sum of 1 / log2(rank + 1), over the best possible sum."""
    discount = 1 / np.log2(np.arange(lists.shape[1]) + 2)
    ideal = np.cumsum(discount)[np.clip(np.diff(relevant.indptr), 1, lists.shape[1]) - 1]
    return hits(lists, relevant) @ discount / ideal


def recall(lists: np.ndarray, relevant: csr_array) -> np.ndarray:
    """The share of the relevant items that are listed."""
    return hits(lists, relevant).sum(axis=1) / np.maximum(np.diff(relevant.indptr), 1)


def popularity(matrix: csr_array) -> np.ndarray:
    """How many users have a positive entry for each item."""
    items = matrix.shape[1]

    def count(start: int, stop: int) -> np.ndarray:
        return np.bincount(matrix.indices[start:stop][matrix.data[start:stop] > 0], minlength=items)

    # `bincount` copies its input to int64, hence the blocks. Each is much longer than the counts that it returns.
    return sum(map_blocks(count, matrix.nnz, max(CACHED_ROWS, 8 * items)), np.zeros(items, np.int64))


def popular_lists(counts: np.ndarray, seen: csr_array, n: int) -> np.ndarray:
    """The baseline: for each row of `seen`, the `n` items with the highest `counts` that it does not hold."""
    order = np.argsort(-counts, kind="stable")
    lists = np.full((seen.shape[0], n), -1, np.int32)
    has = np.zeros(len(counts), bool)
    for row, (start, stop) in enumerate(zip(seen.indptr[:-1].tolist(), seen.indptr[1:].tolist(), strict=True)):
        own, head = seen.indices[start:stop], order[: n + stop - start]
        has[own] = True
        fresh = head[~has[head]][:n]
        lists[row, : len(fresh)] = fresh
        has[own] = False
    return lists
