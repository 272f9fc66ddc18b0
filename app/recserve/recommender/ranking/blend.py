"""A score is a sum of curves, one for each signal. They are learned for short and for long histories."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recserve.kernels.topk import top_k
from recserve.recommender.ranking.features import Signal
from recserve.recommender.ranking.kernels import add_curve
from recserve.recommender.ranking.scorer import Reason

BENDS = np.array([0.3, 5.0], np.float32)
"""Where a curve's two parts are at half their height, in units of a high value of its signal."""
_ITEMS_NAMED = 3
_FLAT = np.array([[1, 1], [0, 0], [0, 0]], np.float32)


class Prior(NamedTuple):
    """What is assumed of a signal before anything is learned."""

    high: float
    """A value that one in ten of the best candidates exceeds."""
    weight: float
    least: tuple[float, float] = (0.0, 0.0)
    """The lowest weight that may be learned for short and for long histories."""


@dataclass(frozen=True, eq=False)
class Blend:
    """A signal's value v adds the sum over both k of w[k] v / (|v| + bends[k]).

    w is (1 - length) * short + length * long, and the arrays are float32[signals, 2].
    """

    keys: list[str]
    bends: np.ndarray
    short: np.ndarray
    long: np.ndarray
    idle: list[str] = field(default_factory=list)
    """The signals that were always 0 when the weights were learned. They keep their assumed weights."""

    @classmethod
    def assumed(cls, priors: Mapping[str, Prior]) -> "Blend":
        highs = np.array([prior.high for prior in priors.values()], np.float32)
        weights = np.array([[prior.weight] * 2 for prior in priors.values()], np.float32)
        return cls(list(priors), highs[:, None] * BENDS, weights, weights)

    def score(self, signals: Sequence[Signal], length: float, size: int) -> np.ndarray:
        scores = np.zeros(size, np.float32)
        self.add(scores, signals, length)
        return scores

    def add(self, scores: np.ndarray, signals: Iterable[Signal], length: float) -> None:
        curves, length = self._curves, float(length)
        for key, values, _ in signals:
            if key in curves:
                add_curve(scores, values, curves[key], length)

    def curves(self, keys: Sequence[str]) -> np.ndarray:
        """float32[keys, 3, 2], as the kernels take them."""
        return np.stack([self._curves.get(key, _FLAT) for key in keys])

    def plus(self, other: "Blend", share: float) -> "Blend":
        """This blend and a share of another, to whose keys ".plus" is added."""
        return Blend(
            [*self.keys, *(f"{key}.plus" for key in other.keys)],
            np.vstack([self.bends, other.bends]),
            np.vstack([self.short, share * other.short]),
            np.vstack([self.long, share * other.long]),
        )

    def heights(self, length: float) -> dict[str, float]:
        """What each signal adds when all its variants are at a high value."""
        heights: dict[str, float] = defaultdict(float)
        for key, height in zip(self.keys, (self.weights(length) @ (1 / (1 + BENDS))).tolist(), strict=True):
            if key not in self.idle:
                heights[key.partition(".")[0]] += height
        return dict(heights)

    def uses(self, key: str) -> bool:
        return key in self._curves

    @cached_property
    def _curves(self) -> dict[str, np.ndarray]:
        """float32[3, 2] for each signal that has a weight: its bends, its short weights and its long ones."""
        curves = np.stack([self.bends, self.short, self.long], axis=1, dtype=np.float32)
        return {key: curve for key, curve in zip(self.keys, curves, strict=True) if curve[1:].any()}

    def weights(self, length: float) -> np.ndarray:
        return (1 - length) * self.short + length * self.long


class Explainer:
    """Gives the terms of an item's score. A signal's term is divided among the query's items as its value is."""

    def __init__(self, blend: Blend, signals: Iterable[Signal], length: float) -> None:
        """`signals` are read once, when the first item is asked about."""
        self._blend, self._signals, self._length = blend, signals, length

    def __call__(self, item: int) -> list[Reason]:
        totals: dict[str, float] = defaultdict(float)
        divided: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        for name, signal, (low, high), (early, late) in self._weighed:
            if not (value := signal.of(item)):
                continue
            slope = early / (abs(value) + low) + late / (abs(value) + high)
            totals[name] += slope * value
            if slope and signal.shares is not None:
                items, shares = signal.shares(item)
                divided[name] = items, slope * shares + divided[name][1] if name in divided else slope * shares
        return ranked([term for name, total in totals.items() for term in _terms(name, total, divided.get(name))])

    @cached_property
    def _weighed(self) -> list[tuple[str, Signal, list[float], list[float]]]:
        blend = self._blend
        curves = dict(
            zip(blend.keys, zip(blend.bends.tolist(), blend.weights(self._length).tolist(), strict=True), strict=True)
        )
        return [(each.key.partition(".")[0], each, *curves[each.key]) for each in self._signals if blend.uses(each.key)]


def ranked(reasons: list[Reason]) -> list[Reason]:
    return sorted((reason for reason in reasons if reason[2]), key=lambda reason: -reason[2])


def _terms(name: str, total: float, divided: tuple[np.ndarray, np.ndarray] | None) -> list[Reason]:
    """The items that matter most, and then all the others in one term."""
    if divided is None:
        return [(name, None, total)]
    items, parts = divided
    named = top_k(np.abs(parts, dtype=np.float32), _ITEMS_NAMED)[0][: (involved := np.count_nonzero(parts))]
    terms: list[Reason] = [(name, *pair) for pair in zip(items[named].tolist(), parts[named].tolist(), strict=True)]
    rest = total - sum(term[2] for term in terms)
    if len(named) < involved or not terms:
        return [*terms, (name, None, rest)]
    # What is left is rounding.
    return [(name, terms[0][1], terms[0][2] + rest), *terms[1:]]
