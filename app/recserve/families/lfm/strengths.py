"""A matrix of strengths, cut into runs of rows that a crew holds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from recserve.kernels.crew import HERE, Crew, Held, Result, even_bounds
from recserve.kernels.progress import SILENT, Progress


@dataclass(frozen=True, eq=False)
class Strengths:
    crew: Crew
    parts: list[Held]
    """Part p is a float32 CSR matrix of the rows from `bounds[p]` to `bounds[p + 1]`."""
    bounds: list[int]
    lengths: np.ndarray
    """The number of entries in each row."""
    columns: int

    @classmethod
    def of(cls, matrix: "csr_array | Strengths") -> "Strengths":
        if isinstance(matrix, Strengths):
            return matrix
        return cls(HERE, [matrix], [0, matrix.shape[0]], _lengths(matrix), matrix.shape[1])

    @classmethod
    def held(cls, crew: Crew, parts: list[Held], bounds: list[int], columns: int, progress: Progress) -> "Strengths":
        lengths = np.concatenate(list(crew.ask(_lengths, zip(parts), progress)))
        return cls(crew, parts, bounds, lengths, columns)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bounds[-1], self.columns

    @cached_property
    def nnz(self) -> int:
        return int(self.lengths.sum())

    @cached_property
    def runs(self) -> list[slice]:
        return [slice(*run) for run in pairwise(self.bounds)]

    def ask(self, work: Callable[..., Result], *arguments: Any, progress: Progress = SILENT) -> Iterator[Result]:
        """`work(part, *arguments)` of each part."""
        return self.crew.ask(work, [(part, *arguments) for part in self.parts], progress)

    def transposed(self, progress: Progress = SILENT) -> "Strengths":
        """In about as many parts, with as many entries each."""
        crew = self.crew
        parts, bounds = crew.keep(_turned, zip(self.parts)), [0, self.columns]
        if len(parts) > 1:
            bounds = even_bounds(reduce(np.add, self.ask(_column_lengths, progress=progress.part(0, 0.2))), len(parts))
            parts = crew.regroup(parts, bounds, _rows, _side_by_side)
        return Strengths.held(crew, parts, bounds, self.shape[0], progress.part(0.2, 1))


def _lengths(matrix: csr_array) -> np.ndarray:
    return np.diff(matrix.indptr).astype(np.int32, copy=False)


def _column_lengths(matrix: csr_array) -> np.ndarray:
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def _turned(matrix: csr_array) -> csr_array:
    return matrix.T.tocsr()


def _rows(matrix: csr_array, start: int, stop: int) -> csr_array:
    return matrix[start:stop]


def _side_by_side(matrices: list[csr_array]) -> csr_array:
    return hstack(matrices, format="csr")
