"""Half of an ALS pass: the users' factors for fixed items, or the reverse."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from recserve.families.lfm.ranking.kernels import solve_rows
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import SILENT, Progress
from recserve.kernels.simd.lanes import LANES

# Keeps every system solvable in single precision when the regularization is 0.
LEAST_RIDGE = 1e-6

# Conjugate-gradient steps for each row in a pass.
_STEPS = 2
# A block's entries times its factors: about half a millisecond, which a query on the same core may have to wait.
_BLOCK_WORK = 1 << 20
_CACHE_LINE = 64
_DENSE_ROWS, _MOST_GRAMS = 1024, 64


def padded_width(factors: int) -> int:
    return -(-factors // LANES) * LANES


def padded_zeros(rows: int, factors: int) -> np.ndarray:
    """float32 zeros as the kernel wants them: each row padded to whole vectors, and starting on a cache line."""
    width = padded_width(factors)
    buffer = np.zeros(rows * width + _CACHE_LINE, np.float32)
    start = -buffer.ctypes.data % _CACHE_LINE // buffer.itemsize
    return buffer[start : start + rows * width].reshape(rows, width)


def padded(matrix: np.ndarray) -> np.ndarray:
    if matrix.shape[1] % LANES == 0:
        return matrix
    wide = padded_zeros(*matrix.shape)
    wide[:, : matrix.shape[1]] = matrix
    return wide


class RowSolver(Protocol):
    """What the ALS loop needs of the users or the items. `Subproblem` is the one that works in this process."""

    def improve(
        self, fixed: np.ndarray, gram: np.ndarray, solved: np.ndarray, steps: int, stride: float, progress: Progress
    ) -> float: ...

    def loss_at_zero(self) -> float: ...


@dataclass(frozen=True)
class Subproblem:
    """The least squares of each row of a CSR matrix, given the factors of its columns. See `solve_rows`."""

    indptr: np.ndarray
    indices: np.ndarray
    targets: np.ndarray
    row_weight: np.ndarray
    column_weight: np.ndarray
    ridge: np.ndarray

    def solve_all(self, fixed: np.ndarray, gram: np.ndarray, steps: int) -> np.ndarray:
        """The padded factors of every row, starting from zero."""
        solved = np.zeros((len(self.ridge), len(gram)), np.float32)
        self.improve(fixed, gram, solved, steps, 1.0)
        return solved

    def improve(
        self,
        fixed: np.ndarray,
        gram: np.ndarray,
        solved: np.ndarray,
        steps: int,
        stride: float,
        progress: Progress = SILENT,
    ) -> float:
        """Run `solve_rows` on all rows of `solved`, in place, and return their loss."""

        def work(start: int, stop: int) -> float:
            entries = self.indptr[start : stop + 1], self.indices, self.targets
            weights = self.row_weight[start:stop], self.column_weight, self.ridge[start:stop]
            return solve_rows(*entries, *weights, fixed, gram, solved[start:stop], steps, stride)

        rows, width = solved.shape
        block = max(1, _BLOCK_WORK * rows // (width * (len(self.indices) + rows * (width // 4)) + 1))
        return sum(map_blocks(work, rows, block, progress))

    def loss_at_zero(self) -> float:
        """The loss if all factors are 0."""
        return float(row_squares(self.indptr, self.targets) @ (1 + self.row_weight))


def row_squares(indptr: np.ndarray, values: np.ndarray) -> np.ndarray:
    """float64[rows]: the sum of the squares in each row of a CSR matrix."""
    sums, filled = np.zeros(len(indptr) - 1), np.flatnonzero(np.diff(indptr))
    sums[filled] = np.add.reduceat(values * values, indptr[filled])
    return sums


def half_pass(
    rows: RowSolver, fixed: np.ndarray, gram: np.ndarray, solved: np.ndarray, stride: float, progress: Progress
) -> tuple[np.ndarray, np.ndarray, float]:
    """Improve the factors `solved` against `fixed`, whose Gram matrix is `gram` (factors, factors).

    Both are first rotated so that `gram` is diagonal, which changes no score. Returns that diagonal, the Gram matrix of
    `solved`, and the loss without the penalty on `fixed`.
    """
    factors = len(gram)
    lengths, axes = np.linalg.eigh(gram)
    diagonal = padded(np.maximum(lengths[None, ::-1], LEAST_RIDGE * lengths[-1]).astype(np.float32))[0]
    rotation = np.ascontiguousarray(axes[:, ::-1], np.float32)
    for matrix in (fixed, solved):
        _rotate(matrix[:, :factors], rotation, progress.part(0, 0))
    loss = rows.improve(fixed, diagonal, solved, _STEPS, stride, progress)
    return diagonal[:factors], _gram(solved[:, :factors], progress.part(1, 1)), loss


def _rotate(factors: np.ndarray, rotation: np.ndarray, progress: Progress) -> None:
    def work(start: int, stop: int) -> None:
        factors[start:stop] = factors[start:stop] @ rotation

    map_blocks(work, len(factors), _DENSE_ROWS, progress)


def _gram(factors: np.ndarray, progress: Progress) -> np.ndarray:
    def work(start: int, stop: int) -> np.ndarray:
        return factors[start:stop].T @ factors[start:stop]

    # Each block returns a matrix, so there must not be very many.
    rows = max(_DENSE_ROWS, len(factors) // _MOST_GRAMS)
    return sum(map_blocks(work, len(factors), rows, progress), np.zeros((factors.shape[1],) * 2))
