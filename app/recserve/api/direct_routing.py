"""A shorter way to the routes that need nothing of FastAPI at request time."""

from collections.abc import Awaitable, Callable, Iterable

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from recserve.api.route import Route


class DirectRouting:
    """Middleware that looks a route which `is_direct` up by its method and the last segment of its path, and calls it.

    Other requests go on to `app`. FastAPI's own middleware, and its router that tries each route in turn, would take
    a sixth of a small query's time. `refusal` answers an `HTTPException`, as it does for the other routes.
    """

    def __init__(
        self, app: ASGIApp, routes: Iterable[Route], refusal: Callable[[Request, HTTPException], Awaitable[Response]]
    ) -> None:
        self._app, self._refusal = app, refusal
        self._routes: dict[tuple[str | None, str], list[Route]] = {}
        for route in routes:
            for method in route.methods if route.is_direct else ():
                self._routes.setdefault((method, route.path.rpartition("/")[2]), []).append(route)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        for route in self._routes.get((scope.get("method"), path.rpartition("/")[2]), ()):
            if match := route.path_regex.match(path):
                scope["route"], scope["path_params"] = route, match.groupdict()
                try:
                    return await route.app(scope, receive, send)
                except HTTPException as error:
                    response = await self._refusal(Request(scope), error)
                return await response(scope, receive, send)
        return await self._app(scope, receive, send)
