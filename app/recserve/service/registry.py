"""Live models and open recommenders in memory. The store is the truth; this is a cache of it, evicted by bytes."""

import itertools
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol
from weakref import WeakValueDictionary

from recserve.errors import Damaged, NotFound
from recserve.service.families import FAMILIES
from recserve.store import catalogue
from recserve.store.catalogue import Version
from recserve.store.host import Fact
from recserve.store.outage import Outage
from recserve.store.whole import Store

# Lookup tables built on first use, and Python's own objects, come on top of a model's arrays.
_OVERHEAD_BYTES = 64 << 10


class Resident(Protocol):
    last_used: int

    def size(self) -> int:
        """The bytes that it takes, by an estimate that is quick to make."""


@dataclass(eq=False)
class Live:
    version: Version
    model: Any
    last_used: int = 0
    paces: dict[str, tuple[float, int]] = field(default_factory=dict)
    """For each kind of query, the seconds that the last one took and its size."""
    heard: float = 0.0
    """Its name's token when it was last compared with the store."""
    behind: bool = False
    """That failed in an outage. It goes on answering, and is compared again in the background."""
    sharers: int = 1

    def size(self) -> int:
        return self.version.artefact.size // self.sharers + _OVERHEAD_BYTES


class Registry:
    """Owns the cache. Any thread may call it. A load holds only its own name's lock, which comes before `changing`."""

    def __init__(self, store: Store, capacity: int, serves: bool = True) -> None:
        self._store, self._host, self.capacity, self.serves = store, store.host, capacity, serves
        self._live: dict[str, Live] = {}
        self._held: dict[str, Resident] = {}
        self._clock = itertools.count(1)
        self.changing = threading.RLock()
        """Held around a change to the catalogue and the matching change here."""
        self._locks: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._guard = threading.Lock()

    def peek(self, name: str) -> Live | None:
        """The live model if it is in memory, and no other process has changed it. Never blocks."""
        if (live := self._live.get(name)) and live.heard == self._host.token(name):
            live.last_used = next(self._clock)
            return live
        return None

    def get(self, name: str) -> Live:
        """The live model, loaded if need be."""
        with self._lock(name):
            return self.peek(name) or self._fetch(name)

    def outdated(self) -> list[str]:
        """The models in memory that another process may have changed."""
        return [name for name, live in self._live.copy().items() if live.behind or live.heard != self._host.token(name)]

    def refresh(self, name: str) -> None:
        """Follow other processes' changes without waiting for a query, so that a deleted model leaves memory."""
        with self._lock(name), suppress(NotFound):
            self._fetch(name, insist=True)

    def load(self, version: Version) -> Any:
        return self._store.load(version, FAMILIES[version.family].model)

    def put(self, version: Version, model: Any, heard: float = 0.0) -> Live:
        """Serve this version from now on. Call it while holding `changing`."""
        live = Live(version, model, next(self._clock), heard=heard, sharers=self._host.workers or 1)
        if self.serves:
            self._live[version.name] = live
            self.trim()
        return live

    def hold(self, name: str, resident: Resident) -> None:
        """Keep what a family has opened beside its model, as the most recently used. Never blocks."""
        resident.last_used = next(self._clock)
        if self.serves:
            self._held[name] = resident

    def trim(self) -> None:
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
        self._host.own[Fact.LOADED_MODELS] = len(self._live.copy() | self._held.copy())
        self._host.own[Fact.LOADED_BYTES] = self.loaded_bytes() if size is None else size

    def forget_version(self, name: str) -> None:
        self._live.pop(name, None)

    def drop(self, name: str) -> None:
        self.forget_version(name)
        self.let_go(name)

    def let_go(self, name: str) -> None:
        """Undo `hold`."""
        self._held.pop(name, None)

    def loaded_bytes(self) -> int:
        residents: list[Resident] = [*self._live.copy().values(), *self._held.copy().values()]
        return sum(each.size() for each in residents)

    def _lock(self, name: str) -> Any:
        with self._guard:
            return self._locks.setdefault(name, threading.RLock())

    def _fetch(self, name: str, *, insist: bool = False) -> Live:
        """In an outage it gives the model that it has, unless the caller would rather fail."""
        while True:
            heard, old = self._host.token(name), self._live.get(name)
            try:
                version = self._current(name)
                if old and old.version.artefact == version.artefact:
                    old.heard, old.behind = heard, False
                    return old
                if live := self._load_if_still_live(version, heard):
                    return live
            except Outage:
                if old:
                    old.heard, old.behind = heard, True
                if old is None or insist:
                    raise
                return old
            except (NotFound, Damaged):
                with self.changing:
                    if self._live.get(name) is old:
                        self.forget_version(name)
                raise

    def _load_if_still_live(self, version: Version, heard: float) -> Live | None:
        model, damage = None, None
        try:
            model = self.load(version)
        except Damaged as error:
            damage = error
        with self.changing:
            if self._store.was_replaced(version):
                return None
            if damage:
                raise damage
            return self.put(version, model, heard)

    def _current(self, name: str) -> Version:
        with self._store.database.read() as connection:
            return catalogue.live_version(connection, name)
