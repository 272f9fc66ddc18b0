"""Answers that are computed and sent a chunk at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from recserve.api.response.encoding import dumps


def json_chunks(head: dict[str, Any], key: str, batches: Iterator[list[Any]]) -> Iterator[bytes]:
    """The object `head` with one more entry, a list that is written a batch at a time."""
    yield dumps(head | {key: []}).removesuffix(b"]}")
    separator = b""
    for batch in batches:
        if batch:
            yield separator + dumps(batch)[1:-1]
            separator = b","
    yield b"]}"


class StreamedResponse(Response):
    """An answer that is computed a chunk at a time, until it ends or the client is gone.

    Starlette's StreamingResponse stops by cancelling a task. The exception's traceback is then a reference cycle, which
    keeps the chunks' source, often a whole recommender, in memory until the garbage collector runs.
    """

    def __init__(self, chunks: Iterator[bytes], media_type: str, compute: Callable[..., Awaitable[Any]]) -> None:
        """`compute` runs a function off the event loop."""
        self.status_code, self.media_type, self.background = 200, media_type, None
        self.init_headers()
        self._compute, self._chunks = compute, chunks

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        disconnected = asyncio.create_task(_disconnection(receive))
        try:
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            while not disconnected.done() and (chunk := await self._compute(next, self._chunks, None)) is not None:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})
        finally:
            disconnected.cancel()
            del self._chunks


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
