"""The memory of groups of processes, from Linux's own records, so that measuring takes no time from the work."""

import ctypes
import gc
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from tests.servers import Server


def family(pid: int | None = None) -> set[psutil.Process]:
    """A process, by default this one, and all below it."""
    parent = psutil.Process(pid)
    return {parent, *parent.children(recursive=True)}


def _status(processes: Iterable[psutil.Process], field: str) -> int:
    total = 0
    for process in processes:
        # One that has ended has no file, or no such line in it.
        with suppress(OSError):
            found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            total += int(found[1]) << 10 if found else 0
    return total


def resident(processes: Iterable[psutil.Process]) -> int:
    return _status(processes, "VmRSS")


def loaded(server: Server) -> float:
    """The server's own estimate for its models, by which it evicts them."""
    return float(re.search(r"^recserve_\w*loaded\w*_bytes\S* (\S+)", server.http.get("/metrics").text, re.MULTILINE)[1])


def proportional(processes: Iterable[psutil.Process]) -> int:
    """Each page is divided among the processes that share it."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def release() -> None:
    """Hand this process's freed memory back, or the next peer would grow into it unseen."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)


class Peak:
    """How far processes grow from now on. Their peaks are added, though they may come at different moments."""

    def __init__(self, processes: Iterable[psutil.Process]) -> None:
        self._processes = list(processes)
        for process in self._processes:
            with suppress(OSError):
                Path(f"/proc/{process.pid}/clear_refs").write_text("5")
        self._idle = resident(self._processes)

    def growth(self) -> int:
        return max(_status(self._processes, "VmHWM") - self._idle, 0)
