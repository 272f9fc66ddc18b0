"""A scorer holds the features of one query. It proposes candidates, scores any items, and explains a score."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from recserve.kernels.topk import top_k
from recserve.recommender.ranking.blend import signal_name
from recserve.recommender.ranking.features import Feature
from recserve.recommender.ranking.kernels import add_curve
from recserve.recommender.ranking.retrieval import Retrieval

Term = tuple[Feature, np.ndarray | None]
"""A feature and its curve from `Blend.curves`. Without a curve, its value is added as it is."""

_ITEMS_NAMED = 3


class Reason(NamedTuple):
    signal: str
    source: int | None
    """The item of the query that is behind it, if there is one."""
    contribution: float


class Scorer(Protocol):
    size: int
    """The number of items that it can score."""
    personal: bool
    """False if nothing was known of the query, so that the scores are popularity alone."""

    def propose(self, retrieval: Retrieval) -> None: ...

    def score(self, items: np.ndarray) -> np.ndarray:
        """A new float32 array for these ascending int32 items. A score does not depend on the other items."""

    def because(self, item: int) -> list[Reason]:
        """The parts that the item's score is the sum of, largest first."""


class BlendScorer:
    """A score is the sum of `terms`, for a history of this `length`."""

    def __init__(self, terms: Sequence[Term], length: float, size: int, personal: bool) -> None:
        self.terms, self.length, self.size, self.personal = terms, float(length), size, personal

    def propose(self, retrieval: Retrieval) -> None:
        for feature, _ in self.terms:
            if feature.proposes:
                feature.propose(retrieval)

    def score(self, items: np.ndarray) -> np.ndarray:
        scores = np.zeros(len(items), np.float32)
        for feature, curve in self.terms:
            if curve is None:
                scores += feature.at(items)
            else:
                add_curve(scores, feature.at(items), curve, self.length)
        return scores

    def because(self, item: int) -> list[Reason]:
        """Each term is divided among the query's items in the proportions of its feature's value."""
        asked = np.array([item], np.int32)
        totals: dict[str, float] = defaultdict(float)
        divided: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        for feature, curve in self.terms:
            if not (value := feature.at(asked).item()):
                continue
            name, slope = signal_name(feature.key), self._slope(curve, value)
            totals[name] += slope * value
            if slope and feature.attribution is not None:
                sources, parts = feature.attribution(item)
                divided[name] = sources, slope * parts + (divided[name][1] if name in divided else 0)
        return _ranked([each for name, total in totals.items() for each in _reasons(name, total, divided.get(name))])

    def _slope(self, curve: np.ndarray | None, value: float) -> float:
        """What the curve adds at this value, divided by the value."""
        if curve is None:
            return 1.0
        parts = curve.T.tolist()
        return sum((short + self.length * (long - short)) / (abs(value) + bend) for bend, short, long in parts)


class RepeatScorer:
    """Scores a history's ascending `items` by `repeats` plus the log `odds` of a repeat, and all others by `new`."""

    personal = True

    def __init__(self, new: Scorer, repeats: Scorer, items: np.ndarray, odds: float) -> None:
        self.size = new.size
        self._new, self._repeats, self._items, self._odds = new, repeats, items, odds
        self._scores = repeats.score(items) + np.float32(odds)

    def propose(self, retrieval: Retrieval) -> None:
        self._new.propose(retrieval)
        retrieval.add(self._items)

    def score(self, items: np.ndarray) -> np.ndarray:
        scores = self._new.score(items)
        if len(items):
            places = items.searchsorted(self._items)
            asked = items.take(places, mode="clip") == self._items
            scores[places[asked]] = self._scores[asked]
        return scores

    def because(self, item: int) -> list[Reason]:
        if item not in self._items:
            return self._new.because(item)
        totals = {reason.signal: reason.contribution for reason in self._repeats.because(item)}
        repeat = Reason("repeat", item, totals.pop("repeat", 0.0) + self._odds)
        return _ranked([repeat, *(Reason(name, None, total) for name, total in totals.items())])


def _ranked(reasons: list[Reason]) -> list[Reason]:
    return sorted((reason for reason in reasons if reason.contribution), key=lambda reason: -reason.contribution)


def _reasons(name: str, total: float, divided: tuple[np.ndarray, np.ndarray] | None) -> list[Reason]:
    """One reason for each of the query's items that matter most, and one for all the others together."""
    if divided is None:
        return [Reason(name, None, total)]
    sources, parts = divided
    named = top_k(np.abs(parts, dtype=np.float32), _ITEMS_NAMED)[0][: (involved := np.count_nonzero(parts))]
    reasons = [Reason(name, *pair) for pair in zip(sources[named].tolist(), parts[named].tolist(), strict=True)]
    rest = total - sum(reason.contribution for reason in reasons)
    if len(named) < involved or not reasons:
        return [*reasons, Reason(name, None, rest)]
    # All are named, so the rest is a rounding error.
    return [Reason(name, reasons[0].source, reasons[0].contribution + rest), *reasons[1:]]
