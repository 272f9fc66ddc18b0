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
from recserve.recommender.state.counts.vote_window import latest_shares, shares_near
from recserve.recommender.state.events import Events
from recserve.recommender.state.scoring_state import ScoringState
from recserve.recommender.training.data import TrainingData

# The fast speeds, as `fast_shares` takes them, and their weights in `trend`.
_FASTEST, FAST = 64, 8
_WEIGHTS = {_FASTEST: 0.1, FAST: 0.35}
_USUAL_WEIGHT = np.float32(1 - sum(_WEIGHTS.values()))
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


class _Latest(Feature):
    """The weighted mean of three speeds. `fast` is the sum of the two fast ones, already weighted."""

    def __init__(self, fast: Tally, usual: Tally) -> None:
        super().__init__("trend", usual.values)
        self._fast, self._usual = fast, usual

    def propose(self, retrieval: Retrieval) -> None:
        for tally in self._fast, self._usual:
            retrieval.add_best_of(tally.items, tally.values)

    def at(self, items: np.ndarray) -> np.ndarray:
        return self._fast.at(items) + _USUAL_WEIGHT * self._usual.at(items)


class Trend(Signal):
    """An item's percentage of the latest votes, of a longer run of them, and of those around the user's last event.

    The first is counted at the usual speed, that of `VoteWindow.shares`. For items that are new to the user, two fast
    speeds are averaged in. With a curve for each, the slower speeds would hold back a hit that only the fastest saw.

    It also learns `season`, float32[items]: each item's percentage of the events, with a half-life of a sixteenth of
    the log. It counts only after a fit has found the log to have a time order.
    """

    name = "trend"
    label = "popular lately"
    priors: ClassVar[Priors] = {
        "recommend": {
            "trend": Prior(0.9, 1, ordered=True, logarithmic=True),
            "trend.slow": Prior(0.9, 0.5, ordered=True, logarithmic=True),
            "trend.season": Prior(0.9, 0, ANY_SIGN, ordered=True, logarithmic=True),
            "trend.rising": Prior(2, 0.2, ordered=True),
            "trend.then": Prior(0.9, 0.3, ordered=True, logarithmic=True),
        },
        "newcomer": {
            "trend": Prior(0.9, 1.5, logarithmic=True),
            "trend.slow": Prior(0.9, 0.7, logarithmic=True),
            "trend.season": Prior(0.9, 0.2, logarithmic=True),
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
        counts = np.bincount(data.log.likings.indices, 0.5 ** (_SEASONS * data.log.ages), data.log.shape[1])
        return {"season": (100 * counts / counts.sum()).astype(np.float32)}

    def __init__(self, learned: Learned, state: ScoringState) -> None:
        self._season = learned.get("season", np.empty(0, np.float32))
        self._fast: Tally | None = None

    def with_events(self, state: ScoringState, events: Events) -> Self:
        signal = copy(self)
        signal._fast = None
        return signal

    def recommend(self, query: Query) -> Iterator[Feature]:
        state, history = query.state, query.history
        if not state.model.ordered:
            return
        yield from self.newcomer(query)
        if query.recommends_by("trend.then"):
            if history.timed and query.absence >= _LEAST_ABSENCE:
                yield TallyFeature("trend.then", shares_near(state.timeline, history.time[-1], _reach(state, _THEN)))
            else:
                yield TallyFeature("trend.then", state.window.shares).scoring_only()

    def newcomer(self, query: Query) -> Iterator[Feature]:
        if query.state.model.ordered:
            yield self._latest(query.state)
            yield from _slow_features(query.state)
            yield Feature("trend.season", self._season).scoring_only()

    def repeats(self, query: Query) -> Iterator[Feature]:
        if query.state.model.ordered:
            yield TallyFeature("trend", query.state.window.shares)
            yield from _slow_features(query.state)

    def together(self, query: Query) -> Iterator[Feature]:
        if query.state.model.ordered:
            yield TallyFeature("trend", query.state.window.shares)

    def _latest(self, state: ScoringState) -> Feature:
        """The fast speeds follow every event, so the first query after one counts them. Two threads count the same."""
        if self._fast is None:
            parts = [(fast_shares(state, speed), np.float32(weight)) for speed, weight in _WEIGHTS.items()]
            items = np.concatenate([tally.items for tally, _ in parts])
            self._fast = Tally.of(items, np.concatenate([tally.values * weight for tally, weight in parts]), state.size)
        return _Latest(self._fast, state.window.shares)


def _slow_features(state: ScoringState) -> Iterator[Feature]:
    slow, votes, total = state.window.slow_shares, state.timeline.votes, float(state.timeline.total)
    yield TallyFeature("trend.slow", slow)
    yield LazyFeature("trend.rising", lambda items: rise(slow.at(items), votes.at(items), total))


def fast_shares(state: ScoringState, speed: int) -> Tally:
    """The latest shares, at a multiple of the usual speed."""
    return latest_shares(state.timeline, _reach(state, speed))


def _reach(state: ScoringState, speed: int) -> int:
    return max(state.timeline.reach // speed, _LEAST_REACH)
