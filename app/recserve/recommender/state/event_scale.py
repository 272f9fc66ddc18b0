"""Putting events on one scale, whatever the units of their weights, quantities and ratings."""

from dataclasses import dataclass, replace

import numpy as np

from recserve.families.lfm.inputs.damping import typical
from recserve.recommender.state.events import Events
from recserve.recommender.state.kernels.event_scale import (
    any_given,
    any_return,
    count_votes,
    net_quantities,
    weigh_votes,
)

_ENOUGH_RATINGS = 20
MOST_LIKING = 4.0
# Quantities are float32, so 0.1 + 0.2 - 0.3 is not quite 0.
_ROUNDING = 1e-5


@dataclass(frozen=True)
class EventScale:
    """A log's median event strength, quantity and gap, and the ends of its rating scale. A version stores it."""

    strength: float = 1.0
    weight: float = 1.0
    gap: float = 3600.0
    """Seconds between one user's events."""
    rating_scale: tuple[float, float] | None = None

    @classmethod
    def of(cls, events: Events) -> "EventScale":
        timed = events[events.timed & (events.user >= 0)]
        order = np.lexsort((timed.time, timed.user))
        gaps = np.diff(timed.time[order])[np.diff(timed.user[order]) == 0]
        return cls(typical(events.strength), typical(events.weight), typical(gaps, cls.gap)).rated(events)

    def rated(self, events: Events) -> "EventScale":
        """With the scale that these events' ratings seem to be on, unless one is known."""
        if self.rating_scale is not None or not any_given(events.rating):
            return self
        ratings = events.rating[np.isfinite(events.rating)]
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

    def votes_like(self, other: "EventScale") -> bool:
        """Whether `votes` gives the same on both scales."""
        return (self.strength, self.rating_scale) == (other.strength, other.rating_scale)

    def amounts(self, events: Events, user: np.ndarray) -> np.ndarray:
        """Votes, times at most 2 either way for quantity and rating. One far below its `user`'s mean is negative.

        A return that leaves the user with some of the item is 0.
        """
        strength = events.strength
        if any_return(strength, events.weight):
            strength = np.where(partial_returns(events, user), np.float32(0), strength)
        return weigh_votes(strength, events.weight, events.rating, user, self.strength, self.weight, self._scale)

    @property
    def _scale(self) -> tuple[float, float]:
        lowest, highest = self.rating_scale or (np.nan, np.nan)
        return float(lowest), float(highest)


def partial_returns(events: Events, user: np.ndarray) -> np.ndarray:
    """Whether each event is negative, with a quantity that its user's purchases of the item more than make up for."""
    weight = np.where(events.strength < 0, -np.abs(events.weight), events.weight)
    rows = np.flatnonzero(np.isin(events.item, events.item[weight < 0]))
    rows = rows[np.lexsort((events.time[rows], events.item[rows], user[rows]))]
    item, strength, weight = events.item[rows], events.strength[rows], weight[rows]
    opens = np.ones(len(rows), bool)
    opens[1:] = (item[1:] != item[:-1]) | (user[rows[1:]] != user[rows[:-1]])
    pair = opens.cumsum() - 1
    # An event without a quantity is one piece, unless others have one: it is then a view or the like.
    has_quantities = np.bincount(pair, weight > 0)[pair] > 0
    weight = np.where(np.isnan(weight), ~has_quantities, weight)
    left = net_quantities(opens, events.time[rows], strength, weight)[pair]
    partial = np.zeros(len(events), bool)
    partial[rows] = (weight < 0) & (left > _ROUNDING * -weight)
    return partial
