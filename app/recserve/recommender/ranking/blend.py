"""A blend turns features into a score: a generalized additive model with one saturating curve for each feature."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

BlendName = Literal["recommend", "repeats", "together", "small_cart", "similar"]
"""Each is also the method of `Signal` that gives the blend's features."""

BENDS = np.array([0.3, 5.0], np.float32)
"""Where a curve's two parts reach half their height, as multiples of a high value of its feature."""


class Prior(NamedTuple):
    """What is assumed of a feature until held-out events say otherwise."""

    high: float
    """A value that one in ten of the best candidates exceeds."""
    weight: float
    least: tuple[float, float] = (0.0, 0.0)
    """The lowest weight that may be learned, for short and for long histories."""
    ordered: bool | None = None
    """True if the feature is only for logs with a time order, and False if it is only for those without."""


ANY_SIGN = (-np.inf, -np.inf)
"""The `least` of a feature that may count against an item."""


@dataclass(frozen=True, eq=False)
class Blend:
    """A feature's value v adds w[0] v / (|v| + bends[0]) + w[1] v / (|v| + bends[1]) to the score.

    w is (1 - length) * short + length * long, with the history's `length` from 0 to 1. The arrays are
    float32[keys, 2].
    """

    keys: list[str]
    bends: np.ndarray
    short: np.ndarray
    long: np.ndarray
    idle: list[str] = field(default_factory=list)
    """The features that were always 0 when the weights were learned. They keep the weights of their priors."""

    @classmethod
    def assumed(cls, priors: Mapping[str, Prior]) -> "Blend":
        highs = np.array([prior.high for prior in priors.values()], np.float32)
        weights = np.array([[prior.weight] * 2 for prior in priors.values()], np.float32)
        return cls(list(priors), highs[:, None] * BENDS, weights, weights)

    def curves(self) -> dict[str, np.ndarray]:
        """float32[3, 2] for each feature that has a weight: its bends, its short weights and its long ones."""
        curves = np.stack([self.bends, self.short, self.long], axis=1, dtype=np.float32)
        return {key: curve for key, curve in zip(self.keys, curves, strict=True) if curve[1:].any()}

    def heights(self, length: float) -> dict[str, float]:
        """What each signal adds to a score when all its features have a high value."""
        weights = (1 - length) * self.short + length * self.long
        heights: dict[str, float] = defaultdict(float)
        for key, height in zip(self.keys, (weights @ (1 / (1 + BENDS))).tolist(), strict=True):
            if key not in self.idle:
                heights[signal_name(key)] += height
        return dict(heights)


def signal_name(key: str) -> str:
    return key.partition(".")[0]
