"""What every request goes through before it is routed."""

import itertools
import logging
import re
import secrets
import time
from collections.abc import Awaitable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recserve.api import descriptors
from recserve.api.auth.authenticator import Authenticator
from recserve.api.metrics import Metrics
from recserve.api.response.encoding import problem_response
from recserve.api.route import Route
from recserve.errors import RecserveError
from recserve.store.files.disk import explain

log = logging.getLogger("recserve.requests")

_PROBES = ("/health", "/ready", "/metrics")
_SAFE_ID = re.compile(rb"[\w.:-]{1,128}")
# Refusing frames keeps other sites from clickjacking the docs page.
_SECURITY_HEADERS = (b"x-content-type-options", b"nosniff"), (b"x-frame-options", b"SAMEORIGIN")


class RequestMiddleware:
    """Gives a request its id, checks where it came from, and records it in the metrics and the log.

    It also answers any exception with a problem. It is plain ASGI, since `BaseHTTPMiddleware` starts a task for each
    request. Only the event loop calls it.
    """

    def __init__(self, app: ASGIApp, authenticator: Authenticator, metrics: Metrics) -> None:
        self._app, self._authenticator, self._metrics = app, authenticator, metrics
        self._prefix, self._numbers = secrets.token_hex(6).encode(), itertools.count(1)
        self._in_progress, self._max_requests = 0, descriptors.max_requests()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 0
        headers = scope["recserve.headers"] = dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if not (request_id and _SAFE_ID.fullmatch(request_id)):
            request_id = b"%b-%x" % (self._prefix, next(self._numbers))

        def send_with_headers(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id), *_SECURITY_HEADERS]
            return send(message)

        scope["recserve.in_progress"] = self._in_progress = self._in_progress + 1
        try:
            self._authenticator.check_source(headers, scope["http_version"])
            if self._in_progress > self._max_requests and scope["path"] not in _PROBES:
                raise descriptors.refusal()
            await self._app(scope, receive, send_with_headers)
        except Exception as failure:
            if status:
                raise
            response = problem_response(_as_error(failure, scope, request_id.decode()))
            await response(scope, receive, send_with_headers)
        finally:
            self._in_progress -= 1
            self._record(scope, request_id, status, time.perf_counter() - started)

    def _record(self, scope: Scope, request_id: bytes, status: int, seconds: float) -> None:
        self._metrics.observe(_operation(scope), status, seconds)
        # A line for each quick query would cost a third of the query.
        level = logging.INFO if status >= 400 or scope["method"] in ("PUT", "DELETE") or seconds > 1 else logging.DEBUG
        if log.isEnabledFor(level):
            # The query string is left out, since it holds users' ids.
            facts = {"request_id": request_id.decode(), "status": status, "seconds": round(seconds, 4)}
            log.log(level, "%s %s", scope["method"], scope["path"][:200], extra={"facts": facts})


def _operation(scope: Scope) -> str:
    route = scope.get("route")
    return route.operation_ids.get(scope["method"], "other") if isinstance(route, Route) else "other"


def _as_error(failure: Exception, scope: Scope, request_id: str) -> RecserveError:
    if error := explain(failure):
        return error
    if descriptors.are_exhausted(failure):
        return descriptors.refusal()
    log.error("%s failed", _operation(scope), exc_info=failure, extra={"facts": {"request_id": request_id}})
    return RecserveError(f"This is a fault in recserve. The server's log has the details, under the id {request_id}.")
