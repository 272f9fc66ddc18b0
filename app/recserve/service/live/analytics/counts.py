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
    """They outlast a recommender's stay in memory."""

    def __init__(self, database: Database, failures: Failures) -> None:
        self._database, self._shared_state, self._failures = database, database.shared_state, failures
        self._usages: dict[int, ImpressionCounter] = {}

    def of(self, header: Header) -> ImpressionCounter:
        impressions = self._usages.setdefault(
            header.key, ImpressionCounter(header.name, header.key, header.edits, self._shared_state.erased)
        )
        impressions.skip_edits(header.edits)
        return impressions

    def forget(self, key: int) -> None:
        self._usages.pop(key, None)

    def flush_all(self) -> None:
        """On a full disk or in an outage they wait, and a report is without them."""
        for impressions in self._usages.copy().values():
            with self._failures.recording("counts", impressions.name):
                impressions.flush(self._database)

    def flush_everywhere(self) -> None:
        """In every worker of this server. Those of other replicas arrive within seconds."""
        shared_state, asked = self._shared_state, time.monotonic()
        shared_state.own_fields[WorkerField.FLUSH_ASKED] = asked
        shared_state.notify(TOPIC)
        self.flush_all()
        workers = shared_state.worker_fields[1:]
        while (workers[:, WorkerField.READY] * (workers[:, WorkerField.FLUSHED] < asked)).any():
            if time.monotonic() > asked + _PATIENCE_SECONDS:
                return
            time.sleep(0.005)

    def flush_if_asked(self) -> None:
        started = time.monotonic()
        if (
            self._shared_state.worker_fields[:, WorkerField.FLUSH_ASKED].max()
            > self._shared_state.own_fields[WorkerField.FLUSHED]
        ):
            self.flush_all()
            self._shared_state.own_fields[WorkerField.FLUSHED] = started
