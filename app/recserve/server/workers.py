"""`--workers`: processes that only answer requests. Their parent runs the fits, and replaces any that die."""

import logging
import multiprocessing
import os
import shutil
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.process import BaseProcess
from typing import Any

from recserve.kernels.pool import thread_count
from recserve.server import logs
from recserve.server.process import Server
from recserve.service.core import Service
from recserve.service.memory import loaded_memory
from recserve.settings import Settings
from recserve.store.shared_state import SharedState, WorkerField

log = logging.getLogger("recserve")

_WATCH_SECONDS = 0.05
_RESTART_SECONDS, _STOP_SECONDS = 1, 9
_METRICS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"


class Workers:
    """Owns the worker processes, and divides the threads, memory and requests among them. The main thread calls it."""

    def __init__(self, settings: Settings, shared_state: SharedState, listeners: list[socket.socket]) -> None:
        shares = {
            "threads": thread_count(),
            "max_loaded_bytes": loaded_memory(settings),
            "max_concurrent_requests": settings.max_concurrent_requests,
        }
        divided = {name: max(whole // settings.workers, 1) for name, whole in shares.items()}
        self._settings = settings.model_copy(update=divided | {"max_running_jobs": 0})
        self._shared_state, self._listeners = shared_state, dict(enumerate(listeners, 1))
        self._processes: dict[int, BaseProcess] = {}
        # Workers inherit the variable, and prometheus-client maps a file in this folder for each. On a disk that is
        # full, writing to a mapped file would kill the process.
        memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        os.environ[_METRICS_VARIABLE] = tempfile.mkdtemp(prefix="recserve-metrics-", dir=memory)

    def supervise(self, stopped: threading.Event, on_ready: Callable[[], None]) -> bool:
        """Keep them running until `stopped`, and then ask them to stop. False if the service could not get ready."""
        announcing: Future[None] | None = None
        try:
            for worker_id in self._listeners:
                self._start(worker_id)
            while not stopped.wait(_WATCH_SECONDS):
                if announcing is None and self._shared_state.worker_fields[1:, WorkerField.READY].all():
                    announcing = ThreadPoolExecutor(1).submit(on_ready)
                if announcing and announcing.done():
                    announcing.result()
                ended = [worker_id for worker_id, process in self._processes.items() if not process.is_alive()]
                for worker_id in ended:
                    log.error("worker %d ended with code %s", worker_id, self._processes[worker_id].exitcode)
                    if announcing is None:
                        return False
                    self._shared_state.worker_fields[worker_id] = 0
                    # It may have committed a change and died before it notified the others.
                    self._shared_state.notify_all()
                    if not stopped.wait(_RESTART_SECONDS):
                        self._start(worker_id)
            return True
        finally:
            for process in self._processes.values():
                process.terminate()

    def join(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        for process in self._processes.values():
            process.join(max(deadline - time.monotonic(), 0))
            process.kill()
        _remove_metrics()

    def _start(self, worker_id: int) -> None:
        arguments = self._settings, worker_id, self._shared_state.memory, self._listeners[worker_id]
        context = multiprocessing.get_context("spawn")
        self._processes[worker_id] = context.Process(target=_serve, args=arguments, name=f"recserve-worker-{worker_id}")
        self._processes[worker_id].start()


def _serve(settings: Settings, worker_id: int, memory: Any, listener: socket.socket) -> None:
    # A Ctrl-C would otherwise reach it too, and after the parent's signal make uvicorn drop its requests.
    os.setpgrp()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    logs.configure(settings)
    shared_state = SharedState(settings.workers, worker_id, memory)
    service = Service(settings, shared_state)

    def say_ready() -> None:
        shared_state.own_fields[WorkerField.READY] = True

    Server(service, settings, say_ready).run([listener])


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        _remove_metrics()
        os._exit(1)


def _remove_metrics() -> None:
    shutil.rmtree(os.environ[_METRICS_VARIABLE], ignore_errors=True)
