"""Scores for the whole catalogue, and the terms that each is the sum of."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Reason = tuple[str, int | None, float]
"""A signal, the item of the history behind it if there is one, and what it adds to the score."""


@dataclass(slots=True)
class Scored:
    scores: np.ndarray
    """float32[items], finite and of any sign. The caller may overwrite them."""
    personal: bool
    """False when nothing was known, so that the scores are popularity alone."""
    because: Callable[[int], list[Reason]]
    """The terms of an item's score, largest first."""
    complete: Callable[[np.ndarray, int], None] | None = None
    """If terms were deferred: given `scores` after any boosts and bans, it makes the best so many of them whole."""
