"""Popularity of late, at several speeds."""

from collections.abc import Iterator
from copy import copy
from typing import ClassVar, Self

import numpy as np

from recserve.kernels.progress import Progress
from recserve.recommender.ranking.blend import ANY_SIGN, Prior
from recserve.recommender.ranking.features import Attribution, Feature, LazyFeature
from recserve.recommender.ranking.retrieval import Retrieval
from recserve.recommender.signals.base import Learned, Priors, Query, Signal
from recserve.recommender.signals.kernels import rise
from recserve.recommender.state.counts.tally import Tally
from recserve.recommender.state.counts.vote_window import shares_near
from recserve.recommender.state.events import Events
from recserve.recommender.state.scoring_state import ScoringState
from recserve.recommender.training.data import TrainingData

# The reach of each of the fast speeds is that of `trend` divided by this.
_FAST = {"trend.burst": 64, "trend.fast": 8}
_LEAST_REACH = 32
# The votes around a user's last event are counted at each request: so only for one who was away for days, and few.
_LEAST_ABSENCE, _THEN = 5, 16
_SEASONS = 16


class TallyFeature(Feature):
    """The values of a `Tally`. It costs the same in a catalogue of any size."""

    def __init__(self, key: str, tally: Tally, attribution: Attribution | None = None) -> None:
        super().__init__(key, tally.values, attribution)
        self._tally = tally

    def propose(self, retrieval: Retrieval) -> None:
        retrieval.add_best_of(self._tally.items, self._tally.values)

    def at(self, items: np.ndarray) -> np.ndarray:
        return self._tally.at(items)


class Trend(Signal):
    """An item's percentage of the latest votes at four speeds, and of those around the user's own last event.

    It also learns `season`, float32[items]: each item's percentage of the events, with a half-life of a sixteenth of
    the log. It counts only after a fit has found the log to have a time order.
    """

    name = "trend"
    label = "popular lately"
    priors: ClassVar[Priors] = {
        # A few items may have most of the votes, and their chances follow their shares.
        "recommend": {
            "trend.fast": Prior(0.5, 0.1, ordered=True, keeps_rising=True),
            "trend": Prior(0.3, 0.2, ordered=True, keeps_rising=True),
            "trend.slow": Prior(0.3, 0.5, ordered=True, keeps_rising=True),
            "trend.season": Prior(0.3, 0, ANY_SIGN, ordered=True, keeps_rising=True),
            "trend.rising": Prior(2, 0.2, ordered=True),
            "trend.then": Prior(0.3, 0.3, ordered=True, keeps_rising=True),
        },
        "newcomer": {
            "trend.burst": Prior(2, 0.1),
            "trend.fast": Prior(0.5, 0.3),
            "trend": Prior(0.3, 0.7),
            "trend.slow": Prior(0.3, 1),
            "trend.season": Prior(0.3, 0.3),
        },
        "repeats": {
            "trend": Prior(0.2, 0),
            "trend.slow": Prior(0.2, 0.1, ordered=True),
            "trend.rising": Prior(2, 0.1, ordered=True),
        },
        "together": {"trend": Prior(0.2, 0.2, ordered=True)},
    }

    @classmethod
    def fit(cls, data: TrainingData, progress: Progress) -> Learned:
        if not data.ordered:
            return {}
        item, ages = data.log.ages
        counts = np.bincount(item, 0.5 ** (_SEASONS * ages), data.log.shape[1])
        return {"season": (100 * counts / counts.sum()).astype(np.float32)}

    def __init__(self, learned: Learned, state: ScoringState) -> None:
        self._season = learned.get("season", np.empty(0, np.float32))
        self._fast: dict[str, Tally] = {}

    def with_events(self, state: ScoringState, events: Events) -> Self:
        signal = copy(self)
        signal._fast = {}
        return signal

    def recommend(self, query: Query) -> Iterator[Feature]:
        state, history = query.state, query.history
        if not state.model.ordered:
            return
        yield from self.repeats(query)
        yield Feature("trend.season", self._season).scoring_only()
        if query.recommends_by("trend.fast"):
            yield self._fast_feature("trend.fast", state)
        if query.recommends_by("trend.then"):
            if history.timed and query.absence >= _LEAST_ABSENCE:
                reach = max(state.timeline.reach // _THEN, _LEAST_REACH)
                yield TallyFeature("trend.then", shares_near(state.timeline, history.time[-1], reach))
            else:
                yield TallyFeature("trend.then", state.window.shares).scoring_only()

    def newcomer(self, query: Query) -> Iterator[Feature]:
        yield from (self._fast_feature(key, query.state) for key in _FAST)
        yield Feature("trend.season", self._season).scoring_only()
        yield from self.repeats(query)

    def repeats(self, query: Query) -> Iterator[Feature]:
        state = query.state
        if not state.model.ordered:
            return
        slow, votes, total = state.window.slow_shares, state.timeline.votes, float(state.timeline.total)
        yield TallyFeature("trend", state.window.shares)
        yield TallyFeature("trend.slow", slow)
        yield LazyFeature("trend.rising", lambda items: rise(slow.at(items), votes.at(items), total))

    def together(self, query: Query) -> Iterator[Feature]:
        if query.state.model.ordered:
            yield TallyFeature("trend", query.state.window.shares)

    def _fast_feature(self, key: str, state: ScoringState) -> Feature:
        """It follows every event, so the first query after one counts it. Two threads would count the same."""
        if key not in self._fast:
            self._fast[key] = shares_near(state.timeline, np.inf, max(state.timeline.reach // _FAST[key], _LEAST_REACH))
        return TallyFeature(key, self._fast[key])
