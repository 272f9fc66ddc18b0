"""One process's copy of a stored recommender, and the one way in which it changes."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from sqlalchemy import Connection

from recserve.errors import Damaged, Unavailable
from recserve.recommender.engine import Engine
from recserve.recommender.model import RecommenderModel
from recserve.recommender.search.index import SearchIndex
from recserve.recommender.state.events import Events
from recserve.service.live.analytics.credits import Credits
from recserve.service.live.analytics.impressions import ImpressionCounter
from recserve.service.live.changeset import ChangeSet, RemoteChanges
from recserve.service.live.events.block_writer import BlockWriter
from recserve.service.live.events.conventions import ExportConventions
from recserve.service.live.loading.engines import build_engine, edit_engine, with_whole_log
from recserve.service.live.loading.stored import StoredState, load_model
from recserve.service.live.placements.versions import with_tested_versions
from recserve.service.live.snapshot import Snapshot
from recserve.service.registry import LoadedModel
from recserve.store.events import edits, recommenders
from recserve.store.outage import Outage
from recserve.store.sql import model_versions
from recserve.store.sql.model_versions import Version
from recserve.store.store import Store


class Replica:
    """Owns a recommender's log and its latest snapshot.

    Any thread may read `live`, `snapshot` and the other properties without a lock. Whatever changes it needs the
    replica lock of its name, which `Recommenders` takes.
    """

    def __init__(self, store: Store, name: str, counter_of: Callable[[recommenders.Header], ImpressionCounter]) -> None:
        """Read it from the store."""
        self._store, self._database, self.name = store, store.database, name
        self._seen_tokens = self._tokens()
        state = StoredState.read(store, name)
        header, log = state.header, state.log.snapshot(state.settings)
        self.key: int = header.key
        """It differs between recommenders that had the same name."""
        self.log, self.damage, self.credits = state.log, state.damage, Credits()
        self.blocks = BlockWriter(store, header.key, header.revision + 1, state.block_sizes)
        self.separators: dict[str, str | None] = header.separators
        """What earlier tables of items split their lists by."""
        self.conventions: ExportConventions = header.conventions
        self.duplicates: int = header.duplicates
        """How many events were ever answered as already stored."""
        self.expires_at: float = header.expires_at
        self.invalid, self.last_used = False, 0
        """An invalid one cannot catch up, and must be read afresh."""
        self.next_settling = 0.0
        """The monotonic time before which its content is not settled in the background."""
        self.drafts: set[object] = set()
        """One entry for each engine that is being drafted."""
        self.behind = False
        """An outage kept it from catching up. It goes on answering, and tries again in the background."""
        self.awaited: Version | None = None
        """A version that another process made live, and that is read in the background. The earlier one serves."""
        engine = build_engine(state.model, log, state.catalogue)
        snapshot = Snapshot(
            engine,
            state.catalogue,
            log,
            state.settings,
            header.revision,
            header.edits,
            counter_of(header),
            state.placements,
            {},
            SearchIndex.deferred(state.catalogue, state.settings.synonyms),
        )
        self.live = LoadedModel(state.version, with_tested_versions(snapshot, store, state.version))

    @property
    def snapshot(self) -> Snapshot:
        return self.live.model

    @property
    def is_current(self) -> bool:
        """True if no other process has announced a change that it lacks."""
        return self._seen_tokens == self._tokens() and not self.invalid

    @property
    def has_current_settings(self) -> bool:
        """Like `is_current`, but it may lack events and items. A write catches up with those under its lock."""
        return self._seen_tokens[0] == self._store.shared_state.token(self.name) and not self.invalid

    def size(self) -> int:
        """Bytes, by estimate. Scoring keeps the model's arrays in a second form."""
        snapshot = self.snapshot
        engines = snapshot.engines
        scoring = sum(2 * self.live.size() + engine.state.timeline.size() for engine in engines)
        return (
            scoring
            + self.log.size()
            + snapshot.catalogue.size
            + snapshot.search_index.size()
            + sum(each.content.size + each.state.model_terms.size for each in engines)
        )

    def apply(self, change: ChangeSet) -> None:
        """Bring memory up to a change that is in the store, whichever process made it."""
        try:
            if change.edits:
                self.snapshot.impressions.apply(change.edits)
            snapshot = self._next_snapshot(change)
            if change.placements is not None:
                snapshot = with_tested_versions(snapshot, self._store, self.live.version)
        except BaseException:
            self.invalid = True
            raise
        for name in ("separators", "conventions", "duplicates", "expires_at"):
            if (value := getattr(change, name)) is not None:
                setattr(self, name, value)
        self.live = replace(self.live, model=snapshot)

    def commit(self, change: ChangeSet, *, urgent: bool = False) -> None:
        with self.committing(change, urgent=urgent):
            pass

    @contextmanager
    def committing(self, change: ChangeSet, *, urgent: bool = False) -> Iterator[Connection]:
        """Store a change and then apply it. The caller adds blocks and edits to the transaction that this gives.

        It needs the recommender's lock too. That can be lost with a connection, so the revision is checked as well.
        """
        before = self.snapshot
        item_rows = recommenders.pack_items(self.key, change.items, change.revision)
        with self._database.write(urgent=urgent) as connection:
            expected = self.key, before.revision, before.edits
            if not recommenders.advance(connection, self.name, expected, **self._header_values(change)):
                raise Unavailable(f"{self.name!r} was deleted or reopened meanwhile. Send the request again.")
            if item_rows:
                recommenders.write_items(connection, item_rows)
            yield connection
        # The commit has notified this process too, which need not read its own change back.
        tokens = self._tokens()
        self.apply(change)
        self._seen_tokens = tokens

    def catch_up(self, *, strict: bool = False, unannounced: bool = False) -> None:
        """Apply what other processes have stored. In an outage it stays as it is, or raises if `strict`.

        If another replica of this process may have written, that is `unannounced`.
        """
        if self.invalid or not (self._database.shared or unannounced):
            return
        tokens = self._tokens()
        try:
            self._read_changes()
        except Outage:
            self.behind = True
            if strict:
                raise
        self._seen_tokens = tokens

    def adopt(self, rebuilt: Callable[[Snapshot], Snapshot]) -> None:
        """Serve with the result of a rebuild. That changes nothing in the store."""
        self.live = replace(self.live, model=rebuilt(self.snapshot))

    @contextmanager
    def drafting(self, model: RecommenderModel | None) -> Iterator[Engine]:
        """The slow half of `prepare`, which needs no lock. The block is to end with the other half."""
        self.drafts.add(draft := object())
        try:
            yield self._draft(model)
        finally:
            self.drafts.remove(draft)

    def prepare(
        self, model: RecommenderModel | None, damage: Damaged | None = None, draft: Engine | None = None
    ) -> Callable[[Version], None]:
        """Build a model's engine. Returns the function that makes it live, which must run before any other change."""
        before = self.snapshot
        replaced = None if before.engine in before.tested.values() else before.engine
        drafted = draft.with_items_of(replaced) if draft and replaced else None
        engine = with_whole_log(drafted or self._draft(model), before.log, replaced)

        def serve(version: Version) -> None:
            tested = {number: engine if number == version.number else each for number, each in before.tested.items()}
            self.live, self.damage = LoadedModel(version, replace(before, engine=engine, tested=tested)), damage
            self.awaited = None

        return serve

    def switch_to_awaited(self, replica_lock: AbstractContextManager[object]) -> None:
        """Only the last step takes the lock, so neither a large model nor a bucket that hangs holds up a request."""
        if version := self.awaited:
            model, damage = load_model(self._store, version)
            with self.drafting(model) as draft, replica_lock:
                if self._awaits(version):
                    self._switch_to(version, model, damage, draft)

    def _draft(self, model: RecommenderModel | None) -> Engine:
        """An engine that knows the items and no events."""
        snapshot = self.snapshot
        # An engine under test goes on following the items, so it keeps its content to itself.
        content = None if snapshot.engine in snapshot.tested.values() else snapshot.engine.content
        return Engine(model, Events.of(), snapshot.catalogue, content)

    def _next_snapshot(self, change: ChangeSet) -> Snapshot:
        before = self.snapshot
        settings = change.settings or before.settings
        items = before.catalogue.configured(change.schema or before.catalogue.schema, settings.catalogue_only)
        items = items.updated(change.items) if change.items else items

        self.log.edit(change.moved, change.moved_to, change.deleted)
        edited = self.log.snapshot(settings) if len(change.moved) or len(change.deleted) else None
        if len(change.events):
            self.log.append(change.events, len(items))
        if change.edits:
            self.log.wipe_unused()
        log = self.log.snapshot(settings)
        is_reweighed = change.settings is not None and settings.weighs_unlike(before.settings)

        def next_engine(engine: Engine) -> Engine:
            if items is not before.catalogue:
                engine = engine.with_items(items, np.fromiter(change.items, np.int32, len(change.items)))
            if is_reweighed:
                return build_engine(engine.state.model, log, items, engine.content)
            if edited is not None:
                engine = edit_engine(engine, before.log, edited, change.moved, change.deleted)
            return engine.with_events(log.events(change.events)) if len(change.events) else engine

        live = next_engine(before.engine)
        tested = {at: live if each is before.engine else next_engine(each) for at, each in before.tested.items()}
        placements = before.placements if change.placements is None else change.placements
        index = before.search_index
        if settings.synonyms is not before.settings.synonyms:
            index = index.with_synonyms(settings.synonyms)
        if items is not before.catalogue:
            index = index.with_items(before.catalogue, items, change.items)
        edit_count = before.edits + len(change.edits)
        return Snapshot(
            live, items, log, settings, change.revision, edit_count, before.impressions, placements, tested, index
        )

    def _header_values(self, change: ChangeSet) -> dict[str, Any]:
        """The columns of the recommender's row that a change sets."""
        before = self.snapshot
        values = {
            "revision": change.revision,
            "events": len(before.log) + len(change.events) - len(change.deleted),
            "edits": change.edits[-1].number if change.edits else None,
            "items_revision": change.revision if change.items else None,
            "placements_revision": None if change.placements is None else change.revision,
            "settings": change.settings and change.settings.model_dump(),
            "roles": change.schema and change.schema.inferred,
            "separators": change.separators,
            "conventions": change.conventions,
            "duplicates": change.duplicates,
            "expires_at": change.expires_at,
        }
        return {column: value for column, value in values.items() if value is not None}

    def _tokens(self) -> tuple[float, float]:
        """The notification tokens of the settings and the live version, and of the events and items."""
        return self._store.shared_state.token(self.name), self._store.shared_state.token(
            recommenders.log_topic(self.name)
        )

    def _read_changes(self) -> None:
        before = self.snapshot
        with self._database.read() as connection:
            header = recommenders.find(connection, self.name)
            if header is None or not self._can_reach(header):
                self.invalid = True
                return
            is_changed = (header.revision, header.edits) != (before.revision, before.edits)
            remote = RemoteChanges.read(connection, header, before) if is_changed else None
            is_switched = header.live_version != self.live.version.number
            version = model_versions.live_version(connection, self.name) if is_switched else None
        if remote:
            self.apply(remote.change_set(before, self.log))
        self.separators, self.conventions, self.duplicates = header.separators, header.conventions, header.duplicates
        self.expires_at, self.behind = header.expires_at, False
        if version is None:
            self.awaited = None
        elif self._can_wait(version, header):
            self.awaited = version
        else:
            try:
                self._switch_to(version, *load_model(self._store, version))
            except Outage:
                self.awaited = version

    def _can_reach(self, header: recommenders.Header) -> bool:
        """The store may have been restored from an earlier copy, or may no longer list all the edits that it lacks."""
        missing_edits = header.edits - self.snapshot.edits
        return header.key == self.key and header.revision >= self.snapshot.revision and 0 <= missing_edits <= edits.KEPT

    def _can_wait(self, version: Version, header: recommenders.Header) -> bool:
        """One that a request made live must show at once, unless the bucket has failed to give it.

        A lone process has no task that would switch later.
        """
        is_refit = version.card.data.get("automatic") and version.number > self.live.version.number
        return bool(is_refit and self._database.shared and not header.paused) or self._awaits(version)

    def _awaits(self, version: Version) -> bool:
        return self.awaited is not None and self.awaited.number == version.number

    def _switch_to(
        self, version: Version, model: RecommenderModel | None, damage: Damaged | None, draft: Engine | None = None
    ) -> None:
        self.awaited = None
        if damage and self._store.was_replaced(version):
            self._read_changes()
        else:
            self.prepare(model, damage, draft)(version)
