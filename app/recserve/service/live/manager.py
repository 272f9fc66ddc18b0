"""All of a server's recommenders: making, opening, locking and deleting them.

A query takes only the replica lock, and only to open the replica or catch up. Locks are taken in this order:

1. The database's lock "putting NAME", for a whole PUT or its undoing.
2. The database's lock "deleting NAME", for a whole deletion of events or of the recommender.
3. The database's lock NAME, called the recommender's lock. It keeps out the writers of all processes.
4. The replica lock of the name, for opening this process's replica or changing it.
5. `Registry.change_lock`, for switching the live version or deleting a model.
6. `ImpressionCounter.lock` or the lock of `Staging`, never both.
7. The database's write transaction.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from types import NoneType
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

from sqlalchemy import Connection

from recserve.data.messages import counted
from recserve.errors import Conflict, Invalid, NotFound, Unavailable
from recserve.schemas.live.recommender_data import (
    RecommenderImport,
    RecommenderPut,
    RecommenderSelection,
    RecommenderSettings,
)
from recserve.schemas.models import Card
from recserve.service.failures import Failures
from recserve.service.hooks import LifecycleHooks
from recserve.service.live.analytics.counts import Counts
from recserve.service.live.analytics.outsized import with_users_named
from recserve.service.live.changeset import ChangeSet
from recserve.service.live.events.admission import receipt_of
from recserve.service.live.events.conventions import ExportConventions
from recserve.service.live.events.group_commit import GroupCommit
from recserve.service.live.events.tables import Upload, check_event_names
from recserve.service.live.loading import checkpoints
from recserve.service.live.loading.stored import FAMILY_NAME, stored_schema
from recserve.service.live.placements.saved import read_placements, versions_under_test
from recserve.service.live.placements.versions import load_version, missing_versions
from recserve.service.live.rebuilds import Rebuild
from recserve.service.live.refits import is_automatic
from recserve.service.live.replica import Replica
from recserve.service.live.snapshot import Snapshot
from recserve.service.live.writer import Writer
from recserve.service.registry import Registry
from recserve.store.events import recommenders
from recserve.store.files.artefacts import file_name
from recserve.store.sql import model_versions, queue
from recserve.store.sql.model_versions import Version
from recserve.store.store import Store

# With fewer events or items, opening takes no time that a caller would notice.
_SLOW_TO_OPEN = 50_000
_WORTH_REOPENING = 100_000
_UNFITTED = "Not fitted yet: it recommends what is popular among the events so far."


@dataclass
class UndoRecord:
    """What a PUT did, so that it can be undone."""

    name: str
    key: int
    before: RecommenderSettings | None
    """None if it made the recommender."""
    after: RecommenderSettings
    import_id: str | None = None
    duplicates: int = 0
    """The recommender's count of them, were no other request to send any."""


class Recommenders(LifecycleHooks):
    """Owns the replica locks. Any thread may call it.

    The registry alone keeps the open replicas, and may evict one at any time. Nothing is lost then: a query goes on
    with its snapshot, and every write looks the replica up again once it has the lock.
    """

    def __init__(self, store: Store, registry: Registry, failures: Failures) -> None:
        self._store, self._database_lock, self._registry = store, store.database.lock, registry
        self._failures, self.counts = failures, Counts(store.database, failures)
        self._locks: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._guard = threading.Lock()
        self._group_commit = GroupCommit(lambda name, uploads: self.writer(name).add_events(uploads))

    def close(self) -> None:
        self._group_commit.close()
        self.counts.flush_all()
        for name in self.lacking_checkpoints():
            with self._failures.recording("checkpoint", name):
                self.save_checkpoint(name)

    def open_largest(self) -> None:
        """Open those that a first request would have to wait for, largest first, until the cache is half full."""
        with self._store.database.read() as connection:
            sizes = recommenders.sizes(connection)
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
            if sizes[name] < _SLOW_TO_OPEN or 2 * self._registry.loaded_bytes() > self._registry.capacity:
                return
            with self._failures.recording("opening", name):
                replica = self.get(name)
                replica.credits.follow(replica.snapshot)

    def peek(self, name: str, *, to_write: bool = False) -> Replica | None:
        """The replica if it is in memory and current, or current enough `to_write` events. Never blocks."""
        replica = self._registry.resident(name)
        return replica if replica and (replica.has_current_settings if to_write else replica.is_current) else None

    def get(self, name: str, *, strict: bool = False) -> Replica:
        """The replica, opened or caught up if need be. If `strict`, it asks the store even without a notification."""
        with self._replica_lock(name):
            return self._open(name, strict)

    def latest(self, name: str) -> Snapshot:
        return (self.peek(name) or self.get(name)).snapshot

    def writer(self, name: str) -> Writer:
        return Writer(self._store, partial(self._locked, name), partial(self._deletion_lock, name))

    async def submit(self, name: str, upload: Upload) -> RecommenderImport:
        """Add events, in one transaction with the other requests that are waiting."""
        return await self._group_commit.submit(name, upload)

    def outdated(self) -> list[str]:
        """The open ones that another process may have changed."""
        replicas = self._registry.residents().items()
        return [name for name, each in replicas if each.behind or each.awaited or not each.is_current]

    def refresh(self, name: str) -> None:
        """Catch up without waiting for a request, so that what another process erased leaves memory."""
        with self._replica_lock(name):
            if replica := self._registry.residents().get(name):
                try:
                    replica.catch_up(strict=True)
                finally:
                    if replica.invalid:
                        self._registry.remove_resident(name)

    def with_expired_events(self) -> list[str]:
        with self._store.database.read() as connection:
            return recommenders.with_expired_events(connection)

    def expire(self, name: str) -> None:
        """Apply `keep_days`. Every process that serves may try, and only the first has to open the recommender."""
        with suppress(NotFound):
            with self._deletion_lock(name):
                has_deleted = name in self.with_expired_events() and self.writer(name).expire()
            if has_deleted:
                self.writer(name).wipe_copies()

    def lacking_checkpoints(self) -> list[str]:
        replicas = self._registry.residents().items()
        return [name for name, each in replicas if checkpoints.is_due(self._store, each.snapshot)]

    def save_checkpoint(self, name: str) -> None:
        with self._replica_lock(name):
            if not (replica := self._registry.residents().get(name)) or replica.invalid:
                return
            snapshot, checkpoint = replica.snapshot, replica.log.checkpoint()
        checkpoints.save(self._store, snapshot, checkpoint)

    def mostly_deleted(self) -> list[str]:
        """The open ones whose log has many more rows than events. Each deleted row still takes a few bytes."""
        logs = {name: each.snapshot.log for name, each in self._registry.residents().items()}
        return [name for name, log in logs.items() if log.end - len(log) > max(len(log), _WORTH_REOPENING)]

    def reopen(self, name: str) -> None:
        """Read it afresh, while the open replica goes on serving and writing."""
        with suppress(NotFound):
            fresh = Replica(self._store, name, self.counts.of)
            with self._replica_lock(name):
                fresh.catch_up(strict=True, unannounced=True)
                if not fresh.invalid and name in self._registry.residents():
                    self._registry.add_resident(name, fresh)

    def awaiting(self, rebuild: Rebuild) -> list[str]:
        return [name for name, each in self._registry.residents().items() if rebuild.is_due(each)]

    def rebuild(self, rebuild: Rebuild, name: str) -> None:
        if replica := self._registry.residents().get(name):
            rebuilt = rebuild.run(replica)
            with self._replica_lock(name):
                replica.adopt(rebuilt)

    def awaiting_versions(self) -> list[str]:
        return [name for name, each in self._registry.residents().items() if each.awaited]

    def switch_to_awaited(self, name: str) -> None:
        if replica := self._registry.residents().get(name):
            replica.switch_to_awaited(self._replica_lock(name))

    def lacking_tested_versions(self) -> list[str]:
        return [name for name, each in self._registry.residents().items() if missing_versions(each.snapshot)]

    def load_tested_versions(self, name: str) -> None:
        """Try again to read the versions that variants name. The files are fetched before the lock is taken."""
        if replica := self._registry.residents().get(name):
            for number in missing_versions(replica.snapshot):
                load_version(self._store, name, number)
            with self._replica_lock(name):
                replica.apply(ChangeSet(replica.snapshot.revision, placements=replica.snapshot.placements))

    def follow_credits(self) -> None:
        """Keep up with the events that quote lists, so that a report has few left to read."""
        for name, replica in self._registry.residents().items():
            with self._failures.recording("credits", name):
                replica.credits.follow(replica.snapshot)

    def settings(self, name: str) -> RecommenderSettings | None:
        with suppress(NotFound):
            return self.get(name, strict=True).snapshot.settings
        return None

    def conventions(self, name: str) -> ExportConventions:
        with suppress(NotFound):
            return self.get(name).conventions
        return {}

    def put(self, name: str, request: RecommenderPut, upload: Upload | None = None) -> UndoRecord:
        """Make or change a recommender, and add events."""
        with self._database_lock(f"putting {name}"):
            before, writer = self.settings(name), self.writer(name)
            settings = request.over(before)
            check_event_names(settings.seen_events or (), settings, "`seen_events`")
            if upload and before and (settings.keep_days or math.inf) < (before.keep_days or math.inf):
                raise Invalid(
                    "A shorter `keep_days` deletes events, which could not be taken back if the fit failed. "
                    "Send it in a PUT without `data`."
                )
            if before is None:
                self._create(name, settings)
            writer.configure(settings)
            replica = self.get(name)
            result, earlier = UndoRecord(name, replica.key, before, settings), replica.duplicates
            try:
                if upload and (receipt := receipt_of(writer.add_events([upload])[0])).accepted:
                    result.import_id, result.duplicates = receipt.import_id, earlier + receipt.duplicates
            except BaseException:
                self.undo(result)
                raise
            return result

    def undo(self, put: UndoRecord) -> None:
        """Take back a PUT that was refused in the end. What other requests have done since then stays.

        The caller has an error to answer already, so a failure here goes to the log and the model's card.
        """
        name, writer = put.name, self.writer(put.name)
        with self._failures.recording("undo", name), suppress(NotFound), self.undoing(name):
            replica = self.get(name, strict=True)
            # After more duplicates, another request may have been told that these events are stored.
            if replica.key != put.key or (put.import_id and replica.duplicates != put.duplicates):
                return
            if put.import_id:
                writer.delete_events(RecommenderSelection(import_id=put.import_id))
            if replica.snapshot.settings != put.after:
                return
            if put.before is not None:
                writer.configure(put.before)
            elif not replica.snapshot.catalogue.described:
                self._delete_empty(name)

    @contextmanager
    def undoing(self, name: str) -> Iterator[None]:
        """The locks under which a PUT is taken back."""
        with self._database_lock(f"putting {name}"), self._deletion_lock(name), self._database_lock(name):
            yield

    @contextmanager
    def switching(self, name: str, model: Any) -> Iterator[Callable[[Version], None] | None]:
        opened = self._registry.resident(name)
        with (
            opened.drafting(model) if opened else nullcontext() as draft,
            self._locked(name) if self._registry.serving else self._database_lock(name) as replica,
        ):
            yield replica.prepare(model, draft=draft if replica is opened else None) if replica else None

    def fitted(self, connection: Connection, job: queue.JobRow, version: Version) -> None:
        resumes = not job.superseded and not is_automatic(job)
        marks = {"fitted_revision": version.card.data["revision"]} | ({"paused": False} if resumes else {})
        recommenders.change(connection, job.name, changed_at=time.time(), **marks)

    def activated(self, connection: Connection, name: str) -> None:
        recommenders.change(connection, name, paused=True)

    @contextmanager
    def deleting(self, name: str) -> Iterator[None]:
        with self._deletion_lock(name), self._database_lock(name), self._replica_lock(name):
            with self._store.database.read() as connection:
                key = recommenders.header(connection, name).key
            yield
            self.counts.forget(key)
            self._registry.remove_resident(name)
        self._store.checkpoints.remove(key)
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

    def versions_in_use(self, connection: Connection, name: str) -> dict[int, str]:
        tested = versions_under_test(read_placements(connection, recommenders.header(connection, name).key))
        return {number: f"The placement {each!r} tests it. Change that first." for number, each in tested.items()}

    def describe(self, connection: Connection, card: Card) -> Card:
        header = recommenders.header(connection, card.name)
        items = recommenders.count_items(connection, header.key)
        state = {"events": header.events, "items": items, "revision": header.revision, "refits_paused": header.paused}
        roles = stored_schema(header).roles
        return card.model_copy(update={"params": card.params | header.settings, "state": state, "schema": roles})

    def name_users(self, connection: Connection, card: Card) -> Card:
        return with_users_named(connection, card)

    @contextmanager
    def _locked(self, name: str) -> Iterator[Replica]:
        """A replica that equals the store, and stays so until the block ends."""
        with self._database_lock(name), self._replica_lock(name):
            replica = self._open(name, strict=True)
            yield replica
            # If it was evicted meanwhile, keeping it spares the next request from reading it all again.
            self._registry.add_resident(name, replica)

    def _open(self, name: str, strict: bool) -> Replica:
        """`get`, for a caller that holds the replica lock."""
        replica = self._registry.resident(name)
        if replica and (strict or not replica.is_current):
            replica.catch_up(strict=strict)
        if replica is None or replica.invalid:
            self._registry.remove_resident(name)
            self._registry.add_resident(name, replica := Replica(self._store, name, self.counts.of))
            self._registry.evict()
        return replica

    def _deletion_lock(self, name: str) -> AbstractContextManager[None]:
        """A deletion keeps copies of others' events while it runs. No other may answer before those are gone."""
        return self._database_lock(f"deleting {name}")

    def _replica_lock(self, name: str) -> Any:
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
            artefact = self._store.artefacts.write(key, None)
            self._store.artefacts.seal(key, NoneType)
            self._store.files.publish(file_name(key))
            with self._store.database.write() as connection:
                queue.check_name(connection, name, FAMILY_NAME)
                model_versions.add_version(connection, card, artefact, first=model_versions.UNFITTED)
                recommenders.create(connection, name, settings.model_dump())
        except BaseException:
            self._store.discard(key)
            raise

    def _delete_empty(self, name: str) -> None:
        with self.deleting(name), self._registry.change_lock:
            with self._store.database.write(urgent=True) as connection:
                self.deleted(connection, name, purge=False)
                versions = model_versions.delete_model(connection, name)
            self._registry.drop(name)
        self._store.remove_versions(versions)
