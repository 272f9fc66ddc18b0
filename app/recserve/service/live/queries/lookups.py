"""Looking up what a recommender keeps: events, items and users."""

from typing import Any, TypedDict

import numpy as np

from recserve.data.messages import quoted
from recserve.errors import NotFound
from recserve.recommender.state.catalogue import Attributes, Catalogue, Status
from recserve.schemas.base import Role
from recserve.schemas.live import recommender_data as schemas
from recserve.service.live.analytics.impressions import Arm
from recserve.service.live.events.log import NO_ROWS
from recserve.service.live.events.tables import import_number, write_events
from recserve.service.live.snapshot import Snapshot


class EventPage(TypedDict):
    """The answer of `GET /events`."""

    events: list[dict[str, Any]]
    next: str | None


class ItemPage(TypedDict):
    """The answer of `GET /catalogue`."""

    items: list[Attributes]
    schema: dict[str, Role]
    next: str | None


class ItemAnswer(TypedDict):
    """The answer of `GET /items`."""

    item: str
    attributes: Attributes
    hidden: bool


class UserAnswer(TypedDict):
    """The answer of `GET /users`."""

    user: str
    events: int
    segment: int | None
    holdout: bool


def item_number(catalogue: Catalogue, id: str) -> int:
    number = catalogue.get(id)
    if number < 0 or catalogue.status[number] >= Status.DELETED:
        raise unknown_item(id)
    return number


def unknown_item(id: str) -> NotFound:
    return NotFound(f"There is no item {quoted(id)}. Add it with POST /items or with an event.", "unknown_item")


def select_rows(
    snapshot: Snapshot, selection: schemas.RecommenderSelection, first: int = 0, most: int = 2**62
) -> np.ndarray:
    """The rows of the selected events from row `first` on: all of them, or at least `most`."""
    wanted = {}
    if selection.item is not None:
        wanted["item"] = snapshot.catalogue.get(selection.item)
    if selection.import_id is not None:
        wanted["import_id"] = import_number(selection.import_id)

    def matching(rows: np.ndarray) -> np.ndarray:
        for field, value in wanted.items():
            rows = rows[snapshot.log.column(field, rows) == value]
        return rows

    if selection.user is not None:
        rows = snapshot.log.rows_of(selection.user)
        return matching(rows[rows >= first])
    found = [NO_ROWS]
    for rows in snapshot.log.scan(first):
        found.append(matching(rows))
        if (most := most - len(found[-1])) <= 0:
            break
    return np.concatenate(found)


def events(snapshot: Snapshot, request: schemas.RecommenderEventQuery) -> EventPage:
    first = snapshot.log.row_at(request.cursor)
    records = snapshot.log.take(select_rows(snapshot, request, first, request.limit + 1)[: request.limit + 1])
    return {
        "events": write_events(snapshot.log.block(records[: request.limit], snapshot.catalogue.ids)),
        "next": str(records["position"][-1]) if len(records) > request.limit else None,
    }


def item(snapshot: Snapshot, request: schemas.RecommenderItemQuery) -> ItemAnswer:
    number = item_number(snapshot.catalogue, request.item)
    id, _, status = snapshot.catalogue[number]
    return {"item": id, "attributes": snapshot.attributes_of(number), "hidden": status == Status.HIDDEN}


def _selected_items(snapshot: Snapshot, request: schemas.RecommenderItemPaging) -> np.ndarray:
    """bool[items]."""
    catalogue, status = snapshot.catalogue, snapshot.catalogue.status
    if request.hidden is None:
        mask = status <= Status.DELETED.value
    else:
        mask = status == Status.HIDDEN.value if request.hidden else status < Status.HIDDEN.value
    if request.items is not None:
        mask &= np.bincount(catalogue.known(request.items), minlength=len(mask)) > 0
    if request.query and request.query.strip():
        matches = snapshot.search_index.match(catalogue, request.query, mask)
        mask &= np.bincount(matches.items[matches.complete], minlength=len(mask)) > 0
    return mask


def items(snapshot: Snapshot, request: schemas.RecommenderItemPaging) -> ItemPage:
    """A deleted item comes as a hidden one: were it left out, loading its events would bring it back."""
    kept = _selected_items(snapshot, request)[request.cursor :]
    numbers = (request.cursor + np.flatnonzero(kept)[: request.limit + 1]).tolist()
    rows = [
        {"item": id}
        | {name: attributes.get(name) for name in snapshot.catalogue.names}
        | attributes
        | {"hidden": status >= Status.HIDDEN}
        for id, attributes, status in map(snapshot.catalogue.__getitem__, numbers[: request.limit])
    ]
    following = str(numbers[-1]) if len(numbers) > request.limit else None
    return {"items": rows, "schema": snapshot.catalogue.schema.roles, "next": following}


def user(snapshot: Snapshot, request: schemas.RecommenderUserQuery) -> UserAnswer:
    history = snapshot.events_of(request.user)
    if not len(history):
        raise NotFound("This user has no events.", "unknown_user")
    held_out = (
        snapshot.impressions.arm(snapshot.impressions.user_hash(request.user), snapshot.settings.holdout) == Arm.HOLDOUT
    )
    return {
        "user": request.user,
        "events": len(history),
        "segment": snapshot.engine.segment(history),
        "holdout": held_out,
    }
