"""Group commit: requests that arrive while one transaction is reaching the disk share the next."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakValueDictionary

from recserve.schemas.live.recommender_data import RecommenderImport
from recserve.service.live.events.admission import Outcome, receipt_of
from recserve.service.live.events.block_writer import is_large
from recserve.service.live.events.tables import Upload

Commit = Callable[[str, Sequence[Upload]], list[Outcome]]

# All recommenders share the threads, and an import keeps its own while it waits for its recommender's lock.
_LARGE_AT_ONCE = 2


class GroupCommit:
    """Owns the waiting requests of every recommender, and the threads that commit them.

    Only the event loop calls `submit`, so it needs no lock, and a group costs one hand-over to a thread.
    """

    def __init__(self, commit: Commit) -> None:
        self._commit, self._threads = commit, ThreadPoolExecutor(32, thread_name_prefix="events")
        self._waiting: dict[str, list[tuple[Upload, asyncio.Future[Outcome]]]] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._large: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def submit(self, name: str, upload: Upload) -> RecommenderImport:
        if is_large(upload.block):
            async with self._large.setdefault(name, asyncio.Semaphore(_LARGE_AT_ONCE)):
                return receipt_of((await self._run(name, [upload]))[0])
        outcome = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(name, []).append((upload, outcome))
        if name not in self._tasks:
            self._tasks[name] = asyncio.create_task(self._drain(name))
        return receipt_of(await outcome)

    def close(self) -> None:
        self._threads.shutdown()

    async def _run(self, name: str, uploads: list[Upload]) -> list[Outcome]:
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._commit, name, uploads)

    async def _drain(self, name: str) -> None:
        try:
            while group := self._waiting.pop(name, None):
                try:
                    outcomes = await self._run(name, [upload for upload, _ in group])
                    for (_, future), outcome in zip(group, outcomes, strict=True):
                        if not future.done():
                            future.set_result(outcome)
                except Exception as failure:
                    for _, future in group:
                        if not future.done():
                            future.set_exception(failure)
        finally:
            del self._tasks[name]
