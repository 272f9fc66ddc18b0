"""The fit's side of a Dask cluster: hand out work, wait for it, and put the cluster's failures into words.

A held value is a future. Everything is sent inside a task and nothing is scattered, so the scheduler can always make
again what a lost worker held.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from concurrent.futures import Future as Coming
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any, NamedTuple, cast
from uuid import uuid4

import dask.config
from distributed import Client, Future, KilledWorker

from recserve.cluster.orders import PROGRESS_TOPIC, Parcel, release, seal
from recserve.cluster.worker import perform, wrong_release
from recserve.errors import TooLarge, Unavailable
from recserve.kernels.crew import Crew, Held, Result
from recserve.kernels.progress import SILENT, Progress
from recserve.settings import Settings

WAITING = "waiting for a Dask worker"

_TICK_SECONDS, _ROLL_CALL_SECONDS = 0.1, 1.0
_CONNECT_SECONDS, _CLOSE_SECONDS = 5, 2
# Work reports at least twice a second.
_SILENCE_SECONDS = 2.0


@contextmanager
def connect(scheduler: str, patience: float, prepare: str, progress: Progress) -> Iterator["DaskCrew"]:
    """A crew for one fit. Leaving, or dying, stops its work and frees all that it held.

    `prepare` is a `module:function` that a worker calls before each piece of work.
    """
    progress.part(0, 0, "connecting to Dask")
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        client = _client(scheduler, min(_CONNECT_SECONDS, patience))
        try:
            yield DaskCrew(client, patience, prepare, progress)
        finally:
            with suppress(OSError):
                client.close(_CLOSE_SECONDS)


def _client(scheduler: str, seconds: float) -> Client:
    """Dask's own timeout does not cover a scheduler that takes the connection and then says nothing."""
    beside = ThreadPoolExecutor(1)
    coming = beside.submit(Client, scheduler, timeout=seconds, set_as_default=False)
    beside.shutdown(wait=False)
    try:
        return coming.result(2 * seconds + _CLOSE_SECONDS)
    except (OSError, ValueError, TypeError, RuntimeError) as failure:
        coming.add_done_callback(lambda late: late.exception() or late.result().close())
        raise _unreachable(failure) from None


def _unreachable(failure: BaseException) -> Unavailable:
    return Unavailable(
        f"The Dask scheduler in {Settings.variable('dask_scheduler')} does not answer ({str(failure) or 'timed out'}). "
        "Send the fit again when it is back.",
        "cluster_unavailable",
    )


class _Heard(NamedTuple):
    fraction: float
    stage: str
    when: float


def _itself(value: Any) -> Any:
    return value


def seated(seats: list[str], present: list[str]) -> list[str]:
    """Workers keep their places, so that their partitions stay put. Newcomers first take those of the absent."""
    new = deque(address for address in present if address not in seats)
    kept = [new.popleft() if new and address not in present else address for address in seats]
    return [*kept, *new]


class DaskCrew(Crew):
    is_here = False

    def __init__(self, client: Client, patience: float, prepare: str, progress: Progress) -> None:
        self._client, self._patience, self._prepare = client, patience, prepare
        self._report, self._stage = progress.report, progress.stage
        self._heard: dict[str, _Heard] = {}
        self.workers: list[str] = []
        self._roll_called = 0.0
        client.subscribe_topic(PROGRESS_TOPIC, self._hear)
        self._await_workers()
        self._check_releases()

    def keep(self, work: Callable[..., Any], calls: Iterable[tuple[Any, ...]], on: int | None = None) -> list[Held]:
        # Left to itself, the scheduler would move partitions to the worker that has the factors.
        return [
            self.submit(work, arguments, self.workers[(at if on is None else on) % len(self.workers)])
            for at, arguments in enumerate(calls)
        ]

    def ask(
        self, work: Callable[..., Result], calls: Iterable[tuple[Any, ...]], progress: Progress = SILENT
    ) -> Iterator[Result]:
        futures, self._stage = deque(self.keep(work, calls)), progress.stage or self._stage
        for done in range(count := len(futures)):
            yield self._result(futures.popleft(), progress.part(done / count, 1).start, self._stage)

    def share(self, value: Any, worker: str | None = None) -> Held:
        return self.submit(_itself, (value,), worker)

    def run(self, work: Callable[..., Result], *arguments: Any, progress: Progress) -> Result:
        return self._result(self.submit(work, (*arguments, progress)), progress.start, WAITING)

    def submit(self, work: Callable[..., Any], arguments: tuple[Any, ...], worker: str | None = None) -> Future:
        """On that worker, for as long as it lives."""
        order, needs = seal(self._prepare, work, arguments)
        key, workers = f"{work.__name__.strip('_')}-{uuid4().hex}", [worker] if worker else None
        try:
            return self._client.submit(
                perform, order, *needs, key=key, workers=workers, allow_other_workers=bool(worker)
            )
        except Exception as failure:
            if self._client.status == "running" and not isinstance(failure, CancelledError):
                raise
            raise _unreachable(failure) from None

    def _hear(self, event: tuple[float, list[Any]]) -> None:
        key, fraction, stage = event[1]
        if key in self._client.futures:
            self._heard[key] = _Heard(fraction, stage, time.monotonic())

    @contextmanager
    def _gathering(self, future: Future) -> Iterator[Coming[Parcel]]:
        """Dask's own ways to wait cannot be interrupted while a result is fetched, or made again."""
        gathering = self._client.gather(future, asynchronous=True)
        coming = asyncio.run_coroutine_threadsafe(gathering, cast(Any, self._client.loop).asyncio_loop)
        try:
            yield coming
        finally:
            coming.cancel()
            self._heard.pop(str(future.key), None)

    def _result(self, future: Future, fraction: float, stage: str) -> Any:
        """Wait for it, passing on what the worker reports, or else this fraction and stage."""
        try:
            with self._gathering(future) as coming:
                while not wait([coming], _TICK_SECONDS).done:
                    heard = self._heard.get(str(future.key), _Heard(fraction, stage, 0))
                    self._report(heard.fraction, heard.stage)
                    if time.monotonic() > self._roll_called + _ROLL_CALL_SECONDS:
                        self._await_workers()
                return coming.result().open()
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
        self.workers, self._roll_called = seated(self.workers, workers), time.monotonic()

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
        found: dict[str, Any] = {}
        # One that is too busy to answer now is left to that check too.
        with suppress(OSError):
            try:
                own = self._client.run_on_scheduler(version, "recserve", callback_timeout=_SILENCE_SECONDS)
            except PackageNotFoundError as failure:
                own = failure
            found["The Dask scheduler"] = own
            answers = self._client.run(version, "recserve", on_error="return", callback_timeout=_SILENCE_SECONDS)
            found |= {f"The Dask worker at {address}": answer for address, answer in answers.items()}
        for who, answer in found.items():
            if isinstance(answer, PackageNotFoundError):
                raise wrong_release(who, "no recserve", release())
            if isinstance(answer, str) and answer != release():
                raise wrong_release(who, f"recserve {answer}", release())
