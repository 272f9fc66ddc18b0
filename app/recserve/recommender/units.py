"""What is typical of a log, so that events in any units speak for their items on one scale."""

from dataclasses import dataclass, replace

import numpy as np

from recserve.recommender.events import Events
from recserve.recommender.unit_kernels import count_votes, weigh_votes

_ENOUGH_RATINGS = 20
_NO_SCALE = (np.nan, np.nan)


@dataclass(frozen=True)
class Units:
    strength: float = 1.0
    weight: float = 1.0
    gap: float = 3600.0
    """Seconds between one user's events."""
    rating_scale: tuple[float, float] | None = None

    @classmethod
    def of(cls, events: Events) -> "Units":
        timed = events[events.timed]
        order = np.lexsort((timed.time, timed.user))
        gaps = np.diff(timed.time[order])[np.diff(timed.user[order]) == 0]
        return cls(_typical(events.strength, 1), _typical(events.weight, 1), _typical(gaps, cls.gap)).rated(events)

    def rated(self, events: Events) -> "Units":
        """With the scale that these events' ratings seem to be on, unless one is known."""
        if self.rating_scale is not None or not len(ratings := events.rating[np.isfinite(events.rating)]):
            return self
        # Quantiles, so that one mistyped rating cannot make all the others low.
        lowest, highest = np.quantile(ratings, [0.005, 0.995], method="nearest").tolist()
        if len(ratings) < _ENOUGH_RATINGS and not (lowest <= 0 < highest <= 1):
            highest = max(highest, 5.0)
        # Scales start at 1 or below, and ratings that are all alike say nothing against an item.
        return replace(
            self, rating_scale=(min(lowest, 1.0) if lowest < highest or highest > 1 else highest - 1, highest)
        )

    def votes(self, events: Events) -> np.ndarray:
        """float32: each event's strength, 1 being typical. A low rating or a negative quantity makes it negative."""
        return count_votes(events.strength, events.weight, events.rating, self.strength, self._scale)

    def amounts(self, events: Events, user: np.ndarray) -> np.ndarray:
        """Votes, times at most 2 either way for quantity and rating. One far below its `user`'s mean is negative."""
        amounts = self.votes(events)
        weigh_votes(amounts, events.weight, events.rating, user, self.weight, self._scale)
        return amounts

    @property
    def _scale(self) -> tuple[float, float]:
        lowest, highest = self.rating_scale or _NO_SCALE
        return float(lowest), float(highest)


def _typical(values: np.ndarray, otherwise: float) -> float:
    positive = values[(values > 0) & np.isfinite(values)]
    return float(np.median(positive.astype(np.float64)) if len(positive) else otherwise)
