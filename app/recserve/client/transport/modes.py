"""The two ways to wait. The rest of the client is written once, as coroutines that wait only through a mode.

A coroutine that waits through `Sync` never suspends, so `Sync.run` finishes it in one step, without an event loop.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, TypeVar

import httpx

T = TypeVar("T")


class Sync:
    """Calls block, and return their answer."""

    def __init__(self, **options: Any) -> None:
        self.http = httpx.Client(**options)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            work.send(None)
        except StopIteration as finished:
            return finished.value
        raise RuntimeError("A blocking call tried to suspend.")

    def iterate(self, entries: AsyncGenerator[T, None]) -> Iterator[T]:
        try:
            while True:
                yield self.run(anext(entries))
        except StopAsyncIteration:
            return
        finally:
            self.run(entries.aclose())

    async def send(self, request: httpx.Request, stream: bool) -> httpx.Response:
        return self.http.send(request, stream=stream)

    async def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        for chunk in response.iter_bytes():
            yield chunk

    async def close(self, response: httpx.Response) -> None:
        response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def compute(self, work: Callable[[], T]) -> T:
        return work()


class Async:
    """Calls are awaited."""

    def __init__(self, **options: Any) -> None:
        self.http = httpx.AsyncClient(**options)

    def run(self, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        return work

    def iterate(self, entries: AsyncGenerator[T, None]) -> AsyncIterator[T]:
        return entries

    async def send(self, request: httpx.Request, stream: bool) -> httpx.Response:
        return await self.http.send(request, stream=stream)

    async def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        async for chunk in response.aiter_bytes():
            yield chunk

    async def close(self, response: httpx.Response) -> None:
        await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def compute(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)


Mode = TypeVar("Mode", bound=Sync | Async, covariant=True)
