"""The routes that read, merge and delete the stored events, items and users."""

from fastapi import Response

from recserve.api.dependencies import READ_KEY
from recserve.api.openapi import ALSO_CSV, example
from recserve.api.request.context import RequestContext
from recserve.api.response.encoding import json_response
from recserve.api.response.tabular import listed
from recserve.api.routers.recommenders import examples, layouts
from recserve.api.routers.recommenders.dependencies import (
    DataQuery,
    ModelQuery,
    current_writer,
    new_router,
    wait_for_search_index,
)
from recserve.errors import Invalid
from recserve.schemas.live import recommender_data as kept
from recserve.service.live.queries import lookups

router = new_router()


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
async def catalogue(query: DataQuery, request: kept.RecommenderItemPaging) -> Response:
    """A page of the items, as rows that can be posted again."""
    if request.query:
        await wait_for_search_index(query)
    items = query.model.catalogue
    size = min(request.limit, len(items if request.items is None else request.items)) * (2 + len(items.names))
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
    return json_response(await context.change((await current_writer(context)).merge, request.from_, request.into))


@router.delete("/events", response_model=kept.RecommenderDeleted, openapi_extra=example(item="honey"))
async def delete_events(context: RequestContext, request: kept.RecommenderSelection) -> Response:
    """Delete the events of a user, of an item or of an import. Given several, it deletes those that match all."""
    if not request.model_dump(exclude_none=True):
        raise Invalid("Say which events to delete, with `user`, `item` or `import_id`.", "invalid_field")
    return json_response(await context.change((await current_writer(context)).delete_events, request))


@router.delete("/items", status_code=204, openapi_extra=example(item="honey"))
async def delete_item(context: RequestContext, request: kept.RecommenderItemQuery) -> Response:
    """Take an item out of every list and delete its attributes. Its events stay."""
    await context.change((await current_writer(context)).delete_item, request.item)
    return Response(status_code=204)


@router.delete("/users", status_code=204, openapi_extra=example(user="eve"))
async def erase_user(context: RequestContext, request: kept.RecommenderUserQuery) -> Response:
    """Erase a user from every answer and every stored file."""
    await context.change((await current_writer(context)).erase, [request.user])
    return Response(status_code=204)


@router.post("/users/erase", status_code=204, openapi_extra=example(users=["eve", "mallory"]))
async def erase_users(context: RequestContext, request: kept.RecommenderErasure) -> Response:
    """Erase up to 1,000 users at once, all or none. It takes far less time than erasing each."""
    await context.change((await current_writer(context)).erase, request.users)
    return Response(status_code=204)
