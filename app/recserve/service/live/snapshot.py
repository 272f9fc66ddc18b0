"""What a query sees of a recommender."""

from dataclasses import dataclass

import numpy as np

from recserve.errors import Invalid
from recserve.recommender.engine import Engine
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.events import Events
from recserve.schemas.recommender import RecommenderQuery, RecommenderVisit
from recserve.schemas.recommender_data import RecommenderSettings
from recserve.service.live.analytics.impressions import ImpressionCounter
from recserve.service.live.events.log import LogSnapshot, event_weight
from recserve.service.live.events.tables import check_event_names

NO_EVENTS = Events.of()


@dataclass(frozen=True)
class Snapshot:
    """A recommender at one revision. Any thread may read it without a lock, and no later write changes its answers.

    `Replica.apply` makes each from the one before.
    """

    engine: Engine
    catalogue: Catalogue
    log: LogSnapshot
    settings: RecommenderSettings
    revision: int
    edits: int
    """How many deletions and merges have been applied."""
    impressions: ImpressionCounter
    """Where a query records the lists that it serves. All snapshots of a recommender have the same one."""

    def at(self, request: RecommenderQuery) -> "Snapshot":
        """This snapshot, if it has the write that the request asks for."""
        if request.revision is not None and request.revision > self.revision:
            raise Invalid(
                f"`revision` is {request.revision}, but this recommender's latest is {self.revision}. "
                "It was made anew or restored since that write.",
                "unknown_revision",
            )
        return self

    def events_of(self, user: str | None) -> Events:
        if user is None or not len(rows := self.log.rows_of(user)):
            return NO_EVENTS
        return self.log.events(self.log.take(rows))

    def with_visit(self, stored: Events, history: list[str | RecommenderVisit] | None) -> Events:
        """A user's stored events, followed by those in a request's `history`."""
        if not history:
            return stored
        visits = [RecommenderVisit.model_construct(item=each) if isinstance(each, str) else each for each in history]
        check_event_names({visit.event for visit in visits if visit.event is not None}, self.settings, "`history`")
        strength, seen = zip(*(event_weight(visit.event, self.settings) for visit in visits), strict=True)
        visit = Events.of(
            self.catalogue.find([visit.item for visit in visits]),
            time=stored.time.max() if len(stored) else 0.0,
            timed=False,
            strength=strength,
            seen=seen,
            rating=np.array([visit.rating for visit in visits], float),
            weight=np.array([visit.weight for visit in visits], float),
            user=stored.user[0] if len(stored) else 0,
        )
        return Events.joined([stored, visit[visit.item >= 0]])
