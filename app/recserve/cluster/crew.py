"""The fit's side of a Dask cluster: hand out work, wait for it, and put the cluster's failures into words.

A held value is a future. Everything is sent inside a task and nothing is scattered, so the scheduler can always make
again what a lost worker held.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any, cast
from uuid import uuid4

import dask.config
from distributed import Client, Future, KilledWorker

from recserve.cluster.orders import PROGRESS_TOPIC, release, seal
from recserve.cluster.worker import perform, wrong_release
from recserve.errors import TooLarge, Unavailable
from recserve.kernels.crew import Crew, Held, Result
from recserve.kernels.progress import SILENT, Progress
from recserve.settings import Settings

WAITING = "waiting for a Dask worker"

_TICK_SECONDS, _ROLL_CALL_SECONDS = 0.1, 1.0
_CONNECT_SECONDS, _CLOSE_SECONDS = 5, 2


@contextmanager
def connect(settings: Settings, prepare: Callable[[], None], progress: Progress) -> Iterator["DaskCrew"]:
    """A crew for one fit. Leaving, or dying, stops its work and frees all that it held.

    A worker calls `prepare` before each piece of work.
    """
    progress.part(0, 0, "connecting to Dask")
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        try:
            timeout = min(_CONNECT_SECONDS, settings.dask_wait_seconds)
            client = Client(settings.dask_scheduler, timeout=timeout, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as failure:
            raise _unreachable(failure) from None
        try:
            yield DaskCrew(client, settings.dask_wait_seconds, prepare, progress)
        finally:
            with suppress(OSError):
                client.close(_CLOSE_SECONDS)


def _unreachable(failure: BaseException) -> Unavailable:
    return Unavailable(
        f"The Dask scheduler in {Settings.variable('dask_scheduler')} does not answer ({str(failure) or 'timed out'}). "
        "Send the fit again when it is back.",
        "cluster_unavailable",
    )


def _itself(value: Any) -> Any:
    return value


class DaskCrew(Crew):
    def __init__(self, client: Client, patience: float, prepare: Callable[[], None], progress: Progress) -> None:
        self._client, self._patience, self._prepare = client, patience, prepare
        self._report, self._stage = progress.report, progress.stage
        self._heard: dict[str, tuple[float, str]] = {}
        self._workers: list[str] = []
        self._roll_called = 0.0
        client.subscribe_topic(PROGRESS_TOPIC, self._hear)
        self._await_workers()
        self._check_releases()

    def keep(self, work: Callable[..., Any], calls: Iterable[tuple[Any, ...]], on: int | None = None) -> list[Held]:
        return [self._submit(work, arguments, at if on is None else on) for at, arguments in enumerate(calls)]

    def ask(
        self, work: Callable[..., Result], calls: Iterable[tuple[Any, ...]], progress: Progress = SILENT
    ) -> Iterator[Result]:
        futures, self._stage = deque(self.keep(work, calls)), progress.stage or self._stage
        for done in range(count := len(futures)):
            yield self._result(futures.popleft(), progress.part(done / count, 1).start, self._stage)

    def share(self, value: Any) -> Held:
        return self._submit(_itself, (value,), None)

    def run(self, work: Callable[..., Result], *arguments: Any, progress: Progress) -> Result:
        return self._result(self._submit(work, (*arguments, progress), None), progress.start, WAITING)

    def _submit(self, work: Callable[..., Any], arguments: tuple[Any, ...], place: int | None) -> Future:
        order, needs = seal(self._prepare, work, arguments)
        key = f"{getattr(work, '__name__', 'work').strip('_')}-{uuid4().hex}"
        # Left to itself, the scheduler would move partitions to the worker that has the factors.
        where = {} if place is None else {"workers": [self._workers[place % len(self._workers)]]}
        try:
            return self._client.submit(perform, order, *needs, key=key, allow_other_workers=bool(where), **where)
        except Exception as failure:
            if self._client.status == "running" and not isinstance(failure, CancelledError):
                raise
            raise _unreachable(failure) from None

    def _hear(self, event: tuple[float, list[Any]]) -> None:
        key, fraction, stage = event[1]
        if key in self._client.futures:
            self._heard[key] = fraction, stage

    def _result(self, future: Future, fraction: float, stage: str) -> Any:
        """Wait for it, passing on what the worker reports, or else this fraction and stage."""
        gathering = self._client.gather(future, asynchronous=True)
        coming = asyncio.run_coroutine_threadsafe(gathering, cast(Any, self._client.loop).asyncio_loop)
        try:
            while not wait([coming], _TICK_SECONDS).done:
                self._report(*self._heard.get(str(future.key), (fraction, stage)))
                if time.monotonic() > self._roll_called + _ROLL_CALL_SECONDS:
                    self._await_workers()
            return coming.result().open()
        except KilledWorker:
            raise TooLarge(
                "One Dask worker after another died in the same step of this fit, most likely for lack of memory. "
                f"Raise their `--memory-limit`, or with `source` lower {Settings.variable('partition_rows')}."
            ) from None
        except (CancelledError, ConnectionError, TimeoutError) as failure:
            raise _unreachable(failure) from None
        finally:
            coming.cancel()
            self._heard.pop(str(future.key), None)

    def _await_workers(self) -> None:
        deadline = time.monotonic() + self._patience
        while not (workers := self._running_workers()):
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"The Dask cluster has had no worker, or none with memory to spare, for {self._patience:g} s "
                    f"({Settings.variable('dask_wait_seconds')}). Start one, and send the fit again.",
                    "cluster_unavailable",
                )
            self._report(0.0, WAITING)
            time.sleep(_TICK_SECONDS)
        self._workers, self._roll_called = workers, time.monotonic()

    def _running_workers(self) -> list[str]:
        scheduler = self._client.scheduler
        if self._client.status != "running" or scheduler is None:
            raise _unreachable(ConnectionError("the connection was lost"))
        try:
            return sorted(self._client.sync(scheduler.ncores_running, callback_timeout=self._patience))
        except OSError as failure:
            raise _unreachable(failure) from None

    def _check_releases(self) -> None:
        """Before any task, which a worker without recserve could not even read. Later workers check each order."""
        found = self._client.run(version, "recserve", workers=self._workers, on_error="return")
        for address, answer in found.items():
            if isinstance(answer, PackageNotFoundError):
                raise wrong_release(address, "no recserve", release())
            if isinstance(answer, str) and answer != release():
                raise wrong_release(address, f"recserve {answer}", release())
