"""A child process for fits and for parsing long JSON.

It keeps that work off the server's GIL. If it crashes or takes too much memory, only that one piece of work fails.
"""

import gc
import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

import psutil

from recserve.errors import Cancelled
from recserve.kernels.pool import use_threads
from recserve.kernels.progress import Progress, Throttled
from recserve.service.memory import fit_memory
from recserve.settings import Settings
from recserve.store.files.disk import explain

Result = TypeVar("Result")
Work = Callable[[Progress], Result]

_TICK_SECONDS = 0.05
_CANCEL_GRACE_SECONDS = 0.4
_OBJECTS_PER_COLLECTION = 100_000
# Each yield costs the fit the rest of its time slice, so more often would starve it on a busy machine.
_YIELD_SECONDS = 0.0005


class _Done(NamedTuple):
    result: Any


def _ignore(*_: object) -> None:
    pass


class Child:
    """The server's handle on the process, which runs one piece of work at a time. Only one thread may use it."""

    def __init__(self, settings: Settings, preload: str) -> None:
        """The module `preload` is imported before any work, so that its memory does not count against the limit."""
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(theirs, settings, preload), name="recserve-fit", daemon=True
        )
        self._process.start()
        theirs.close()
        self._memory_limit, self._usage = fit_memory(settings), psutil.Process(self._process.pid)
        self._idle_bytes: int | None = None
        """What the process used before any work. It sends this once it is ready."""

    def alive(self) -> bool:
        return self._process.is_alive()

    def run(
        self,
        work: Work[Result],
        report: Callable[[float, str], None] = _ignore,
        cancelled: threading.Event | None = None,
        watch_memory: Callable[[int], None] = _ignore,
    ) -> Result:
        """Call `work`, which must be picklable, in the process. Its result is returned and its error raised here.

        `MemoryError` means that it passed the limit, and `ChildProcessError` that the process died.
        `watch_memory` is given the bytes in use several times a second, and kills the process by raising.
        """
        cancelled, deadline = cancelled or threading.Event(), None
        try:
            while self._idle_bytes is None:
                if cancelled.is_set():
                    raise Cancelled("The fit was cancelled.")
                if self._pipe.poll(_TICK_SECONDS):
                    self._idle_bytes = self._pipe.recv()
            self._pipe.send(work)
            while True:
                if self._pipe.poll(_TICK_SECONDS):
                    message = self._pipe.recv()
                    if isinstance(message, _Done):
                        return message.result
                    if isinstance(message, BaseException):
                        raise message
                    report(*message)
                if deadline is None and cancelled.is_set():
                    self._pipe.send(None)
                    deadline = time.monotonic() + _CANCEL_GRACE_SECONDS
                self._enforce_limits(deadline, max(_private_bytes(self._usage) - self._idle_bytes, 0), watch_memory)
        except (EOFError, ConnectionError, psutil.NoSuchProcess):
            self.kill()
            raise ChildProcessError(f"exit code {self._process.exitcode}") from None

    def _enforce_limits(self, deadline: float | None, used: int, watch_memory: Callable[[int], None]) -> None:
        try:
            if deadline is not None and time.monotonic() > deadline:
                raise Cancelled("The fit was cancelled.")
            if used > self._memory_limit:
                raise MemoryError
            watch_memory(used)
        except Exception:
            self.kill()
            raise

    def kill(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _private_bytes(process: psutil.Process) -> int:
    # A mapped upload counts as resident, but the system can drop those pages at will.
    usage = process.memory_info()
    return usage.rss - getattr(usage, "shared", 0)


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


def _listen(pipe: Connection, tasks: SimpleQueue[tuple[Work[Any], _Reporter]], yields: bool) -> None:
    """Receive from the server: a piece of work, or None to cancel the current one."""
    reporter = _Reporter(pipe, yields)
    with suppress(EOFError, ConnectionError):
        while True:
            if work := pipe.recv():
                reporter = _Reporter(pipe, yields)
                tasks.put((work, reporter))
            else:
                reporter.cancelled = True
    # The pipe closes when the server dies, and its work must not go on without it.
    os._exit(0)


def _lower_priority(niceness: int) -> None:
    # A signal to the whole group is the server's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with suppress(AttributeError):
        os.nice(niceness)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _serve(pipe: Connection, settings: Settings, preload: str) -> None:
    _lower_priority(settings.fit_niceness)
    tasks: SimpleQueue[tuple[Work[Any], _Reporter]] = SimpleQueue()
    threading.Thread(target=_listen, args=(pipe, tasks, settings.fit_niceness > 0), daemon=True).start()
    use_threads(settings.threads)
    import_module(preload)
    if settings.warm:
        # Imported here because it loads every family, which a process that only parses does not need.
        from recserve.service.warming import warm_kernels

        warm_kernels()
    # A JSON table is millions of objects, which the collector would otherwise go through again and again.
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    memory = fit_memory(settings)
    pipe.send(_private_bytes(psutil.Process()))
    while True:
        work, reporter = tasks.get()
        try:
            pipe.send(_Done(work(Progress(reporter, memory))))
        except MemoryError:
            pipe.send(MemoryError())
        except Exception as failure:
            pipe.send(explain(failure) or RuntimeError(traceback.format_exc()))
