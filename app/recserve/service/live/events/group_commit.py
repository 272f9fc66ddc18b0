"""Group commit: requests that arrive while one transaction is reaching the disk share the next."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Executor

from recserve.errors import RecserveError
from recserve.service.live.events.journal import is_large
from recserve.service.live.events.tables import Receipt, Upload

Outcome = Receipt | RecserveError
"""One request of a group may be refused while the others are stored."""
Commit = Callable[[Sequence[Upload]], list[Outcome]]

# All recommenders share the threads, and an import keeps its own while it waits for its recommender's lock.
_LARGE_AT_ONCE = 2


def receipt_of(outcome: Outcome) -> Receipt:
    if isinstance(outcome, RecserveError):
        raise outcome
    return outcome


class Commits:
    """Lives on the event loop, so that a group costs one hand-over to a thread however many requests it has."""

    def __init__(self, threads: Executor) -> None:
        self._threads, self._large = threads, asyncio.Semaphore(_LARGE_AT_ONCE)
        self._waiting: list[tuple[Upload, asyncio.Future[Outcome]]] = []
        self._draining: asyncio.Task[None] | None = None

    async def submit(self, upload: Upload, commit: Commit) -> Receipt:
        """`commit` is the same each time. Keeping it would make a cycle, and its owner's memory would linger."""
        if is_large(upload.block):
            async with self._large:
                return receipt_of((await self._run([upload], commit))[0])
        receipt = asyncio.get_running_loop().create_future()
        self._waiting.append((upload, receipt))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain(commit))
        return receipt_of(await receipt)

    async def _run(self, uploads: list[Upload], commit: Commit) -> list[Outcome]:
        return await asyncio.get_running_loop().run_in_executor(self._threads, commit, uploads)

    async def _drain(self, commit: Commit) -> None:
        while group := self._waiting:
            self._waiting = []
            try:
                receipts = await self._run([upload for upload, _ in group], commit)
                for (_, future), receipt in zip(group, receipts, strict=True):
                    if not future.done():
                        future.set_result(receipt)
            except Exception as failure:
                for _, future in group:
                    if not future.done():
                        future.set_exception(failure)
