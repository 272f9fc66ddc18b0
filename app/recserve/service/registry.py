"""Live models and open recommenders in memory. The store is the truth; this is a cache of it, evicted by bytes."""

import itertools
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol
from weakref import WeakValueDictionary

from recserve.errors import Damaged, NotFound
from recserve.service.families import FAMILIES
from recserve.store.outage import Outage
from recserve.store.shared_state import WorkerField
from recserve.store.sql import model_versions
from recserve.store.sql.model_versions import Version
from recserve.store.store import Store

# Lookup tables built on first use, and Python's own objects, come on top of a model's arrays.
_OVERHEAD_BYTES = 64 << 10


class Resident(Protocol):
    last_used: int

    def size(self) -> int:
        """The bytes that it takes, by an estimate that is quick to make."""


@dataclass(eq=False)
class LoadedModel:
    version: Version
    model: Any
    last_used: int = 0
    query_times: dict[str, tuple[float, int]] = field(default_factory=dict)
    """For each kind of query, the seconds that the last one took and its size."""
    seen_token: float = 0.0
    """Its name's token when it was last compared with the store."""
    behind: bool = False
    """That failed in an outage. It goes on answering, and is compared again in the background."""
    sharers: int = 1

    def size(self) -> int:
        return self.version.artefact.size // self.sharers + _OVERHEAD_BYTES


class Registry:
    """Owns the cache. Any thread may call it. A load holds only its own name's lock, which comes before `changing`."""

    def __init__(self, store: Store, capacity: int, serving: bool = True) -> None:
        self._store, self._shared_state, self.capacity, self.serving = store, store.shared_state, capacity, serving
        self._live: dict[str, LoadedModel] = {}
        self._held: dict[str, Resident] = {}
        self._clock = itertools.count(1)
        self.change_lock = threading.RLock()
        """Held around a change to the catalogue and the matching change here."""
        self._locks: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._guard = threading.Lock()

    def peek(self, name: str) -> LoadedModel | None:
        """The live model if it is in memory, and no other process has changed it. Never blocks."""
        if (live := self._live.get(name)) and live.seen_token == self._shared_state.token(name):
            live.last_used = next(self._clock)
            return live
        return None

    def get(self, name: str) -> LoadedModel:
        """The live model, loaded if need be."""
        with self._lock(name):
            return self.peek(name) or self._fetch(name)

    def outdated(self) -> list[str]:
        """The models in memory that another process may have changed."""
        return [
            name
            for name, live in self._live.copy().items()
            if live.behind or live.seen_token != self._shared_state.token(name)
        ]

    def refresh(self, name: str) -> None:
        """Follow other processes' changes without waiting for a query, so that a deleted model leaves memory."""
        with self._lock(name), suppress(NotFound):
            self._fetch(name, insist=True)

    def load(self, version: Version) -> Any:
        return self._store.load(version, FAMILIES[version.family].model)

    def put(self, version: Version, model: Any, seen_token: float = 0.0) -> LoadedModel:
        """Serve this version from now on. Call it while holding `changing`."""
        live = LoadedModel(
            version, model, next(self._clock), seen_token=seen_token, sharers=self._shared_state.workers or 1
        )
        if self.serving:
            self._live[version.name] = live
            self.evict()
        return live

    def add_resident(self, name: str, resident: Resident) -> None:
        """Keep what a family has opened beside its model, as the most recently used. Never blocks."""
        resident.last_used = next(self._clock)
        if self.serving:
            self._held[name] = resident

    def resident(self, name: str) -> Any:
        """What `add_resident` was given, or None if it was evicted. It counts as a use. Never blocks."""
        if (resident := self._held.get(name)) is not None:
            resident.last_used = next(self._clock)
        return resident

    def residents(self) -> dict[str, Any]:
        return self._held.copy()

    def evict(self) -> None:
        """Let the least recently used go until the rest fit. The last one stays, whatever its size."""
        if (excess := self.loaded_bytes() - self.capacity) > 0:
            places: tuple[dict[str, Any], ...] = self._live, self._held
            entries = [(each, name, place) for place in places for name, each in place.copy().items()]
            for each, name, place in sorted(entries, key=lambda entry: entry[0].last_used)[:-1]:
                if excess > 0:
                    excess -= each.size()
                    place.pop(name, None)
        self.publish_size(self.capacity + excess)

    def publish_size(self, size: int | None = None) -> None:
        self._shared_state.own_fields[WorkerField.LOADED_MODELS] = len(self._live.copy() | self._held.copy())
        self._shared_state.own_fields[WorkerField.LOADED_BYTES] = self.loaded_bytes() if size is None else size

    def forget_version(self, name: str) -> None:
        self._live.pop(name, None)

    def drop(self, name: str) -> None:
        self.forget_version(name)
        self.remove_resident(name)

    def remove_resident(self, name: str) -> None:
        """Undo `hold`."""
        self._held.pop(name, None)

    def loaded_bytes(self) -> int:
        residents: list[Resident] = [*self._live.copy().values(), *self._held.copy().values()]
        return sum(each.size() for each in residents)

    def _lock(self, name: str) -> Any:
        with self._guard:
            return self._locks.setdefault(name, threading.RLock())

    def _fetch(self, name: str, *, insist: bool = False) -> LoadedModel:
        """In an outage it gives the model that it has, unless the caller would rather fail."""
        while True:
            seen_token, old = self._shared_state.token(name), self._live.get(name)
            try:
                version = self._current(name)
                if old and old.version.artefact == version.artefact:
                    old.seen_token, old.behind = seen_token, False
                    return old
                if live := self._load_if_still_live(version, seen_token):
                    return live
            except Outage:
                if old:
                    old.seen_token, old.behind = seen_token, True
                if old is None or insist:
                    raise
                return old
            except (NotFound, Damaged):
                with self.change_lock:
                    if self._live.get(name) is old:
                        self.forget_version(name)
                raise

    def _load_if_still_live(self, version: Version, seen_token: float) -> LoadedModel | None:
        model, damage = None, None
        try:
            model = self.load(version)
        except Damaged as error:
            damage = error
        with self.change_lock:
            if self._store.was_replaced(version):
                return None
            if damage:
                raise damage
            return self.put(version, model, seen_token)

    def _current(self, name: str) -> Version:
        with self._store.database.read() as connection:
            return model_versions.live_version(connection, name)
