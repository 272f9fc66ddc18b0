"""What the recommender's routes share: the router's settings, and how a request gets its snapshot or writer."""

from dataclasses import replace
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends

from recserve.api.auth.callers import Access
from recserve.api.auth.restrictions import check_attributes
from recserve.api.openapi import prefixed
from recserve.api.queries import Query
from recserve.api.request.context import INLINE_BYTES, RequestContext
from recserve.api.route import Route
from recserve.service.live.replica import Replica
from recserve.service.live.snapshot import Snapshot
from recserve.service.live.writer import Writer

TAG = {
    "name": "Recommender",
    "description": "Keeps events and items, and answers with lists that follow the last click.",
}


def new_router() -> APIRouter:
    return APIRouter(
        prefix="/v1/recommenders/{name}",
        tags=[TAG["name"]],
        route_class=Route,
        generate_unique_id_function=prefixed("recommender_"),
    )


async def current_replica(context: RequestContext) -> Replica:
    name, recommenders = context.name, context.service.recommenders
    return recommenders.peek(name) or await context.look_up(recommenders.get, name)


async def replica_for_events(context: RequestContext) -> Replica:
    return context.service.recommenders.peek(context.name, to_write=True) or await current_replica(context)


async def current_writer(context: RequestContext) -> Writer:
    return context.service.recommenders.writer((await current_replica(context)).name)


async def wait_for_search_index(query: Query[Snapshot]) -> None:
    """A large recommender opens before its items are indexed. Waiting here takes no thread from other routes."""
    if backlog := query.model.search_index.backlog:
        await query.context.change(backlog.merge)


async def _query(context: RequestContext, *, needs_model: bool) -> Query[Snapshot]:
    """A query of the current snapshot, which has the write that the request's `revision` names.

    Without an API key, the request may name no private attribute, and the snapshot withholds them.
    """
    # A body may be slow to arrive, so the snapshot is taken after it.
    submission = await context.submission()
    replica = await current_replica(context)
    if needs_model and replica.damage:
        raise replica.damage.with_traceback(None)
    request = await context.validated()
    if request.revision is not None and request.revision > replica.snapshot.revision:
        # Another replica's notification of the write may still be on its way.
        replica = await context.look_up(partial(context.service.recommenders.get, context.name, strict=True))
    query: Query[Snapshot] = Query(context, replica.live)
    snapshot, caller = query.model.at(request), context.caller
    withheld = frozenset() if Access.ADMIN in caller.levels else snapshot.catalogue.schema.private
    if withheld:
        check = partial(check_attributes, request, snapshot.catalogue)
        check() if submission.size <= INLINE_BYTES else await context.compute(check)
    if withheld or caller.user:
        query.model = replace(snapshot, withheld=withheld, is_for_token=caller.user is not None)
    return query


async def _model_query(context: RequestContext) -> Query[Snapshot]:
    return await _query(context, needs_model=True)


async def _data_query(context: RequestContext) -> Query[Snapshot]:
    """Events and items can be read even if the live version's file is damaged."""
    return await _query(context, needs_model=False)


ModelQuery = Annotated[Query[Snapshot], Depends(_model_query)]
DataQuery = Annotated[Query[Snapshot], Depends(_data_query)]
