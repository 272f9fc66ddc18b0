"""Lloyd's iteration: move each centroid to the mean of its rows, then give each row to its nearest centroid."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from recserve.families.kmeans.solver import kernels
from recserve.families.kmeans.solver.points import Centroids, Points, as_rows, block_rows, errors_to, squared_lengths
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import SILENT, Progress

_LOST_DIGITS = 1e6


def default_tolerance(rows: int) -> float:
    """On a large table a few rows keep changing cluster for hundreds of passes, to no visible gain."""
    return 0.0 if rows <= 50_000 else 1e-5


class Lloyd(ABC):
    """The state of the iteration: centroids (k, d), each row's label and weight, and each cluster's total weight."""

    centroids: np.ndarray
    labels: np.ndarray
    sizes: np.ndarray
    weights: np.ndarray

    def __init__(self, centroids: np.ndarray) -> None:
        self.centroids = centroids
        self.iterations = 0
        self.converged = False

    @abstractmethod
    def means(self) -> np.ndarray:
        """The update step: the mean of each cluster. An empty cluster keeps its centroid."""

    @abstractmethod
    def _reassign(self, shifts: np.ndarray, progress: Progress) -> int:
        """The assignment step, after each centroid moved by `shifts` (k,). Returns how many rows changed cluster."""

    @abstractmethod
    def _errors(self) -> np.ndarray: ...

    def _inertia_bound(self) -> float:
        """An upper bound on the inertia that needs no pass over the rows."""
        return np.inf

    @cached_property
    def errors(self) -> np.ndarray:
        """Each row's squared distance to its centroid."""
        return self._errors()

    @property
    def inertia(self) -> float:
        return float(self.errors @ self.weights)

    def run(self, max_iter: int, tolerance: float | None, progress: Progress = SILENT) -> None:
        """Iterate until no row changes cluster, or moving the centroids gains under `tolerance` of the inertia."""
        if tolerance is None:
            tolerance = default_tolerance(len(self.labels))
        # Inertia only falls, so an old value rules most stops out without a pass over the rows.
        ceiling = self._inertia_bound() if tolerance else np.inf
        self.converged = False
        for done in range(max_iter):
            means = self.means()
            squared_shifts = squared_lengths(means - self.centroids)
            gain = squared_shifts @ self.sizes
            self.centroids = means
            self.__dict__.pop("errors", None)
            # Most fits end long before `max_iter`, so early passes count for more.
            moved = self._reassign(np.sqrt(squared_shifts), progress.part(done / (done + 20), (done + 1) / (done + 21)))
            self.iterations += 1
            if moved and tolerance and gain <= tolerance * ceiling:
                ceiling = self.inertia
            if not moved or (tolerance and gain <= tolerance * ceiling):
                self.converged = True
                return


class DenseLloyd(Lloyd):
    """Hamerly's algorithm (2010): with two distance bounds for each row, a pass reads only the rows that may move."""

    def __init__(self, points: Points, centroids: np.ndarray, progress: Progress = SILENT) -> None:
        super().__init__(as_rows(centroids))
        self.points, self.weights = points, points.weights
        self.labels = np.empty(len(points), np.int32)
        self._upper, self._lower = np.empty(len(points)), np.empty(len(points))
        self._reset_sums()
        self._reassign(None, progress)

    def means(self) -> np.ndarray:
        magnitudes = np.abs(self._sums).max(axis=1)
        np.maximum(self._peaks, magnitudes, out=self._peaks)
        # The sums are updated as rows move. Taking a huge value out of one leaves mostly rounding error: start again.
        if (self._peaks > _LOST_DIGITS * magnitudes).any():
            self._reset_sums()
            self._reassign(np.zeros(len(self.centroids)), SILENT)
        return self.points.divide(self._sums, self.sizes, self.centroids)

    def _errors(self) -> np.ndarray:
        return errors_to(self.points.values, self.centroids, self.labels)

    def _inertia_bound(self) -> float:
        return float(np.einsum("i,i,i", self._upper, self._upper, self.weights))

    def _reset_sums(self) -> None:
        self._counted = np.full(len(self.points), -1, np.int32)
        self._sums = np.zeros_like(self.centroids)
        self.sizes, self._peaks = np.zeros(len(self.centroids)), np.zeros(len(self.centroids))

    def _reassign(self, shifts: np.ndarray | None, progress: Progress) -> int:
        centroids, k = Centroids(self.centroids), len(self.centroids)
        moves = () if shifts is None else (shifts, _largest_other(shifts), centroids.bounds(self.centroids)[2])

        def work(start: int, stop: int) -> tuple[np.ndarray, np.ndarray, int]:
            block = slice(start, stop)
            values, state = self.points.values[block], (self.labels[block], self._upper[block], self._lower[block])
            rows = kernels.update_bounds(values, self.centroids, *moves, *state) if moves else np.arange(stop - start)
            centroids.scan(values, rows, *state)
            return self.points.transfer(self.labels, self._counted, k, block)

        changes = map_blocks(work, len(self.points), block_rows(self.points.values, k), progress)
        for sums, sizes, _ in changes:
            self._sums += sums
            self.sizes += sizes
        return sum(moved for _, _, moved in changes)


def _largest_other(shifts: np.ndarray) -> np.ndarray:
    largest = shifts.argmax()
    others = np.full(len(shifts), shifts[largest])
    others[largest] = np.delete(shifts, largest).max(initial=0)
    return others


def refine(points: Points, centroids: np.ndarray, progress: Progress = SILENT) -> DenseLloyd:
    """Lloyd's iteration, only as far as comparing one set of centroids with another needs."""
    lloyd = DenseLloyd(points, centroids, progress.part(0, 0.2))
    lloyd.run(max_iter=30, tolerance=2e-4, progress=progress.part(0.2, 1))
    return lloyd
