"""How the machine's memory is shared out."""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

import psutil

from recserve.settings import Settings

# Where each version of Linux's control groups keeps a memory limit, by the controller's name in /proc/self/cgroup.
_QUOTAS = {"": ("sys/fs/cgroup", "memory.max"), "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes")}
# Queries and events are read in the server's own process, where a table takes a few times its size and JSON ten times.
_SHARES = {"max_upload_bytes": 6, "max_expanded_bytes": 6, "max_json_bytes": 32}


def total_memory(root: Path = Path("/")) -> int:
    """The machine's memory, or the least that this process's container or service, or one above it, is allowed."""
    listing, quotas = root / "proc/self/cgroup", [psutil.virtual_memory().total]
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller in _QUOTAS:
            (mount, name), own = _QUOTAS[controller], Path(group.lstrip("/"))
            files = (root / mount / folder / name for folder in (own, *own.parents))
            quotas += [int(text) for file in files if file.exists() and (text := file.read_text().strip()).isdigit()]
    return min(quotas)


def within_memory(settings: Settings, total: int) -> Settings:
    """Lower the limits on size that were not set to what `total` bytes of memory can hold."""
    unset = _SHARES.keys() - settings.model_fields_set
    return settings.model_copy(update={name: min(getattr(settings, name), total // _SHARES[name]) for name in unset})


def fit_memory(settings: Settings) -> int:
    return settings.max_fit_memory or total_memory() * 2 // 3


def loaded_memory(settings: Settings) -> int:
    return settings.max_loaded_bytes or total_memory() // 4


def release_free_memory() -> None:
    """glibc keeps what each thread has freed for that thread, so a process would grow by a peak for each of them."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


class Preempted(Exception):
    """The fit was stopped, because it and those that began before it passed the memory limit together."""


class FitMemory:
    """What each running fit uses of the limit that they share. Any thread may call it; `_lock` guards `_used`.

    A fit that began earlier has priority, so the earliest always runs to its end.
    """

    def __init__(self, limit: int) -> None:
        self.limit, self._lock = limit, threading.Lock()
        self._used: dict[str, int] = {}

    @contextmanager
    def running(self, fit: str) -> Iterator[None]:
        self.record(fit, 0)
        try:
            yield
        finally:
            with self._lock:
                del self._used[fit]

    def record(self, fit: str, used: int) -> None:
        """Raises `Preempted` if the fit must stop for the earlier ones. It then counts as using nothing."""
        preempted = used and used + sum(self.used_by_earlier(fit)) > self.limit
        with self._lock:
            self._used[fit] = 0 if preempted else used
        if preempted:
            raise Preempted

    def used_by_earlier(self, fit: str) -> list[int]:
        """The bytes of each fit that began before this one."""
        with self._lock:
            return [self._used[each] for each in takewhile(fit.__ne__, self._used)]
