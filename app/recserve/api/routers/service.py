"""Routes that are about no one model."""

from typing import Annotated

from fastapi import APIRouter, Depends, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from recserve.api.auth.callers import Access
from recserve.api.dependencies import API_KEY, METRICS_KEY, NO_KEY, RawBody, ServiceDep
from recserve.api.openapi import answers, example, prefixed
from recserve.api.request.context import RequestContext
from recserve.api.response.encoding import json_response
from recserve.api.route import Route
from recserve.data.inspection import inspect
from recserve.errors import Unavailable
from recserve.schemas.credentials import ErasedUser, UserErasure
from recserve.schemas.models import Status
from recserve.schemas.tables import InspectTable, TableReport
from recserve.service.erasure import erase_everywhere
from recserve.service.intake import Submission

TAG = {
    "name": "Service",
    "description": "Probes, metrics, a look at how a table is read, and erasure from every model.",
}
router = APIRouter(tags=[TAG["name"]], route_class=Route, generate_unique_id_function=prefixed(""))


@router.get("/health", dependencies=[NO_KEY], response_model=Status)
async def health() -> Response:
    """Answer 200 while the process is alive."""
    return json_response({"status": "ok"})


@router.get("/ready", dependencies=[NO_KEY], response_model=Status)
async def ready(service: ServiceDep) -> Response:
    """Answer 200 once the database is open and the kernels are warm, and 503 until then."""
    if not service.ready:
        raise Unavailable("The server is still loading its kernels, or is stopping.", "not_ready")
    return json_response({"status": "ready"})


@router.get("/metrics", dependencies=[METRICS_KEY], response_class=Response, responses=answers("text/plain"))
async def metrics(context: RequestContext) -> Response:
    """Get Prometheus metrics."""
    text = await context.look_up(context.app.state.metrics.render, Access.ADMIN in context.caller.levels)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.post(
    "/v1/tables/inspect",
    dependencies=[API_KEY],
    response_model=TableReport,
    openapi_extra=example(data=[{"Customer ID": "007", "sku": "tea", "stars": 4, "date": "2026-03-31"}]),
)
async def inspect_table(
    context: RequestContext, service: ServiceDep, body: Annotated[Submission, Depends(RawBody(InspectTable))]
) -> Response:
    """Show how a table is read: its columns, their types and their roles.

    Nothing is stored.
    """

    def report() -> Response:
        request = body.request(InspectTable, service.settings)
        table = body.table(request, service.settings)
        assert table is not None
        return json_response(inspect(table, request))

    return await context.compute(report)


@router.delete("/v1/users", dependencies=[API_KEY], response_model=ErasedUser, openapi_extra=example(user="eve"))
async def erase_user_everywhere(context: RequestContext, service: ServiceDep, request: UserErasure) -> Response:
    """Erase a user from every recommender that the key can see.

    A model of another family cannot change once it is fitted, so the answer names those that hold the id.
    """
    return json_response(await context.change(erase_everywhere, service, request.user, context.caller.sees))
