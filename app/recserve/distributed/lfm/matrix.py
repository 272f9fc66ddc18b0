"""A sparse matrix that is partitioned by rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from recserve.distributed.executor import Executor, Handle, Result, balanced_bounds
from recserve.kernels.progress import SILENT, Progress


@dataclass(frozen=True, eq=False)
class PartitionedCsr:
    """Rows that stay on the workers. Part p is a CSR matrix of the rows from `starts[p]` to `starts[p + 1]`."""

    executor: Executor
    parts: list[Handle]
    starts: list[int]
    columns: int
    row_counts: np.ndarray
    """The number of entries in each row."""

    @classmethod
    def of(
        cls, executor: Executor, parts: list[Handle], starts: list[int], columns: int, progress: Progress
    ) -> "PartitionedCsr":
        counts = np.concatenate(list(executor.map(_row_counts, zip(parts), progress)))
        return cls(executor, parts, starts, columns, counts)

    @property
    def shape(self) -> tuple[int, int]:
        return self.starts[-1], self.columns

    @cached_property
    def nnz(self) -> int:
        return int(self.row_counts.sum())

    @cached_property
    def slices(self) -> list[slice]:
        """The rows of each part."""
        return [slice(*each) for each in pairwise(self.starts)]

    def map(self, function: Callable[..., Result], *arguments: Any, progress: Progress = SILENT) -> Iterator[Result]:
        """`function(part, *arguments)` of each part."""
        return self.executor.map(function, [(part, *arguments) for part in self.parts], progress)

    def transposed(self, progress: Progress) -> "PartitionedCsr":
        """The transpose, in about as many parts, which have about equally many entries."""
        executor = self.executor
        parts = executor.persist(_transpose, zip(self.parts))
        counts = reduce(np.add, self.map(_column_counts, progress=progress.part(0, 0.2)))
        starts = balanced_bounds(counts, len(parts))
        parts = executor.shuffle(parts, starts, _rows, _side_by_side)
        return PartitionedCsr.of(executor, parts, starts, self.shape[0], progress.part(0.2, 1))


def _row_counts(matrix: csr_array) -> np.ndarray:
    return np.diff(matrix.indptr).astype(np.int32, copy=False)


def _column_counts(matrix: csr_array) -> np.ndarray:
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def _transpose(matrix: csr_array) -> csr_array:
    return matrix.T.tocsr()


def _rows(matrix: csr_array, start: int, stop: int) -> csr_array:
    return matrix[start:stop]


def _side_by_side(matrices: list[csr_array]) -> csr_array:
    return hstack(matrices, format="csr")
