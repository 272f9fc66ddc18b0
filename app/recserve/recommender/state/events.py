"""Events as parallel arrays: a whole log, or one user's history."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

_COLUMNS = {
    "user": (np.int32, 0),
    "item": (np.int32, 0),
    "time": (np.float64, 0.0),
    "timed": (np.bool_, False),
    "strength": (np.float32, 1.0),
    "weight": (np.float32, np.nan),
    "rating": (np.float32, np.nan),
    "basket": (np.int32, -1),
    "seen": (np.bool_, True),
}
KINDS = tuple(np.dtype(kind) for kind, _ in _COLUMNS.values())
"""The type of each field of `Events`, in their order."""


@dataclass
class Events:
    """One element per event, in log order. The arrays are contiguous, writable and of exactly these types."""

    user: np.ndarray
    """int32, -1 for a guest."""
    item: np.ndarray
    """int32, a number in the catalogue."""
    time: np.ndarray
    """float64 Unix seconds: as given, else of arrival."""
    timed: np.ndarray
    """bool: whether the time was given."""
    strength: np.ndarray
    """float32: the weight of the event's name, signed; 1 by default."""
    weight: np.ndarray
    """float32: the quantity as sent, NaN if none."""
    rating: np.ndarray
    """float32, NaN if none."""
    basket: np.ndarray
    """int32, -1 if none."""
    seen: np.ndarray
    """bool: whether the event makes its item count as seen."""

    @classmethod
    def of(cls, item: Any = (), **columns: Any) -> "Events":
        """Events from lists or scalars. A column that is left out takes its neutral value."""
        columns["item"] = items = np.array(item, np.int32)
        columns.setdefault("timed", "time" in columns)
        arrays: dict[str, np.ndarray] = {
            name: np.full(len(items), columns.pop(name, neutral), kind) for name, (kind, neutral) in _COLUMNS.items()
        }
        return cls(**arrays, **columns)

    @classmethod
    def joined(cls, parts: Sequence["Events"]) -> "Events":
        parts = parts or [cls.of()]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.item)

    def __getitem__(self, rows: np.ndarray | slice) -> "Events":
        """The events picked by row numbers, a mask or a slice."""
        return Events(*(getattr(self, name)[rows] for name in self.__dataclass_fields__))
