"""Changes to how uvicorn speaks HTTP."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from recserve.api.bodies import ARRIVED
from recserve.api.responses import PROBLEM, dumps
from recserve.errors import Invalid
from recserve.schemas.problems import to_problem

_MALFORMED = Invalid(
    "This is not valid HTTP, or its URL is longer than 64 kB. Percent-encode the URL, or POST the fields as JSON.",
    "malformed_request",
)


class _Corked:
    """A transport that sends, in one piece, all that was written in a turn of the event loop.

    uvicorn writes an answer's head and body apart, and each system call costs as much as a small query.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop, self.is_closing = transport, loop, transport.is_closing
        self._held: list[bytes] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._held:
            self._loop.call_soon(self._flush)
        self._held.append(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        held, self._held = self._held, []
        if held and not self.is_closing():
            self._transport.writelines(held)


class Protocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = _Corked(transport, self.loop)  # type: ignore[assignment]

    def on_message_complete(self) -> None:
        self.scope[ARRIVED] = True  # type: ignore[literal-required]
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        """The one answer that uvicorn gives by itself, as a problem like every other error."""
        body = dumps(to_problem(_MALFORMED, 400))
        head = f"HTTP/1.1 400 Bad Request\r\ncontent-type: {PROBLEM}\r\ncontent-length: {len(body)}\r\n"
        self.transport.write(f"{head}connection: close\r\n\r\n".encode() + body)
        self.transport.close()
