"""Rotation by dithering (Dunning and Friedman 2014): the best items are sorted by log(rank) plus noise."""

import numpy as np

# At `rotate` 1, an item can pass one whose rank is up to e**4 times better.
_SPREAD = 4.0
# Each item's noise moves on by this much a day, so an item that was lucky last night is unlikely to be so tonight.
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_NOISE = np.random.RandomState(0).random_sample(65_521)


def rotated(items: np.ndarray, rotate: float, seed: int, day: int) -> np.ndarray:
    """The order in which one user gets these items today, as places among them. They come best first.

    It uses ranks and not scores, so that `rotate` means the same in every list.
    """
    noise = _NOISE.take((items + seed % len(_NOISE)) % len(_NOISE))
    noise += day * _GOLDEN_RATIO % 1
    noise -= noise >= 1
    return (np.log(np.arange(2, len(items) + 2)) + rotate * _SPREAD * noise).argsort()
