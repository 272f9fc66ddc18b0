"""What a query sees of a recommender. Each write makes a new view, so a query takes no lock."""

from dataclasses import dataclass, replace

import numpy as np

from recserve.errors import Invalid
from recserve.recommender.engine import Engine
from recserve.recommender.model import RecommenderModel
from recserve.recommender.state.attributes.schema import Schema
from recserve.recommender.state.catalogue import Catalogue, Item
from recserve.recommender.state.events import Events
from recserve.schemas.recommender import RecommenderQuery, RecommenderVisit
from recserve.schemas.recommender_data import RecommenderSettings
from recserve.service.live.analytics.impressions import ImpressionCounter
from recserve.service.live.events.log import Log, worth
from recserve.service.live.events.tables import check_event_names

NO_EVENTS = Events.of()


@dataclass(frozen=True)
class Snapshot:
    engine: Engine
    catalogue: Catalogue
    log: Log
    settings: RecommenderSettings
    revision: int
    impressions: ImpressionCounter
    edits: int = 0
    """How many deletions and merges it has."""

    def with_items(self, items: dict[int, Item]) -> "Snapshot":
        if not items:
            return self
        catalogue = self.catalogue.updated(items)
        engine = self.engine.with_items(catalogue, np.fromiter(items, np.int32, len(items)))
        return replace(self, catalogue=catalogue, engine=engine)

    def with_schema(self, schema: Schema, posted_only: bool) -> "Snapshot":
        catalogue = self.catalogue.configured(schema, posted_only)
        if catalogue is self.catalogue:
            return self
        return replace(self, catalogue=catalogue, engine=self.engine.with_items(catalogue, np.empty(0, np.int32)))

    def rebuilt(self, model: RecommenderModel | None) -> "Snapshot":
        """With an engine made afresh. The attributes must be those that its engine has."""
        events = self.log.events(self.log.records, self.settings)
        return replace(self, engine=Engine(model, events, self.catalogue, content=self.engine.content))

    def at(self, request: RecommenderQuery) -> "Snapshot":
        """This view, if it has the write that the request asks for."""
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
        events = self.log.events_at(rows, self.settings)
        # The log is shared with later views, whose events may bring new items.
        return events if len(self.catalogue) == len(self.catalogue.ids) else events[events.item < len(self.catalogue)]

    def with_visit(self, stored: Events, history: list[str | RecommenderVisit] | None) -> Events:
        """A user's events, followed by those of a visit that was not sent."""
        if not history:
            return stored
        visits = [RecommenderVisit.model_construct(item=each) if isinstance(each, str) else each for each in history]
        check_event_names({visit.event for visit in visits if visit.event is not None}, self.settings, "`history`")
        strength, seen = zip(*(worth(visit.event, self.settings) for visit in visits), strict=True)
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
