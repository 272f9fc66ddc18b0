"""Whom or what a list is for."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recserve.recommender.ranking.scorer import Scorer
from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.state.events import Events
from recserve.schemas.live.recommender import RecommenderVisit
from recserve.service.live.snapshot import NO_EVENTS, Snapshot

NO_ITEMS = np.empty(0, np.int32)


class Subject(NamedTuple):
    user: str | None
    scorer: Callable[[], Scorer]
    """It is not called for a user of the holdout, who gets popular items."""
    source: str
    history: Events = NO_EVENTS
    seen: str = "include"
    banned: np.ndarray = NO_ITEMS
    """Items that are left out with their variants, such as those of a cart."""
    is_personal: bool = True
    """If not, the holdout does not apply, and the history serves only to leave out what the user dislikes."""
    narrow: Callable[[Allowed], Allowed] | None = None
    """Cuts the allowed items of all pages down to those that match a search. A pin need not be among them."""
    leeway: float = math.inf
    """The most by which diversity or rotation may change a score."""


def visitor(snapshot: Snapshot, user: str | None, visit: list[str | RecommenderVisit] | None, seen: str) -> Subject:
    """The subject of `recommend` and of `why`."""
    stored = snapshot.events_of(user)
    history, source = snapshot.with_visit(stored, visit), "user" if len(stored) else "history"
    return Subject(user, lambda: snapshot.engine.recommend(history, seen), source, history, seen)
