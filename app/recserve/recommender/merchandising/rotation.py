"""Rotation by dithering (Dunning and Friedman 2014): the best items are sorted by log(rank) plus noise."""

import numpy as np

from recserve.recommender.merchandising.kernels import dither

# At `rotate` 1, an item can pass one whose rank is up to e**4 times better.
_SPREAD = 4.0
# Each item's noise moves on by this much a day, so an item that was lucky last night is unlikely to be so tonight.
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_NOISE = np.random.RandomState(0).random_sample(65_521)


def rotated(
    items: np.ndarray, scores: np.ndarray, rotate: float, seed: int, day: int, leeway: float
) -> tuple[np.ndarray, np.ndarray]:
    """These items, which come best first, and their scores in the order in which one user gets them today.

    It goes by ranks and not by scores, so that `rotate` means the same in every list.
    """
    return dither(items, scores, _NOISE, seed % len(_NOISE), day * _GOLDEN_RATIO % 1, rotate * _SPREAD, float(leeway))
