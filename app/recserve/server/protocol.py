"""Changes to how uvicorn speaks HTTP."""

import asyncio
import heapq
import time
from http import HTTPStatus
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from recserve.api import descriptors
from recserve.api.request.bodies import BODY_COMPLETE
from recserve.api.response.encoding import problem_response
from recserve.errors import Invalid, RecserveError

_CHECK_SECONDS = 5
_MALFORMED = Invalid(
    "This is not valid HTTP, or its URL is longer than 64 kB. Percent-encode the URL, or POST the fields as JSON.",
    "malformed_request",
)


class _CoalescingTransport:
    """A transport that sends, in one piece, all that was written in a turn of the event loop.

    uvicorn writes an answer's head and body apart, and the second system call would add about a sixth to a small query.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop, self.is_closing = transport, loop, transport.is_closing
        self._pending: list[bytes] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._pending:
            self._loop.call_soon(self._flush)
        self._pending.append(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        pending, self._pending = self._pending, []
        if pending and not self.is_closing():
            self._transport.writelines(pending)


class Protocol(HttpToolsProtocol):
    """One connection. Only the event loop uses it.

    It adds to uvicorn's protocol a send timeout, a timeout for a request's head, a limit on connections, and the
    reading of a body that comes with an `Upgrade` header.
    """

    transport: Any

    def __init__(self, *args: Any, send_timeout: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._send_timeout, self._unsent_bytes, self._checked_cycle = send_timeout, 0, self.cycle
        self._active_at = self._sent_at = time.monotonic()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        if len(self.connections) >= descriptors.max_connections():
            self._close_longest_idle()
        super().connection_made(transport)
        self.transport = _CoalescingTransport(transport, self.loop)
        self._schedule_check()

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        """As uvicorn's, but it declines upgrades, and answers what is not HTTP with a problem."""
        self._unset_keepalive_if_required()
        unparsed: bytes | memoryview = data
        while True:
            try:
                return self.parser.feed_data(unparsed)
            except httptools.HttpParserUpgrade as offer:
                unparsed = memoryview(unparsed)[offer.args[0] :]
            except httptools.HttpParserError:
                break
            try:
                self._decline_upgrade()
            except (httptools.HttpParserUpgrade, httptools.HttpParserError):
                # CONNECT asks for a tunnel with or without the header.
                break
        self.logger.warning("Invalid HTTP request received.")
        return self._refuse(_MALFORMED, HTTPStatus.BAD_REQUEST)

    def _decline_upgrade(self) -> None:
        """Parse the request's head again without its `Upgrade` header.

        httptools takes all that follows such a head for another protocol, and so would skip the body. Java's
        HttpClient and `curl --http2` offer HTTP/2 in this way.
        """
        start = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        headers = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        self.parser.feed_data(b"\r\n".join([start, *headers, b"", b""]))

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            HttpToolsProtocol.on_headers_complete(self)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self.scope[BODY_COMPLETE] = True  # type: ignore[literal-required]
            HttpToolsProtocol.on_message_complete(self)

    def resume_writing(self) -> None:
        self._unsent_bytes = 0
        super().resume_writing()

    @property
    def _is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def _last_active(self) -> float:
        """When it last had a request, to within one check. Reading the clock for each request would slow them all."""
        return self._active_at if self.cycle is self._checked_cycle else time.monotonic()

    def _schedule_check(self) -> None:
        self._next_check = self.loop.call_later(min(self._send_timeout / 4, _CHECK_SECONDS), self._check_timeouts)

    def _check_timeouts(self) -> None:
        """Drop a client that has stopped reading, or that has not sent a request's whole head for too long."""
        now, unsent = time.monotonic(), self.transport.get_write_buffer_size()
        if not unsent or unsent != self._unsent_bytes:
            self._unsent_bytes, self._sent_at = unsent, now
        if unsent or not self._is_idle or self.cycle is not self._checked_cycle:
            self._active_at, self._checked_cycle = now, self.cycle
        if now - self._sent_at >= self._send_timeout:
            self.logger.warning("dropped a client that read nothing of its answer for %g s", self._send_timeout)
            self.transport.abort()
        elif now - self._active_at >= self.timeout_keep_alive:
            self.transport.close()
        self._schedule_check()

    def _close_longest_idle(self) -> None:
        """Make room for new connections, many at a time, since finding these takes a look at every one."""
        idle = [each for each in self.connections if isinstance(each, Protocol) and each._is_idle]
        for each in heapq.nsmallest(len(idle) // 4 + 1, idle, key=Protocol._last_active):
            self.connections.discard(each)
            if each.transport.get_write_buffer_size():
                each.transport.abort()
            elif each.cycle is None:
                each._refuse(descriptors.refusal(), HTTPStatus.SERVICE_UNAVAILABLE)
            else:
                each.transport.close()

    def _refuse(self, error: RecserveError, status: HTTPStatus) -> None:
        """Answer with a problem where there is no request to pass to the application, and close."""
        response = problem_response(error, status.value)
        headers = [b"%b: %b" % header for header in response.raw_headers]
        start = f"HTTP/1.1 {status.value} {status.phrase}".encode()
        self.transport.write(b"\r\n".join([start, *headers, b"connection: close", b"", response.body]))
        self.transport.close()
