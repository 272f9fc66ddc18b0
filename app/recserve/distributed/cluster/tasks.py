"""What is sent to a Dask worker and back. The scheduler imports this module, so it must not load the numeric stack."""

import io
import pickle
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from typing import Any

import cloudpickle
from dask.sizeof import sizeof
from distributed import Future

from recserve.errors import RecserveError
from recserve.kernels.progress import Progress

PROGRESS_TOPIC = "recserve-progress"

_LONGEST_WALKED = 100


@cache
def release() -> str:
    return version("recserve")


@dataclass(frozen=True, repr=False)
class Task:
    """A pickled call. The scheduler need not unpickle it, no log prints it, and each attempt gets its own arguments."""

    release: str
    initializer: str
    """The `module:function` to call first."""
    pickled: bytes


@dataclass(frozen=True, repr=False)
class TaskResult:
    """What a call returned, or the error for the user. Dask would log a raised one as a fault, and may shorten it."""

    value: Any = None
    error: RecserveError | None = None

    def unwrap(self) -> Any:
        if self.error:
            raise self.error
        return self.value

    def __sizeof__(self) -> int:
        # Dask spills and places values by their size, and would take any object for a few bytes.
        return _size(self.value)


def _size(value: Any) -> int:
    if hasattr(value, "estimated_size"):
        return int(value.estimated_size())
    if isinstance(value, dict | list | tuple) and len(value) <= _LONGEST_WALKED:
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    return _size(vars(value)) if hasattr(value, "__dict__") else sizeof(value)


class _TaskPickler(cloudpickle.Pickler):
    """Pickles references in place of what cannot be copied: futures, and the callback of a `Progress`."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        self.dependencies: list[Future] = []

    def persistent_id(self, value: Any) -> tuple[str, Any] | None:
        kind = type(value)
        if kind is Future:
            self.dependencies.append(value)
            return "future", len(self.dependencies) - 1
        if kind is Progress:
            return "progress", {"stage": value.stage, "start": value.start, "end": value.end}
        return None


class _TaskUnpickler(pickle.Unpickler):
    """Resolves those references on the worker."""

    def __init__(self, pickled: bytes, results: tuple[TaskResult, ...], progress: Progress) -> None:
        super().__init__(io.BytesIO(pickled))
        self._results, self._progress = results, progress

    def persistent_load(self, reference: tuple[str, Any]) -> Any:
        kind, which = reference
        if kind == "future":
            return self._results[which].unwrap()
        return replace(self._progress, **which)


def serialize(initializer: str, *contents: Any) -> tuple[Task, list[Future]]:
    """The task, and the futures that it depends on."""
    file = io.BytesIO()
    pickler = _TaskPickler(file)
    pickler.dump(contents)
    return Task(release(), initializer, file.getvalue()), pickler.dependencies


def deserialize(task: Task, results: tuple[TaskResult, ...], progress: Progress) -> tuple[Any, ...]:
    return _TaskUnpickler(task.pickled, results, progress).load()
