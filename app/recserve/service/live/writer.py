"""One recommender's writes. Each goes to the store first, then to memory, and is then acknowledged."""

import threading
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from recserve.recommender.state.attributes.schema import Schema
from recserve.recommender.state.catalogue import Item, Status
from recserve.schemas.recommender_data import RecommenderSelection, RecommenderSettings
from recserve.service.live.analytics.impressions import ImpressionCounter
from recserve.service.live.events import conventions, journal
from recserve.service.live.events.admission import Admission, admit
from recserve.service.live.events.group_commit import Commits, Outcome
from recserve.service.live.events.tables import Receipt, Upload, check_event_names
from recserve.service.live.items import matching
from recserve.service.live.items.changes import ItemChanges, check_vectors
from recserve.service.live.lookups import item_number, select_rows
from recserve.service.live.replica import Follower, Tokens
from recserve.service.live.stored import StoredState
from recserve.store.events import edits, imports, logs, served
from recserve.store.events.blocks import Block, copied
from recserve.store.events.edits import ERASED_BITS, Edit
from recserve.store.store import Store

_IDS_AT_ONCE = 20_000


class Recommender(Follower):
    def __init__(
        self,
        store: Store,
        state: StoredState,
        impressions: ImpressionCounter,
        lock: "threading.RLock",
        seen_tokens: Tokens,
        threads: Executor,
    ) -> None:
        super().__init__(store, state, impressions, lock, seen_tokens)
        self._journal, self._commits = state.journal, Commits(threads)

    async def submit(self, upload: Upload) -> Receipt:
        """`add_events`, together with the other requests that are waiting."""
        return await self._commits.submit(upload, self.add_events)

    def add_events(self, uploads: Sequence[Upload]) -> list[Outcome]:
        """Store several requests' events in one transaction, or one request's of any size."""
        large = journal.is_large(uploads[0].block)
        with self._store.staging.importing() if large else nullcontext(list[int]()) as ahead:
            if large:
                journal.store_ahead(self._database, uploads[0].block, ahead)
                self._number_ahead(uploads[0].block)
            with self._writing():
                admission = admit(self.snapshot, uploads, self._earlier_imports)
                shown = [each.shown for each in uploads if each.shown and each.import_id not in admission.refused]
                self._append(admission, ahead, conventions.updated(self.conventions, shown))
                revision = self.snapshot.revision
        return [admission.outcome(upload, revision) for upload in uploads]

    def _number_ahead(self, block: Block) -> None:
        """Meet a large import's new ids a few at a time, so that other writers get turns."""
        for column, names in self.snapshot.log.names.items():
            for first in range(0, len(block.texts[column]), _IDS_AT_ONCE):
                with self._lock:
                    names.add(block.texts[column][first : first + _IDS_AT_ONCE])

    def _earlier_imports(self, digest: int) -> dict[int, dict[str, int]]:
        with self._database.read() as connection:
            return imports.of_table(connection, self._key, digest)

    def _append(self, admission: Admission, ahead: list[int], written: conventions.Earlier) -> None:
        """Leaves in `ahead` the blocks that were not used."""
        snapshot, log, catalogue = self.snapshot, self.snapshot.log, self.snapshot.catalogue
        block, fresh, records, unknown = admission.block, admission.fresh, admission.records, admission.unknown
        duplicates = self.duplicates + admission.duplicates
        header: dict[str, Any] = {"duplicates": duplicates}
        header |= {} if written == self.conventions else {"conventions": written}
        if not len(records):
            with self._change(snapshot.revision, {}, urgent=True, **header):
                pass
            with self._stored():
                self.duplicates, self.conventions = duplicates, written
            return
        revision = snapshot.revision + len(records)
        records["position"] = np.arange(snapshot.revision + 1, revision + 1)
        items = catalogue.mentioned(records["item"], unknown)
        ids = [*catalogue.ids, *unknown] if unknown else catalogue.ids
        with self._change(revision, items, events=len(log) + len(records), **header) as connection:
            self._journal.join_loose(connection, log.block(log.records, ids), snapshot.revision + 1)
            unused = self._journal.append(
                connection, block, log.block(records, ids), fresh, ahead, self._database.instance_id
            )
            for import_id, fingerprint in admission.fingerprints.items():
                imports.add(connection, self._key, import_id, fingerprint)
        ahead[:] = unused
        with self._stored():
            snapshot, self.duplicates, self.conventions = snapshot.with_items(items), duplicates, written
            engine = snapshot.engine.with_events(log.events(records, snapshot.settings))
            log.publish()
            if keyed := [id for id, count in admission.accepted.items() if id % 2 and count]:
                log.keyed_imports().update(keyed)
            self._show(replace(snapshot, engine=engine, revision=revision))

    def write_items(self, changes: ItemChanges) -> Receipt:
        with self._writing():
            items, schema, notes = changes.applied(self.snapshot.catalogue)
            revision = self._replace_items(items, self.separators | changes.separators, schema)
            notes += matching.of_items(
                self.snapshot.catalogue, changes.ids, changes.column, self.snapshot.log.records["item"]
            )
        return {
            "accepted": len(changes.ids),
            "revision": revision,
            "columns": {"item": changes.column},
            "lists": {name: separator for name, separator in changes.separators.items() if separator},
            "schema": schema.roles,
            "notes": changes.notes + notes,
        }

    def delete_item(self, id: str) -> None:
        with self._writing():
            catalogue = self.snapshot.catalogue
            number = catalogue.get(id)
            if number < 0 or catalogue.status[number] != Status.DELETED:
                deleted = {item_number(catalogue, id): Item(id, {}, Status.DELETED)}
                self._replace_items(deleted, self.separators, catalogue.schema)

    def _replace_items(self, items: dict[int, Item], separators: dict[str, str | None], schema: Schema) -> int:
        snapshot = self.snapshot
        revision = snapshot.revision + (len(items) or schema != snapshot.catalogue.schema)
        with self._change(revision, items, separators=separators, roles=schema.inferred):
            pass
        with self._stored():
            self.separators = separators
            snapshot = snapshot.with_schema(schema, snapshot.settings.catalogue_only).with_items(items)
            self._show(replace(snapshot, revision=revision))
        return revision

    def delete_events(self, selection: RecommenderSelection, *, erase: bool = False) -> Receipt:
        """To `erase` the selected user is to delete their counts in the report too."""
        with self._writing():
            snapshot = self.snapshot
            rows, person = select_rows(snapshot, selection), snapshot.impressions.user_hash(selection.user)
            log, gone = snapshot.log.without(rows) if len(rows) else snapshot.log, snapshot.log.take(rows)
            items = snapshot.catalogue.forgotten(gone["item"], log.records["item"]) if len(rows) else {}
            remaining, revision = log.block(log.records, snapshot.catalogue.ids), snapshot.revision + len(rows)
            undone = np.unique(gone["import_id"])
            # A table's digest was made from the erased user's rows too, so it goes even if others' rows stay.
            undone = undone if erase else undone[~np.isin(undone, log.records["import_id"])]
            with self._journal.rewriting(self._store, gone["position"], partial(journal.part, remaining)) as rewrite:
                with self._change(
                    revision, items, urgent=True, events=len(log), edits=snapshot.edits + 1
                ) as connection:
                    erased = erase and selection.user
                    edit = Edit(snapshot.edits + 1, rewrite(connection), person & ERASED_BITS if erased else None)
                    edits.add(connection, self._key, edit)
                    imports.forget(connection, self._key, undone.tolist())
                    if erased:
                        served.move_person(connection, self._key, person, None)
                        edits.forget_person(connection, self._key, edit.number, person)
                with self._stored():
                    snapshot.impressions.follow([edit])
                    if len(rows):
                        snapshot = replace(snapshot, log=log, catalogue=snapshot.catalogue.updated(items)).rebuilt(
                            self._model
                        )
                        log.hide_absent(np.unique(gone["user"]))
                    self._show(replace(snapshot, revision=revision, edits=edit.number))
        # Blocks that an outage or a crash left outside any recommender may hold the same events.
        self._store.staging.tidy()
        logs.undo_abandoned_imports(self._database)
        self._database.wipe_journal()
        return {"deleted": len(rows), "revision": revision}

    def merge(self, visitor: str, account: str) -> Receipt:
        with self._writing():
            snapshot = self.snapshot
            if visitor == account:
                return {"moved": 0, "revision": snapshot.revision}
            people, theirs = (
                (snapshot.impressions.user_hash(visitor), snapshot.impressions.user_hash(account)),
                snapshot.log.rows_of(visitor),
            )
            # An event that was sent again after an earlier merge must not count twice.
            repeats = snapshot.log.repeats_if_merged(visitor, account) if len(theirs) else theirs
            log = snapshot.log.without(repeats) if len(repeats) else snapshot.log
            touched, moved = snapshot.log.take(np.union1d(theirs, repeats)), len(log.rows_of(visitor))
            revision, stored = snapshot.revision + bool(len(theirs)), log.block(log.records, snapshot.catalogue.ids)

            def merged(first: int, end: int) -> Block:
                records = copied(journal.part(stored, first, end).records)
                old, new = log.names["user"].add([visitor, account])[:2]
                records["user"][records["user"] == old] = new
                return Block(records, stored.texts)

            with self._journal.rewriting(self._store, touched["position"], merged) as rewrite:
                with self._change(revision, {}, events=len(log), edits=snapshot.edits + 1) as connection:
                    edit = Edit(snapshot.edits + 1, rewrite(connection), *people)
                    edits.add(connection, self._key, edit)
                    served.move_person(connection, self._key, *people)
                with self._stored():
                    snapshot.impressions.follow([edit])
                    if moved:
                        log.reassign(visitor, account)
                        numbers = log.names["user"].add([visitor, account])[:2, None]
                        snapshot = replace(snapshot, engine=snapshot.engine.with_merged_users(*numbers))
                    if len(repeats) or (moved and snapshot.engine.keeps_users):
                        snapshot = replace(snapshot, log=log).rebuilt(self._model)
                    self._show(replace(snapshot, revision=revision, edits=edit.number))
        return {"moved": moved, "revision": revision}

    def configure(self, settings: RecommenderSettings) -> None:
        with self._writing():
            snapshot = self.snapshot
            if settings == snapshot.settings:
                return
            if reweighed := settings.weighs_unlike(snapshot.settings):
                check_event_names(snapshot.log.event_names(), settings, "The stored log")
            catalogue = snapshot.catalogue
            schema = replace(catalogue.schema, declared=settings.schema or {})
            for name in set(schema.vectors).difference(catalogue.schema.vectors):
                check_vectors(name, map(catalogue.__getitem__, range(len(catalogue))))
            # New weights change every event, which is what brings on a refit.
            snapshot = replace(
                snapshot, settings=settings, revision=snapshot.revision + 1 + reweighed * len(snapshot.log)
            )
            snapshot = snapshot.rebuilt(self._model) if reweighed else snapshot
            with self._change(snapshot.revision, {}, urgent=True, settings=settings.model_dump()):
                pass
            with self._stored():
                self._show(snapshot.with_schema(schema, settings.catalogue_only))
