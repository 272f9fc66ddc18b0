"""A recommender's lists: the engine scores, the rules choose, and this module words the answer."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from recserve.errors import Invalid
from recserve.recommender.ranking.scorer import Scored
from recserve.recommender.rules import paging, ranking
from recserve.recommender.segments.keywords import segment_names
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.events import Events
from recserve.schemas import recommender as schemas
from recserve.service.live.analytics.impressions import Arm
from recserve.service.live.lookups import item_number
from recserve.service.live.snapshot import NO_EVENTS, Snapshot

Answer = dict[str, Any]

_ITEMS_PER_CHUNK = 2000
_NO_ITEMS = np.empty(0, np.int32)


class ItemFormatter:
    """Items and the terms of their scores, as one request wants them."""

    def __init__(self, snapshot: Snapshot, request: schemas.RecommenderRules) -> None:
        self.rules = ranking.Rules(snapshot.catalogue, request)
        self._catalogue, names = snapshot.catalogue, request.attributes or ()
        self._all = "*" in names
        self._names = {name: snapshot.catalogue.attribute(name, "attributes") for name in names if name != "*"}

    def attributes(self, item: int) -> Answer:
        if not self._names and not self._all:
            return {}
        values = self._catalogue.attributes[item]
        return {"attributes": values if self._all else {name: values.get(own) for name, own in self._names.items()}}

    def because(self, scored: Scored, item: int, loss: float = 0.0) -> list[Answer]:
        boost = 0.0 if self.rules.boosts is None else float(self.rules.boosts[item])
        own = [(signal, None, value) for signal, value in (("boost", boost), ("diversity", -loss)) if value]
        ids = self._catalogue.ids
        return [
            {"signal": signal}
            | ({} if source is None else {"item": ids[source]} | self.attributes(source))
            | {"contribution": np.float32(value)}
            for signal, source, value in sorted([*scored.because(item), *own], key=lambda reason: -reason[2])
        ]


class ListBuilder:
    """Makes the lists of one request."""

    def __init__(self, snapshot: Snapshot, request: schemas.RecommenderOptions, route: str) -> None:
        ranking.check_diversity(request.n, request.diversity)
        self._view, self._request, self._placement = snapshot, request, request.placement or route
        self._formatter = ItemFormatter(snapshot, request)
        self._paged = isinstance(request, schemas.RecommenderPage)
        cursor = request.cursor if isinstance(request, schemas.RecommenderPage) else None
        self._shown = paging.from_cursor(cursor, len(snapshot.catalogue)) if cursor else _NO_ITEMS

    def for_user(
        self,
        user: str | None,
        score: Callable[[], Scored],
        source: str,
        history: Events | None,
        seen: str,
        banned: np.ndarray = _NO_ITEMS,
        disliked: np.ndarray | None = None,
    ) -> Answer:
        """A user of the holdout gets popular items under the same rules. `disliked` is the history's by default."""
        snapshot, request = self._view, self._request
        disliked = _disliked(snapshot, self._formatter.rules, history) if disliked is None else disliked
        user_hash = snapshot.impressions.user_hash(user)
        arm = snapshot.impressions.arm(user_hash, snapshot.settings.holdout)
        held_out = arm is Arm.HOLDOUT
        scored = snapshot.engine.popular(None) if held_out else score()
        scores = self._formatter.rules.apply(scored.scores, history, seen, disliked, banned, self._shown)
        self._formatter.rules.select(scored, scores, ranking.considered(request.n, request.diversity))
        best = ranking.best(scores, request.n, request.diversity, snapshot.engine.likeness)
        answer: Answer = {
            "items": self._entries(scored, best, history),
            "source": source if scored.personal else "popular",
            "recommendation_id": snapshot.impressions.record(self._placement, arm, user_hash, best.items),
            "holdout": held_out,
        }
        if self._paged:
            answer["next"] = paging.to_cursor(self._shown.tolist() + best.items.tolist()) if best.more else None
        return answer

    def for_anyone(self, user: str | None, scored: Scored, source: str, banned: np.ndarray = _NO_ITEMS) -> Answer:
        """The list is the same for every user, but for what they dislike."""
        disliked = _disliked(self._view, self._formatter.rules, self._view.events_of(user))
        return self.for_user(None, lambda: scored, source, None, "include", banned, disliked)

    def recommend(self, user: str | None, visit: list[str | schemas.RecommenderVisit] | None, seen: str) -> Answer:
        stored = self._view.events_of(user)
        history, source = self._view.with_visit(stored, visit), "user" if len(stored) else "history"
        engine = self._view.engine
        return self.for_user(user, lambda: engine.recommend(history, seen, defer=True), source, history, seen)

    def _entries(self, scored: Scored, best: ranking.Ranking, history: Events | None) -> list[Answer]:
        ids, items = self._view.catalogue.ids, best.items.tolist()
        entries = [{"item": ids[item], "score": best.scores[at]} for at, item in enumerate(items)]
        ratings = self._view.engine.ratings(history or NO_EVENTS, best.items) if items else None
        if ratings is None and not self._request.explain and not self._request.attributes:
            return entries
        for at, (item, entry) in enumerate(zip(items, entries, strict=True)):
            if ratings is not None:
                entry["rating"] = ratings[at]
            if self._request.attributes:
                entry |= self._formatter.attributes(item)
            if self._request.explain:
                entry["because"] = self._formatter.because(
                    scored, item, 0.0 if best.losses is None else best.losses[at]
                )
        return entries


def _disliked(snapshot: Snapshot, rules: ranking.Rules, history: Events | None) -> np.ndarray:
    return rules.unwanted(snapshot.engine.disliked(history), history) if history else _NO_ITEMS


def recommend(snapshot: Snapshot, request: schemas.RecommenderRecommend) -> Answer:
    return ListBuilder(snapshot, request, "recommend").recommend(request.user, request.history, request.seen)


def recommend_batch(snapshot: Snapshot, request: schemas.RecommenderBatch) -> Answer:
    builder = ListBuilder(snapshot, request, "batch")

    def result(user: str) -> Answer:
        return {"user": user} | builder.recommend(user, None, request.seen)

    def everyone() -> Iterator[list[Answer]]:
        numbers, names = snapshot.log.users(), snapshot.log.names["user"].texts
        # A chunk keeps one of the query threads, so it is short.
        step = max(1, min(50, _ITEMS_PER_CHUNK // request.n))
        for first in range(0, len(numbers), step):
            users = [names[number] for number in numbers[first : first + step]]
            yield [result(user) for user in users if len(snapshot.log.rows_of(user))]

    return {"results": everyone() if request.users is None else list(map(result, request.users))}


def similar(snapshot: Snapshot, request: schemas.RecommenderSimilar) -> Answer:
    builder, item = ListBuilder(snapshot, request, "similar"), item_number(snapshot.catalogue, request.item)
    return builder.for_anyone(request.user, snapshot.engine.similar(item), "item", np.array([item]))


def together(snapshot: Snapshot, request: schemas.RecommenderTogether) -> Answer:
    basket, history = snapshot.catalogue.known(list(dict.fromkeys(request.items))), snapshot.events_of(request.user)

    def score() -> Scored:
        scored = snapshot.engine.together(basket, history or None)
        # The blend for baskets may give popularity no say, and would then leave every item tied.
        return scored if scored.personal else snapshot.engine.popular(None)

    return ListBuilder(snapshot, request, "together").for_user(
        request.user, score, "basket", history, "include", basket
    )


def popular(snapshot: Snapshot, request: schemas.RecommenderPopular) -> Answer:
    return ListBuilder(snapshot, request, "popular").for_anyone(
        request.user, snapshot.engine.popular(request.days), "popular"
    )


def predict(snapshot: Snapshot, request: schemas.RecommenderPredict) -> Answer:
    history = snapshot.with_visit(snapshot.events_of(request.user), request.history)
    items = snapshot.catalogue.find(request.items)
    ratings = snapshot.engine.ratings(history, items)
    if ratings is None:
        raise Invalid("The live version has learned no ratings. Post events with a `rating`, then fit.", "no_ratings")
    return {"items": request.items, "ratings": ratings, "known": (items >= 0) & (len(history) > 0)}


def why(snapshot: Snapshot, request: schemas.RecommenderWhy) -> Answer:
    formatter, item = ItemFormatter(snapshot, request), snapshot.catalogue.get(request.item)
    item = item if item >= 0 else item_number(snapshot.catalogue, request.item)
    history = snapshot.with_visit(snapshot.events_of(request.user), request.history)
    disliked = _disliked(snapshot, formatter.rules, history)
    if objection := formatter.rules.objection(item, history, request.seen, disliked):
        return {"excluded": objection}
    held_out = (
        snapshot.impressions.arm(snapshot.impressions.user_hash(request.user), snapshot.settings.holdout) is Arm.HOLDOUT
    )
    scored = snapshot.engine.popular(None) if held_out else snapshot.engine.recommend(history, request.seen, defer=True)
    scores = formatter.rules.apply(scored.scores, history, request.seen, disliked)
    # Terms are added in the order that a list adds them, so that both round alike.
    formatter.rules.select(scored, scores, len(scores))
    variants = formatter.rules.variants(np.array([item]))
    if (best := int(variants[scores[variants].argmax()])) != item:
        return {"excluded": "group", "variant": snapshot.catalogue.ids[best]}
    return {"rank": ranking.rank_of(scores, item), "score": scores[item], "because": formatter.because(scored, item)}


def _listable(catalogue: Catalogue, items: list[int]) -> list[str]:
    """The ids of those that may be shown, with only the first variant of each group."""
    ids, taken = [], set[int]()
    for item in items:
        if catalogue.available[item] and item not in taken:
            ids.append(catalogue.ids[item])
            if catalogue.groups:
                taken.update(catalogue.groups.with_variants(np.array([item])).tolist())
    return ids


def segments(snapshot: Snapshot) -> Answer:
    catalogue = snapshot.catalogue
    found = snapshot.engine.segments()
    names = segment_names([segment["keywords"] for segment in found])
    return {
        "segments": [
            segment | {"items": _listable(catalogue, segment["items"]), "name": name}
            for segment, name in zip(found, names, strict=True)
        ]
    }
