"""The available items that pass some filters. Requests with the same filters share the work of finding them."""

import time
from dataclasses import dataclass, replace
from operator import is_
from typing import Any

import numpy as np
import orjson

from recserve.recommender.rules.filters import Evaluation
from recserve.recommender.rules.index import Reading
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.lazy import lazy

_REMEMBERED = 64
# Testing an item by itself takes about as long as testing this many in one pass.
_COST_OF_ONE = 1000
_LEAST_PATCHED = 20


class Matches:
    """Immutable. `mask` is bool[items], and `count` of them are true."""

    def __init__(self, mask: np.ndarray, count: int | None = None) -> None:
        self.mask, self.count = mask, int(np.count_nonzero(mask)) if count is None else count

    @lazy
    def items(self) -> np.ndarray:
        return np.flatnonzero(self.mask).astype(np.int32)

    def patched(self, items: np.ndarray, passes: np.ndarray, size: int) -> "Matches":
        """For a catalogue of `size` items, where these distinct ones, which include any new ones, were tested again."""
        if size == len(self.mask) and np.array_equal(self.mask[items], passes):
            return self
        mask = np.empty(size, bool)
        mask[: len(self.mask)] = self.mask[:size]
        mask[items] = passes
        return Matches(mask)


@dataclass(eq=False, slots=True)
class _Remembered:
    """The matches of a filter in the catalogue that had this `journal`."""

    matches: Matches
    journal: np.ndarray
    readings: dict[str, Reading]
    """Of the attributes that it and the filters before it test."""
    sources: list[object]
    """What the matches were worked out from: those before the filter, and the indexes of those attributes."""
    used_at: float = 0.0


class Selection:
    """The items of one catalogue snapshot that pass a chain of filters. Immutable.

    The matches of the latest filters are kept in `Catalogue.selections`. After a write, the next request with a filter
    tests only the items that have changed.
    """

    __slots__ = ("_catalogue", "_key", "_matches", "_readings", "count", "mask")

    def __init__(self, matches: Matches | np.ndarray, catalogue: Catalogue | None = None, key: bytes = b"") -> None:
        self._matches = matches if isinstance(matches, Matches) else Matches(matches)
        self.mask, self.count, self._catalogue, self._key = self._matches.mask, self._matches.count, catalogue, key
        self._readings: dict[str, Reading] = {}

    @classmethod
    def available(cls, catalogue: Catalogue) -> "Selection":
        return cls(Matches(catalogue.available, catalogue.available_count), catalogue)

    @property
    def items(self) -> np.ndarray:
        """Ascending int32."""
        return self._matches.items

    def narrowed(self, conditions: dict[str, Any], field: str, wanted: bool = True) -> "Selection":
        """Those that also pass a filter, or that fail it. `field` names the filter in messages."""
        catalogue, key = self._catalogue, self._key + orjson.dumps([conditions, wanted])
        assert catalogue is not None
        cache, journal = catalogue.selections, catalogue.journal.values
        found = earlier = cache.get(key)
        if found is None or found.journal is not journal:
            found = earlier and self._brought_up(catalogue, earlier, conditions, field, wanted)
            found = found or self._evaluated(catalogue, conditions, field, wanted)
            if earlier is None and len(cache) >= _REMEMBERED:
                cache.pop(min(cache.copy().items(), key=lambda pair: pair[1].used_at)[0], None)
            if earlier is None or len(earlier.journal) <= len(journal):
                cache[key] = found
        found.used_at = time.monotonic()
        narrower = Selection(found.matches, catalogue, key)
        narrower._readings = found.readings
        return narrower

    def _evaluated(self, catalogue: Catalogue, conditions: dict[str, Any], field: str, wanted: bool) -> _Remembered:
        evaluation = Evaluation(catalogue, field)
        mask = evaluation.all_of(conditions)
        matches, readings = Matches((mask if wanted else ~mask) & self.mask), self._readings | evaluation.readings
        return _Remembered(matches, catalogue.journal.values, readings, self._sources(readings))

    def _brought_up(
        self, catalogue: Catalogue, earlier: _Remembered, conditions: dict[str, Any], field: str, wanted: bool
    ) -> _Remembered | None:
        """From the matches in another snapshot, which may be a later one. None if that would be wrong or no quicker."""
        journal, sources = catalogue.journal.values, self._sources(earlier.readings)
        if all(map(is_, sources, earlier.sources)):
            return replace(earlier, journal=journal)
        shorter, longer = sorted([journal, earlier.journal], key=len)
        if len(longer) - len(shorter) > max(len(catalogue) // _COST_OF_ONE, _LEAST_PATCHED):
            return None
        changed = np.array(
            sorted({item for item in longer[len(shorter) :].tolist() if item < len(catalogue)}), np.int32
        )
        evaluation = Evaluation(catalogue, field, changed)
        passes = (evaluation.all_of(conditions) == wanted) & self.mask[changed]
        if self._readings | evaluation.readings != earlier.readings:
            return None
        return _Remembered(earlier.matches.patched(changed, passes, len(catalogue)), journal, earlier.readings, sources)

    def _sources(self, readings: dict[str, Reading]) -> list[object]:
        assert self._catalogue is not None
        return [self.mask, *map(self._catalogue.indexes.get, readings)]
