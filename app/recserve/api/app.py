"""The ASGI application."""

from functools import cache

from fastapi import FastAPI, Request
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response

from recserve.api import console
from recserve.api.auth import Gate
from recserve.api.dispatch import Dispatcher
from recserve.api.metrics import Metrics
from recserve.api.middleware import Envelope
from recserve.api.openapi import document
from recserve.api.response.encoding import no_such_route
from recserve.api.routers import jobs, kmeans, knn, lfm, models, recommenders, service, tfidf
from recserve.service.core import Service

GROUPS = [module.routes for module in (lfm, knn, kmeans, tfidf, recommenders, models, jobs, service)]


def create_app(core: Service, gate: Gate) -> FastAPI:
    app = FastAPIOffline(
        title="recserve",
        redoc_url=None,
        redirect_slashes=False,
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
        exception_handlers={HTTPException: _no_such_route},
    )
    app.openapi = cache(lambda: document(GROUPS))  # type: ignore[method-assign]
    app.router.routes += console.ROUTES
    operations = [operation for group in GROUPS for operation in group.operations]
    app.state.metrics = Metrics(core, [operation.id for operation in operations])
    app.add_middleware(Dispatcher, service=core, gate=gate, operations=operations)
    app.add_middleware(Envelope, gate=gate, metrics=app.state.metrics)
    if core.settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=core.settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["location", "retry-after", "x-next-cursor", "x-notes", "x-request-id"],
        )
    return app


async def _no_such_route(request: Request, refusal: HTTPException) -> Response:
    return no_such_route(request.scope, refusal.status_code, (refusal.headers or {}).get("Allow"))
