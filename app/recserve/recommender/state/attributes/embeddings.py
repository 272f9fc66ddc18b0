"""The user's own embeddings: the attributes with the role `vector`."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

import numpy as np

Rows = Sequence[Mapping[str, Any]]

# How alike two typical items count as, which is about what their words give.
_TYPICAL = 0.05
_STEEPEST = 50.0


def is_vector(value: Any) -> TypeGuard[list[float]]:
    return type(value) is list and bool(value) and set(map(type, value)) <= {int, float}


def usual_length(rows: Rows, name: str) -> int:
    """The commonest length of an attribute's lists, or 0."""
    lengths = Counter(len(value) for row in rows if type(value := row.get(name)) is list and value)
    return max(sorted(lengths), key=lengths.__getitem__, default=0)


class Embeddings:
    """Immutable. An item's vectors stand side by side in one row, so that each attribute counts the same."""

    def __init__(self, lengths: dict[str, int] | None = None, units: np.ndarray | None = None) -> None:
        self.lengths = lengths or {}
        self.units = np.empty((0, 0), np.float32) if units is None else units
        """float32[items, numbers]: rows of length 1, or of zeros. Items past the last row have no vector."""
        self.present = np.asarray(self.units.any(axis=1))
        """bool[rows]: which items have a vector."""
        self.count = int(self.present.sum())
        self._power = self._find_power()

    @classmethod
    def of(cls, rows: Rows, names: Sequence[str]) -> "Embeddings":
        lengths = {name: usual_length(rows, name) for name in names}
        return cls(lengths, _unit_rows(rows, lengths)) if names else cls()

    def updated(self, rows: Rows, size: int, changed: np.ndarray, names: Sequence[str]) -> "Embeddings":
        """For the first `size` rows, of which some `changed`. This one if no vector did."""
        if not names and not self.lengths:
            return self
        new_rows = [rows[item] for item in changed.tolist()]
        if list(names) != list(self.lengths) or any(
            usual_length(new_rows, name) not in (0, length) for name, length in self.lengths.items()
        ):
            return self.of(rows[:size], names)
        new = _unit_rows(new_rows, self.lengths)
        if np.array_equal(new, self._rows(changed)):
            return self
        units = np.zeros((size, self.units.shape[1]), np.float32)
        units[: len(self.units)] = self.units
        units[changed] = new
        return Embeddings(self.lengths, units)

    def has(self, items: np.ndarray) -> np.ndarray:
        return np.append(self.present, False).take(items, mode="clip")

    def closeness(self, items: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """float32[rows]: how close each item is to the weighted sum of these, times that sum's length.

        Items with negative weights make a sum of their own, which counts against.
        """
        values, own = np.zeros(len(self.units), np.float32), self._rows(items)
        for sign in 1, -1:
            profile = np.maximum(sign * weights, 0).astype(np.float32) @ own
            if length := float(np.linalg.norm(profile)):
                values += sign * length * self._scaled(self.units @ (profile / length))
        return values * self.present

    def likeness(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """float32[first, second], from 0 to 1."""
        return self._scaled(self._rows(first) @ self._rows(second).T) * np.outer(self.has(first), self.has(second))

    def _rows(self, items: np.ndarray) -> np.ndarray:
        rows, inside = np.zeros((len(items), self.units.shape[1]), np.float32), items < len(self.units)
        rows[inside] = self.units[items[inside]]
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
