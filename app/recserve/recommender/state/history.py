"""One user's events, read as how much they like each item and how recently they had it."""

from typing import NamedTuple

import numpy as np

from recserve.recommender.state.event_scale import MOST_LIKING, EventScale
from recserve.recommender.state.events import Events
from recserve.recommender.state.kernels.history import read_events

MOST_ITEMS = 1000
"""Only the latest so many items of a history attract others."""


class History(NamedTuple):
    """The user's side of a query. `liking`, `weights` and `recency` have an entry for each of `items`."""

    items: np.ndarray
    """Distinct, ascending."""
    liking: np.ndarray
    """1 for an item with one typical event; negative for one that the user dislikes."""
    place: np.ndarray
    """For each event in favour of a liked item, oldest first: where that item is in `items`."""
    time: np.ndarray
    """The times of those events."""
    amounts: np.ndarray
    """What each of them counts for, 1 being typical."""
    names: np.ndarray
    """The codes of their names."""
    timed: bool
    """Whether the last of those times was given."""
    weights: np.ndarray
    """`liking`, but 0 for all but the latest `MOST_ITEMS` of the liked items."""
    recency: np.ndarray
    """float32[3, items]: the weights of the last event, of recent ones, and of those of the last visit."""
    length: float
    """From 0 for a history of one liked item to 1 for one of 100 or more, on a log scale."""

    @classmethod
    def of(cls, events: Events, scale: EventScale, horizon: float = np.inf) -> "History":
        """An event dated after `horizon` has no known place, and counts as the oldest."""
        amounts = scale.rated(events).amounts(events, np.zeros(len(events.item), np.int32))
        columns = events.item, events.time, events.timed, amounts, events.rating, events.name
        return cls._make(read_events(events.item.argsort(), columns, horizon, scale.gap, MOST_LIKING, MOST_ITEMS))


_NO_VALUES = np.empty(0, np.float32)
NO_HISTORY = History(
    np.empty(0, np.int32),
    _NO_VALUES,
    np.empty(0, np.intp),
    np.empty(0),
    _NO_VALUES,
    np.empty(0, np.int32),
    False,
    _NO_VALUES,
    np.empty((3, 0), "f4"),
    0.0,
)
