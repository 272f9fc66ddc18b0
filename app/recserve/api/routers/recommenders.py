"""The live recommender's routes. They stand in the order in which their examples run."""

from asyncio import to_thread
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response

from recserve.api.dependencies import EVENT_KEY, READ_KEY, RawBody, ServiceDep
from recserve.api.fits import FitterDep
from recserve.api.media import CSV
from recserve.api.openapi import ALSO_CSV, example, prefixed
from recserve.api.queries import Query
from recserve.api.request.context import RequestContext
from recserve.api.response.encoding import json_response
from recserve.api.response.tabular import aligned, listed
from recserve.api.route import Route
from recserve.api.routers import recommenders_examples as examples
from recserve.api.routers import recommenders_layouts as layouts
from recserve.errors import Invalid
from recserve.schemas import recommender as asks
from recserve.schemas import recommender_data as kept
from recserve.schemas.models import Job, check_name
from recserve.service.intake import Submission
from recserve.service.jobs.reading import read
from recserve.service.live import lists, lookups
from recserve.service.live.analytics.report import report
from recserve.service.live.events.tables import read_events
from recserve.service.live.family import FAMILY, check_events
from recserve.service.live.items.tables import read_items
from recserve.service.live.replica import Replica
from recserve.service.live.snapshot import Snapshot
from recserve.service.live.writer import Writer
from recserve.service.recommender_put import put_recommender

TAG = {
    "name": "Recommender",
    "description": "Keeps events and items, and answers with lists that follow the last click.",
}
router = APIRouter(
    prefix="/v1/recommenders/{name}",
    tags=[TAG["name"]],
    route_class=Route,
    generate_unique_id_function=prefixed("recommender_"),
)

# Reading a table of events this short takes less time than handing it to a thread.
_INLINE_BYTES = 256 << 10


async def _replica(context: RequestContext) -> Replica:
    name, recommenders = context.name, context.service.recommenders
    return recommenders.peek(name) or await context.look_up(recommenders.get, name)


async def _replica_for_events(context: RequestContext) -> Replica:
    return context.service.recommenders.peek(context.name, to_write=True) or await _replica(context)


async def _writer(context: RequestContext) -> Writer:
    return context.service.recommenders.writer((await _replica(context)).name)


async def _query(context: RequestContext, *, needs_model: bool) -> Query[Snapshot]:
    """A query of the current snapshot, which has the write that the request's `revision` names."""
    # A body may be slow to arrive, so the snapshot is taken after it.
    await context.submission()
    replica = await _replica(context)
    if needs_model and replica.damage:
        raise replica.damage.with_traceback(None)
    request = await context.validated()
    if request.revision is not None and request.revision > replica.snapshot.revision:
        # Another replica's notification of the write may still be on its way.
        replica = await context.look_up(partial(context.service.recommenders.get, context.name, strict=True))
    query: Query[Snapshot] = Query(context, replica.live)
    query.model.at(request)
    return query


async def _model_query(context: RequestContext) -> Query[Snapshot]:
    return await _query(context, needs_model=True)


async def _data_query(context: RequestContext) -> Query[Snapshot]:
    """Events and items can be read even if the live version's file is damaged."""
    return await _query(context, needs_model=False)


ModelQuery = Annotated[Query[Snapshot], Depends(_model_query)]
DataQuery = Annotated[Query[Snapshot], Depends(_data_query)]


def _size(snapshot: Snapshot, request: asks.RecommenderOptions) -> int:
    """The number of values in one list."""
    names = request.attributes or ()
    each = (1 + (len(snapshot.catalogue.names) if "*" in names else len(set(names)))) * (10 if request.explain else 1)
    return min(request.n, len(snapshot.catalogue)) * each


async def _one_list(
    query: Query[Snapshot], request: asks.RecommenderOptions, make: Callable[[Snapshot, Any], Mapping[str, Any]]
) -> Response:
    size = _size(query.model, request)
    return await query.answer(request, lambda: make(query.model, request), layout=layouts.one_list, size=size)


_LIST: dict[str, Any] = {"methods": ["GET", "POST"], "response_model": asks.RecommenderList, "responses": ALSO_CSV}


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
    """
    async with put_recommender(service, name, body) as result:
        if result.fit is None:
            return json_response(await to_thread(service.models.card, name), 201 if result.created else 200)
        return await fitter.run(FAMILY.name, result.fit, created=result.created, new_data=result.stored_events)


@router.post("/items", response_model=kept.RecommenderItemsWritten, openapi_extra=example(**examples.ITEMS))
async def add_items(
    context: RequestContext,
    replica: Annotated[Replica, Depends(_replica)],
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
    replica: Annotated[Replica, Depends(_replica_for_events)],
    body: Annotated[Submission, Depends(RawBody(kept.RecommenderEvents))],
) -> Response:
    """Add one event, or a file of millions.

    All are on disk when it answers, or none is. An event is a duplicate, and is left out, if its `event_id` is known;
    or, having none, if its user, item, event and given timestamp are, and not in another basket. Equal lines of one
    order all count, and match stored lines one for one. Stored events that are read with other roles are a 409.
    """
    convert = partial(read_events, conventions=replica.conventions)
    work = partial(read, body, kept.RecommenderEvents, context.service.settings, convert, replica.snapshot.settings)
    upload = work() if body.is_json_within(_INLINE_BYTES) else await context.parse(work)
    return json_response(await context.service.recommenders.submit(replica.name, upload))


@router.post(
    "/fit", response_model=kept.RecommenderCard, responses={202: {"model": Job}}, openapi_extra=example(force=True)
)
async def fit(context: RequestContext, fitter: FitterDep, name: str, request: kept.RecommenderFit) -> Response:
    """Fit a version on all events and items.

    It goes live unless it scores worse than the live one on events that neither has seen; `promoted` says which.
    """
    check_events(name, len((await _replica(context)).snapshot.log))
    submission = await to_thread(context.service.refits.explicit_fit, name, **request.model_dump())
    return await fitter.run(FAMILY.name, submission, created=False)


@router.api_route("/recommend", dependencies=[READ_KEY], openapi_extra=example(**examples.HOME), **_LIST)
async def recommend(query: ModelQuery, request: asks.RecommenderRecommend) -> Response:
    """The best items for a user, for a visit, or for both together."""
    return await _one_list(query, request, lists.recommend)


@router.post(
    "/recommend/batch",
    dependencies=[READ_KEY],
    response_model=asks.RecommenderLists,
    responses=ALSO_CSV,
    openapi_extra=example(users=["ann", "bob"], n=2),
)
async def recommend_batch(
    query: ModelQuery, service: ServiceDep, name: str, request: asks.RecommenderBatch
) -> Response:
    """The best items for each of many users.

    Without `users`, everyone's are streamed, which takes an API key.
    """
    return await query.answer(
        request,
        lambda: lists.recommend_batch(query.model, request, partial(service.recommenders.latest, name)),
        layout=layouts.many_lists(query.model, request),
        size=len(request.users or ()) * _size(query.model, request),
    )


@router.api_route("/similar", dependencies=[READ_KEY], openapi_extra=example(item="penne"), **_LIST)
async def similar(query: ModelQuery, request: asks.RecommenderSimilar) -> Response:
    """Alternatives to an item."""
    return await _one_list(query, request, lists.similar)


@router.api_route("/together", dependencies=[READ_KEY], openapi_extra=example(**examples.CART), **_LIST)
async def together(query: ModelQuery, request: asks.RecommenderTogether) -> Response:
    """What completes a basket."""
    return await _one_list(query, request, lists.together)


@router.api_route("/popular", dependencies=[READ_KEY], openapi_extra=example(days=7), **_LIST)
async def popular(query: ModelQuery, request: asks.RecommenderPopular) -> Response:
    """What is popular, overall or in the last days."""
    return await _one_list(query, request, lists.popular)


@router.post(
    "/predict",
    dependencies=[READ_KEY],
    response_model=asks.RecommenderRatings,
    responses=ALSO_CSV,
    openapi_extra=example(user="ann", items=["pesto", "coffee"]),
)
async def predict(query: ModelQuery, request: asks.RecommenderPredict) -> Response:
    """Predict the ratings that a user would give, where events carry ratings."""
    layout = aligned(item="items", rating="ratings", known="known")
    return await query.answer(request, lambda: lists.predict(query.model, request), layout=layout)


@router.post(
    "/why", dependencies=[READ_KEY], response_model=asks.RecommenderAccount, openapi_extra=example(**examples.WHY)
)
async def why(query: ModelQuery, request: asks.RecommenderWhy) -> Response:
    """Where an item stands in a user's list and why, or which rule keeps it out."""
    return await query.answer(request, lambda: lists.why(query.model, request))


@router.get("/segments", response_model=asks.RecommenderSegments, responses=ALSO_CSV)
async def segments(query: ModelQuery, request: asks.RecommenderQuery) -> Response:
    """Groups of users with like tastes, named by the words of their items."""
    layout = listed("segments", *asks.RecommenderSegment.model_fields)
    return await query.answer(request, lambda: lists.segments(query.model), layout=layout)


@router.get("/report", response_model=kept.RecommenderReport, responses=ALSO_CSV)
async def get_report(context: RequestContext, service: ServiceDep, request: kept.RecommenderReportQuery) -> Response:
    """For each placement, how often its lists are acted on, and their lift over the holdout's popular items."""
    replica = await _replica(context)
    await context.change(service.recommenders.counts.flush_everywhere)
    placements = await context.change(report, replica.snapshot, service.store.database, request.days)
    if context.prefers(CSV):
        return layouts.report(placements)
    return json_response({"days": request.days, "placements": placements})


@router.get("/events", response_model=kept.RecommenderEventPage, responses=ALSO_CSV, openapi_extra=example(user="ann"))
async def events(query: DataQuery, request: kept.RecommenderEventQuery) -> Response:
    """A page of the event log, oldest first, as rows that can be posted again."""
    fields = kept.RecommenderEvent.model_fields
    return await query.answer(
        request,
        lambda: lookups.events(query.model, request),
        layout=listed("events", *fields),
        size=min(request.limit, len(query.model.log)) * len(fields),
    )


@router.get("/catalogue", response_model=kept.RecommenderItemPage, responses=ALSO_CSV)
async def catalogue(query: DataQuery, request: kept.RecommenderPaging) -> Response:
    """A page of the items, as rows that can be posted again."""
    items = query.model.catalogue
    size = min(request.limit, len(items)) * (2 + len(items.names))
    return await query.answer(request, lambda: lookups.items(query.model, request), layout=layouts.items, size=size)


@router.get("/items", dependencies=[READ_KEY], response_model=kept.RecommenderItem, openapi_extra=example(item="penne"))
async def get_item(query: DataQuery, request: kept.RecommenderItemQuery) -> Response:
    """An item's attributes."""
    return await query.answer(request, lambda: lookups.item(query.model, request))


@router.get("/users", response_model=kept.RecommenderUser, openapi_extra=example(user="ann"))
async def get_user(query: ModelQuery, request: kept.RecommenderUserQuery) -> Response:
    """How many events a user has, and their segment."""
    return await query.answer(request, lambda: lookups.user(query.model, request))


@router.post("/users/merge", response_model=kept.RecommenderMerged, openapi_extra=example(**examples.MERGE))
async def merge_users(context: RequestContext, request: kept.RecommenderMerge) -> Response:
    """Give a visitor's events to the account that they logged in to."""
    return json_response(await context.change((await _writer(context)).merge, request.from_, request.into))


@router.delete("/events", response_model=kept.RecommenderDeleted, openapi_extra=example(item="honey"))
async def delete_events(context: RequestContext, request: kept.RecommenderSelection) -> Response:
    """Delete the events of a user, of an item or of an import. Given several, it deletes those that match all."""
    if not request.model_dump(exclude_none=True):
        raise Invalid("Say which events to delete, with `user`, `item` or `import_id`.", "invalid_field")
    return json_response(await context.change((await _writer(context)).delete_events, request))


@router.delete("/items", status_code=204, openapi_extra=example(item="honey"))
async def delete_item(context: RequestContext, request: kept.RecommenderItemQuery) -> Response:
    """Take an item out of every list and delete its attributes. Its events stay."""
    await context.change((await _writer(context)).delete_item, request.item)
    return Response(status_code=204)


@router.delete("/users", status_code=204, openapi_extra=example(user="eve"))
async def erase_user(context: RequestContext, request: kept.RecommenderUserQuery) -> Response:
    """Erase a user from every answer and every stored file."""
    selection = kept.RecommenderSelection(user=request.user)
    await context.change((await _writer(context)).delete_events, selection, erase=True)
    return Response(status_code=204)
