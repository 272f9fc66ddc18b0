"""The writes to a recommender. Each works out a `ChangeSet`, commits it, and is only then acknowledged."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
from sqlalchemy import Connection

from recserve.recommender.state.catalogue import Item, Status
from recserve.schemas.live.placements import RecommenderPlacementPut
from recserve.schemas.live.recommender_data import (
    RecommenderDeleted,
    RecommenderItemsWritten,
    RecommenderMerged,
    RecommenderSelection,
    RecommenderSettings,
)
from recserve.service.live.changeset import ChangeSet
from recserve.service.live.events import block_writer, conventions, retention
from recserve.service.live.events.admission import Admission, Outcome, admit
from recserve.service.live.events.duplicates import duplicates_if_merged
from recserve.service.live.events.log import NO_ROWS
from recserve.service.live.events.rewrite import Rewrite, rewriting
from recserve.service.live.events.tables import Upload, check_event_names
from recserve.service.live.items import matching, storing
from recserve.service.live.items.changes import ItemChanges, check_vectors
from recserve.service.live.placements import changes as placements
from recserve.service.live.placements.saved import Placement
from recserve.service.live.queries.lookups import item_number, select_rows
from recserve.service.live.replica import Replica
from recserve.service.live.snapshot import Snapshot
from recserve.store.events import edits, imports, logs, served
from recserve.store.events.edits import ERASED_BITS, Edit, Span
from recserve.store.store import Store

_MOST_ROLES_ANSWERED = 200


class Writer:
    """The writes to one name. It holds no state, and any thread may call it.

    `locked()` takes the recommender's locks and gives a replica that equals the store, opening one if need be.
    """

    def __init__(
        self, store: Store, locked: storing.Locked, deletion_lock: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._store, self._database, self._locked, self._deletion_lock = store, store.database, locked, deletion_lock

    def add_events(self, uploads: Sequence[Upload]) -> list[Outcome]:
        """Store several requests' events in one transaction, or one request's of any size."""
        is_large = block_writer.is_large(uploads[0].block)
        with self._store.staging.importing() if is_large else nullcontext(list[int]()) as staged:
            if is_large:
                block_writer.stage(self._database, uploads[0].block, staged)
            with self._locked() as replica:
                admission = admit(replica.snapshot, replica.log, uploads, partial(self._earlier_imports, replica.key))
                shown = [each.shown for each in uploads if each.shown and each.import_id not in admission.refused]
                self._append(replica, admission, staged, conventions.updated(replica.conventions, shown))
                after = replica.snapshot
        return [admission.outcome(upload, after) for upload in uploads]

    def write_items(self, changes: ItemChanges) -> RecommenderItemsWritten:
        after, item_events, notes = storing.store_items(self._locked, changes)
        notes += matching.of_items(after.catalogue, changes.ids, changes.column, after.log, item_events)
        schema = after.catalogue.schema
        roles = schema.roles
        if len(roles) > _MOST_ROLES_ANSWERED:
            roles = {name: roles[name] for name in map(schema.find, changes.names) if name in roles}
        return RecommenderItemsWritten(
            accepted=len(changes.ids),
            revision=after.revision,
            columns={"item": changes.column},
            lists={name: separator for name, separator in changes.separators.items() if separator},
            schema=roles,
            notes=changes.notes + notes,
        )

    def delete_item(self, id: str) -> None:
        with self._locked() as replica:
            catalogue = replica.snapshot.catalogue
            number = catalogue.get(id)
            if number < 0 or catalogue.status[number] != Status.DELETED:
                deleted = {item_number(catalogue, id): Item(id, {}, Status.DELETED)}
                replica.commit(ChangeSet(replica.snapshot.revision + 1, items=deleted))

    def delete_events(self, selection: RecommenderSelection) -> RecommenderDeleted:
        deleted = self._delete_selected(partial(select_rows, selection=selection))
        self.wipe_copies()
        return deleted

    def erase(self, users: Sequence[str]) -> None:
        """Delete their events, their counts in the report and their tokens, all in one transaction."""
        users = list(dict.fromkeys(users))
        self._delete_selected(lambda at: np.sort(np.concatenate([NO_ROWS, *map(at.log.rows_of, users)])), users)
        self.wipe_copies()

    def expire(self) -> bool:
        """Delete the events that `keep_days` no longer keeps. If there were any, call `wipe_copies` next."""
        with self._deletion_lock(), rewriting(self._store) as rewrite, self._locked() as replica:
            rows, expires_at = retention.expired(replica.snapshot.log, replica.snapshot.settings)
            if len(rows):
                self._delete(replica, rewrite, rows)
            replica.commit(ChangeSet(replica.snapshot.revision, expires_at=expires_at), urgent=True)
        return bool(len(rows))

    def wipe_copies(self) -> None:
        """Of deleted events: in checkpoints, in the journal, and in blocks that a failure left outside any log."""
        self._store.checkpoints.remove_outdated(self._database.read)
        self._store.staging.tidy()
        logs.undo_abandoned_imports(self._database)
        self._database.wipe_journal()

    def merge(self, visitor: str, account: str) -> RecommenderMerged:
        with self._locked() as replica:
            before, log = replica.snapshot, replica.snapshot.log
            if visitor == account:
                return RecommenderMerged(moved=0, revision=before.revision)
            rows, hashes = log.rows_of(visitor), [before.impressions.user_hash(user) for user in (visitor, account)]
            edit = Edit(before.edits + 1, replica.blocks.spans_holding(log.column("position", rows)), *hashes)
            change = ChangeSet(before.revision + bool(len(rows)), edits=[edit])
            if len(rows):
                # An event that was sent again after an earlier merge must not count twice.
                repeated = duplicates_if_merged(log.take(log.rows_of(account)), log.take(rows))
                change.moved, change.deleted = rows[~repeated], rows[repeated]
                change.moved_to = replica.log.texts["user"].add([account])[0].repeat(len(change.moved))
            with rewriting(self._store) as rewrite, self._editing(replica, rewrite, change) as connection:
                served.move_user(connection, replica.key, *hashes)
        return RecommenderMerged(moved=len(change.moved), revision=change.revision)

    def configure(self, settings: RecommenderSettings) -> None:
        with self._locked() as replica:
            before, catalogue = replica.snapshot, replica.snapshot.catalogue
            if settings == before.settings:
                return
            if is_reweighed := settings.weighs_unlike(before.settings):
                check_event_names(replica.log.event_names(), settings, "The stored log")
            schema = replace(catalogue.schema, declared=settings.schema or {})
            for name in set(schema.vectors).difference(catalogue.schema.vectors):
                check_vectors(name, map(catalogue.__getitem__, range(len(catalogue))))
            # New weights change every event, which is what brings on a refit.
            revision = before.revision + 1 + is_reweighed * len(before.log)
            expires_at = None if settings.keep_days == before.settings.keep_days else 0.0
            replica.commit(ChangeSet(revision, settings=settings, schema=schema, expires_at=expires_at), urgent=True)

    def save_placement(self, name: str, definition: RecommenderPlacementPut) -> Placement:
        with self._locked() as replica:
            return placements.save(replica, name, definition)

    def delete_placement(self, name: str) -> None:
        with self._locked() as replica:
            placements.delete(replica, name)

    def _delete_selected(
        self, select: Callable[[Snapshot], np.ndarray], users: Sequence[str] = ()
    ) -> RecommenderDeleted:
        """Rewriting a block for each event can take seconds, so that is done from a snapshot while writes go on."""
        with self._deletion_lock(), rewriting(self._store) as rewrite:
            with self._locked() as replica:
                earlier, key = replica.snapshot, replica.key
            draft = ChangeSet(earlier.revision, deleted=select(earlier))
            spans = replica.blocks.spans_holding(earlier.log.column("position", draft.deleted))
            rewrite.stage([span for span in spans if span[1] <= earlier.revision + 1], partial(draft.edited, earlier))
            with self._locked() as replica:
                latest = replica.snapshot
                rewrite.outdate(self._edited_spans(key, earlier, replica))
                rows, erased = select(latest), [latest.impressions.user_hash(user) for user in users if user]
                return RecommenderDeleted(deleted=len(rows), revision=self._delete(replica, rewrite, rows, erased))

    def _edited_spans(self, key: int, earlier: Snapshot, replica: Replica) -> list[Span]:
        """The parts of the log that may differ from those of an `earlier` snapshot of the recommender with this key."""
        missed = replica.snapshot.edits - earlier.edits
        if key != replica.key or not 0 <= missed <= edits.KEPT:
            return [(0, logs.END)]
        with self._database.read() as connection:
            return [span for edit in edits.after(connection, key, earlier.edits) for span in edit.spans]

    def _delete(self, replica: Replica, rewrite: Rewrite, rows: np.ndarray, erased: Sequence[int] = ()) -> int:
        """Delete these ascending rows, and erase the users with these hashes. Returns the revision."""
        before, key, log = replica.snapshot, replica.key, replica.snapshot.log
        numbers, lost = np.unique(log.column("item", rows), return_counts=True)
        # An item that is known only from these events goes with them.
        numbers = numbers[
            (lost == replica.log.item_events()[numbers]) & (before.catalogue.status[numbers] == Status.MENTIONED)
        ]
        items = {number: Item(before.catalogue.ids[number], {}, Status.FORGOTTEN) for number in numbers.tolist()}
        # A table's digest was made from an erased user's rows too, so it goes even if others' rows stay.
        undone = np.unique(log.column("import_id", rows)) if erased else log.imports_within(rows)
        spans = replica.blocks.spans_holding(log.column("position", rows))
        bits: list[int | None] = [user_hash & ERASED_BITS for user_hash in erased]
        made = [Edit(before.edits + 1 + at, [] if at else spans, each) for at, each in enumerate(bits or [None])]
        change = ChangeSet(before.revision + len(rows), items=items, edits=made, deleted=rows)
        with self._editing(replica, rewrite, change, urgent=True) as connection:
            imports.forget(connection, key, undone.tolist())
            for edit, user_hash in zip(made, erased, strict=False):
                served.move_user(connection, key, user_hash, None)
                edits.forget_user(connection, key, edit.number, user_hash)
        return change.revision

    def _earlier_imports(self, key: int, digest: int) -> dict[int, dict[str, int]]:
        with self._database.read() as connection:
            return imports.of_table(connection, key, digest)

    def _append(
        self, replica: Replica, admission: Admission, staged: list[int], formats: conventions.ExportConventions
    ) -> None:
        """Commit the admitted events. `staged` lists a large import's blocks, and keeps those that were not used."""
        before, records, new_items = replica.snapshot, admission.records, admission.new_items
        change = ChangeSet(
            before.revision + len(records),
            conventions=None if formats == replica.conventions else formats,
            duplicates=replica.duplicates + admission.duplicates if admission.duplicates else None,
        )
        if not len(records):
            replica.commit(change, urgent=True)
            return
        records["position"] = np.arange(before.revision + 1, change.revision + 1)
        change.events, change.items = records, before.catalogue.mentioned(records["item"], new_items)
        if (expires_at := retention.expiry_of(records, before.log, before.settings)) < replica.expires_at:
            change.expires_at = expires_at
        with replica.committing(change) as connection:
            replica.blocks.compact(connection, before.log, before.catalogue.ids, before.revision + 1)
            unused = replica.blocks.append(connection, admission.block, before.revision + 1, admission.is_new, staged)
            for import_id, fingerprint in admission.fingerprints.items():
                imports.add(connection, replica.key, import_id, fingerprint)
        staged[:] = unused

    @contextmanager
    def _editing(
        self, replica: Replica, rewrite: Rewrite, change: ChangeSet, *, urgent: bool = False
    ) -> Iterator[Connection]:
        """Commit a deletion or a merge: its rewritten blocks, its edits, and what the caller adds."""
        spans, edited = change.edits[0].spans, partial(change.edited, replica.snapshot)
        rewrite.stage(spans, edited)
        with replica.committing(change, urgent=urgent) as connection:
            rewrite.swap(connection, replica.key, spans, edited)
            edits.add(connection, replica.key, change.edits)
            yield connection
