"""Answers as bytes: JSON, JSON that is streamed, and problems."""

import asyncio
from collections.abc import Iterator, Mapping
from typing import Any

import orjson
import polars as pl
from pydantic import BaseModel
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from recserve.api.media import JSON
from recserve.api.request.context import Call
from recserve.errors import RecserveError
from recserve.schemas.problems import to_problem

PROBLEM = "application/problem+json"

_PROBLEM_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "2"}}


def _as_json(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_unset=True)
    if isinstance(value, pl.Series):
        line = value.implode().to_frame("").write_ndjson()
        return orjson.Fragment(line.removeprefix('{"":').removesuffix("}\n"))
    # orjson writes contiguous arrays itself, and hands the others over.
    return value.tolist()


def dumps(value: Any) -> bytes:
    return orjson.dumps(value, _as_json, orjson.OPT_SERIALIZE_NUMPY)


def json_response(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(dumps(value), status, headers, JSON)


def problem_response(
    error: RecserveError, status: int | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    problem = to_problem(error, status)
    return Response(dumps(problem), problem.status, headers or _PROBLEM_HEADERS.get(problem.status), PROBLEM)


def no_such_route(scope: Scope, status: int, allowed: str | None) -> Response:
    advice = f"This path takes {allowed}." if allowed else "/docs lists the routes."
    error = RecserveError(f"There is no route {scope['method']} {scope['path']}. {advice}", "unknown_route")
    return problem_response(error, status, {"allow": allowed} if allowed else None)


def json_chunks(head: dict[str, Any], key: str, batches: Iterator[list[Any]]) -> Iterator[bytes]:
    """The object `head` with one more entry, a list that is written a batch at a time."""
    yield dumps(head | {key: []}).removesuffix(b"]}")
    separator = b""
    for batch in batches:
        if batch:
            yield separator + dumps(batch)[1:-1]
            separator = b","
    yield b"]}"


class _Streamed(Response):
    """An answer that is computed a chunk at a time, until it ends or the client is gone.

    Starlette's StreamingResponse stops by cancelling a task. The exception's traceback is then a reference cycle, which
    keeps the chunks' source, often a whole recommender, in memory until the garbage collector runs.
    """

    def __init__(self, call: Call, chunks: Iterator[bytes], media_type: str) -> None:
        self.status_code, self.media_type, self.background = 200, media_type, None
        self.init_headers()
        self._compute, self._chunks = call.compute, chunks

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


def streamed(call: Call, chunks: Iterator[bytes], media_type: str) -> Response:
    return _Streamed(call, chunks, media_type)
