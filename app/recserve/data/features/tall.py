"""A matrix cut into runs of rows that a crew holds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recserve.kernels.crew import HERE, Crew, Held, Result
from recserve.kernels.progress import SILENT, Progress


@dataclass(frozen=True, eq=False)
class Tall:
    """`tall[rows]` brings those rows here, so code that only draws samples takes it for an array."""

    crew: Crew
    parts: list[Held]
    bounds: Sequence[int]
    """Part p has the rows from `bounds[p]` to `bounds[p + 1]`."""
    width: int

    @classmethod
    def of(cls, matrix: "np.ndarray | Tall") -> "Tall":
        return matrix if isinstance(matrix, Tall) else cls(HERE, [matrix], [0, len(matrix)], matrix.shape[1])

    def __len__(self) -> int:
        return self.bounds[-1]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    def __getitem__(self, rows: slice | Sequence[int] | np.ndarray) -> np.ndarray:
        """float64[rows, width]."""
        rows = np.asarray(range(len(self))[rows] if isinstance(rows, slice) else rows, np.int64)
        owners = np.searchsorted(self.bounds, rows, side="right") - 1
        places = [np.flatnonzero(owners == owner) for owner in range(len(self.parts))]
        calls = [(part, rows[own] - first) for part, own, first in zip(self.parts, places, self.bounds, strict=False)]
        taken = np.empty((len(rows), self.width))
        for own, found in zip(places, self.crew.ask(_rows, calls), strict=True):
            taken[own] = found
        return taken

    def ask(self, work: Callable[..., Result], *arguments: Any, progress: Progress = SILENT) -> Iterator[Result]:
        """`work(part, *arguments)` of each part."""
        return self.crew.ask(work, [(part, *arguments) for part in self.parts], progress)

    def per_row(
        self, work: Callable[..., Sequence[np.ndarray]], *arguments: Any, progress: Progress
    ) -> list[np.ndarray]:
        """The same for work that gives arrays with a value for each row. Those of all parts are joined."""
        whole: list[np.ndarray] = []
        for first, arrays in zip(self.bounds, self.ask(work, *arguments, progress=progress), strict=False):
            whole = whole or [np.empty(len(self), array.dtype) for array in arrays]
            for joined, array in zip(whole, arrays, strict=True):
                joined[first : first + len(array)] = array
        return whole


def _rows(part: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return part[rows]
