"""The ASGI application."""

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from recserve.api.access import Gate
from recserve.api.dispatch import Dispatcher
from recserve.api.metrics import Metrics
from recserve.api.middleware import Envelope
from recserve.api.pages import Pages
from recserve.api.routes import jobs, kmeans, knn, lfm, models, recommenders, service, tfidf
from recserve.service.core import Service

GROUPS = [module.routes for module in (lfm, knn, kmeans, tfidf, recommenders, models, jobs, service)]


def create_app(core: Service, gate: Gate) -> ASGIApp:
    operations = [operation for group in GROUPS for operation in group.operations]
    app = Envelope(Dispatcher(core, gate, operations, Pages(GROUPS)), gate, Metrics(core))
    if not core.settings.cors_origins:
        return app
    return CORSMiddleware(
        app,
        allow_origins=core.settings.cors_origins,
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["location", "retry-after", "x-next-cursor", "x-notes", "x-request-id"],
    )
