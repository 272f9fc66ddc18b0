"""Routes about the service itself, and the one that looks at a table without fitting it."""

from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.responses import Response

from recserve.api.auth import Access
from recserve.api.operations import Routes
from recserve.api.request.context import Call
from recserve.api.response.encoding import json_response
from recserve.data.inspection import inspect
from recserve.errors import Unavailable
from recserve.schemas.models import Status
from recserve.schemas.tables import InspectTable, TableReport

routes = Routes("Service", "Probes, metrics, and a look at how a table is read.")


@routes.add("GET", "/health", {200: Status}, access=Access.PUBLIC)
async def health(call: Call) -> Any:
    """Answer 200 while the process is alive."""
    return {"status": "ok"}


@routes.add("GET", "/ready", {200: Status}, access=Access.PUBLIC)
async def ready(call: Call) -> Any:
    """Answer 200 once the database is open and the kernels are warm, and 503 until then."""
    if not call.service.ready:
        raise Unavailable("The server is still loading its kernels, or is stopping.", "not_ready")
    return {"status": "ready"}


@routes.add("GET", "/metrics", {200: None}, access=Access.READ, media=("text/plain",))
async def metrics(call: Call) -> Response:
    """Get Prometheus metrics."""
    text = await call.look_up(call.scope["app"].state.metrics.render, Access.ADMIN in call.caller.levels)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


@routes.add(
    "POST",
    "/v1/tables/inspect",
    {200: TableReport},
    request=InspectTable,
    example={"data": [{"Customer ID": "007", "sku": "tea", "stars": 4, "date": "2026-03-31"}]},
)
async def inspect_table(call: Call) -> Response:
    """Show how a table is read: its columns, their types and their roles.

    Nothing is stored.
    """
    submission = await call.submission(InspectTable)

    def report() -> Response:
        request = submission.request(InspectTable, call.service.settings)
        table = submission.table(request, call.service.settings)
        assert table is not None
        return json_response(inspect(table, request))

    return await call.compute(report)
