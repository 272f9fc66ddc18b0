"""An open recommender as a copy of what is stored: keeping it current, and the frame of every write to it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from recserve.errors import Unavailable
from recserve.recommender.engine import Engine
from recserve.recommender.model import RecommenderModel
from recserve.recommender.state.catalogue import Item
from recserve.service.live.analytics.impressions import ImpressionCounter
from recserve.service.live.changeset import News
from recserve.service.live.events.conventions import Earlier
from recserve.service.live.snapshot import Snapshot
from recserve.service.live.stored import StoredState, catalogue_settings, load_model
from recserve.service.registry import LoadedModel
from recserve.store.events import edits, recommenders
from recserve.store.files.artefacts import file_name
from recserve.store.outage import Outage
from recserve.store.sql import model_versions
from recserve.store.sql.model_versions import Version
from recserve.store.store import Store

Tokens = tuple[float, float]


def tokens(store: Store, name: str) -> Tokens:
    return store.shared_state.token(name), store.shared_state.token(recommenders.log_topic(name))


class Follower:
    def __init__(
        self,
        store: Store,
        state: StoredState,
        impressions: ImpressionCounter,
        lock: "threading.RLock",
        seen_tokens: Tokens,
    ) -> None:
        """`lock` is held by whoever changes this copy. `heard` is from before `state` was read."""
        header = state.header
        self.name, self.separators, self.damage = header.name, header.separators, state.damage
        self.conventions: Earlier = header.conventions
        self.duplicates: int = header.duplicates
        """How many events were ever answered as already stored."""
        self.closed, self.last_used = False, 0
        self.behind = False
        """It could not follow in an outage. It goes on answering, and tries again in the background."""
        self.awaited: str | None = None
        """The file of a new version that the bucket could not give. Events go on with the earlier version."""
        self._store, self._database, self._key, self._model = store, store.database, header.key, state.model
        self._lock, self._seen_tokens = lock, seen_tokens
        engine = Engine(state.model, state.log.events(state.log.records, state.settings), state.catalogue)
        snapshot = Snapshot(
            engine, state.catalogue, state.log, state.settings, header.revision, impressions, header.edits
        )
        self.live = LoadedModel(state.version, snapshot)

    @property
    def snapshot(self) -> Snapshot:
        return self.live.model

    @property
    def current(self) -> bool:
        """Whether nothing was heard of a change that it lacks."""
        return self._seen_tokens == tokens(self._store, self.name) and not self.closed

    @property
    def takes_events(self) -> bool:
        """Whether its settings are current. The write itself catches up with the rest."""
        return self._seen_tokens[0] == self._store.shared_state.token(self.name) and not self.closed

    def size(self) -> int:
        """Bytes, by estimate. Scoring keeps the model's arrays in a second form."""
        snapshot = self.snapshot
        return 2 * self.live.size() + snapshot.log.size() + snapshot.catalogue.size

    def follow(self, *, insist: bool = False) -> None:
        """Take in what other processes stored. It ends up `closed` if it must be read afresh.

        In an outage it stays as it is, unless the caller would rather fail.
        """
        with self._lock:
            if self.closed or not self._database.shared:
                return
            seen_tokens = tokens(self._store, self.name)
            try:
                self._catch_up()
            except Outage:
                self.behind = True
                if insist:
                    raise
            self._seen_tokens = seen_tokens

    @contextmanager
    def switching(self, model: RecommenderModel) -> Iterator[Callable[[Version], None]]:
        """Join a model with every event so far. No write comes between that and its going live."""
        with self._writing():
            snapshot = self.snapshot.rebuilt(model)

            def serve(version: Version) -> None:
                self._model, self.live, self.damage = model, LoadedModel(version, snapshot), None

            yield serve

    def _catch_up(self) -> None:
        snapshot = self.snapshot
        with self._database.read() as connection:
            header = recommenders.find(connection, self.name)
            if header is None or header.key != self._key or not self._can_follow(header.revision, header.edits):
                self.closed = True
                return
            changed = (header.revision, header.edits) != (snapshot.revision, snapshot.edits)
            news = News.read(connection, header, snapshot) if changed else None
            switched = header.live_version != self.live.version.number
            version = model_versions.live_version(connection, self.name) if switched else None
        self.separators, self.duplicates = header.separators, header.duplicates
        self.conventions = header.conventions
        if news:
            with self._updating():
                snapshot.impressions.follow(news.edits)
                snapshot, afresh = news.applied(snapshot.with_schema(*catalogue_settings(header)))
                self._show(snapshot.rebuilt(self._model) if afresh else snapshot)
        self.behind = False
        if version:
            self._switch_to(version)
        else:
            self.awaited = None

    def _can_follow(self, revision: int, edit_count: int) -> bool:
        """The store may be an earlier copy of itself, or may no longer list all the edits since this view."""
        return revision >= self.snapshot.revision and 0 <= edit_count - self.snapshot.edits <= edits.KEPT

    def _switch_to(self, version: Version) -> None:
        name = file_name(version.artefact.key)
        try:
            if name == self.awaited and not self._store.files.path(name).exists():
                return
            model, damage = load_model(self._store, version)
        except Outage:
            self.awaited = name
            return
        self.awaited = None
        if damage and self._store.was_replaced(version):
            self._catch_up()
        else:
            self._model, self.live, self.damage = model, LoadedModel(version, self.snapshot.rebuilt(model)), damage

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """The view is that of the store, and stays so until the block ends."""
        with self._database.lock(self.name), self._lock:
            self.follow(insist=True)
            if self.closed:
                raise self._overtaken()
            yield

    @contextmanager
    def _change(
        self, revision: int, items: dict[int, Item], urgent: bool = False, **header: Any
    ) -> Iterator[Connection]:
        snapshot = self.snapshot
        with self._database.write(urgent=urgent) as connection:
            header |= {"items_revision": revision} if items else {}
            seen = self._key, snapshot.revision, snapshot.edits
            if not recommenders.advance(connection, self.name, seen, revision=revision, **header):
                raise self._overtaken()
            if items:
                recommenders.write_items(connection, self._key, items, len(snapshot.catalogue), revision)
            yield connection

    @contextmanager
    def _stored(self) -> Iterator[None]:
        """Bring memory up to the change that was just committed, which then is no news to this process."""
        seen_tokens = tokens(self._store, self.name)
        with self._updating():
            yield
        self._seen_tokens = seen_tokens

    @contextmanager
    def _updating(self) -> Iterator[None]:
        """If a change to memory fails half way, the next request reads the store afresh."""
        try:
            yield
        except BaseException:
            self.closed = True
            raise

    def _overtaken(self) -> Unavailable:
        return Unavailable(f"{self.name!r} was deleted or reopened meanwhile. Send the request again.")

    def _show(self, snapshot: Snapshot) -> None:
        self.live = replace(self.live, model=snapshot)
