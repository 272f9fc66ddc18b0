"""Threads for work that may wait for a model's lock."""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

Result = TypeVar("Result")


class KeyedExecutor:
    """A pool in which one key takes only its `share`, so that requests for a slow model cannot take them all.

    Only the event loop calls it.
    """

    def __init__(self, threads: int, name: str, share: int = 2) -> None:
        self._share = share
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix=name)
        self._semaphores: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    async def run(self, key: Hashable, work: Callable[[], Result]) -> Result:
        async with self._semaphores.setdefault(key, asyncio.Semaphore(self._share)):
            return await asyncio.get_running_loop().run_in_executor(self._pool, work)
