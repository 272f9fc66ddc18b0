"""A page of several lists, in which no item or variant of it comes twice."""

from collections.abc import Callable, Mapping
from typing import Any

from recserve.schemas.live.rows import RecommenderRows, Row, SimilarRow
from recserve.service.live import lists
from recserve.service.live.lists.builder import Ranker
from recserve.service.live.lists.routes import compared_item
from recserve.service.live.lists.searching import search
from recserve.service.live.lists.subject import Subject
from recserve.service.live.placements.serving import Placed, place
from recserve.service.live.snapshot import Snapshot

_LISTS: dict[str, Callable[[Snapshot, Any], Mapping[str, Any]]] = {
    "recommend": lists.recommend,
    "similar": lists.similar,
    "together": lists.together,
    "popular": lists.popular,
    "search": search,
}


def placed_rows(snapshot: Snapshot, request: RecommenderRows) -> list[Placed[Row]]:
    """Each row with the page's user and history, and with the options of its placement."""
    placed = []
    for row in request.rows:
        shared = {name: getattr(request, name) for name in ("user", "history") if getattr(row, name, ()) is None}
        row = row.model_copy(update=shared)
        placed.append(place(snapshot.at(row), row, row.user))
    return placed


def page(rows: list[Placed[Row]]) -> dict[str, Any]:
    """An item goes to the first row that pins it, or else to the first that lists it."""
    pins = [_checked_pins(row.snapshot, row.request) for row in rows]
    answers, listed = [], list[str]()
    for at, (snapshot, request, labels) in enumerate(rows):
        kept_for_later = _with_variants(snapshot, [id for later in pins[at + 1 :] for id in later]) - set(pins[at])
        exclude = [*(request.exclude or ()), *_with_variants(snapshot, listed), *kept_for_later]
        answers.append({**_LISTS[request.list](snapshot, request.model_copy(update={"exclude": exclude})), **labels})
        listed += [entry["item"] for entry in answers[-1]["items"]]
    return {"rows": answers}


def _checked_pins(snapshot: Snapshot, row: Row) -> list[str]:
    """The items that a row pins and may show. It refuses an invalid row before any row is counted as served."""
    ranker = Ranker(snapshot, row)
    if isinstance(row, SimilarRow):
        compared_item(snapshot, row.item)
    if not (ranker.options and ranker.options.pins):
        return []
    history, seen = snapshot.events_of(row.user), getattr(row, "seen", "include")
    allowed = ranker.allowed(Subject(row.user, snapshot.engine.popular, row.list, history, seen))
    return [
        snapshot.catalogue.ids[item] for position, item in ranker.options.pins if position <= row.n and allowed[item]
    ]


def _with_variants(snapshot: Snapshot, ids: list[str]) -> set[str]:
    catalogue = snapshot.catalogue
    if not (ids and catalogue.groups):
        return set(ids)
    return {catalogue.ids[item] for item in catalogue.groups.with_variants(catalogue.known(ids)).tolist()}
