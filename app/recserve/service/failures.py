"""Failures of work that no request waits for. Each goes to the log, to the cards and to `/metrics`."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import orjson

from recserve.errors import Unavailable
from recserve.store.files.disk import explain
from recserve.store.outage import Outage, Refused
from recserve.store.shared_state import SharedState
from recserve.store.sql import queue

log = logging.getLogger("recserve")

SERVER = ""
"""The model name of a task that is not about one model."""

# Some tasks run several times a second, and would fill the log.
_LOG_SECONDS = 60
# Every task recurs within this time, unless its model has left memory.
_CURRENT_SECONDS = 900
_DETAIL_LENGTH = 300
# Some task meets an outage at least this often for as long as it lasts. After a longer gap it is a new one.
_OUTAGE_GAP_SECONDS = 45


@dataclass
class Failure:
    """The latest failure of a task."""

    task: str
    model: str
    at: str
    code: str
    detail: str
    count: int
    current_until: float
    """By the monotonic clock. 0 once the task has succeeded again."""

    @property
    def current(self) -> bool:
        return time.monotonic() < self.current_until


class Failures:
    """Owns this process's failures, under `_lock`, and copies them to the memory that the server's processes share.

    They are not stored, since the store is often what failed.
    """

    def __init__(self, shared_state: SharedState) -> None:
        self._shared_state, self._lock = shared_state, threading.Lock()
        # A worker that replaces another goes on from its counts.
        self._own = {(each.task, each.model): each for each in self._read(shared_state.worker_id)}
        self._logged: dict[tuple[str, str, type], float] = {}
        self._outage_until: dict[str, float] = {}
        """For each code of outage, until when a failure belongs to the one whose traceback was logged."""

    @contextmanager
    def recording(self, task: str, model: str = SERVER) -> Iterator[None]:
        """Record whether the block fails. Its exception is swallowed."""
        try:
            yield
        except Exception as failure:
            self._record(task, model, failure)
        else:
            if (earlier := self._own.get((task, model))) and earlier.current_until:
                with self._lock:
                    earlier.current_until = 0
                    self._share()
                log.info("%s works again", _named(task, model))

    def all(self) -> list[Failure]:
        """Of every process of this server: one for each task and model, with the counts added up."""
        found = [each for worker_id in range(self._shared_state.workers + 1) for each in self._read(worker_id)]
        merged: dict[tuple[str, str], Failure] = {}
        for each in sorted(found, key=lambda each: each.current_until):
            earlier = merged.get(key := (each.task, each.model))
            merged[key] = replace(each, count=each.count + (earlier.count if earlier else 0))
        return list(merged.values())

    def _record(self, task: str, model: str, failure: Exception) -> None:
        error, now = explain(failure), time.monotonic()
        # Read keys and cards see this text, and a fault's own message may hold paths or data.
        detail = error.detail if error else f"It raised {type(failure).__name__}. The server's log has the details."
        code = error.code if error else "internal"
        with self._lock:
            earlier = self._own.pop((task, model), None)
            count, until = earlier.count + 1 if earlier else 1, now + _CURRENT_SECONDS
            self._own[task, model] = Failure(task, model, queue.now(), code, detail[:_DETAIL_LENGTH], count, until)
            self._share()
            new_outage = isinstance(failure, Outage) and now > self._outage_until.get(code, 0)
            self._outage_until[code] = now + _OUTAGE_GAP_SECONDS
            if (
                not new_outage
                and earlier
                and earlier.current
                and now < self._logged.get((task, model, type(failure)), 0)
            ):
                return
            self._logged[task, model, type(failure)] = now + _LOG_SECONDS
        if isinstance(failure, Unavailable) and not isinstance(failure, Refused):
            # Many tasks meet the same outage, and one traceback of it is enough.
            log.warning("%s has to wait: %s", _named(task, model), code, exc_info=failure if new_outage else None)
        else:
            log.error("%s failed", _named(task, model), exc_info=failure)

    def _share(self) -> None:
        buffer = self._shared_state.failures[self._shared_state.worker_id]
        while len(text := orjson.dumps(list(self._own.values()))) >= len(buffer):
            del self._own[next(iter(self._own))]
        buffer.data[: len(text) + 1] = text + b"\0"

    def _read(self, worker_id: int) -> list[Failure]:
        buffer = self._shared_state.failures[worker_id]
        # Its process may be writing it at this moment.
        for _ in range(3 if buffer[0] else 0):
            with suppress(ValueError, TypeError):
                return [Failure(**each) for each in orjson.loads(buffer.tobytes().partition(b"\0")[0])]
        return []


def _named(task: str, model: str) -> str:
    return f"the task {task!r}" + (f" of {model}" if model else "")
