"""What is chosen lately, by whom, and what is chosen next, counted over a bounded number of votes of a timeline."""

import numpy as np

from recserve.recommender.state.counts.tally import Tally
from recserve.recommender.state.counts.timeline import Timeline, Walk
from recserve.recommender.state.counts.voters import Voters
from recserve.recommender.state.kernels import vote_window as kernels
from recserve.recommender.state.lazy import lazy

# A trend rests on at least so many voters, though each may have a few items in it.
_VOTERS, _FEW_ITEMS = 32, 5
_LONG = 4
# In a log of more than `_SMALL_LOG` events, a window is renewed after about a thousandth of them, or this stride.
_SMALL_LOG, _LONGEST_STRIDE = 8192, 128


def shares_near(timeline: Timeline, time: float, reach: int) -> Tally:
    """Each item's percentage of the `reach` votes on either side of a time. Nearer votes count for more."""
    walks = [_capped_walk(timeline, reach, time, step) for step in (-1, 1)]
    weights = np.concatenate([kernels.faded(walk.weight, reach) for walk in walks])
    return _percentages(np.concatenate([walk.item for walk in walks]), weights, timeline.items)


def latest_shares(timeline: Timeline, reach: int) -> Tally:
    """Each item's percentage of the latest `reach` votes. Newer votes count for more.

    An item with only one voter gets 0. In a short reach, one user could otherwise put it on everyone's list.
    """
    walk = _capped_walk(timeline, reach)
    shares = _percentages(walk.item, kernels.faded(walk.weight, reach), timeline.items)
    kernels.cap_single_voters(*shares, walk.item, walk.voter, 0.0)
    return shares


def window_lag(events: int) -> int:
    """How many of a log's last events its window leaves out. It follows from their number, so all workers agree."""
    return events % min(1 << (events.bit_length() - 10), _LONGEST_STRIDE) if events > _SMALL_LOG else 0


class VoteWindow:
    """The latest votes of one timeline. It never changes, and any thread may read it.

    Each part is counted by the first query that needs it. That takes a fraction of a millisecond in a log of any
    size, and the snapshots of many events share one window.
    """

    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._reach = timeline, _LONG * timeline.reach

    @lazy
    def shares(self) -> Tally:
        return self._damped_shares(_capped_walk(self._timeline, self._timeline.reach), self._timeline.reach)

    @lazy
    def slow_shares(self) -> Tally:
        return self._damped_shares(self._walk, self._reach)

    @lazy
    def voters(self) -> Voters:
        return Voters(self._walk, self._reach)

    def followers(self, items: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Entries for what voters chose soon after these items: a place in `items`, the later item, and a weight."""
        return kernels.follow(*self._chains, items, weights)

    def _damped_shares(self, walk: Walk, reach: int) -> Tally:
        """A voter's n votes count as the square root of n, so that many small baskets outweigh one large one.

        An item with only one voter gets at most an average vote's share. In a small log, a new purchase would lead.
        """
        kernels.damp(weights := kernels.faded(walk.weight, reach), walk.voter)
        shares = _percentages(walk.item, weights, self._timeline.items)
        kernels.cap_single_voters(*shares, walk.item, walk.voter, 100 / max(len(weights), 1))
        return shares

    @lazy
    def _chains(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        slots, older, _ = kernels.chain(self._walk.item)
        return self._walk.item, slots, older, kernels.chain(self._walk.voter)[2]

    @lazy
    def _walk(self) -> Walk:
        return _capped_walk(self._timeline, self._reach)


def _percentages(items: np.ndarray, weights: np.ndarray, size: int) -> Tally:
    tally = Tally.of(items, weights, size)
    tally.values[:] *= 100 / (tally.values.sum() or 1)
    return tally


def _capped_walk(timeline: Timeline, reach: int, time: float = np.inf, step: int = -1) -> Walk:
    """No voter has more than a small share of its votes."""
    return timeline.walk(time, step, reach, max(reach // _VOTERS, _FEW_ITEMS))
