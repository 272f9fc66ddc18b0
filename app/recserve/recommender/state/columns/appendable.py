"""An array that grows without being copied."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(eq=False, slots=True)
class _Buffer:
    array: np.ndarray
    used: int


class Appendable:
    """An immutable array, `values`. Longer ones share its buffer, and write only past its end.

    Any thread may read it, and one at a time may extend it.
    """

    __slots__ = ("_buffer", "values")

    def __init__(self, values: np.ndarray, buffer: _Buffer | None = None) -> None:
        self.values, self._buffer = values, buffer or _Buffer(values, len(values))

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Appendable, (self.values,)

    @property
    def is_latest(self) -> bool:
        """False once it has been extended. Extending it a second time makes a copy."""
        return self._buffer.used == len(self.values)

    def extended(self, more: np.ndarray) -> "Appendable":
        if not len(more):
            return self
        buffer, size, end = self._buffer, len(self.values), len(self.values) + len(more)
        if not self.is_latest or end > len(buffer.array):
            buffer.used = -1
            buffer = _Buffer(np.empty((end + size // 2, *self.values.shape[1:]), self.values.dtype), size)
            buffer.array[:size] = self.values
        buffer.array[size:end], buffer.used = more, end
        return Appendable(buffer.array[:end], buffer)

    def updated(self, places: np.ndarray, values: np.ndarray) -> "Appendable":
        """With these values replaced or, in order, appended. Only a replaced value that differs takes a copy."""
        is_old = places < len(self.values)
        replaced = self
        if (self.values[places[is_old]] != values[is_old]).any():
            replaced = Appendable(self.values.copy())
            replaced.values[places[is_old]] = values[is_old]
        return replaced.extended(values[~is_old])
