"""The stage that every list passes through: the rules, the ranking, the entries and the count for the report."""

import time
from typing import NotRequired, TypedDict

import numpy as np

from recserve.recommender.merchandising.composer import Composer
from recserve.recommender.merchandising.context import Context
from recserve.recommender.merchandising.options import Options
from recserve.recommender.ranking.pipeline import Page, make_page
from recserve.recommender.ranking.scorer import Scorer
from recserve.recommender.rules import paging
from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.rules.diversity import check_diversity
from recserve.recommender.rules.request_rules import Rules
from recserve.recommender.state.catalogue import Attributes
from recserve.schemas.live import recommender as schemas
from recserve.service.live.analytics.impressions import NOBODY
from recserve.service.live.lists.formatter import Because, ItemFormatter
from recserve.service.live.lists.reasons import PrintedReason, ReasonWriter
from recserve.service.live.lists.subject import NO_ITEMS, Subject
from recserve.service.live.placements.serving import count_list
from recserve.service.live.snapshot import NO_EVENTS, Snapshot
from recserve.store.events.served import Arm


class Entry(TypedDict, total=False):
    item: str
    score: np.float32
    rating: np.float64
    attributes: Attributes
    because: list[Because]
    reason: PrintedReason
    pinned: bool
    promoted: bool
    explored: bool


class ListAnswer(TypedDict):
    items: list[Entry]
    source: str
    recommendation_id: str
    holdout: bool
    next: NotRequired[str | None]


class Ranker:
    """What the lists of one request, and `why`, rank with. It is read-only, and holds one snapshot."""

    def __init__(self, snapshot: Snapshot, request: schemas.RecommenderRules) -> None:
        check_diversity(request.n, request.diversity)
        self.snapshot, self._now = snapshot, time.time()
        self.rules = Rules(snapshot.catalogue, request)
        self.options = Options.of(snapshot.catalogue, request, self._now)
        self.formatter = ItemFormatter(snapshot, request, self.rules.boosts)

    def arm(self, subject: Subject) -> tuple[int, Arm]:
        """The hash under which a list is counted, and its side of the holdout."""
        impressions = self.snapshot.impressions
        user_hash = impressions.user_hash(subject.user) if subject.is_personal else NOBODY
        return user_hash, impressions.arm(user_hash, self.snapshot.settings.holdout)

    def scorer(self, subject: Subject, arm: Arm) -> Scorer:
        """A user of the holdout gets popular items under the same rules, unless they searched."""
        return self.snapshot.engine.popular() if arm is Arm.HOLDOUT and not subject.narrow else subject.scorer()

    def disliked(self, subject: Subject) -> np.ndarray:
        history = subject.history
        return (
            self.rules.with_disliked_variants(self.snapshot.engine.disliked(history), history) if history else NO_ITEMS
        )

    def allowed(self, subject: Subject) -> Allowed:
        return self.rules.allowed(subject.history, subject.seen, self.disliked(subject), subject.banned)

    def context(self, subject: Subject, scorer: Scorer, allowed: Allowed) -> Context:
        snapshot = self.snapshot
        seed = snapshot.impressions.user_hash(subject.user)
        known_as = (seed,) if subject.user else subject.history.item.tolist()
        return Context(
            snapshot.catalogue,
            self.rules,
            scorer,
            subject.narrow(allowed) if subject.narrow else allowed,
            allowed,
            snapshot.engine.likeness,
            snapshot.engine.evidence,
            snapshot.impressions.trials,
            seed,
            hash((*known_as, -1, *subject.banned.tolist())) if known_as else None,
            int(self._now // 86_400),
            subject.leeway,
        )


class ListBuilder(Ranker):
    """Makes the lists of one request."""

    def __init__(self, snapshot: Snapshot, request: schemas.RecommenderOptions, route: str) -> None:
        super().__init__(snapshot, request)
        self._request, self._placement = request, request.placement or route
        self._paged = isinstance(request, schemas.RecommenderPage)
        cursor = request.cursor if isinstance(request, schemas.RecommenderPage) else None
        self._shown = paging.from_cursor(cursor, len(snapshot.catalogue)) if cursor else NO_ITEMS

    def build(self, subject: Subject) -> ListAnswer:
        user_hash, arm = self.arm(subject)
        scorer = self.scorer(subject, arm)
        page = self._page(subject, scorer)
        answer = ListAnswer(
            items=self._entries(subject, scorer, page),
            source=subject.source if scorer.personal else "popular",
            recommendation_id=count_list(self.snapshot, self._request, self._placement, arm, user_hash, page.items),
            holdout=arm is Arm.HOLDOUT,
        )
        if self._paged:
            answer["next"] = paging.to_cursor(self._shown.tolist() + page.items.tolist()) if page.more else None
        return answer

    def _page(self, subject: Subject, scorer: Scorer) -> Page:
        request, rules, allowed = self._request, self.rules, self.allowed(subject)
        if self.options is None:
            allowed = subject.narrow(allowed) if subject.narrow else allowed
            if len(self._shown):
                allowed = allowed.without(rules.variants(self._shown))
            likeness = self.snapshot.engine.likeness
            return make_page(scorer, allowed, rules, request.n, request.diversity, likeness, subject.leeway)
        context = self.context(subject, scorer, allowed)
        page = Composer(context, self.options, self._shown.tolist()).page()
        explored = [item for item, rule in page.placed_by.items() if rule == "explore"]
        if explored and not request.preview:
            context.trials.record(explored, context.visitor, context.day)
        return page

    def _entries(self, subject: Subject, scorer: Scorer, page: Page) -> list[Entry]:
        ids, items, request = self.snapshot.catalogue.ids, page.items.tolist(), self._request
        entries: list[Entry] = [
            {"item": ids[item], "score": each} for item, each in zip(items, page.scores, strict=True)
        ]
        history = subject.history if subject.is_personal else NO_EVENTS
        ratings = self.snapshot.engine.ratings(history, page.items) if items else None
        if ratings is None and not (request.attributes or request.explain or page.placed_by):
            return entries
        visit = request.history if isinstance(request, schemas.RecommenderPerson) else None
        writer = ReasonWriter(self.snapshot, subject, visit or ()) if request.explain else None
        for at, (item, entry) in enumerate(zip(items, entries, strict=True)):
            if ratings is not None:
                entry["rating"] = ratings[at]
            if request.attributes:
                entry["attributes"] = self.formatter.attributes(item)
            if writer:
                terms = self.formatter.terms(scorer, item)
                entry["because"] = self.formatter.because(terms, item, page.lifts)
                entry["reason"] = writer.reason(item, terms, page.placed_by.get(item))
            if page.placed_by:
                match page.placed_by.get(item):
                    case "pin":
                        entry["pinned"] = True
                    case "promote":
                        entry["promoted"] = True
                    case "explore":
                        entry["explored"] = True
        return entries
