"""A dense matrix that is partitioned by rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recserve.distributed.executor import Executor, Handle, Result
from recserve.families.kmeans.solver.points import Centroids, Points
from recserve.kernels.progress import SILENT, Progress


@dataclass(frozen=True, eq=False)
class PartitionedMatrix:
    """Rows that stay on the workers. It is a k-means `Dataset` in which every row weighs 1."""

    executor: Executor
    parts: list[Handle]
    """Part p is a float64 array of the rows from `starts[p]` to `starts[p + 1]`."""
    starts: Sequence[int]
    width: int

    def __len__(self) -> int:
        return self.starts[-1]

    def take(self, rows: slice | Sequence[int] | np.ndarray) -> Points:
        """Fetch these rows."""
        rows = np.asarray(range(len(self))[rows] if isinstance(rows, slice) else rows, np.int64)
        owners = np.searchsorted(self.starts, rows, side="right") - 1
        places = [np.flatnonzero(owners == owner) for owner in range(len(self.parts))]
        calls = [(part, rows[own] - first) for part, own, first in zip(self.parts, places, self.starts, strict=False)]
        taken = np.empty((len(rows), self.width))
        for own, found in zip(places, self.executor.map(_take, calls), strict=True):
            taken[own] = found
        return Points.of(taken)

    def bounds(self, centroids: Centroids, progress: Progress) -> Sequence[np.ndarray]:
        return self.map_rows(centroids.bounds, progress=progress)

    def map(self, function: Callable[..., Result], *arguments: Any, progress: Progress = SILENT) -> Iterator[Result]:
        """`function(part, *arguments)` of each part."""
        return self.executor.map(function, [(part, *arguments) for part in self.parts], progress)

    def map_rows(
        self, function: Callable[..., Sequence[np.ndarray]], *arguments: Any, progress: Progress
    ) -> list[np.ndarray]:
        """Like `map`, for a function that returns arrays with a value for each row. Those of all parts are joined."""
        whole: list[np.ndarray] = []
        for first, arrays in zip(self.starts, self.map(function, *arguments, progress=progress), strict=False):
            whole = whole or [np.empty(len(self), array.dtype) for array in arrays]
            for joined, array in zip(whole, arrays, strict=True):
                joined[first : first + len(array)] = array
        return whole


def _take(part: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return part[rows]
