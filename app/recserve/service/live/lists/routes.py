"""The answer of each route that lists items."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from recserve.errors import Invalid
from recserve.recommender.ranking.scorer import Scorer
from recserve.recommender.segments.keywords import segment_names
from recserve.recommender.state.catalogue import Catalogue
from recserve.schemas.live import recommender as schemas
from recserve.service.live.lists.builder import ListAnswer, ListBuilder
from recserve.service.live.lists.subject import Subject, visitor
from recserve.service.live.placements.serving import every_request, place
from recserve.service.live.queries.lookups import item_number, unknown_item
from recserve.service.live.snapshot import Snapshot

_ITEMS_PER_CHUNK = 2000


def recommend(snapshot: Snapshot, request: schemas.RecommenderRecommend) -> ListAnswer:
    builder = ListBuilder(snapshot, request, "recommend")
    return builder.build(visitor(snapshot, request.user, request.history, request.seen))


def recommend_batch(
    snapshot: Snapshot, request: schemas.RecommenderBatch, latest: Callable[[], Snapshot]
) -> dict[str, Any]:
    """Everyone's lists take long, so each chunk asks the `latest` snapshot who has been erased meanwhile."""
    # Made beforehand, so that a bad option is refused before anything is streamed.
    everyones = every_request(snapshot, request)
    builders = {each.request.variant: ListBuilder(each.snapshot, each.request, "batch") for each in everyones}

    def result(user: str) -> Mapping[str, object]:
        own, placed, labels = place(snapshot, request, user)
        return {"user": user, **builders[placed.variant].build(visitor(own, user, None, placed.seen)), **labels}

    def everyone() -> Iterator[list[Mapping[str, object]]]:
        numbers, names = snapshot.log.users(), snapshot.log.texts["user"]
        # A chunk keeps one of the query threads, so it is short.
        step = max(1, min(50, _ITEMS_PER_CHUNK // max(each.request.n for each in everyones)))
        for first in range(0, len(numbers), step):
            users, log = names.take(numbers[first : first + step]), latest().log
            yield [result(user) for user in users if len(log.rows_of(user))]

    return {"results": everyone() if request.users is None else list(map(result, request.users))}


def compared_item(snapshot: Snapshot, id: str) -> int:
    """The number of the item that `similar` is asked about. To a token, a hidden one is unknown."""
    if snapshot.conceals(item := item_number(snapshot.catalogue, id)):
        raise unknown_item(id)
    return item


def similar(snapshot: Snapshot, request: schemas.RecommenderSimilar) -> ListAnswer:
    builder, item = ListBuilder(snapshot, request, "similar"), compared_item(snapshot, request.item)
    history, banned = snapshot.events_of(request.user), np.array([item])
    scorer = partial(snapshot.engine.similar, item)
    return builder.build(Subject(request.user, scorer, "item", history, banned=banned, is_personal=False))


def together(snapshot: Snapshot, request: schemas.RecommenderTogether) -> ListAnswer:
    found = snapshot.find_items(list(dict.fromkeys(request.items)))
    cart, history = found[found >= 0], snapshot.events_of(request.user)

    def scorer() -> Scorer:
        blend = snapshot.engine.together(cart, history)
        # The blend for carts may give popularity no weight, and would then leave every item tied.
        return blend if blend.personal else snapshot.engine.popular()

    builder = ListBuilder(snapshot, request, "together")
    return builder.build(Subject(request.user, scorer, "basket", history, banned=cart))


def popular(snapshot: Snapshot, request: schemas.RecommenderPopular) -> ListAnswer:
    builder, scorer = ListBuilder(snapshot, request, "popular"), partial(snapshot.engine.popular, request.days)
    return builder.build(Subject(request.user, scorer, "popular", snapshot.events_of(request.user), is_personal=False))


def predict(snapshot: Snapshot, request: schemas.RecommenderPredict) -> dict[str, Any]:
    history = snapshot.with_visit(snapshot.events_of(request.user), request.history)
    items = snapshot.catalogue.find(request.items)
    ratings = snapshot.engine.ratings(history, items)
    if ratings is None:
        raise Invalid("The live version has learned no ratings. Post events with a `rating`, then fit.", "no_ratings")
    return {"items": request.items, "ratings": ratings, "known": (items >= 0) & (len(history) > 0)}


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
