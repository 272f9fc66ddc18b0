"""The cache of live models and open recommenders. It evicts the least recently used when they pass a size in bytes."""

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
    """Anything that the registry can hold and evict, such as an open recommender."""

    last_used: int

    def size(self) -> int:
        """The bytes that it takes, by an estimate that is quick to make."""


@dataclass(eq=False)
class LoadedModel:
    """A live version in memory. Queries read it without a lock, since `version` and `model` never change."""

    version: Version
    model: Any
    last_used: int = 0
    query_times: dict[str, tuple[float, int]] = field(default_factory=dict)
    """For each kind of query, the seconds that the last one took and its size."""
    seen_token: float = 0.0
    """The notification token of its name when it was last compared with the store."""
    stale: bool = False
    """True if that comparison failed in an outage. It goes on answering, and is compared again in the background."""
    sharers: int = 1
    """The number of workers that map the same file, and so share its bytes."""

    def size(self) -> int:
        return self.version.artefact.size // self.sharers + _OVERHEAD_BYTES


class Registry:
    """Owns the loaded models and the other residents, by name. Any thread may call it.

    A load holds the lock of its own name, and then `change_lock` to publish the result. Look-ups and eviction take
    no lock: they rely on each operation on a dict being atomic, and iterate over copies.
    """

    def __init__(self, store: Store, capacity: int, serving: bool = True) -> None:
        self._store, self._shared_state, self.capacity, self.serving = store, store.shared_state, capacity, serving
        self._models: dict[str, LoadedModel] = {}
        self._residents: dict[str, Resident] = {}
        self._clock = itertools.count(1)
        self.change_lock = threading.RLock()
        """Held around a change to the database and the matching change here."""
        self._locks: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._guard = threading.Lock()

    def peek(self, name: str) -> LoadedModel | None:
        """The live model if it is in memory, and no other process has changed it. Never blocks."""
        if (loaded := self._models.get(name)) and loaded.seen_token == self._shared_state.token(name):
            loaded.last_used = next(self._clock)
            return loaded
        return None

    def get(self, name: str) -> LoadedModel:
        """The live model, loaded if need be."""
        with self._lock(name):
            return self.peek(name) or self._fetch(name)

    def outdated(self) -> list[str]:
        """The models in memory that another process may have changed."""
        return [
            name
            for name, loaded in self._models.copy().items()
            if loaded.stale or loaded.seen_token != self._shared_state.token(name)
        ]

    def refresh(self, name: str) -> None:
        """Load other processes' changes without waiting for a query, so that a deleted model leaves memory."""
        with self._lock(name), suppress(NotFound):
            self._fetch(name, strict=True)

    def load(self, version: Version) -> Any:
        return self._store.load(version, FAMILIES[version.family].model)

    def put(self, version: Version, model: Any, seen_token: float = 0.0) -> LoadedModel:
        """Serve this version from now on. Call it while holding `change_lock`."""
        loaded = LoadedModel(
            version, model, next(self._clock), seen_token=seen_token, sharers=self._shared_state.workers or 1
        )
        if self.serving:
            self._models[version.name] = loaded
            self.evict()
        return loaded

    def add_resident(self, name: str, resident: Resident) -> None:
        """Cache what a family has opened, such as a recommender, as the most recently used. Never blocks."""
        resident.last_used = next(self._clock)
        if self.serving:
            self._residents[name] = resident

    def resident(self, name: str) -> Any:
        """What `add_resident` was given, or None if it was evicted. It counts as a use. Never blocks."""
        if (resident := self._residents.get(name)) is not None:
            resident.last_used = next(self._clock)
        return resident

    def residents(self) -> dict[str, Any]:
        return self._residents.copy()

    def evict(self) -> None:
        """Remove the least recently used until the rest fit. The last one stays, whatever its size."""
        if (excess := self.loaded_bytes() - self.capacity) > 0:
            caches: tuple[dict[str, Any], ...] = self._models, self._residents
            entries = [(each, name, cache) for cache in caches for name, each in cache.copy().items()]
            for each, name, cache in sorted(entries, key=lambda entry: entry[0].last_used)[:-1]:
                if excess > 0:
                    excess -= each.size()
                    cache.pop(name, None)
        self.publish_size(self.capacity + excess)

    def publish_size(self, size: int | None = None) -> None:
        """Put the cache's size into shared memory, for the metrics."""
        self._shared_state.own_fields[WorkerField.LOADED_MODELS] = len(self._models.copy() | self._residents.copy())
        self._shared_state.own_fields[WorkerField.LOADED_BYTES] = self.loaded_bytes() if size is None else size

    def forget_version(self, name: str) -> None:
        self._models.pop(name, None)

    def drop(self, name: str) -> None:
        self.forget_version(name)
        self.remove_resident(name)

    def remove_resident(self, name: str) -> None:
        """Undo `add_resident`."""
        self._residents.pop(name, None)

    def loaded_bytes(self) -> int:
        residents: list[Resident] = [*self._models.copy().values(), *self._residents.copy().values()]
        return sum(each.size() for each in residents)

    def _lock(self, name: str) -> Any:
        with self._guard:
            return self._locks.setdefault(name, threading.RLock())

    def _fetch(self, name: str, *, strict: bool = False) -> LoadedModel:
        """Compare with the store, and load what changed. In an outage the cached model serves, unless `strict`."""
        while True:
            seen_token, old = self._shared_state.token(name), self._models.get(name)
            try:
                version = self._current(name)
                if old and old.version.artefact == version.artefact:
                    old.seen_token, old.stale = seen_token, False
                    return old
                if loaded := self._load_if_still_live(version, seen_token):
                    return loaded
            except Outage:
                if old:
                    old.seen_token, old.stale = seen_token, True
                if old is None or strict:
                    raise
                return old
            except (NotFound, Damaged):
                with self.change_lock:
                    if self._models.get(name) is old:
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
