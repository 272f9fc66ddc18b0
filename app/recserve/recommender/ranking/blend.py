"""A blend turns features into a score: a generalized additive model with one saturating curve for each feature."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

BlendName = Literal["recommend", "newcomer", "repeats", "together", "small_cart", "similar"]
"""Each is also the method of `Signal` that gives the blend's features."""

BENDS = np.array([0.3, 5.0], np.float32)
"""Where a curve's two parts reach half their height, as multiples of a high value of its feature."""

ABSENCES = (1e2, 3e4, 1e6, 1e7)
"""The seconds since a user's last event for which weights are learned: two minutes, 8 hours, 12 days and 4 months."""
ABSENCE_LEVELS = 3 * (len(ABSENCES) - 1) + 1
"""An absence is rounded to one of so many levels, whose weights are worked out beforehand."""
_LEVEL_BOUNDS = (
    10 ** np.interp(np.arange(0.5, ABSENCE_LEVELS - 1) / 3, range(len(ABSENCES)), np.log10(ABSENCES))
).tolist()
_MINOR_SHARE = 0.03


class Prior(NamedTuple):
    """What is assumed of a feature until held-out events say otherwise."""

    high: float
    """A value that one in ten of the best candidates exceeds, or three times that if `logarithmic`."""
    weight: float
    least: tuple[float, float] = (0.0, 0.0)
    """The lowest weight that may be learned, for short and for long histories."""
    ordered: bool | None = None
    """True if the feature is only for logs with a time order, and False if it is only for those without."""
    logarithmic: bool = False
    """True if chances follow a power of the value up to the very leaders. Its curve then stays near a logarithm."""


ANY_SIGN = (-np.inf, -np.inf)
"""The `least` of a feature that may count against an item."""


@dataclass(frozen=True, eq=False)
class Blend:
    """A feature's value v adds w[0] v / (|v| + bends[0]) + w[1] v / (|v| + bends[1]) to the score.

    w depends on the user: it is interpolated between the `weights` of the nearest absences, and between those of a
    short and a long history.
    """

    keys: list[str]
    bends: np.ndarray
    """float32[keys, 2]."""
    weights: np.ndarray
    """float32[absences, 2, keys, 2]: for each of `ABSENCES` or for all alike, then for a short and a long history."""
    idle: list[str] = field(default_factory=list)
    """The features that were always 0 when the weights were learned. They keep the weights of their priors."""

    @classmethod
    def assumed(cls, priors: Mapping[str, Prior]) -> "Blend":
        highs = np.array([prior.high for prior in priors.values()], np.float32)
        weights = np.array([[prior.weight] * 2 for prior in priors.values()], np.float32)
        return cls(list(priors), highs[:, None] * BENDS, np.array([[weights, weights]]))

    def curves(self, absence: int | None = None) -> dict[str, np.ndarray]:
        """float32[3, 2] for each feature that has a weight: its bends, its short weights and its long ones.

        They are those of one level of absence, or else the mean of all.
        """
        shares = None if absence is None else absence_shares(np.array([absence]), len(self.weights))[0]
        short, long = np.average(self.weights, 0, shares)
        curves = np.stack([self.bends, short, long], axis=1, dtype=np.float32)
        return {key: curve for key, curve in zip(self.keys, curves, strict=True) if curve[1:].any()}

    def minor(self, absence: int) -> frozenset[str]:
        """The features that can add so little to a score that their best items are no likelier to be listed."""
        curves = {key: curve for key, curve in self.curves(absence).items() if key not in self.idle}
        most = {key: np.maximum(curve[1:], 0).sum(axis=1).max() for key, curve in curves.items()}
        return frozenset(key for key in most if most[key] < _MINOR_SHARE * max(most.values()))

    def heights(self, length: float) -> dict[str, float]:
        """What each signal adds to a score when all its features have a high value, averaged over the absences."""
        weights = np.average(self.weights.mean(axis=0), 0, (1 - length, length))
        heights: dict[str, float] = defaultdict(float)
        highs = self.bends[:, :1] / BENDS[0]
        for key, height in zip(self.keys, np.vecdot(weights, highs / (highs + self.bends)).tolist(), strict=True):
            if key not in self.idle:
                heights[signal_name(key)] += height
        return dict(heights)


def absence_level(seconds: float) -> int:
    """From 0, for a user in the middle of a visit, to `ABSENCE_LEVELS` - 1."""
    return bisect(_LEVEL_BOUNDS, seconds)


def absence_shares(levels: np.ndarray, absences: int) -> np.ndarray:
    """float64[levels, absences]: how much the weights of each of a blend's absences count at these levels."""
    places = levels[:, None] * (absences - 1) / (ABSENCE_LEVELS - 1)
    return np.maximum(1 - np.abs(places - np.arange(absences)), 0)


def signal_name(key: str) -> str:
    return key.partition(".")[0]
