"""Lloyd's iteration on rows that a crew holds. In a pass, only centroids travel."""

from hashlib import sha256
from typing import NamedTuple

import numpy as np

from recserve.data.features.tall import Tall
from recserve.families.kmeans.dense import Points, as_rows
from recserve.families.kmeans.lloyd import DensePartition, Partition, default_tolerance
from recserve.kernels.progress import SILENT, Progress


class _Share(NamedTuple):
    """The clusters of one part's rows."""

    means: np.ndarray
    sizes: np.ndarray
    inertia: float
    fingerprint: bytes
    """Of the labels."""


class SpreadPartition(Partition):
    """Each pass labels every row afresh. With no bounds kept between passes, a lost worker has none to make again.

    The rows' `labels` and `errors` are here only once it has settled.
    """

    def __init__(self, values: Tall, centroids: np.ndarray, progress: Progress = SILENT) -> None:
        super().__init__(as_rows(centroids))
        self._values, self._shares = values, list[_Share]()
        self._relabel(np.empty(0), progress)

    def means(self) -> np.ndarray:
        pulls = sum(share.sizes[:, None] * (share.means - self.centroids) for share in self._shares)
        return self.centroids + pulls / np.maximum(self.sizes, 1)[:, None]

    @property
    def inertia(self) -> float:
        return sum(share.inertia for share in self._shares)

    def settle(self, max_iter: int, tolerance: float | None, progress: Progress = SILENT) -> None:
        super().settle(max_iter, default_tolerance(len(self._values)) if tolerance is None else tolerance, progress)
        collecting = progress.part(1, 1, "collecting the model")
        self.labels, self._last_errors = self._values.per_row(_labelled, self.centroids, progress=collecting)

    def _errors(self) -> np.ndarray:
        return self._last_errors

    def _relabel(self, shifts: np.ndarray, progress: Progress) -> int:
        """Counts the parts in which rows moved, not the rows."""
        before = [share.fingerprint for share in self._shares]
        self._shares = list(self._values.ask(_share, self.centroids, progress.part(0, 0), progress=progress))
        self.sizes = np.sum([share.sizes for share in self._shares], axis=0)
        return sum(old != share.fingerprint for old, share in zip(before, self._shares, strict=False))


def _share(values: np.ndarray, centroids: np.ndarray, progress: Progress) -> _Share:
    own = DensePartition(Points.of(values), centroids, progress)
    return _Share(own.means(), own.sizes, own.inertia, sha256(own.labels.data).digest())


def _labelled(values: np.ndarray, centroids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    own = DensePartition(Points.of(values), centroids)
    return own.labels, own.errors
