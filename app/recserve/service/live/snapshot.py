"""What a query sees of a recommender."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from recserve.errors import Invalid
from recserve.recommender.engine import Engine
from recserve.recommender.search.index import SearchIndex
from recserve.recommender.state.catalogue import Attributes, Catalogue, Status
from recserve.recommender.state.events import Events, name_code
from recserve.schemas.live.recommender import RecommenderQuery, RecommenderVisit
from recserve.schemas.live.recommender_data import RecommenderSettings
from recserve.service.live.analytics.impressions import ImpressionCounter
from recserve.service.live.events.log import LogSnapshot, event_weight
from recserve.service.live.events.tables import check_event_names
from recserve.service.live.placements.saved import Placement

NO_EVENTS = Events.of()

# The events of a request's `history` count as at most a minute apart, and as within an hour in all.
_CLICK_SECONDS, _VISIT_SECONDS = 60, 3600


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
    placements: Mapping[str, Placement]
    tested: Mapping[int, Engine]
    """The engine of each version that a variant names. The live version's is `engine` itself."""
    search_index: SearchIndex
    withheld: frozenset[str] = frozenset()
    """The attributes that this query's caller may not read. It and the next are set on a copy, for one query."""
    is_for_token: bool = False
    """Whether the caller has a user token, to which a hidden item does not exist."""

    @property
    def engines(self) -> set[Engine]:
        return {self.engine, *self.tested.values()}

    def attributes_of(self, item: int) -> Attributes:
        """All that the caller may read."""
        values = self.catalogue.attributes[item]
        return {name: values[name] for name in values if name not in self.withheld} if self.withheld else values

    def conceals(self, item: int) -> bool:
        """Whether the caller may not learn of this item."""
        return self.is_for_token and self.catalogue.status[item] >= Status.HIDDEN

    def find_items(self, ids: Sequence[str]) -> np.ndarray:
        """The int32 number of each id, or -1 if the item is unknown to the caller."""
        numbers = self.catalogue.find(ids)
        if self.is_for_token:
            numbers[[at for at, item in enumerate(numbers.tolist()) if item >= 0 and self.conceals(item)]] = -1
        return numbers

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
            self.find_items([visit.item for visit in visits]),
            time=self._visit_times(stored, len(visits)),
            timed=False,
            strength=strength,
            seen=seen,
            name=[name_code(visit.event) for visit in visits],
            rating=np.array([visit.rating for visit in visits], float),
            weight=np.array([visit.weight for visit in visits], float),
            user=stored.user[0] if len(stored) else 0,
        )
        return Events.joined([stored, visit[visit.item >= 0]])

    def _visit_times(self, stored: Events, count: int) -> np.ndarray:
        """Times that keep a visit's order, and put it at the present and after the stored events."""
        state = self.engine.state
        start = stored.time.max(initial=state.timeline.newest, where=stored.time <= state.timeline.horizon)
        return start + min(state.model.scale.gap, _CLICK_SECONDS, _VISIT_SECONDS / count) * np.arange(1, count + 1)
