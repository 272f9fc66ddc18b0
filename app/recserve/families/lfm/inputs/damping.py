"""Puts amounts and ratings in any unit on one scale, so that a product sold by the millilitre cannot dominate."""

from dataclasses import dataclass

import numpy as np

from recserve.kernels.simd.internals import unmanaged

_STRONGEST = 6.0
_DISLIKED_SHARE_OF_SCALE = 0.25


def typical(values: np.ndarray, otherwise: float = 1.0) -> float:
    """The median of the positive values."""
    positive = values[(values > 0) & np.isfinite(values)]
    return float(np.median(positive.astype(np.float64, copy=False)) if len(positive) else otherwise)


@unmanaged
def damped(amounts: np.ndarray, most: float) -> np.ndarray:
    """log2(1 + amount), and at most `most`. Amounts are in typical ones, so a typical one counts 1.

    A kernel may call it with one number.
    """
    return np.minimum(np.log2(1 + amounts), most)


@dataclass(frozen=True)
class Damping:
    """Turns weights and ratings into strengths: 1 for a typical pair, 0 for one that shows no interest.

    A weight counts log2(1 + weight / typical_weight). A rating counts by how far it lies above `disliked_rating`.
    """

    typical_weight: float = 1.0
    disliked_rating: float | None = None
    typical_rating: float | None = None

    @classmethod
    def of(cls, weight: np.ndarray | None, rating: np.ndarray | None) -> "Damping":
        typical_weight = 1.0 if weight is None else typical(weight)
        ratings = np.empty(0) if rating is None else rating[~np.isnan(rating)]
        if not len(ratings) or (lowest := float(ratings.min())) == (highest := float(ratings.max())):
            return cls(typical_weight)
        # Ratings of only 4 and 5 are the top of a scale, not the whole of one.
        bottom = 0.0 if lowest > highest / 2 else lowest
        disliked = bottom + _DISLIKED_SHARE_OF_SCALE * (highest - bottom)
        return cls(typical_weight, disliked, float(ratings[ratings > disliked].mean()))

    def strengths(self, count: int, weight: np.ndarray | None, rating: np.ndarray | None) -> np.ndarray:
        """float32[count]. A NaN weight or rating is a typical one."""
        strength = np.ones(count, np.float32)
        with np.errstate(over="ignore"):
            if weight is not None:
                strength *= _bounded(damped(np.maximum(weight, 0) / self.typical_weight, _STRONGEST))
            if rating is not None and self.disliked_rating is not None and self.typical_rating is not None:
                strength *= _bounded((rating - self.disliked_rating) / (self.typical_rating - self.disliked_rating))
        return np.minimum(strength, _STRONGEST, out=strength)


def _bounded(factor: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(factor), 1.0, factor.clip(0, _STRONGEST))


def add_strengths(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The strength of the sum of two weights, from the strength of each."""
    return damped(np.exp2(first) + np.exp2(second) - 2, _STRONGEST)
