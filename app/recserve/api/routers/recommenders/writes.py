"""The routes that make a recommender, add to its data and fit it."""

from asyncio import to_thread
from functools import partial
from typing import Annotated

from fastapi import Depends, Response

from recserve.api.auth.restrictions import own_events
from recserve.api.dependencies import EVENT_KEY, RawBody, ServiceDep
from recserve.api.fits import FitterDep
from recserve.api.openapi import example
from recserve.api.request.context import RequestContext
from recserve.api.response.encoding import json_response
from recserve.api.routers.recommenders import examples
from recserve.api.routers.recommenders.dependencies import (
    current_replica,
    new_router,
    replica_for_events,
)
from recserve.schemas.live import recommender_data as kept
from recserve.schemas.models import Job, check_name
from recserve.service.intake import Submission
from recserve.service.jobs.reading import read
from recserve.service.live.events.tables import read_events
from recserve.service.live.family import FAMILY, check_events
from recserve.service.live.items.tables import read_items
from recserve.service.live.replica import Replica
from recserve.service.recommender_put import put_recommender

router = new_router()

# Reading a table of events this short takes less time than handing it to a thread.
_INLINE_BYTES = 256 << 10


@router.put(
    "",
    dependencies=[Depends(check_name)],
    response_model=kept.RecommenderCard,
    responses={201: {"model": kept.RecommenderCard}, 202: {"model": Job}},
    openapi_extra=example(name="shop", **examples.SHOP),
)
async def put(
    service: ServiceDep,
    fitter: FitterDep,
    name: str,
    body: Annotated[Submission, Depends(RawBody(kept.RecommenderPut))],
) -> Response:
    """Make a recommender, or change its settings.

    It keeps its events, and the settings that are left out. With `data`, those events are added and a version is
    fitted and made live. Without, nothing is fitted; a new recommender answers as version 0, from popularity.
    A catalogue in `items` is stored before the fit. If either table is refused, nothing changes.
    """
    async with put_recommender(service, name, body, only_new=fitter.only_new) as result:
        if result.fit is None:
            return json_response(await to_thread(service.models.card, name), 201 if result.created else 200)
        return await fitter.run(FAMILY.name, result.fit, created=result.created, new_data=result.stored_events)


@router.post("/items", response_model=kept.RecommenderItemsWritten, openapi_extra=example(**examples.ITEMS))
async def add_items(
    context: RequestContext,
    replica: Annotated[Replica, Depends(current_replica)],
    body: Annotated[Submission, Depends(RawBody(kept.RecommenderItems))],
) -> Response:
    """Add items, or change their attributes.

    Fields that are left out stay as they are, and null clears one. An item with `hidden` is in no list.
    Rows that repeat an id are merged, so an order export serves as a catalogue.
    """
    limits = context.service.settings
    changes = await context.parse(read, body, kept.RecommenderItems, limits, read_items, replica.separators)
    return json_response(await context.change(context.service.recommenders.writer(replica.name).write_items, changes))


@router.post(
    "/events", dependencies=[EVENT_KEY], response_model=kept.RecommenderImport, openapi_extra=example(**examples.EVENTS)
)
async def add_events(
    context: RequestContext,
    replica: Annotated[Replica, Depends(replica_for_events)],
    body: Annotated[Submission, Depends(RawBody(kept.RecommenderEvents))],
) -> Response:
    """Add one event, or a file of millions.

    All are on disk when it answers, or none is. An event is a duplicate, and is left out, if its `event_id` is known;
    or, having none, if its user, item, event and given timestamp are, and not in another basket. Equal lines of one
    order all count, and match stored lines one for one. Stored events that are read with other roles are a 409.

    With a token, they are its user's events on items of the catalogue, and are dated on arrival.
    """
    notes: list[str] = []
    if user := context.caller.user:
        body, notes = own_events(
            body, user, (await current_replica(context)).snapshot.catalogue, context.service.settings
        )
    convert = partial(read_events, conventions=replica.conventions)
    work = partial(read, body, kept.RecommenderEvents, context.service.settings, convert, replica.snapshot.settings)
    upload = work() if body.is_json_within(_INLINE_BYTES) else await context.parse(work)
    upload.notes.extend(notes)
    return json_response(await context.service.recommenders.submit(replica.name, upload))


@router.post(
    "/fit", response_model=kept.RecommenderCard, responses={202: {"model": Job}}, openapi_extra=example(force=True)
)
async def fit(context: RequestContext, fitter: FitterDep, name: str, request: kept.RecommenderFit) -> Response:
    """Fit a version on all events and items.

    It goes live unless it scores worse than the live one on events that neither has seen; `promoted` says which.
    """
    check_events(name, len((await current_replica(context)).snapshot.log))
    submission = await to_thread(context.service.refits.explicit_fit, name, **request.model_dump())
    return await fitter.run(FAMILY.name, submission, created=False)
