"""Rows of numbers, and the nearest centroid of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from recserve.families.kmeans.solver import kernels
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import SILENT, Progress
from recserve.kernels.simd.centroid_tiles import TILE

_ORIGIN_ROWS = 64
_BLOCK_VALUES = 1 << 17
_MOST_BLOCKS = 32


def as_rows(values: np.ndarray) -> np.ndarray:
    """As contiguous float64, which is the type of centroids and samples."""
    return np.require(values, np.float64, ["C", "W"])


def as_points(values: np.ndarray) -> np.ndarray:
    """Like `as_rows`, but keeps float32, which halves what a pass reads. The kernels compute in float64 either way."""
    return np.require(values, np.float32 if values.dtype == np.float32 else np.float64, ["C", "W"])


def middle(rows: np.ndarray) -> np.ndarray:
    """A point amid the rows that outliers do not move: the median of a few of them."""
    few = np.sort(rows[:: max(1, len(rows) // _ORIGIN_ROWS)], axis=0)
    return as_rows(few[len(few) // 2])


def block_rows(points: np.ndarray, k: int) -> int:
    """The rows in a block: enough to repay a thread, and to outweigh the (k, d) sums that each block keeps."""
    return max(_BLOCK_VALUES // (points.shape[1] + 16), 16 * k, len(points) // _MOST_BLOCKS)


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def errors_to(points: np.ndarray, centroids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's squared distance to the centroid that it is labelled with."""
    errors = np.empty(len(points))
    map_blocks(
        lambda start, stop: kernels.errors_to(points[start:stop], centroids, labels[start:stop], errors[start:stop]),
        len(points),
        8 * block_rows(points, 1),
    )
    return errors


class Dataset(Protocol):
    """What choosing k, seeding and reporting need of the rows. They work on samples, so the rows may be elsewhere."""

    @property
    def width(self) -> int: ...

    def __len__(self) -> int: ...

    def take(self, rows: slice | Sequence[int] | np.ndarray) -> "Points":
        """These rows, in float64."""

    def bounds(self, centroids: "Centroids", progress: Progress) -> Sequence[np.ndarray]:
        """`centroids.bounds` of all rows."""


@dataclass(frozen=True)
class Points:
    """Weighted rows in memory."""

    values: np.ndarray
    """float32 or float64 (rows, d)."""
    weights: np.ndarray
    """How many rows each stands for. Whole numbers, so that their sums are exact."""

    @classmethod
    def of(cls, values: np.ndarray) -> "Points":
        return cls(as_points(values), np.ones(len(values)))

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: slice | Sequence[int] | np.ndarray) -> "Points":
        return Points(as_rows(self.values[rows]), self.weights[rows])

    def bounds(self, centroids: "Centroids", progress: Progress) -> Sequence[np.ndarray]:
        return centroids.bounds(self.values, progress)

    @cached_property
    def origin(self) -> np.ndarray:
        """Sums are taken from here, so that they keep their digits when the data lie far from 0."""
        return middle(self.values)

    def means(self, labels: np.ndarray, fallback: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and weight of each cluster. An empty one takes its row of `fallback`."""
        sums, sizes, _ = self.transfer(labels, np.full(len(self), -1, np.int32), len(fallback), slice(None))
        return self.divide(sums, sizes, fallback), sizes

    def divide(self, sums: np.ndarray, sizes: np.ndarray, fallback: np.ndarray) -> np.ndarray:
        return np.where(sizes[:, None] > 0, self.origin + sums / np.maximum(sizes, 1)[:, None], fallback)

    def transfer(
        self, labels: np.ndarray, counted: np.ndarray, k: int, rows: slice
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """What moving `rows` from the clusters in `counted` to those in `labels` adds to the sums and sizes."""
        sums, sizes = np.zeros((k, self.values.shape[1])), np.zeros(k)
        moved = kernels.transfer(
            self.values[rows], self.weights[rows], self.origin, labels[rows], counted[rows], sums, sizes
        )
        return sums, sizes, moved


class Centroids:
    """Centroids, float64 (k, d), packed for `kernels.scan`, which finds the nearest. A tie goes to the lower index."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = as_rows(values)
        self._origin = middle(self.values)
        centred = self.values - self._origin
        k, width = centred.shape
        self._packed = np.zeros((k + -k % TILE, width + 1), np.float32)
        self._packed[k:, width] = np.inf
        # What overflows float32 is recomputed in float64.
        with np.errstate(over="ignore"):
            self._packed[:k, :width], self._packed[:k, width] = -2 * centred, squared_lengths(centred)

    def scan(
        self, points: np.ndarray, rows: np.ndarray, labels: np.ndarray, upper: np.ndarray, lower: np.ndarray
    ) -> None:
        kernels.scan(points, rows, self.values, self._origin, self._packed, labels, upper, lower)

    def bounds(self, points: np.ndarray, progress: Progress = SILENT) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's nearest centroid, and tight bounds on its distance to that one and to the next."""
        labels, upper, lower = np.empty(len(points), np.int32), np.empty(len(points)), np.empty(len(points))
        map_blocks(
            lambda start, stop: self.scan(points, np.arange(start, stop), labels, upper, lower),
            len(points),
            block_rows(points, 1),
            progress,
        )
        return labels, upper, lower

    def nearest(
        self, points: np.ndarray, prepare: Callable[[np.ndarray], np.ndarray] = as_points
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest centroid, and its distance. `prepare` puts a block of rows in the centroids' space."""
        labels, errors = np.empty(len(points), np.int32), np.empty(len(points))

        def work(start: int, stop: int) -> None:
            block, found, squared = prepare(points[start:stop]), labels[start:stop], errors[start:stop]
            self.scan(block, np.arange(len(block)), found, squared, np.empty(len(block)))
            kernels.errors_to(block, self.values, found, squared)

        map_blocks(work, len(points), block_rows(points, 1))
        return labels, np.sqrt(errors, out=errors)
