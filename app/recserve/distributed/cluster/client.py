"""The client side of a Dask cluster: submit tasks, wait for them, and turn the cluster's failures into errors.

A handle is a Dask future. All data is sent inside tasks and nothing is scattered, so the scheduler can always recompute
what a lost worker held.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from concurrent.futures import Future as LocalFuture
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any, NamedTuple, cast
from uuid import uuid4

import dask.config
from distributed import Client, Future, KilledWorker

from recserve.distributed.cluster.tasks import PROGRESS_TOPIC, TaskResult, release, serialize
from recserve.distributed.cluster.worker import run_task, wrong_release
from recserve.distributed.executor import Calls, Executor, Handle, Result
from recserve.errors import TooLarge, Unavailable
from recserve.kernels.progress import SILENT, Progress
from recserve.settings import Settings

WAITING = "waiting for a Dask worker"

_TICK_SECONDS, _WORKER_CHECK_SECONDS = 0.1, 1.0
_CONNECT_SECONDS, _CLOSE_SECONDS = 5, 2
_RELEASE_CHECK_SECONDS = 2.0


@contextmanager
def connect(scheduler: str, wait_seconds: float, initializer: str, progress: Progress) -> Iterator["DaskExecutor"]:
    """An executor for one fit. When the block ends or the process dies, its tasks stop and their data is freed.

    `initializer` is a `module:function` that a worker calls before each task.
    """
    progress.part(0, 0, "connecting to Dask")
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        client = _client(scheduler, min(_CONNECT_SECONDS, wait_seconds))
        try:
            yield DaskExecutor(client, wait_seconds, initializer, progress)
        finally:
            with suppress(OSError):
                client.close(_CLOSE_SECONDS)


def _client(scheduler: str, seconds: float) -> Client:
    """Dask's own timeout does not cover a scheduler that takes the connection and then says nothing."""
    thread = ThreadPoolExecutor(1)
    pending = thread.submit(Client, scheduler, timeout=seconds, set_as_default=False)
    thread.shutdown(wait=False)
    try:
        return pending.result(2 * seconds + _CLOSE_SECONDS)
    except (OSError, ValueError, TypeError, RuntimeError) as failure:
        pending.add_done_callback(lambda late: late.exception() or late.result().close())
        raise _unreachable(failure) from None


def _unreachable(failure: BaseException) -> Unavailable:
    return Unavailable(
        f"The Dask scheduler in {Settings.variable('dask_scheduler')} does not answer ({str(failure) or 'timed out'}). "
        "Send the fit again when it is back.",
        "cluster_unavailable",
    )


class _Report(NamedTuple):
    fraction: float
    stage: str


def _identity(value: Any) -> Any:
    return value


def assign_slots(slots: list[str], present: list[str]) -> list[str]:
    """The workers in order. Each keeps its slot, and so its partitions. New ones first take the slots of lost ones."""
    new = deque(address for address in present if address not in slots)
    kept = [new.popleft() if new and address not in present else address for address in slots]
    return [*kept, *new]


class DaskExecutor(Executor):
    """Submits the tasks of one fit. Only that fit's thread calls it, but Dask's own thread adds progress reports."""

    is_local = False

    def __init__(self, client: Client, wait_seconds: float, initializer: str, progress: Progress) -> None:
        self._client, self._wait_seconds, self._initializer = client, wait_seconds, initializer
        self._report, self._stage = progress.report, progress.stage
        self._reports: dict[str, _Report] = {}
        self._workers: list[str] = []
        self._workers_checked = 0.0
        client.subscribe_topic(PROGRESS_TOPIC, self._on_report)
        self._await_workers()
        self._check_releases()

    def persist(self, function: Callable[..., Any], calls: Calls, worker: int | None = None) -> list[Handle]:
        # Left to itself, the scheduler would move partitions to the worker that has the factors.
        return [
            self._submit(function, arguments, self._workers[(at if worker is None else worker) % len(self._workers)])
            for at, arguments in enumerate(calls)
        ]

    def map(self, function: Callable[..., Result], calls: Calls, progress: Progress = SILENT) -> Iterator[Result]:
        futures, self._stage = deque(self.persist(function, calls)), progress.stage or self._stage
        for done in range(count := len(futures)):
            yield self._result(futures.popleft(), progress.part(done / count, 1).start, self._stage)

    def broadcast(self, value: Any) -> Handle:
        return self._submit(_identity, (value,))

    def run(self, function: Callable[..., Result], *arguments: Any, progress: Progress) -> Result:
        return self._result(self._submit(function, (*arguments, progress)), progress.start, WAITING)

    def _submit(self, function: Callable[..., Any], arguments: tuple[Any, ...], worker: str | None = None) -> Future:
        """Submit a task to the `worker` at that address. If it is lost, any other may run the task."""
        task, dependencies = serialize(self._initializer, function, arguments)
        key, workers = f"{function.__name__.strip('_')}-{uuid4().hex}", [worker] if worker else None
        try:
            return self._client.submit(
                run_task, task, *dependencies, key=key, workers=workers, allow_other_workers=bool(worker)
            )
        except Exception as failure:
            if self._client.status == "running" and not isinstance(failure, CancelledError):
                raise
            raise _unreachable(failure) from None

    def _on_report(self, event: tuple[float, list[Any]]) -> None:
        key, fraction, stage = event[1]
        if key in self._client.futures:
            self._reports[key] = _Report(fraction, stage)

    @contextmanager
    def _gathering(self, future: Future) -> Iterator[LocalFuture[TaskResult]]:
        """Dask's own ways to wait cannot be interrupted while a result is fetched or recomputed."""
        gathering = self._client.gather(future, asynchronous=True)
        pending = asyncio.run_coroutine_threadsafe(gathering, cast(Any, self._client.loop).asyncio_loop)
        try:
            yield pending
        finally:
            pending.cancel()
            self._reports.pop(str(future.key), None)

    def _result(self, future: Future, fraction: float, stage: str) -> Any:
        """Wait for a task, forwarding its progress reports. Until it sends one, report this fraction and stage."""
        try:
            with self._gathering(future) as pending:
                while not wait([pending], _TICK_SECONDS).done:
                    latest = self._reports.get(str(future.key), _Report(fraction, stage))
                    self._report(latest.fraction, latest.stage)
                    if time.monotonic() > self._workers_checked + _WORKER_CHECK_SECONDS:
                        self._await_workers()
                return pending.result().unwrap()
        except KilledWorker:
            raise TooLarge(
                "One Dask worker after another died in the same step of this fit, most likely for lack of memory. "
                f"Raise their `--memory-limit`, or with `source` lower {Settings.variable('partition_rows')}."
            ) from None
        except ImportError as failure:
            raise wrong_release("The Dask scheduler or a worker", f"no {failure.name}", release()) from None
        except (CancelledError, ConnectionError, TimeoutError) as failure:
            raise _unreachable(failure) from None

    def _await_workers(self) -> None:
        deadline = time.monotonic() + self._wait_seconds
        while not (workers := self._running_workers()):
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"The Dask cluster has had no worker, or none with memory to spare, for {self._wait_seconds:g} s "
                    f"({Settings.variable('dask_wait_seconds')}). Start one, and send the fit again.",
                    "cluster_unavailable",
                )
            self._report(0.0, WAITING)
            time.sleep(_TICK_SECONDS)
        self._workers, self._workers_checked = assign_slots(self._workers, workers), time.monotonic()

    def _running_workers(self) -> list[str]:
        scheduler = self._client.scheduler
        if self._client.status != "running" or scheduler is None:
            raise _unreachable(ConnectionError("the connection was lost"))
        try:
            return sorted(self._client.sync(scheduler.ncores_running, callback_timeout=self._wait_seconds))
        except OSError as failure:
            raise _unreachable(failure) from None

    def _check_releases(self) -> None:
        """Check before the first task, which a worker without recserve cannot unpickle. `run_task` checks again."""
        found: dict[str, Any] = {}
        # A worker that is too busy to answer now is left to that second check.
        with suppress(OSError):
            try:
                own = self._client.run_on_scheduler(version, "recserve", callback_timeout=_RELEASE_CHECK_SECONDS)
            except PackageNotFoundError as failure:
                own = failure
            found["The Dask scheduler"] = own
            answers = self._client.run(version, "recserve", on_error="return", callback_timeout=_RELEASE_CHECK_SECONDS)
            found |= {f"The Dask worker at {address}": answer for address, answer in answers.items()}
        for who, answer in found.items():
            if isinstance(answer, PackageNotFoundError):
                raise wrong_release(who, "no recserve", release())
            if isinstance(answer, str) and answer != release():
                raise wrong_release(who, f"recserve {answer}", release())
