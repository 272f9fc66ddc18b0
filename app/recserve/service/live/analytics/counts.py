"""Getting each recommender's counts of served lists from memory into the store."""

import time

from recserve.service.failures import Failures
from recserve.service.live.analytics.impressions import ImpressionCounter
from recserve.store.events.recommenders import Header
from recserve.store.shared_state import WorkerField
from recserve.store.sql.database import Database

TOPIC = "/counts"

_PATIENCE_SECONDS = 5


class Counts:
    """Owns the `ImpressionCounter` of each recommender, which outlasts an eviction. Any thread may call it."""

    def __init__(self, database: Database, failures: Failures) -> None:
        self._database, self._shared_state, self._failures = database, database.shared_state, failures
        self._counters: dict[int, ImpressionCounter] = {}

    def of(self, header: Header) -> ImpressionCounter:
        counter = self._counters.setdefault(
            header.key, ImpressionCounter(header.name, header.key, header.edits, self._shared_state.erased)
        )
        counter.skip_edits(header.edits)
        return counter

    def forget(self, key: int) -> None:
        self._counters.pop(key, None)

    def flush_all(self) -> None:
        """On a full disk or in an outage the counts stay in memory, and a report lacks them."""
        for counter in self._counters.copy().values():
            with self._failures.recording("counts", counter.name):
                counter.flush(self._database)

    def flush_everywhere(self) -> None:
        """Have every worker of this server flush. The counts of other servers arrive within seconds."""
        shared, asked = self._shared_state, time.monotonic()
        shared.own_fields[WorkerField.FLUSH_ASKED] = asked
        shared.notify(TOPIC)
        self.flush_all()
        workers = shared.worker_fields[1:]
        while (workers[:, WorkerField.READY] * (workers[:, WorkerField.FLUSHED] < asked)).any():
            if time.monotonic() > asked + _PATIENCE_SECONDS:
                return
            time.sleep(0.005)

    def flush_if_asked(self) -> None:
        shared, started = self._shared_state, time.monotonic()
        if shared.worker_fields[:, WorkerField.FLUSH_ASKED].max() > shared.own_fields[WorkerField.FLUSHED]:
            self.flush_all()
            shared.own_fields[WorkerField.FLUSHED] = started
