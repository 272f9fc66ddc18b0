"""The routes about where lists are shown, and how they do there."""

from fastapi import Response

from recserve.api.dependencies import ServiceDep
from recserve.api.media import CSV
from recserve.api.openapi import ALSO_CSV
from recserve.api.request.context import RequestContext
from recserve.api.response.encoding import json_response
from recserve.api.routers.recommenders import layouts
from recserve.api.routers.recommenders.dependencies import current_replica, new_router
from recserve.schemas import recommender_data as kept
from recserve.service.live.analytics.report import report

router = new_router()


@router.get("/report", response_model=kept.RecommenderReport, responses=ALSO_CSV)
async def get_report(context: RequestContext, service: ServiceDep, request: kept.RecommenderReportQuery) -> Response:
    """For each placement, how often its lists are acted on, and their lift over the holdout's popular items."""
    replica = await current_replica(context)
    await context.change(service.recommenders.counts.flush_everywhere)
    placements = await context.change(report, replica.snapshot, service.store.database, request.days)
    if context.prefers(CSV):
        return layouts.report(placements)
    return json_response({"days": request.days, "placements": placements})
