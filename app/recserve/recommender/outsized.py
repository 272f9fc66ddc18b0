"""Users and items with an outsized share of a log, such as a crawler or postage."""

import numpy as np

from recserve.recommender.events import Events

_FEWEST_EVENTS = 100
_TIMES_THE_USUAL = 20
_SHARE_OF_EVENTS = 0.05


def outsized_users(events: Events) -> np.ndarray:
    """Those with a twentieth of all events and many times the usual number, the largest first."""
    users, counts = np.unique(events.user[events.user >= 0], return_counts=True)
    if len(users) < 2:
        return users[:0]
    usual = np.quantile(counts, 0.5, method="lower")
    found = np.flatnonzero(counts >= max(_FEWEST_EVENTS, _TIMES_THE_USUAL * usual, _SHARE_OF_EVENTS * len(events)))
    return users[found[np.argsort(-counts[found], kind="stable")]]
