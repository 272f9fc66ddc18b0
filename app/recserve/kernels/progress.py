"""How long work reports where it is, and learns that it should stop."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from recserve.errors import TooLarge
from recserve.settings import Limits

_REPORT_SECONDS = 0.1


@dataclass(frozen=True)
class Progress:
    """A span of a job, from the fraction `start` to `end`. `Progress()` reports to nobody and is never cancelled.

    `report(fraction, stage)` is given the fraction of the whole job, and raises `Cancelled` to stop it.
    """

    report: Callable[[float, str], None] = lambda fraction, stage: None
    memory: int | None = None
    """The limit in bytes that `need` enforces."""
    stage: str = ""
    start: float = 0.0
    end: float = 1.0
    memory_setting: str = Limits.variable("max_fit_memory")
    """The setting that a user must raise to get more `memory`."""

    def part(self, start: float, end: float, stage: str | None = None) -> "Progress":
        """Enter the span from `start` to `end` of this one (both 0 to 1)."""
        part = replace(self, start=self._overall(start), end=self._overall(end), stage=stage or self.stage)
        part.advance(0.0)
        return part

    def advance(self, fraction: float) -> None:
        """Say how much of this span is done. Call it at least twice a second: this is where work is cancelled."""
        self.report(self._overall(fraction), self.stage)

    def need(self, size: float, purpose: str) -> None:
        """Refuse work that would take more than the memory allowed, before allocating it."""
        if self.memory is not None and size > self.memory:
            raise TooLarge(
                f"This fit needs about {size / 2**20:,.0f} MiB for {purpose}, and the limit is "
                f"{self.memory / 2**20:,.0f} MiB. Ask for less, or raise {self.memory_setting}."
            )

    def _overall(self, fraction: float) -> float:
        return self.start + (self.end - self.start) * min(max(fraction, 0.0), 1.0)


SILENT = Progress()


class Throttled:
    """Wraps a `report` to forward each new stage, and otherwise ten reports a second. Any thread may call it."""

    def __init__(self, report: Callable[[float, str], None]) -> None:
        self._report, self._lock = report, threading.Lock()
        self._due, self._stage = 0.0, ""

    def __call__(self, fraction: float, stage: str) -> None:
        if stage != self._stage or time.monotonic() > self._due:
            with self._lock:
                self._due, self._stage = time.monotonic() + _REPORT_SECONDS, stage
                self._report(fraction, stage)
