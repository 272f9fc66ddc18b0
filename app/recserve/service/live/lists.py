"""A recommender's lists: the engine scores, the rules choose, and this module words the answer."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from recserve.errors import Invalid
from recserve.recommender.catalogue import Catalogue
from recserve.recommender.events import Events
from recserve.recommender.ranking.scorer import Scored
from recserve.recommender.rules import paging, ranking
from recserve.recommender.segments.keywords import segment_names
from recserve.schemas import recommender as schemas
from recserve.service.live.records import item_number
from recserve.service.live.usage import Arm
from recserve.service.live.view import NO_EVENTS, View

Answer = dict[str, Any]

_ITEMS_PER_CHUNK = 2000
_NO_ITEMS = np.empty(0, np.int32)


class _Wording:
    """Items and the terms of their scores, as one request wants them."""

    def __init__(self, view: View, request: schemas.RecommenderRules) -> None:
        self.rules = ranking.Rules(view.catalogue, request)
        self._catalogue, names = view.catalogue, request.attributes or ()
        self._all = "*" in names
        self._names = {name: view.catalogue.attribute(name, "attributes") for name in names if name != "*"}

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


class _Lister:
    """Makes the lists of one request."""

    def __init__(self, view: View, request: schemas.RecommenderOptions, route: str) -> None:
        ranking.check_diversity(request.n, request.diversity)
        self._view, self._request, self._placement = view, request, request.placement or route
        self._wording = _Wording(view, request)
        self._paged = isinstance(request, schemas.RecommenderPage)
        cursor = request.cursor if isinstance(request, schemas.RecommenderPage) else None
        self._shown = paging.from_cursor(cursor, len(view.catalogue)) if cursor else _NO_ITEMS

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
        view, request = self._view, self._request
        disliked = _disliked(view, self._wording.rules, history) if disliked is None else disliked
        person = view.usage.person(user)
        arm = view.usage.arm(person, view.settings.holdout)
        held_out = arm is Arm.HOLDOUT
        scored = view.engine.popular(None) if held_out else score()
        scores = self._wording.rules.apply(scored.scores, history, seen, disliked, banned, self._shown)
        self._wording.rules.select(scored, scores, ranking.considered(request.n, request.diversity))
        best = ranking.best(scores, request.n, request.diversity, view.engine.likeness)
        answer: Answer = {
            "items": self._entries(scored, best, history),
            "source": source if scored.personal else "popular",
            "recommendation_id": view.usage.note(self._placement, arm, person, best.items),
            "holdout": held_out,
        }
        if self._paged:
            answer["next"] = paging.to_cursor(self._shown.tolist() + best.items.tolist()) if best.more else None
        return answer

    def for_anyone(self, user: str | None, scored: Scored, source: str, banned: np.ndarray = _NO_ITEMS) -> Answer:
        """The list is the same for every user, but for what they dislike."""
        disliked = _disliked(self._view, self._wording.rules, self._view.events_of(user))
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
                entry |= self._wording.attributes(item)
            if self._request.explain:
                entry["because"] = self._wording.because(scored, item, 0.0 if best.losses is None else best.losses[at])
        return entries


def _disliked(view: View, rules: ranking.Rules, history: Events | None) -> np.ndarray:
    return rules.unwanted(view.engine.disliked(history), history) if history else _NO_ITEMS


def recommend(view: View, request: schemas.RecommenderRecommend) -> Answer:
    return _Lister(view, request, "recommend").recommend(request.user, request.history, request.seen)


def recommend_batch(view: View, request: schemas.RecommenderBatch) -> Answer:
    lister = _Lister(view, request, "batch")

    def result(user: str) -> Answer:
        return {"user": user} | lister.recommend(user, None, request.seen)

    def everyone() -> Iterator[list[Answer]]:
        numbers, names = view.log.users(), view.log.names["user"].texts
        # A chunk keeps one of the query threads, so it is short.
        step = max(1, min(50, _ITEMS_PER_CHUNK // request.n))
        for first in range(0, len(numbers), step):
            users = [names[number] for number in numbers[first : first + step]]
            yield [result(user) for user in users if len(view.log.rows_of(user))]

    return {"results": everyone() if request.users is None else list(map(result, request.users))}


def similar(view: View, request: schemas.RecommenderSimilar) -> Answer:
    lister, item = _Lister(view, request, "similar"), item_number(view.catalogue, request.item)
    return lister.for_anyone(request.user, view.engine.similar(item), "item", np.array([item]))


def together(view: View, request: schemas.RecommenderTogether) -> Answer:
    basket, history = view.catalogue.known(list(dict.fromkeys(request.items))), view.events_of(request.user)

    def score() -> Scored:
        scored = view.engine.together(basket, history or None)
        # The blend for baskets may give popularity no say, and would then leave every item tied.
        return scored if scored.personal else view.engine.popular(None)

    return _Lister(view, request, "together").for_user(request.user, score, "basket", history, "include", basket)


def popular(view: View, request: schemas.RecommenderPopular) -> Answer:
    return _Lister(view, request, "popular").for_anyone(request.user, view.engine.popular(request.days), "popular")


def predict(view: View, request: schemas.RecommenderPredict) -> Answer:
    history = view.with_visit(view.events_of(request.user), request.history)
    items = view.catalogue.find(request.items)
    ratings = view.engine.ratings(history, items)
    if ratings is None:
        raise Invalid("The live version has learned no ratings. Post events with a `rating`, then fit.", "no_ratings")
    return {"items": request.items, "ratings": ratings, "known": (items >= 0) & (len(history) > 0)}


def why(view: View, request: schemas.RecommenderWhy) -> Answer:
    wording, item = _Wording(view, request), view.catalogue.get(request.item)
    item = item if item >= 0 else item_number(view.catalogue, request.item)
    history = view.with_visit(view.events_of(request.user), request.history)
    disliked = _disliked(view, wording.rules, history)
    if objection := wording.rules.objection(item, history, request.seen, disliked):
        return {"excluded": objection}
    held_out = view.usage.arm(view.usage.person(request.user), view.settings.holdout) is Arm.HOLDOUT
    scored = view.engine.popular(None) if held_out else view.engine.recommend(history, request.seen, defer=True)
    scores = wording.rules.apply(scored.scores, history, request.seen, disliked)
    # Terms are added in the order that a list adds them, so that both round alike.
    wording.rules.select(scored, scores, len(scores))
    variants = wording.rules.variants(np.array([item]))
    if (best := int(variants[scores[variants].argmax()])) != item:
        return {"excluded": "group", "variant": view.catalogue.ids[best]}
    return {"rank": ranking.rank_of(scores, item), "score": scores[item], "because": wording.because(scored, item)}


def _listable(catalogue: Catalogue, items: list[int]) -> list[str]:
    """The ids of those that may be shown, with only the first variant of each group."""
    ids, taken = [], set[int]()
    for item in items:
        if catalogue.available[item] and item not in taken:
            ids.append(catalogue.ids[item])
            if catalogue.groups:
                taken.update(catalogue.groups.with_variants(np.array([item])).tolist())
    return ids


def segments(view: View) -> Answer:
    catalogue = view.catalogue
    found = view.engine.segments()
    names = segment_names([segment["keywords"] for segment in found])
    return {
        "segments": [
            segment | {"items": _listable(catalogue, segment["items"]), "name": name}
            for segment, name in zip(found, names, strict=True)
        ]
    }
