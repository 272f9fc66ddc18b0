"""The routes about where lists are shown, and how they do there."""

from fastapi import Response

from recserve.api.dependencies import ServiceDep
from recserve.api.media import CSV
from recserve.api.openapi import ALSO_CSV, example
from recserve.api.request.context import RequestContext
from recserve.api.response.encoding import json_response
from recserve.api.response.tabular import csv_file
from recserve.api.routers.recommenders import report_layouts
from recserve.api.routers.recommenders.dependencies import current_replica, current_writer, new_router
from recserve.schemas.live import placements as schemas
from recserve.service.live.analytics.report import report
from recserve.service.live.placements import changes

router = new_router()

_HOME = {"n": 3, "filter": {"price": {"lt": 4}}, "variants": {"plain": {}, "varied": {"diversity": 0.5}}}


@router.put(
    "/placements/{placement}",
    response_model=schemas.RecommenderSavedPlacement,
    openapi_extra=example(placement="home", **_HOME),
)
async def put_placement(context: RequestContext, placement: str, request: schemas.RecommenderPlacementPut) -> Response:
    """Save the options of the lists that name this placement, in place of any saved before.

    With `variants`, users are divided between them, and the report compares them. Any change starts the count afresh.
    """
    saved = await context.change((await current_writer(context)).save_placement, placement, request)
    return json_response(changes.described(saved))


@router.get("/placements", response_model=schemas.RecommenderPlacements, responses=ALSO_CSV)
async def list_placements(context: RequestContext) -> Response:
    """The saved placements."""
    saved = (await current_replica(context)).snapshot.placements
    placements = [changes.described(saved[name]) for name in sorted(saved)]
    if context.prefers(CSV):
        return Response(csv_file(report_layouts.placements(placements)), media_type=CSV)
    return json_response({"placements": placements})


@router.get(
    "/placements/{placement}", response_model=schemas.RecommenderSavedPlacement, openapi_extra=example(placement="home")
)
async def get_placement(context: RequestContext, placement: str) -> Response:
    """A saved placement."""
    return json_response(changes.described(changes.find((await current_replica(context)).snapshot, placement)))


@router.delete("/placements/{placement}", status_code=204, openapi_extra=example(placement="home"))
async def delete_placement(context: RequestContext, placement: str) -> Response:
    """Delete a placement's options and experiments. Lists may still name it, and its totals stay in the report."""
    await context.change((await current_writer(context)).delete_placement, placement)
    return Response(status_code=204)


@router.get("/report", response_model=schemas.RecommenderReport, responses=ALSO_CSV)
async def get_report(context: RequestContext, service: ServiceDep, request: schemas.RecommenderReportQuery) -> Response:
    """For each placement, how often its lists are acted on and what they earn, and which variant does best."""
    counts = service.recommenders.counts
    await context.change(counts.flush_everywhere)
    replica = await current_replica(context)
    answer = await context.change(report, replica.snapshot, replica.credits, service.store.database, request)
    if context.prefers(CSV):
        layout = report_layouts.by_day if request.by else report_layouts.report
        return Response(csv_file(layout(answer["placements"])), media_type=CSV)
    return json_response(answer)
