"""Looking up what a recommender keeps: events, items and users."""

from typing import Any

import numpy as np

from recserve.data.messages import quoted
from recserve.errors import NotFound
from recserve.recommender.catalogue import Catalogue, Status
from recserve.schemas import recommender_data as schemas
from recserve.service.live.event_tables import import_number, write_events
from recserve.service.live.usage import Arm
from recserve.service.live.view import View

Answer = dict[str, Any]

_SCANNED_AT_ONCE = 1 << 16


def item_number(catalogue: Catalogue, id: str) -> int:
    number = catalogue.get(id)
    if number < 0 or catalogue.status[number] >= Status.DELETED:
        raise NotFound(f"There is no item {quoted(id)}. Post it to /items, or an event for it.", "unknown_item")
    return number


def select_rows(view: View, selection: schemas.RecommenderSelection, first: int = 0, most: int = 2**62) -> np.ndarray:
    """The rows of the selected events from row `first` on: all of them, or at least `most`."""
    wanted = {}
    if selection.item is not None:
        wanted["item"] = view.catalogue.get(selection.item)
    if selection.import_id is not None:
        wanted["import_id"] = import_number(selection.import_id)

    def matching(records: np.ndarray) -> np.ndarray:
        return np.logical_and.reduce([np.ones(len(records), bool), *(records[k] == v for k, v in wanted.items())])

    if selection.user is not None:
        rows = view.log.rows_of(selection.user)
        return rows[(rows >= first) & matching(view.log.take(rows))]
    records, found = view.log.records, [np.empty(0, np.int64)]
    for start in range(first, len(records), _SCANNED_AT_ONCE):
        found.append(start + np.flatnonzero(matching(records[start : start + _SCANNED_AT_ONCE])))
        if (most := most - len(found[-1])) <= 0:
            break
    return np.concatenate(found)


def events(view: View, request: schemas.RecommenderEventQuery) -> Answer:
    first = view.log.row_at(request.cursor)
    records = view.log.take(select_rows(view, request, first, request.limit + 1)[: request.limit + 1])
    return {
        "events": write_events(view.log.block(records[: request.limit], view.catalogue.ids)),
        "next": str(records["position"][-1]) if len(records) > request.limit else None,
    }


def item(view: View, request: schemas.RecommenderItemQuery) -> Answer:
    id, attributes, status = view.catalogue[item_number(view.catalogue, request.item)]
    return {"item": id, "attributes": attributes, "hidden": status == Status.HIDDEN}


def items(view: View, request: schemas.RecommenderPaging) -> Answer:
    """A deleted item comes as a hidden one: were it left out, loading its events would bring it back."""
    kept = view.catalogue.status[request.cursor :] <= Status.DELETED.value
    numbers = (request.cursor + np.flatnonzero(kept)[: request.limit + 1]).tolist()
    rows = [
        {"item": id}
        | {name: attributes.get(name) for name in view.catalogue.names}
        | attributes
        | {"hidden": status >= Status.HIDDEN}
        for id, attributes, status in map(view.catalogue.__getitem__, numbers[: request.limit])
    ]
    following = str(numbers[-1]) if len(numbers) > request.limit else None
    return {"items": rows, "schema": view.catalogue.schema.roles, "next": following}


def user(view: View, request: schemas.RecommenderUserQuery) -> Answer:
    history = view.events_of(request.user)
    if not len(history):
        raise NotFound("This user has no events.", "unknown_user")
    held_out = view.usage.arm(view.usage.person(request.user), view.settings.holdout) == Arm.HOLDOUT
    return {"user": request.user, "events": len(history), "segment": view.engine.segment(history), "holdout": held_out}
