"""The FastAPI application."""

from functools import cache

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from recserve.api import console, openapi
from recserve.api.auth.authenticator import Authenticator
from recserve.api.direct_routing import DirectRouting
from recserve.api.metrics import Metrics
from recserve.api.middleware import RequestMiddleware
from recserve.api.request.bodies import BodyBudget
from recserve.api.response.encoding import problem_response
from recserve.api.route import Route
from recserve.api.routers import jobs, keys, kmeans, knn, lfm, models, recommenders, service, tfidf
from recserve.errors import Invalid, RecserveError
from recserve.kernels.pool import thread_count
from recserve.service.core import Service

ROUTERS = (lfm, knn, kmeans, tfidf, recommenders, models, jobs, keys, service)
"""In the order of the docs page. Each module has a `router`, and the `TAG` that describes it there."""


def create_app(core: Service, authenticator: Authenticator) -> FastAPI:
    app = FastAPIOffline(
        title="recserve",
        redoc_url=None,
        redirect_slashes=False,
        # Otherwise each request looks for an OpenTelemetry provider.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
        exception_handlers={HTTPException: _http_error, RequestValidationError: _invalid_parameter},
    )
    app.state.service, app.state.authenticator = core, authenticator
    app.state.metrics, app.state.body_budget = Metrics(core), BodyBudget(thread_count())
    routes = _routes()
    app.openapi = cache(lambda: openapi.document(routes, [module.TAG for module in ROUTERS]))  # type: ignore[method-assign]
    # `include_router` would double the time that routing takes.
    app.router.routes = [*routes, *console.ROUTES, *app.router.routes]
    # A route that is added to the application itself needs a key too.
    app.router.route_class = Route
    app.add_middleware(DirectRouting, routes=routes, refusal=_http_error)
    app.add_middleware(RequestMiddleware, authenticator=authenticator, metrics=app.state.metrics)
    if core.settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=core.settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            # A browser asks before each URL that it sends a token to. Chromium keeps the answer for two hours at most.
            max_age=7200,
            expose_headers=["location", "retry-after", "x-next-cursor", "x-notes", "x-request-id"],
        )
    return app


def _routes() -> list[Route]:
    routes = []
    for module in ROUTERS:
        for route in module.router.routes:
            if not isinstance(route, Route):
                raise TypeError(
                    f"A route of {module.__name__} would check no key. Give its router `route_class=Route`."
                )
            routes.append(route)
    return routes


async def _http_error(request: Request, refusal: HTTPException) -> Response:
    """For a path or a method that has no route, and for an `HTTPException` that a route raises."""
    path, matched = request.scope["path"], request.scope.get("route")
    if isinstance(matched, Route) and request.method in matched.operation_ids:
        return problem_response(Invalid(str(refusal.detail)), refusal.status_code, refusal.headers)
    # FastAPI names the methods of one route, and a path may have several.
    routes = [route for route in request.app.routes if isinstance(route, Route) and route.path_regex.match(path)]
    methods = ", ".join(method for route in routes for method in sorted(route.methods)).replace("GET", "GET, HEAD")
    allowed = methods or (refusal.headers or {}).get("Allow")
    advice = f"This path takes {allowed}." if allowed else "/docs lists the routes."
    error = RecserveError(f"There is no route {request.method} {path}. {advice}", "unknown_route")
    return problem_response(error, refusal.status_code, {"allow": allowed} if allowed else None)


async def _invalid_parameter(request: Request, refusal: RequestValidationError) -> Response:
    """For the parameters that FastAPI validates itself, such as a `Query()` or a `Header()`."""
    faults = (f"`{error['loc'][-1]}`: {error['msg']}." for error in refusal.errors())
    return problem_response(Invalid(" ".join(faults), "invalid_field"))
