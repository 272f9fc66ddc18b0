"""All of a server's recommenders: making, opening and deleting them."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import NoneType
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

from sqlalchemy import Connection

from recserve.data.messages import counted
from recserve.errors import Conflict, NotFound, RecserveError, Unavailable
from recserve.schemas.models import Card
from recserve.schemas.recommender_data import RecommenderPut, RecommenderSelection, RecommenderSettings
from recserve.service.failures import Failures
from recserve.service.hooks import LifecycleHooks
from recserve.service.live.analytics.counts import Counts
from recserve.service.live.analytics.outsized import with_users_named
from recserve.service.live.events.conventions import Earlier
from recserve.service.live.events.group_commit import receipt_of
from recserve.service.live.events.tables import Upload, check_event_names
from recserve.service.live.refits import is_automatic
from recserve.service.live.replica import tokens
from recserve.service.live.stored import FAMILY_NAME, StoredState, catalogue_settings
from recserve.service.live.writer import Recommender
from recserve.service.registry import Registry
from recserve.store.events import recommenders
from recserve.store.files.artefacts import file_name
from recserve.store.sql import model_versions, queue
from recserve.store.sql.model_versions import Version
from recserve.store.store import Store

# With fewer events or items, opening takes no time that a caller would notice.
_SLOW_TO_OPEN = 50_000
_UNFITTED = "Not fitted yet: it recommends what is popular among the events so far."


@dataclass
class Change:
    """What a PUT did, so that it can be undone."""

    recommender: Recommender
    before: RecommenderSettings | None
    """None if it made the recommender."""
    after: RecommenderSettings
    import_id: str | None = None
    duplicates: int = 0
    """The recommender's count of them, were no other request to send any."""


class Recommenders(LifecycleHooks):
    def __init__(self, store: Store, registry: Registry, failures: Failures) -> None:
        self._store, self._database_lock, self._registry = store, store.database.lock, registry
        self._failures, self.counts = failures, Counts(store.database, failures)
        # The registry holds them. One that it evicts is still found here while a request uses it, so none opens twice.
        self._open: WeakValueDictionary[str, Recommender] = WeakValueDictionary()
        self._locks: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._guard = threading.Lock()
        self._writers = ThreadPoolExecutor(32, thread_name_prefix="events")

    def close(self) -> None:
        self._writers.shutdown()
        self.counts.flush_all()

    def open_largest(self) -> None:
        """Open those that a first request would have to wait for, largest first, up to half of the room."""
        with self._store.database.read() as connection:
            sizes = recommenders.sizes(connection)
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
            if sizes[name] < _SLOW_TO_OPEN or 2 * self._registry.loaded_bytes() > self._registry.capacity:
                return
            with self._failures.recording("opening", name):
                self.get(name)

    def peek(self, name: str, *, to_write: bool = False) -> Recommender | None:
        """The recommender if it is in memory and current, or current enough `to_write` events. Never blocks."""
        found = self._open.get(name)
        if found is None or not (found.takes_events if to_write else found.current):
            return None
        self._registry.add_resident(name, found)
        return found

    def get(self, name: str) -> Recommender:
        with (lock := self._lock(name)):
            if (recommender := self._open.get(name)) and not recommender.current:
                recommender.follow()
            if recommender is None or recommender.closed:
                self._registry.remove_resident(name)
                seen_tokens = tokens(self._store, name)
                state = StoredState.read(self._store, name)
                impressions = self.counts.of(state.header)
                recommender = self._open[name] = Recommender(
                    self._store, state, impressions, lock, seen_tokens, self._writers
                )
                self._registry.add_resident(name, recommender)
                self._registry.evict()
            self._registry.add_resident(name, recommender)
            return recommender

    def outdated(self) -> list[str]:
        """The open ones that another process may have changed."""
        return [name for name, each in self._open.copy().items() if each.behind or each.awaited or not each.current]

    def refresh(self, name: str) -> None:
        """Follow other processes' changes without waiting for a request, so that what they erased leaves memory."""
        with self._lock(name):
            if recommender := self._open.get(name):
                try:
                    recommender.follow(insist=True)
                finally:
                    if recommender.closed:
                        self._registry.remove_resident(name)

    def awaiting_files(self) -> list[str]:
        return [name for name, each in self._open.copy().items() if each.awaited]

    def fetch_awaited(self, name: str) -> None:
        """Under no lock, so that a bucket which hangs holds up no write."""
        recommender = self._open.get(name)
        if recommender and (file := recommender.awaited) and not self._store.files.fetch(file).exists():
            recommender.awaited, recommender.behind = None, True

    def settings(self, name: str) -> RecommenderSettings | None:
        with suppress(NotFound):
            self.get(name).follow(insist=True)
            return self.get(name).snapshot.settings
        return None

    def conventions(self, name: str) -> Earlier:
        with suppress(NotFound):
            return self.get(name).conventions
        return {}

    def put(self, name: str, request: RecommenderPut, upload: Upload | None = None) -> Change:
        """Make or change a recommender, and add events."""
        with self._database_lock(f"putting {name}"):
            before = self.settings(name)
            settings = request.over(before)
            check_event_names(settings.seen_events or (), settings, "`seen_events`")
            if before is None:
                self._create(name, settings)
            change = Change(self.get(name), before, settings)
            change.recommender.configure(settings)
            earlier = change.recommender.duplicates
            try:
                if upload and (receipt := receipt_of(change.recommender.add_events([upload])[0]))["accepted"]:
                    change.import_id, change.duplicates = receipt["import_id"], earlier + receipt["duplicates"]
            except BaseException:
                self.undo(change)
                raise
            return change

    def undo(self, change: Change) -> None:
        """A refused request stores nothing. What other requests have done since then stays."""
        recommender = change.recommender
        with (
            suppress(RecserveError),
            self._database_lock(f"putting {recommender.name}"),
            self._database_lock(recommender.name),
        ):
            recommender.follow(insist=True)
            if change.import_id:
                if recommender.duplicates != change.duplicates:
                    # Another request may have been told that these events are stored.
                    return
                recommender.delete_events(RecommenderSelection(import_id=change.import_id))
            if recommender.closed or recommender.snapshot.settings != change.after:
                return
            if change.before is not None:
                recommender.configure(change.before)
            elif not recommender.snapshot.catalogue.described:
                self._unmake(recommender.name)

    @contextmanager
    def switching(self, name: str, model: Any) -> Iterator[Callable[[Version], None] | None]:
        with self.get(name).switching(model) if self._registry.serving else self._database_lock(name) as serve:
            yield serve

    def fitted(self, connection: Connection, job: queue.JobRow, version: Version) -> None:
        resumes = not job.superseded and not is_automatic(job)
        marks = {"fitted_revision": version.card.data["revision"]} | ({"paused": False} if resumes else {})
        recommenders.change(connection, job.name, changed_at=time.time(), **marks)

    def activated(self, connection: Connection, name: str) -> None:
        recommenders.change(connection, name, paused=True)

    @contextmanager
    def deleting(self, name: str) -> Iterator[None]:
        with self._database_lock(name), self._lock(name):
            with self._store.database.read() as connection:
                key = recommenders.header(connection, name).key
            yield
            self.counts.forget(key)
            if found := self._open.pop(name, None):
                found.closed = True
        recommenders.sweep(self._store.database, key)
        with suppress(Unavailable):
            self._store.database.wipe_journal()

    def deleted(self, connection: Connection, name: str, purge: bool) -> None:
        events = recommenders.header(connection, name).events
        if events and not purge:
            raise Conflict(
                f"{name!r} holds {counted(events, 'event')}, which would be deleted with it. Confirm with ?purge=true.",
                "has_events",
            )
        recommenders.remove(connection, name)

    def describe(self, connection: Connection, card: Card) -> Card:
        header = recommenders.header(connection, card.name)
        items = recommenders.count_items(connection, header.key)
        state = {"events": header.events, "items": items, "revision": header.revision, "refits_paused": header.paused}
        schema, _ = catalogue_settings(header)
        return card.model_copy(update={"params": card.params | header.settings, "state": state, "schema": schema.roles})

    def name_users(self, connection: Connection, card: Card) -> Card:
        return with_users_named(connection, card)

    def _lock(self, name: str) -> Any:
        """Held by whoever opens this recommender, or changes it in memory. It is taken after the name's turn."""
        with self._guard:
            return self._locks.setdefault(name, threading.RLock())

    def _create(self, name: str, settings: RecommenderSettings) -> None:
        card = Card(
            name=name,
            family=FAMILY_NAME,
            version=model_versions.UNFITTED,
            live=True,
            created_at=queue.now(),
            fit_seconds=0.0,
            summary=_UNFITTED,
            params=settings.model_dump(),
            data={"rows": 0, "columns": {}, "notes": [], "revision": 0},
            metrics={},
        )
        key = uuid4().hex
        try:
            self._store.artefacts.write(key, None)
            artefact, _ = self._store.artefacts.seal(key, NoneType)
            self._store.files.publish(file_name(key))
            with self._store.database.write() as connection:
                queue.check_name(connection, name, FAMILY_NAME)
                model_versions.add_version(connection, card, artefact, first=model_versions.UNFITTED)
                recommenders.create(connection, name, settings.model_dump())
        except BaseException:
            self._store.discard(key)
            raise

    def _unmake(self, name: str) -> None:
        with self.deleting(name), self._registry.change_lock:
            with self._store.database.write(urgent=True) as connection:
                self.deleted(connection, name, purge=False)
                versions = model_versions.delete_model(connection, name)
            self._registry.drop(name)
        self._store.remove_versions(versions)
