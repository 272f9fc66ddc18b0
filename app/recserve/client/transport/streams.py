"""Answers that come in parts: pages, streamed JSON and CSV. Each holds one part in memory at a time."""

import codecs
import json
import os
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import ExitStack, aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Generic, NamedTuple, Protocol, TypeVar

import httpx

from recserve.client.tables.values import plain
from recserve.client.transport.failures import Unreachable
from recserve.client.transport.requests import Request
from recserve.client.transport.session import Session
from recserve.errors import Conflict

T = TypeVar("T")
Entry = TypeVar("Entry", covariant=True)
Target = str | os.PathLike[str] | IO[bytes]

CSV = "text/csv"
PAGE_SIZE = 5000
# A row of CSV, whose quoted cells may hold line breaks. The csv module refuses cells above 128 kB.
_LINE = re.compile(rb'(?:[^"\n]++|"[^"]*+")*+\n')


class Source(Protocol[Entry]):
    """An export, which can be read as entries or as CSV."""

    def entries(self, session: Session[Any]) -> AsyncGenerator[Entry, None]: ...

    def csv(self, session: Session[Any]) -> AsyncGenerator[bytes, None]: ...


class _Page(NamedTuple):
    content: Any
    size: int
    next: str | None
    version: int | None


@dataclass(frozen=True)
class Paged(Generic[T]):
    """A list that is fetched by `offset`, or `by_cursor`. The request's `limit` is for all pages together."""

    request: Request[Any]
    listed: Callable[[Any], Iterable[T]]
    by_cursor: bool = False

    async def entries(self, session: Session[Any]) -> AsyncGenerator[T, None]:
        async def fetch(request: Request[Any]) -> _Page:
            answer = await session.call(request)
            entries = list(self.listed(answer))
            return _Page(entries, len(entries), getattr(answer, "next", None), answer.version)

        async for entries in self._pages(fetch):
            for entry in entries:
                yield entry

    async def csv(self, session: Session[Any]) -> AsyncGenerator[bytes, None]:
        async def live_version() -> int | None:
            # A CSV does not say which version wrote it.
            return None if self.by_cursor else (await session.call(self.request.with_fields(limit=1))).version

        async def fetch(request: Request[Any]) -> _Page:
            response = await session.send(request, {"accept": CSV})
            lines = _LINE.findall(response.content.removeprefix(codecs.BOM_UTF8))
            size, cursor = len(lines[1:]), response.headers.get("x-next-cursor")
            # A later page may need the byte-order mark, even if this one is ASCII.
            may_go_on = cursor is not None or size == PAGE_SIZE
            whole = codecs.BOM_UTF8 + b"".join(lines) if may_go_on else response.content
            return _Page((whole, lines), size, cursor, await live_version())

        header = None
        async for whole, lines in self._pages(fetch, await live_version()):
            if header is None:
                header = lines[:1]
                yield whole
            elif lines[1:] and lines[:1] != header:
                raise Conflict("The columns changed during the export. Run it again.", "changed")
            else:
                yield b"".join(lines[1:])

    async def _pages(
        self, fetch: Callable[[Request[Any]], Awaitable[_Page]], version: int | None = None
    ) -> AsyncGenerator[Any, None]:
        request, left = self.request, self.request.fields.get("limit")
        while True:
            limit = PAGE_SIZE if left is None else min(left, PAGE_SIZE)
            page = await fetch(request.with_fields(limit=limit))
            if self.by_cursor:
                request, has_more = request.with_fields(cursor=page.next), page.next is not None
            elif version in (None, page.version):
                offset, version = (request.fields.get("offset") or 0) + page.size, page.version
                request, has_more = request.with_fields(offset=offset), page.size == limit
            else:
                raise Conflict("Another version went live between two pages. Start again.", "changed")
            yield page.content
            left = None if left is None else left - page.size
            if not has_more or left == 0:
                return


@dataclass(frozen=True)
class Streamed(Generic[T]):
    """An answer that ends in one long list of objects. The request reads one of them."""

    request: Request[T]

    async def entries(self, session: Session[Any]) -> AsyncGenerator[T, None]:
        decode, parser = codecs.getincrementaldecoder("utf-8")().decode, json.JSONDecoder()
        text, in_list = "", False
        async with aclosing(session.stream(self.request, "application/json")) as chunks:
            async for chunk in chunks:
                text, at = text + decode(chunk), 0
                if not in_list:
                    _, bracket, text = text.partition("[")
                    in_list = bool(bracket)
                while (start := text.find("{", at)) >= 0:
                    try:
                        _, at = parser.raw_decode(text, start)
                    except json.JSONDecodeError:
                        break  # The rest of this object is in the next chunk.
                    yield self.request.read(text[start:at].encode())
                text = text[at:]
        if text.strip() != "]}":
            raise Unreachable("The answer was cut short. Ask again.", "disconnected")

    def csv(self, session: Session[Any]) -> AsyncGenerator[bytes, None]:
        return session.stream(self.request, CSV)


async def follow_pages(session: Session[Any], request: Request[Any]) -> AsyncGenerator[Any, None]:
    """Each page of a recommender's list."""
    # A field that is an iterator would be empty for the second page.
    request = request.with_fields(**plain(request.fields))
    while True:
        page = await session.call(request)
        yield page
        if page.next is None:
            return
        request = request.with_fields(cursor=page.next)


async def save(session: Session[Any], request: Request[Any], target: Target) -> list[str]:
    """Write a query's answer as CSV, and return its notes."""
    headers = httpx.Headers()
    await write(session.stream(request, CSV, headers), target)
    return json.loads(headers.get("x-notes", "[]"))


async def write(chunks: AsyncGenerator[bytes, None], target: Target) -> None:
    """A path is opened only once the answer has begun, so that a refusal leaves an older file as it was."""
    async with aclosing(chunks):
        first = await anext(chunks, b"")
        with ExitStack() as opened:
            if isinstance(target, str | os.PathLike):
                target = opened.enter_context(Path(target).expanduser().open("wb"))
            target.write(first)
            async for chunk in chunks:
                target.write(chunk)
