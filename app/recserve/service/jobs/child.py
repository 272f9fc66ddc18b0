"""The process that fits. It keeps parsing off the server's GIL, and a crash in it fails one job and no more."""

import gc
import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue

import psutil

from recserve.errors import Cancelled, RecserveError, TooLarge
from recserve.kernels.pool import use_threads
from recserve.kernels.progress import Progress, Throttled
from recserve.service.hooks import Card
from recserve.service.jobs.fitting import Task, run_fit
from recserve.service.memory import FitMemory, fit_memory
from recserve.service.warming import warm_kernels
from recserve.settings import Limits, Settings
from recserve.store.files.disk import explain

_TICK_SECONDS = 0.05
_CANCEL_GRACE_SECONDS = 0.4
_OBJECTS_PER_COLLECTION = 100_000
# Each yield costs the fit the rest of its time slice, so more often would starve it on a busy machine.
_YIELD_SECONDS = 0.0005


class Preempted(Exception):
    """The fit was stopped, because it and those that began before it passed the memory limit together."""


class Child:
    """The server's handle on the process. One thread uses it."""

    def __init__(self, settings: Settings, shared: FitMemory) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, settings), name="recserve-fit", daemon=True)
        self._process.start()
        theirs.close()
        self._memory, self._shared = fit_memory(settings), shared
        self._usage = psutil.Process(self._process.pid)
        self._idle_bytes: int | None = None

    def alive(self) -> bool:
        return self._process.is_alive()

    def fit(self, task: Task, report: Callable[[float, str], None], cancelled: threading.Event) -> Card:
        try:
            while self._idle_bytes is None:
                if cancelled.is_set():
                    raise Cancelled("The fit was cancelled.")
                if self._pipe.poll(_TICK_SECONDS):
                    self._idle_bytes = self._pipe.recv()
            self._pipe.send(task)
            return self._follow(task, report, cancelled, self._idle_bytes)
        except (EOFError, ConnectionError, psutil.NoSuchProcess):
            self.kill()
            raise RecserveError(
                f"The process that ran this fit died (exit code {self._process.exitcode}), most likely because the "
                "machine ran out of memory. The earlier version is still live.",
                "fit_died",
            ) from None

    def _follow(
        self, task: Task, report: Callable[[float, str], None], cancelled: threading.Event, idle_bytes: int
    ) -> Card:
        deadline = None
        while True:
            if self._pipe.poll(_TICK_SECONDS):
                message = self._pipe.recv()
                if isinstance(message, dict):
                    return message
                if isinstance(message, BaseException):
                    raise message
                report(*message)
            if deadline is None and cancelled.is_set():
                self._pipe.send(None)
                deadline = time.monotonic() + _CANCEL_GRACE_SECONDS
            if deadline is not None and time.monotonic() > deadline:
                self.kill()
                raise Cancelled("The fit was cancelled.")
            self._check_memory(task, max(_private_bytes(self._usage) - idle_bytes, 0))

    def _check_memory(self, task: Task, used: int) -> None:
        self._shared.record(task.key, used)
        if used and used + sum(self._shared.used_by_earlier(task.key)) > self._memory:
            self.kill()
            self._shared.record(task.key, 0)
            raise _out_of_memory(self._memory) if used > self._memory else Preempted()

    def kill(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _private_bytes(process: psutil.Process) -> int:
    # A mapped upload counts as resident, but the system can drop those pages at will.
    usage = process.memory_info()
    return usage.rss - getattr(usage, "shared", 0)


def _out_of_memory(limit: int) -> TooLarge:
    return TooLarge(
        f"This fit ran out of memory; the limit is {limit / 2**20:,.0f} MiB. "
        f"Send less data, or raise {Limits.variable('max_fit_memory')}."
    )


class _Reporter:
    """Sends progress to the server, a few times a second, and stops the work once it is cancelled."""

    def __init__(self, pipe: Connection, yields: bool) -> None:
        self.cancelled = False
        self._send = Throttled(lambda *progress: pipe.send(progress))
        self._yields, self._thread = yields and hasattr(os, "sched_yield"), threading.local()

    def __call__(self, fraction: float, stage: str) -> None:
        if self.cancelled:
            raise Cancelled("The fit was cancelled.")
        # However nice the fit is, Linux can leave a query that woke on its core waiting until the next timer tick.
        if self._yields and time.monotonic() > getattr(self._thread, "due", 0):
            os.sched_yield()
            self._thread.due = time.monotonic() + _YIELD_SECONDS
        self._send(fraction, stage)


def _listen(pipe: Connection, tasks: SimpleQueue[tuple[Task, _Reporter]], yields: bool) -> None:
    reporter = _Reporter(pipe, yields)
    with suppress(EOFError, ConnectionError):
        while True:
            if task := pipe.recv():
                reporter = _Reporter(pipe, yields)
                tasks.put((task, reporter))
            else:
                reporter.cancelled = True
    # The pipe closes when the server dies, and its work must not go on without it.
    os._exit(0)


def _yield_to_the_server(niceness: int) -> None:
    # A signal to the whole group is the server's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with suppress(AttributeError):
        os.nice(niceness)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _serve(pipe: Connection, settings: Settings) -> None:
    _yield_to_the_server(settings.fit_niceness)
    tasks: SimpleQueue[tuple[Task, _Reporter]] = SimpleQueue()
    threading.Thread(target=_listen, args=(pipe, tasks, settings.fit_niceness > 0), daemon=True).start()
    use_threads(settings.threads)
    if settings.warm:
        warm_kernels()
    # A JSON table is millions of objects, which the collector would otherwise go through again and again.
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    memory = fit_memory(settings)
    pipe.send(_private_bytes(psutil.Process()))
    while True:
        task, reporter = tasks.get()
        try:
            pipe.send(run_fit(task, settings, Progress(reporter, memory)))
        except MemoryError:
            pipe.send(_out_of_memory(memory))
        except Exception as failure:
            pipe.send(explain(failure) or RuntimeError(traceback.format_exc()))
