"""A recommender's lists: the engine gives a scorer, the pipeline ranks, and this module writes the answer."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np

from recserve.errors import Invalid
from recserve.recommender.ranking.pipeline import Page, locate, make_page
from recserve.recommender.ranking.scorer import Scorer
from recserve.recommender.rules import paging
from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.rules.boosts import Boosts
from recserve.recommender.rules.diversity import check_diversity
from recserve.recommender.rules.request_rules import Rules
from recserve.recommender.segments.keywords import segment_names
from recserve.recommender.state.catalogue import Attributes, Catalogue
from recserve.recommender.state.events import Events
from recserve.schemas import recommender as schemas
from recserve.service.live.analytics.impressions import Arm
from recserve.service.live.lookups import item_number
from recserve.service.live.snapshot import NO_EVENTS, Snapshot

_ITEMS_PER_CHUNK = 2000
_NO_ITEMS = np.empty(0, np.int32)


class Because(TypedDict, total=False):
    signal: str
    item: str
    attributes: Attributes
    contribution: np.float32


class Entry(TypedDict, total=False):
    item: str
    score: np.float32
    rating: np.float64
    attributes: Attributes
    because: list[Because]


class ListAnswer(TypedDict):
    items: list[Entry]
    source: str
    recommendation_id: str
    holdout: bool
    next: NotRequired[str | None]


class WhyAnswer(TypedDict, total=False):
    excluded: str
    variant: str
    rank: int
    score: np.float32
    because: list[Because]


class Subject(NamedTuple):
    """Whom or what one list is for."""

    user: str | None
    """The user whose arm of the holdout applies."""
    scorer: Callable[[], Scorer]
    """It is not called for a user of the holdout, who gets popular items."""
    source: str
    history: Events = NO_EVENTS
    seen: str = "include"
    banned: np.ndarray = _NO_ITEMS
    """Items that are left out with their variants, such as those of a cart."""
    is_personal: bool = True
    """If not, the history serves only to leave out what the user dislikes."""


class ItemFormatter:
    """Writes items' attributes and the reasons for their scores, as one request wants them."""

    def __init__(self, catalogue: Catalogue, request: schemas.RecommenderRules, boosts: Boosts | None) -> None:
        self._catalogue, self._boosts, names = catalogue, boosts, request.attributes or ()
        self._all = "*" in names
        self._names = {name: catalogue.attribute(name, "attributes") for name in names if name != "*"}

    def attributes(self, item: int) -> Attributes:
        values = self._catalogue.attributes[item]
        return values if self._all else {name: values.get(own) for name, own in self._names.items()}

    def because(self, scorer: Scorer, item: int, loss: float = 0.0) -> list[Because]:
        boost = 0.0 if self._boosts is None else float(self._boosts[item])
        own = [(signal, None, value) for signal, value in (("boost", boost), ("diversity", -loss)) if value]
        reasons = []
        for signal, source, value in sorted([*scorer.because(item), *own], key=lambda reason: -reason[2]):
            reasons.append(reason := Because(signal=signal))
            if source is not None:
                reason["item"] = self._catalogue.ids[source]
                if self._all or self._names:
                    reason["attributes"] = self.attributes(source)
            reason["contribution"] = np.float32(value)
        return reasons


class ListBuilder:
    """Makes the lists of one request from one snapshot."""

    def __init__(self, snapshot: Snapshot, request: schemas.RecommenderOptions, route: str) -> None:
        check_diversity(request.n, request.diversity)
        self._snapshot, self._request, self._placement = snapshot, request, request.placement or route
        self._rules = Rules(snapshot.catalogue, request)
        self._formatter = ItemFormatter(snapshot.catalogue, request, self._rules.boosts)
        self._paged = isinstance(request, schemas.RecommenderPage)
        cursor = request.cursor if isinstance(request, schemas.RecommenderPage) else None
        self._shown = paging.from_cursor(cursor, len(snapshot.catalogue)) if cursor else _NO_ITEMS

    def build(self, subject: Subject) -> ListAnswer:
        snapshot, request, rules = self._snapshot, self._request, self._rules
        user_hash = snapshot.impressions.user_hash(subject.user)
        arm = snapshot.impressions.arm(user_hash, snapshot.settings.holdout)
        scorer, allowed = _scorer_and_allowed(snapshot, rules, subject, arm, self._shown)
        page = make_page(scorer, allowed, rules, request.n, request.diversity, snapshot.engine.likeness)
        answer = ListAnswer(
            items=self._entries(scorer, page, subject.history if subject.is_personal else NO_EVENTS),
            source=subject.source if scorer.personal else "popular",
            recommendation_id=snapshot.impressions.record(self._placement, arm, user_hash, page.items),
            holdout=arm is Arm.HOLDOUT,
        )
        if self._paged:
            answer["next"] = paging.to_cursor(self._shown.tolist() + page.items.tolist()) if page.more else None
        return answer

    def _entries(self, scorer: Scorer, page: Page, history: Events) -> list[Entry]:
        ids, items, request = self._snapshot.catalogue.ids, page.items.tolist(), self._request
        entries: list[Entry] = [{"item": ids[item], "score": page.scores[at]} for at, item in enumerate(items)]
        ratings = self._snapshot.engine.ratings(history, page.items) if items else None
        for at, (item, entry) in enumerate(zip(items, entries, strict=True)):
            if ratings is not None:
                entry["rating"] = ratings[at]
            if request.attributes:
                entry["attributes"] = self._formatter.attributes(item)
            if request.explain:
                loss = 0.0 if page.losses is None else page.losses[at]
                entry["because"] = self._formatter.because(scorer, item, loss)
        return entries


def _scorer_and_allowed(
    snapshot: Snapshot, rules: Rules, subject: Subject, arm: Arm, shown: np.ndarray = _NO_ITEMS
) -> tuple[Scorer, Allowed]:
    """What every list and `why` rank with. A user of the holdout gets popular items under the same rules."""
    scorer = snapshot.engine.popular() if arm is Arm.HOLDOUT else subject.scorer()
    disliked = _disliked(snapshot, rules, subject.history)
    return scorer, rules.allowed(subject.history, subject.seen, disliked, subject.banned, shown)


def _disliked(snapshot: Snapshot, rules: Rules, history: Events) -> np.ndarray:
    return rules.with_disliked_variants(snapshot.engine.disliked(history), history) if history else _NO_ITEMS


def _visitor(
    snapshot: Snapshot, user: str | None, visit: list[str | schemas.RecommenderVisit] | None, seen: str
) -> Subject:
    """The subject of `recommend` and of `why`."""
    stored = snapshot.events_of(user)
    history, source = snapshot.with_visit(stored, visit), "user" if len(stored) else "history"
    return Subject(user, lambda: snapshot.engine.recommend(history, seen), source, history, seen)


def recommend(snapshot: Snapshot, request: schemas.RecommenderRecommend) -> ListAnswer:
    builder = ListBuilder(snapshot, request, "recommend")
    return builder.build(_visitor(snapshot, request.user, request.history, request.seen))


def recommend_batch(
    snapshot: Snapshot, request: schemas.RecommenderBatch, latest: Callable[[], Snapshot]
) -> dict[str, Any]:
    """Everyone's lists take long, so each chunk asks the `latest` snapshot who has been erased meanwhile."""
    builder = ListBuilder(snapshot, request, "batch")

    def result(user: str) -> Mapping[str, object]:
        return {"user": user, **builder.build(_visitor(snapshot, user, None, request.seen))}

    def everyone() -> Iterator[list[Mapping[str, object]]]:
        numbers, names = snapshot.log.users(), snapshot.log.texts["user"].ids
        # A chunk keeps one of the query threads, so it is short.
        step = max(1, min(50, _ITEMS_PER_CHUNK // request.n))
        for first in range(0, len(numbers), step):
            users, log = [names[number] for number in numbers[first : first + step]], latest().log
            yield [result(user) for user in users if len(log.rows_of(user))]

    return {"results": everyone() if request.users is None else list(map(result, request.users))}


def similar(snapshot: Snapshot, request: schemas.RecommenderSimilar) -> ListAnswer:
    builder, item = ListBuilder(snapshot, request, "similar"), item_number(snapshot.catalogue, request.item)
    history, banned = snapshot.events_of(request.user), np.array([item])
    scorer = partial(snapshot.engine.similar, item)
    return builder.build(Subject(None, scorer, "item", history, banned=banned, is_personal=False))


def together(snapshot: Snapshot, request: schemas.RecommenderTogether) -> ListAnswer:
    cart, history = snapshot.catalogue.known(list(dict.fromkeys(request.items))), snapshot.events_of(request.user)

    def scorer() -> Scorer:
        found = snapshot.engine.together(cart, history)
        # The blend for carts may give popularity no weight, and would then leave every item tied.
        return found if found.personal else snapshot.engine.popular()

    builder = ListBuilder(snapshot, request, "together")
    return builder.build(Subject(request.user, scorer, "basket", history, banned=cart))


def popular(snapshot: Snapshot, request: schemas.RecommenderPopular) -> ListAnswer:
    builder, scorer = ListBuilder(snapshot, request, "popular"), partial(snapshot.engine.popular, request.days)
    return builder.build(Subject(None, scorer, "popular", snapshot.events_of(request.user), is_personal=False))


def predict(snapshot: Snapshot, request: schemas.RecommenderPredict) -> dict[str, Any]:
    history = snapshot.with_visit(snapshot.events_of(request.user), request.history)
    items = snapshot.catalogue.find(request.items)
    ratings = snapshot.engine.ratings(history, items)
    if ratings is None:
        raise Invalid("The live version has learned no ratings. Post events with a `rating`, then fit.", "no_ratings")
    return {"items": request.items, "ratings": ratings, "known": (items >= 0) & (len(history) > 0)}


def why(snapshot: Snapshot, request: schemas.RecommenderWhy) -> WhyAnswer:
    catalogue, impressions = snapshot.catalogue, snapshot.impressions
    rules = Rules(catalogue, request)
    formatter, item = ItemFormatter(catalogue, request, rules.boosts), catalogue.get(request.item)
    item = item if item >= 0 else item_number(catalogue, request.item)
    subject = _visitor(snapshot, request.user, request.history, request.seen)
    if rule := rules.exclusion(item, subject.history, request.seen, _disliked(snapshot, rules, subject.history)):
        return {"excluded": rule}
    arm = impressions.arm(impressions.user_hash(request.user), snapshot.settings.holdout)
    scorer, allowed = _scorer_and_allowed(snapshot, rules, subject, arm)
    variant, rank, score = locate(scorer, allowed, rules, item)
    if variant != item:
        return {"excluded": "group", "variant": catalogue.ids[variant]}
    return {"rank": rank, "score": score, "because": formatter.because(scorer, item)}


def _listable(catalogue: Catalogue, items: list[int]) -> list[str]:
    """The ids of those that may be shown, with only the first variant of each group."""
    ids, taken = [], set[int]()
    for item in items:
        if catalogue.available[item] and item not in taken:
            ids.append(catalogue.ids[item])
            if catalogue.groups:
                taken.update(catalogue.groups.with_variants(np.array([item])).tolist())
    return ids


def segments(snapshot: Snapshot) -> dict[str, Any]:
    catalogue = snapshot.catalogue
    found = snapshot.engine.segments()
    names = segment_names([segment["keywords"] for segment in found])
    return {
        "segments": [
            segment | {"items": _listable(catalogue, segment["items"]), "name": name}
            for segment, name in zip(found, names, strict=True)
        ]
    }
