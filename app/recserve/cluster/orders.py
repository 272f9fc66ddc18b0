"""What travels to a Dask worker and back. The scheduler imports this module, so it stays light."""

import io
import pickle
import threading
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

_LOCK, _REENTRANT_LOCK = type(threading.Lock()), type(threading.RLock())
_LONGEST_WALKED = 100


@cache
def release() -> str:
    return version("recserve")


@dataclass(frozen=True, repr=False)
class Order:
    """A call, sealed: the scheduler need not open it, no log prints it, and each run gets arguments of its own."""

    release: str
    prepare: str
    """The `module:function` to call first."""
    sealed: bytes


@dataclass(frozen=True, repr=False)
class Parcel:
    """What a call returned, or its refusal. Raised, that would be logged as a fault and might be cut short."""

    value: Any = None
    refusal: RecserveError | None = None

    def open(self) -> Any:
        if self.refusal:
            raise self.refusal
        return self.value

    def __sizeof__(self) -> int:
        # Dask spills and places values by their size, and would take any object for a few bytes.
        return _size(self.value)


def _size(value: Any) -> int:
    if hasattr(value, "estimated_size"):
        return int(value.estimated_size())
    if isinstance(value, dict | list | tuple) and len(value) <= _LONGEST_WALKED:
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    if callable(value):
        return sum(_size(cell.cell_contents) for cell in getattr(value, "__closure__", None) or ())
    return _size(vars(value)) if hasattr(value, "__dict__") else sizeof(value)


class _Sealer(cloudpickle.Pickler):
    """Leaves out what cannot be copied: values that workers hold, the listener of a `Progress`, and locks."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        self.needs: list[Future] = []

    def persistent_id(self, value: Any) -> tuple[str, Any] | None:
        kind = type(value)
        if kind is Future:
            self.needs.append(value)
            return "held", len(self.needs) - 1
        if kind is Progress:
            return "progress", {"stage": value.stage, "start": value.start, "end": value.end}
        return ("lock", kind is _REENTRANT_LOCK) if kind in (_LOCK, _REENTRANT_LOCK) else None


class _Opener(pickle.Unpickler):
    def __init__(self, sealed: bytes, held: tuple[Parcel, ...], progress: Progress) -> None:
        super().__init__(io.BytesIO(sealed))
        self._held, self._progress = held, progress

    def persistent_load(self, left_out: tuple[str, Any]) -> Any:
        kind, which = left_out
        if kind == "held":
            return self._held[which].open()
        if kind == "progress":
            return replace(self._progress, **which)
        return threading.RLock() if which else threading.Lock()


def seal(prepare: str, *contents: Any) -> tuple[Order, list[Future]]:
    """The order, and the held values that it needs."""
    file = io.BytesIO()
    sealer = _Sealer(file)
    sealer.dump(contents)
    return Order(release(), prepare, file.getvalue()), sealer.needs


def unseal(order: Order, held: tuple[Parcel, ...], progress: Progress) -> tuple[Any, ...]:
    return _Opener(order.sealed, held, progress).load()
