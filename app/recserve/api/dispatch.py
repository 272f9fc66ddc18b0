"""From a path to its operation. FastAPI's own handlers read a body before any check, so these are ASGI."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from starlette.responses import Response
from starlette.routing import compile_path
from starlette.types import ASGIApp, Receive, Scope, Send

from recserve.api.auth import Access, Caller, Gate
from recserve.api.operations import Operation
from recserve.api.request.bodies import Room
from recserve.api.request.context import Call
from recserve.api.response.encoding import json_response, no_such_route, problem_response
from recserve.errors import RecserveError, Unavailable
from recserve.service.core import Service
from recserve.settings import Settings

_NOBODY = Caller({Access.PUBLIC}, 0)
_PATHS_KEPT = 512

Methods = dict[str, Operation]


class Dispatcher:
    """Middleware that answers the operations, and passes other paths on to `app`."""

    def __init__(self, app: ASGIApp, service: Service, gate: Gate, operations: Iterable[Operation]) -> None:
        self.service, self.gate, self._app = service, gate, app
        self.busy, self._room = 0, Room()
        paths: dict[str, Methods] = defaultdict(dict)
        # Paths are tried in turn, so those of the frequent, quick requests go first.
        for operation in sorted(operations, key=lambda each: each.access not in (Access.READ, Access.EVENTS)):
            paths[operation.path][operation.method] = operation
            if operation.method == "GET":
                paths[operation.path]["HEAD"] = operation
        self._routes = [(compile_path(path)[0].match, methods) for path, methods in paths.items()]
        self._find = lru_cache(_PATHS_KEPT)(self._match)

    def _match(self, path: str) -> tuple[Methods, dict[str, Any]]:
        """The path's operations and its parameters."""
        for match, methods in self._routes:
            if found := match(path):
                return methods, found.groupdict()
        return {}, {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        methods, scope["path_params"] = self._find(scope.get("path", ""))
        operation = methods.get(scope.get("method", ""))
        if operation is None:
            other = no_such_route(scope, 405, ", ".join(methods)) if methods else self._app
            return await other(scope, receive, send)
        scope["recserve.operation"] = operation.id
        headers = scope["recserve.headers"]
        self.busy += 1
        may_wait = 4 * self.busy <= self.service.settings.max_concurrent_requests
        call = Call(self.service, _NOBODY, scope, headers, receive, self._room, may_wait)
        try:
            try:
                if operation.access is not Access.PUBLIC:
                    call.caller = self.gate.admit(headers, operation.access)
                    self._check_room(operation)
                answer = await operation.handler(call)
            except RecserveError as error:
                answer = problem_response(error)
            finally:
                call.release()
            if not isinstance(answer, Response):
                answer = Response(status_code=204) if answer is None else json_response(answer)
            await answer(scope, receive, send)
        finally:
            self.busy -= 1

    def _check_room(self, operation: Operation) -> None:
        # A server that is full is when its metrics are wanted most.
        if self.busy > (most := self.service.settings.max_concurrent_requests) and operation.path != "/metrics":
            limit = Settings.variable("max_concurrent_requests")
            raise Unavailable(f"{most} requests are already in progress ({limit}). Send this one again.", "busy")
