"""What every request goes through, as plain ASGI: an id, the check of its source, a metric and a log line."""

import itertools
import logging
import re
import secrets
import time
from collections.abc import Awaitable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recserve.api import descriptors
from recserve.api.auth import Gate
from recserve.api.metrics import Metrics
from recserve.api.response.encoding import problem_response
from recserve.errors import RecserveError
from recserve.store.files.disk import explain

log = logging.getLogger("recserve.requests")

_PROBES = ("/health", "/ready", "/metrics")
_SAFE_ID = re.compile(rb"[\w.:-]{1,128}")
# In another site's frame, the docs page could be clicked on unseen.
_GUARDS = (b"x-content-type-options", b"nosniff"), (b"x-frame-options", b"SAMEORIGIN")


class Envelope:
    def __init__(self, app: ASGIApp, gate: Gate, metrics: Metrics) -> None:
        self._app, self._gate, self._metrics = app, gate, metrics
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

        def stamped(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id), *_GUARDS]
            return send(message)

        self._in_progress += 1
        try:
            self._gate.check_source(headers, scope["http_version"])
            if self._in_progress > self._max_requests and scope["path"] not in _PROBES:
                raise descriptors.refusal()
            await self._app(scope, receive, stamped)
        except Exception as failure:
            if status:
                raise
            await problem_response(_as_error(failure, scope, request_id.decode()))(scope, receive, stamped)
        finally:
            self._in_progress -= 1
            self._record(scope, request_id, status, time.perf_counter() - started)

    def _record(self, scope: Scope, request_id: bytes, status: int, seconds: float) -> None:
        self._metrics.observe(scope.get("recserve.operation", "other"), status, seconds)
        # A line for each quick query would cost a third of the query.
        level = logging.INFO if status >= 400 or scope["method"] in ("PUT", "DELETE") or seconds > 1 else logging.DEBUG
        if log.isEnabledFor(level):
            # The query string is left out, since it holds users' ids.
            facts = {"request_id": request_id.decode(), "status": status, "seconds": round(seconds, 4)}
            log.log(level, "%s %s", scope["method"], scope["path"][:200], extra={"facts": facts})


def _as_error(failure: Exception, scope: Scope, request_id: str) -> RecserveError:
    if error := explain(failure):
        return error
    if descriptors.are_exhausted(failure):
        return descriptors.refusal()
    log.error(
        "%s failed", scope.get("recserve.operation"), exc_info=failure, extra={"facts": {"request_id": request_id}}
    )
    return RecserveError(f"This is a fault in recserve. The server's log has the details, under the id {request_id}.")
