"""How long work reports where it is, and learns that it should stop."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from recserve.errors import TooLarge
from recserve.settings import Limits

_REPORT_SECONDS = 0.1


@dataclass(frozen=True)
class Progress:
    """One stretch of a job. `Progress()` reports to nobody and is never cancelled.

    `report(fraction, stage)` hears of the whole job, and raises `Cancelled` to stop it.
    """

    report: Callable[[float, str], None] = lambda fraction, stage: None
    memory: int | None = None
    stage: str = ""
    start: float = 0.0
    end: float = 1.0
    memory_setting: str = Limits.variable("max_fit_memory")
    """What raises `memory`."""
    lookahead: Callable[[Callable[..., Any]], AbstractContextManager[Callable[..., Any]]] | None = None
    """On a cluster, `lookahead(work)` gives `run(call, likely, progress)`, which returns `work(call, progress)`.

    Meanwhile it may have other workers start on the calls that `likely()` lists.
    """

    def part(self, start: float, end: float, stage: str | None = None) -> "Progress":
        """Enter the stretch from `start` to `end` of this one (both 0 to 1)."""
        part = replace(self, start=self._overall(start), end=self._overall(end), stage=stage or self.stage)
        part.advance(0.0)
        return part

    def advance(self, fraction: float) -> None:
        """Say how much of this stretch is done. Call it at least twice a second: this is where work is cancelled."""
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
    """A `report` that passes on each new stage, and otherwise a few a second, one at a time."""

    def __init__(self, report: Callable[[float, str], None]) -> None:
        self._report, self._sending = report, threading.Lock()
        self._due, self._stage = 0.0, ""

    def __call__(self, fraction: float, stage: str) -> None:
        if stage != self._stage or time.monotonic() > self._due:
            with self._sending:
                self._due, self._stage = time.monotonic() + _REPORT_SECONDS, stage
                self._report(fraction, stage)
