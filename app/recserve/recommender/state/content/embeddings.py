"""The user's own embeddings: the attributes with the role `vector`."""

import math
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from recserve.families.lfm.index import rounded
from recserve.recommender.ranking.retrieval import Retrieval
from recserve.recommender.state.attributes.vectors import Rows, is_vector, usual_length
from recserve.recommender.state.content.kernels import cosines
from recserve.recommender.state.content.vector_index import VectorIndex

# How alike two typical items count as, which is about what their words give.
_TYPICAL = 0.05
_STEEPEST = 50.0
_ROWS_AT_ONCE = 2000
# The sum of a varied history lies between clusters, so a search reads many.
_LEAST_SCANNED = 16_384


class EmbeddingSum(NamedTuple):
    """A weighted sum of some items' embeddings."""

    direction: np.ndarray
    strength: float
    """Its length, which is negative for a sum of dislikes."""


class Embeddings:
    """Immutable. An item's vectors stand side by side in one row, so that each attribute counts the same.

    A write adds to the recent rows, which override the others until `settled` puts them together.
    """

    def __init__(self, lengths: dict[str, int] | None = None, units: np.ndarray | None = None) -> None:
        self.lengths = lengths or {}
        self.width = sum(self.lengths.values())
        self.units = np.empty((0, self.width), np.float32) if units is None else units
        """float32[items, numbers]: rows of length 1, or of zeros. Items past the last row have no vector."""
        self._recent_items, self._recent = np.empty(0, np.int32), self.units[:0]
        self._present = present = np.flatnonzero(self.units.any(axis=1)).astype(np.int32)
        self.count = len(present)
        """How many items have a vector."""
        self._index = VectorIndex(present, self.units, self.count > 2 * _LEAST_SCANNED, rows=present)
        self._places = self._index.order.argsort().astype(np.int32)
        """Of the items that have a settled vector, in the index."""
        self._power = self._find_power()

    @classmethod
    def of(cls, rows: Rows, names: Sequence[str]) -> "Embeddings":
        if not names:
            return cls()
        lengths = {name: usual_length(rows, name) for name in names}
        units = np.empty((len(rows), sum(lengths.values())), np.float32)
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            units[first : first + _ROWS_AT_ONCE] = _unit_rows(rows[first : first + _ROWS_AT_ONCE], lengths)
        return cls(lengths, units)

    @property
    def size(self) -> int:
        """Bytes."""
        return self.units.nbytes + self._recent.nbytes + self._index.size

    def updated(self, rows: Rows, changed: np.ndarray, names: Sequence[str]) -> "Embeddings | None":
        """After some ascending items `changed`. This one if no vector did, and None if the rows need a new width."""
        if not names and not self.lengths:
            return self
        new_rows, base = [rows[item] for item in changed.tolist()], self
        lengths = {name: usual_length(new_rows, name) or self.lengths.get(name, 0) for name in names}
        if lengths != self.lengths:
            if self.count:
                return None
            base = Embeddings(lengths)
        new, old = _unit_rows(new_rows, lengths), base._rows(changed)
        if not (differs := (new != old).any(axis=1)).any():
            return base
        updated = copy(base)
        updated._recent_items, first = np.unique(np.append(changed[differs], base._recent_items), return_index=True)
        updated._recent = np.vstack([new[differs], base._recent])[first]
        updated.count += int(new.any(axis=1).sum() - old.any(axis=1).sum())
        return updated

    def settled(self) -> "Embeddings":
        if not len(self._recent):
            return self
        units = np.zeros((self._items, self.width), np.float32)
        units[: len(self.units)] = self.units
        units[self._recent_items] = self._recent
        return Embeddings(self.lengths, units)

    def has(self, items: np.ndarray) -> np.ndarray:
        return np.asarray(self._rows(items).any(axis=1))

    def sums(self, items: np.ndarray, weights: np.ndarray) -> list[EmbeddingSum]:
        """The weighted sum of these items, unless it is 0. Those with negative weights make a sum of their own."""
        own = self._rows(items)
        signed = ((sign, np.maximum(sign * weights, 0).astype(np.float32) @ own) for sign in (1, -1))
        return [
            EmbeddingSum(each / size, sign * size) for sign, each in signed if (size := float(np.linalg.norm(each)))
        ]

    def closeness(self, direction: np.ndarray, items: np.ndarray) -> np.ndarray:
        """float32 from 0 to 1: how close each of these int32 items is to a vector of length 1."""
        return self._scaled(cosines(self.units, self._recent_items, self._recent, direction, items))

    def propose(self, retrieval: Retrieval, direction: np.ndarray, count: int, first: int) -> None:
        """The closest items from `first` on, as far as about `count` of the settled vectors show them."""
        count, start = max(count, _LEAST_SCANNED), self._present.searchsorted(np.int32(first))
        places, items = self._places[start:], self._present[start:]
        if len(items) > count:
            # The index has the earlier items too, so more of it is read.
            places, items = self._index.promising(retrieval, direction, count * len(self._present) // len(items))
            if first:
                places, items = places[items >= first], items[items >= first]
        retrieval.add_best_of(items, self._scaled(self._index.dots(rounded(direction), places)))
        recent = self._recent_items[self._recent_items >= first]
        retrieval.add_best_of(recent, self.closeness(direction, recent))

    def likeness(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """float32[first, second], from 0 to 1."""
        return self._scaled(self._rows(first) @ self._rows(second).T) * np.outer(self.has(first), self.has(second))

    @property
    def _items(self) -> int:
        return max(len(self.units), int(self._recent_items.max(initial=-1)) + 1)

    def _rows(self, items: np.ndarray) -> np.ndarray:
        rows, inside = np.zeros((len(items), self.units.shape[1]), np.float32), items < len(self.units)
        rows[inside] = self.units[items[inside]]
        if len(self._recent):
            places = self._recent_items.searchsorted(items)
            is_recent = self._recent_items.take(places, mode="clip") == items
            rows[is_recent] = self._recent[places[is_recent]]
        return rows

    def _scaled(self, cosines: np.ndarray) -> np.ndarray:
        """From 0 to 1, in the same order. Some models give unrelated items a cosine of 0.7, and others of 0."""
        return np.clip((1 + cosines) / 2, 0, 1) ** self._power

    def _find_power(self) -> float:
        """The exponent that takes the mean cosine of all pairs to `_TYPICAL`."""
        total, count = self.units.sum(axis=0, dtype=np.float64), self.count
        mean = (float(total @ total) - count) / (count * (count - 1)) if count > 1 else 0.0
        return min(math.log(_TYPICAL) / math.log((1 + min(max(mean, 0.0), 0.99)) / 2), _STEEPEST)


def _unit_rows(rows: Rows, lengths: dict[str, int]) -> np.ndarray:
    units, start = np.zeros((len(rows), sum(lengths.values())), np.float32), 0
    for name, length in lengths.items():
        held = [at for at, row in enumerate(rows) if is_vector(value := row.get(name)) and len(value) == length]
        if held:
            units[held, start : start + length] = _normalized(np.array([rows[at][name] for at in held], np.float64))
        start += length
    return _normalized(units) if len(lengths) > 1 else units


def _normalized(vectors: np.ndarray) -> np.ndarray:
    # Dividing by the largest number first keeps the squares finite.
    vectors = vectors / np.maximum(np.abs(vectors).max(axis=1, keepdims=True, initial=0), 1e-30)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
