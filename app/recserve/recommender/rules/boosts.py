"""Boosts: factors on the scores of the items that pass a filter."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.rules.selections import Selection


class Boosts:
    """What a request's boosts add to scores. Those are on a log scale, so a factor is added as its logarithm."""

    def __init__(self, available: Selection, boosts: Sequence[tuple[dict[str, Any], float]]) -> None:
        """Each boost is a filter and a factor."""
        self._boosts = [(conditions, f"boost[{at}].filter", factor) for at, (conditions, factor) in enumerate(boosts)]
        self._lifts = [
            (available.narrowed(conditions, field).mask, np.float32(math.log(factor)))
            for conditions, field, factor in self._boosts
        ]

    def __getitem__(self, item: int) -> np.float32:
        return self.take(np.array([item]))[0]

    def take(self, items: np.ndarray) -> np.ndarray:
        lifts = np.zeros(len(items), np.float32)
        for mask, lift in self._lifts:
            lifts += mask.take(items) * lift
        return lifts

    def favoured(self, allowed: Allowed) -> Iterator[Allowed]:
        """The allowed items that each boost favours, and those that several do. No signal knows to propose them."""
        by_all = allowed
        for conditions, field, factor in sorted(self._boosts, key=lambda boost: -abs(math.log(boost[2]))):
            yield (by_one := allowed.passing(conditions, field, factor > 1))
            if by_all is allowed:
                by_all = by_one
            elif (narrower := by_all.passing(conditions, field, factor > 1)).selection.count:
                yield (by_all := narrower)
