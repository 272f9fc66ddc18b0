"""The items that a user must not be shown: those that they turned down, rated low or sent back."""

import numpy as np

from recserve.recommender.state.event_scale import EventScale, partial_returns
from recserve.recommender.state.events import Events
from recserve.recommender.state.history import History


def disliked(events: Events, scale: EventScale, horizon: float) -> np.ndarray:
    """The items of one user's events. An item may be listed twice."""
    by_name = events.strength < 0
    if not np.count_nonzero(by_name):
        return _rated_low_or_returned(events, scale, horizon)
    # The name of an event stands until a later event makes its item seen, however weak that one is.
    stands = by_name & ~partial_returns(events, np.zeros(len(events), np.int32))
    rows = np.flatnonzero(stands | (events.seen & (events.strength > 0)))
    newest_first = rows[np.argsort(events.time[rows], kind="stable")[::-1]]
    items, latest = np.unique(events.item[newest_first], return_index=True)
    others = events[~by_name | np.isfinite(events.rating)]
    return np.append(items[stands[newest_first[latest]]], _rated_low_or_returned(others, scale, horizon))


def _rated_low_or_returned(events: Events, scale: EventScale, horizon: float) -> np.ndarray:
    history = History.of(events, scale, horizon)
    return history.items[history.liking < 0]
