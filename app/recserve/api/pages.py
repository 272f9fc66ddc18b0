"""What is served beside the API: its OpenAPI document, the docs page and the console."""

import asyncio
from collections.abc import Sequence
from functools import cache, cached_property

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from recserve.api.openapi import document
from recserve.api.operations import Routes
from recserve.api.responses import no_such_route


class Pages:
    """Set up on the first visit, so that the server starts without importing FastAPI."""

    def __init__(self, groups: Sequence[Routes]) -> None:
        self._groups = groups

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = await asyncio.to_thread(lambda: self._app)
        await app(scope, receive, send)

    @cached_property
    def _app(self) -> ASGIApp:
        from fastapi_offline import FastAPIOffline

        from recserve.api import console

        app = FastAPIOffline(
            title="recserve",
            redoc_url=None,
            redirect_slashes=False,
            swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
            exception_handlers={HTTPException: _refuse},
        )
        app.openapi = cache(lambda: document(self._groups))  # type: ignore[method-assign]
        app.router.routes += console.ROUTES
        return app


async def _refuse(request: Request, refusal: HTTPException) -> Response:
    return no_such_route(request.scope, refusal.status_code, (refusal.headers or {}).get("Allow"))
