"""Lloyd's iteration on a partitioned matrix. In a pass, only centroids are sent."""

from hashlib import sha256
from typing import NamedTuple

import numpy as np

from recserve.distributed.kmeans.matrix import PartitionedMatrix
from recserve.families.kmeans.solver.lloyd import DenseLloyd, Lloyd, default_tolerance
from recserve.families.kmeans.solver.points import Points, as_rows
from recserve.kernels.progress import SILENT, Progress


class _Assignment(NamedTuple):
    """The clusters of one partition's rows: means[k, d] and sizes[k]."""

    means: np.ndarray
    sizes: np.ndarray
    inertia: float
    fingerprint: bytes
    """A hash of the labels, which tells whether any changed."""


class PartitionedLloyd(Lloyd):
    """Each pass assigns every row afresh. No bounds are kept between passes, so a lost worker loses no state.

    The rows' `labels` and `errors` are fetched only at the end of `run`.
    """

    def __init__(self, values: PartitionedMatrix, centroids: np.ndarray, progress: Progress = SILENT) -> None:
        super().__init__(as_rows(centroids))
        self._values, self._assignments = values, list[_Assignment]()
        self._reassign(np.empty(0), progress)

    def means(self) -> np.ndarray:
        pulls = sum(part.sizes[:, None] * (part.means - self.centroids) for part in self._assignments)
        return self.centroids + pulls / np.maximum(self.sizes, 1)[:, None]

    @property
    def inertia(self) -> float:
        return sum(part.inertia for part in self._assignments)

    def run(self, max_iter: int, tolerance: float | None, progress: Progress = SILENT) -> None:
        super().run(max_iter, default_tolerance(len(self._values)) if tolerance is None else tolerance, progress)
        collecting = progress.part(1, 1, "collecting the model")
        self.labels, self._last_errors = self._values.map_rows(_labels_and_errors, self.centroids, progress=collecting)

    def _errors(self) -> np.ndarray:
        return self._last_errors

    def _reassign(self, shifts: np.ndarray, progress: Progress) -> int:
        """Returns the number of partitions in which rows moved, not the number of rows."""
        before = [part.fingerprint for part in self._assignments]
        self._assignments = list(self._values.map(_assign, self.centroids, progress.part(0, 0), progress=progress))
        self.sizes = np.sum([part.sizes for part in self._assignments], axis=0)
        return sum(old != part.fingerprint for old, part in zip(before, self._assignments, strict=False))


def _assign(values: np.ndarray, centroids: np.ndarray, progress: Progress) -> _Assignment:
    own = DenseLloyd(Points.of(values), centroids, progress)
    return _Assignment(own.means(), own.sizes, own.inertia, sha256(own.labels.data).digest())


def _labels_and_errors(values: np.ndarray, centroids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    own = DenseLloyd(Points.of(values), centroids)
    return own.labels, own.errors
