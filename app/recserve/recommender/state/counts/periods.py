"""The votes within a period of time, worked out from an earlier count of nearly the same period."""

from weakref import ref

import numpy as np

from recserve.recommender.state.counts.item_counts import ItemCounts
from recserve.recommender.state.counts.vote_table import VoteTable
from recserve.recommender.state.kernels import timeline as kernels
from recserve.recommender.state.kernels.timeline import Period

# The period is counted afresh once more votes than this may have changed.
_MOST_CHANGED = 4096


class PeriodCounts:
    """Immutable. `counts` is float32[items]: the votes of a period, with those of all time to break ties."""

    def __init__(self, table: VoteTable, order: kernels.Order, period: Period, all_time: np.ndarray) -> None:
        self._table, self._period = ref(table), period
        self._sums = kernels.sum_votes(table.columns, period[1], order, *period[2:], len(all_time))
        self.counts = _with_ties(self._sums, all_time)

    def later(
        self, table: VoteTable, order: kernels.Order, period: Period, all_time: ItemCounts, items: int
    ) -> np.ndarray | None:
        """The `counts` of a later snapshot with so many items. None if they are better counted afresh."""
        then = self._period
        if table is not self._table() or not 0 <= sum(period[:2]) - sum(then[:2]) <= _MOST_CHANGED:
            return None
        rows = kernels.changed_rows(table.columns, order, then, period, _MOST_CHANGED)
        if len(rows) > _MOST_CHANGED or items < len(self.counts):
            return None
        rows = np.unique(rows)
        now, before = (kernels.votes_within(table.columns, rows, each) for each in (period, then))
        changed, places = np.unique(table.columns[2][rows], return_inverse=True)
        sums = np.bincount(places, now - before, len(changed)).astype(np.float64)
        had = changed < len(self._sums)
        sums[had] += self._sums[changed[had]]
        counts = np.concatenate([self.counts, np.zeros(items - len(self.counts), np.float32)])
        counts[changed] = _with_ties(sums, all_time.at(changed))
        return counts


def _with_ties(sums: np.ndarray, all_time: np.ndarray) -> np.ndarray:
    return (sums + np.log1p(all_time) / 1000).astype(np.float32)
