"""Getting each recommender's counts of served lists from memory into the store."""

import time

from recserve.service.failures import Failures
from recserve.service.live.analytics.impressions import ImpressionCounter
from recserve.store.database import Database
from recserve.store.events.recommenders import Header
from recserve.store.host import Fact

TOPIC = "/counts"

_PATIENCE_SECONDS = 5


class Counts:
    """They outlast a recommender's stay in memory."""

    def __init__(self, database: Database, failures: Failures) -> None:
        self._database, self._host, self._failures = database, database.host, failures
        self._usages: dict[int, ImpressionCounter] = {}

    def of(self, header: Header) -> ImpressionCounter:
        impressions = self._usages.setdefault(
            header.key, ImpressionCounter(header.name, header.key, header.edits, self._host.erased)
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
        host, asked = self._host, time.monotonic()
        host.own[Fact.FLUSH_ASKED] = asked
        host.ring(TOPIC)
        self.flush_all()
        workers = host.facts[1:]
        while (workers[:, Fact.READY] * (workers[:, Fact.FLUSHED] < asked)).any():
            if time.monotonic() > asked + _PATIENCE_SECONDS:
                return
            time.sleep(0.005)

    def flush_if_asked(self) -> None:
        started = time.monotonic()
        if self._host.facts[:, Fact.FLUSH_ASKED].max() > self._host.own[Fact.FLUSHED]:
            self.flush_all()
            self._host.own[Fact.FLUSHED] = started
