"""When a recommender is fitted without being asked. Of the processes that share a store, only one decides."""

import time
from collections import defaultdict
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import count
from typing import Any

from recserve.errors import Cancelled
from recserve.schemas.models import Card
from recserve.service.intake import Submission
from recserve.service.jobs.manager import JobHandle, Jobs
from recserve.service.live.loading.stored import FAMILY_NAME
from recserve.store.events import recommenders
from recserve.store.events.recommenders import Header
from recserve.store.sql import queue
from recserve.store.sql.database import Database

_FEWEST_CHANGES = 20
_SHARE_OF_EVENTS = 0.1
_LONGEST_WAIT_SECONDS = 86_400
# Time for the rest of a load to arrive, and for the explicit fit that often follows it.
_SETTLING_SECONDS = 3
# After a refit, the next waits for this many times as long as it took.
_REST_PER_FIT = 4
_POLLS_PER_FULL_SCAN = 60
# After these, a fit that keeps failing waits for the next day, or for enough new events.
_RETRY_SECONDS = 60, 600, 3600
# A large refit uses every core, so another may start only beside slow ones. That leaves a slot to explicit fits.
_SLOW_SECONDS = 10
# With fewer events a refit uses about one core and soon ends, so such refits may fill all slots.
_FEW_EVENTS = 50_000
# The first holds while refits are waiting for room.
POLL_SECONDS, _IDLE_POLL_SECONDS = 0.05, 1


@dataclass
class Schedule:
    """Refits once a tenth of the log is new, and daily if anything is. They take at most a fifth of the time.

    The day counts from the row's `changed_at`, which outlasts a restart. The rest is this process's own.
    """

    _tried_revision: int = 0
    _counted_from: int = 0
    _enough_at: float | None = None
    _rested_at: float = 0.0
    _retry_at: float = 0.0
    _failures: int = 0

    def due(self, header: Header) -> bool:
        now = time.monotonic()
        first = max(header.fitted_revision, self._tried_revision)
        if first != self._counted_from:
            self._counted_from, self._enough_at = first, None
        unfitted = header.revision > header.fitted_revision and header.events
        if not unfitted or header.paused or header.settings["refit"] != "auto":
            return False
        enough = header.revision - first >= max(_FEWEST_CHANGES, _SHARE_OF_EVENTS * header.events)
        self._enough_at = (self._enough_at or now) if enough else None
        if now < self._rested_at:
            return False
        if self._enough_at:
            return now >= self._enough_at + _SETTLING_SECONDS
        if self._tried_revision > header.fitted_revision:
            return now >= self._retry_at
        return time.time() >= header.changed_at + _LONGEST_WAIT_SECONDS

    def started(self, header: Header, handle: JobHandle) -> None:
        started = time.monotonic()

        def ended(card: Future[Card]) -> None:
            now = time.monotonic()
            self._rested_at = now + _REST_PER_FIT * (now - started)
            failed = not card.cancelled() and not isinstance(card.exception(), Cancelled | None)
            self._failures = self._failures + 1 if failed else 0
            if 0 < self._failures <= len(_RETRY_SECONDS):
                self._retry_at = now + _RETRY_SECONDS[self._failures - 1]

        self._tried_revision, self._retry_at = header.revision, started + _LONGEST_WAIT_SECONDS
        handle.card.add_done_callback(ended)


class Refits:
    """Owns the schedules. One thread calls `next_due`, and each `start` has a thread of its own."""

    def __init__(self, database: Database, jobs: Jobs, slots: int) -> None:
        self._database, self._jobs, self._polls = database, jobs, count()
        self._schedules: dict[int, Schedule] = defaultdict(Schedule)
        self._starting: set[str] = set()
        self._started_at, self._full_scan = float("-inf"), True
        self._slots, self._has_backlog, self._polled_at = slots, False, float("-inf")
        self._small: set[str] = set()
        """Those of the running refits that have few events."""

    def wants_poll(self) -> bool:
        """Whether it is time for `next_due`. Ask every `POLL_SECONDS`."""
        now = time.monotonic()
        if wanted := now >= self._polled_at + _IDLE_POLL_SECONDS or (self._has_backlog and not self._starting):
            self._polled_at = now
        return wanted

    def explicit_fit(self, name: str, **fields: Any) -> Submission:
        """What to queue for a fit that was asked for. An automatic one would only hold it up."""
        for job in filter(is_automatic, self._jobs.unfinished(name)):
            self._jobs.cancel(job.id)
        return Submission(fields)

    def next_due(self) -> list[str]:
        """The one that has waited longest, if there is room for it. So refits never fill the queue."""
        # Only a full scan finds those that have changed little. Full scans go on until one finds nothing due.
        self._full_scan |= next(self._polls) % _POLLS_PER_FULL_SCAN == 0
        least = (1, 0.0) if self._full_scan else (_FEWEST_CHANGES, _SHARE_OF_EVENTS)
        with self._database.read() as connection:
            jobs = queue.unfinished(connection)
            refits = {job.name: job.state for job in jobs if is_automatic(job)}
            has_room = not refits or time.monotonic() > self._started_at + _SLOW_SECONDS
            has_small_room = len(refits) < self._slots and refits.keys() <= self._small
            if self._jobs.closed or "queued" in refits.values() or not (has_room or has_small_room):
                return []
            changed = recommenders.awaiting_fit(connection, *least)
        busy = self._starting | {job.name for job in jobs}
        due = [each for each in changed if self._schedules[each.key].due(each) and each.name not in busy]
        self._full_scan &= bool(due)
        first = min(due, key=lambda each: each.changed_at, default=None)
        self._small &= refits.keys()
        if first and first.events < _FEW_EVENTS:
            self._small.add(first.name)
        chosen = [first.name] if first and (has_room or first.name in self._small) else []
        self._has_backlog = len(due) > len(chosen)
        return chosen

    def start(self, name: str) -> None:
        self._starting.add(name)
        try:
            # Under its lock, a rollback either comes first and is seen here, or comes later and supersedes the fit.
            with self._database.lock(name):
                with self._database.read() as connection:
                    header, busy = recommenders.find(connection, name), queue.unfinished(connection, name)
                if header and not busy and self._schedules[header.key].due(header):
                    handle = self._jobs.submit(name, FAMILY_NAME, Submission({"automatic": True}), detached=True)
                    self._schedules[header.key].started(header, handle)
                    self._started_at = time.monotonic()
        finally:
            self._starting.discard(name)


def is_automatic(job: queue.JobRow) -> bool:
    return job.family == FAMILY_NAME and bool(job.submission["fields"].get("automatic"))
