"""When a recommender is fitted without being asked. Of the processes that share a store, only one decides."""

import time
from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from typing import Any

from recserve.service.intake import Submission
from recserve.service.jobs import Jobs, Ticket
from recserve.service.live.snapshot import FAMILY_NAME
from recserve.store import queue, recommenders
from recserve.store.database import Database
from recserve.store.recommenders import Header

_FEWEST_CHANGES = 20
_SHARE_OF_EVENTS = 0.1
_LONGEST_WAIT_SECONDS = 86_400
# Time for the rest of a load to arrive, and for the explicit fit that often follows it.
_SETTLING_SECONDS = 3
_REST_PER_FIT = 4
_LOOKS_PER_THOROUGH_ONE = 60


@dataclass
class Schedule:
    """Refits once a tenth of the log is new, and daily if anything is. They take at most a fifth of the time."""

    changed_at: float | None = None
    """When it was first seen to have changed since the last fit."""
    _tried_revision: int = 0
    _counted_from: int = 0
    _enough_at: float | None = None
    _rested_at: float = 0.0

    def due(self, header: Header) -> bool:
        now = time.monotonic()
        # A fit that failed would fail again on the same events.
        first = max(header.fitted_revision, self._tried_revision)
        if first != self._counted_from:
            self._counted_from, self.changed_at, self._enough_at = first, None, None
        changes = header.revision - first
        if not changes or not header.events or header.paused or header.settings["refit"] != "auto":
            return False
        self.changed_at = self.changed_at or now
        enough = changes >= max(_FEWEST_CHANGES, _SHARE_OF_EVENTS * header.events)
        self._enough_at = (self._enough_at or now) if enough else None
        at = self._enough_at + _SETTLING_SECONDS if self._enough_at else self.changed_at + _LONGEST_WAIT_SECONDS
        return now >= max(at, self._rested_at)

    def started(self, header: Header, ticket: Ticket) -> None:
        started = time.monotonic()

        def rest(_: object) -> None:
            now = time.monotonic()
            self._rested_at = now + _REST_PER_FIT * (now - started)

        self._tried_revision = header.revision
        ticket.card.add_done_callback(rest)


class Refits:
    def __init__(self, database: Database, jobs: Jobs) -> None:
        self._database, self._jobs, self._looks = database, jobs, count(1)
        self._schedules: dict[int, Schedule] = defaultdict(Schedule)

    def explicit_fit(self, name: str, **fields: Any) -> Submission:
        """What to queue for a fit that was asked for. An automatic one would only hold it up."""
        for job in filter(is_automatic, self._jobs.unfinished(name)):
            self._jobs.cancel(job.id)
        return Submission(fields)

    def start_one(self) -> None:
        """Start the one that has waited longest. They run one at a time, and so never fill the queue."""
        # Only a thorough look finds those that have changed little, and can wait a day.
        least = (_FEWEST_CHANGES, _SHARE_OF_EVENTS) if next(self._looks) % _LOOKS_PER_THOROUGH_ONE else (1, 0.0)
        with self._database.read() as connection:
            if any(map(is_automatic, queue.unfinished(connection))):
                return
            due = [
                each for each in recommenders.awaiting_fit(connection, *least) if self._schedules[each.key].due(each)
            ]
        for name in (each.name for each in sorted(due, key=lambda each: self._schedules[each.key].changed_at or 0)):
            # In its turn, a rollback either comes first and is seen here, or comes later and outranks the fit.
            with self._database.turn(name):
                with self._database.read() as connection:
                    header, busy = recommenders.find(connection, name), queue.unfinished(connection, name)
                if header and not busy and self._schedules[header.key].due(header):
                    ticket = self._jobs.submit(name, FAMILY_NAME, Submission({"automatic": True}), detached=True)
                    self._schedules[header.key].started(header, ticket)
                    return


def is_automatic(job: queue.Job) -> bool:
    return job.family == FAMILY_NAME and bool(job.submission["fields"].get("automatic"))
