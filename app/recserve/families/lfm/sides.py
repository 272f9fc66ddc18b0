"""Half of an ALS pass: the users' factors for fixed items, or the reverse."""

from dataclasses import dataclass

import numpy as np

from recserve.families.lfm.als_kernels import solve_rows
from recserve.kernels.crew import Crew, Held
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import SILENT, Progress
from recserve.kernels.simd.lanes import LANES

# Keeps every system solvable in single precision when the regularization is 0.
LEAST_RIDGE = 1e-6

_STEPS = 2
# A block's entries times its factors: about half a millisecond, which a query on the same core may have to wait.
_BLOCK_WORK = 1 << 20
_CACHE_LINE = 64
_DENSE_ROWS, _MOST_GRAMS = 1024, 64


def padded_width(factors: int) -> int:
    return -(-factors // LANES) * LANES


def blank(rows: int, factors: int) -> np.ndarray:
    """float32 zeros as the kernel wants them: each row padded to whole vectors, and starting on a cache line."""
    width = padded_width(factors)
    room = np.zeros(rows * width + _CACHE_LINE, np.float32)
    start = -room.ctypes.data % _CACHE_LINE // room.itemsize
    return room[start : start + rows * width].reshape(rows, width)


def padded(matrix: np.ndarray) -> np.ndarray:
    if matrix.shape[1] % LANES == 0:
        return matrix
    wide = blank(*matrix.shape)
    wide[:, : matrix.shape[1]] = matrix
    return wide


@dataclass(frozen=True)
class Side:
    """Some rows of users or of items, in the terms of `solve_rows`. Factors come padded."""

    indptr: np.ndarray
    indices: np.ndarray
    targets: np.ndarray
    row_weight: np.ndarray
    column_weight: np.ndarray
    ridge: np.ndarray

    def solve_all(self, fixed: np.ndarray, gram: np.ndarray, steps: int) -> np.ndarray:
        """The factors of every row, from zero. `gram` is the padded diagonal of the Gram matrix of `fixed`."""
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
        """`solve_rows` on all rows, in place."""

        def work(start: int, stop: int) -> float:
            entries = self.indptr[start : stop + 1], self.indices, self.targets
            weights = self.row_weight[start:stop], self.column_weight, self.ridge[start:stop]
            return solve_rows(*entries, *weights, fixed, gram, solved[start:stop], steps, stride)

        rows, width = solved.shape
        block = max(1, _BLOCK_WORK * rows // (width * (len(self.indices) + rows * (width // 4)) + 1))
        return sum(map_blocks(work, rows, block, progress))


@dataclass(frozen=True)
class Half:
    """The users' or the items' half of the problem: a `Side` for each run of rows, which a crew holds."""

    crew: Crew
    sides: list[Held]
    runs: list[slice]

    def improve(
        self, fixed: np.ndarray, gram: np.ndarray, solved: np.ndarray, stride: float, progress: Progress
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Rotate both sets of factors, which changes no score, so that `gram` is diagonal; then improve `solved`.

        `gram` is that of `fixed`. Returns its diagonal, that of `solved` in full, and the loss without the penalty
        on `fixed`. All that mixes rows is done here, so that how they are cut into runs changes no bit of the factors.
        """
        factors = len(gram)
        lengths, axes = np.linalg.eigh(gram)
        diagonal = padded(np.maximum(lengths[None, ::-1], LEAST_RIDGE * lengths[-1]).astype(np.float32))[0]
        rotation = np.ascontiguousarray(axes[:, ::-1], np.float32)
        for matrix in (fixed, solved):
            _rotate(matrix[:, :factors], rotation, progress.part(0, 0))
        shared, loss = self.crew.share(fixed), 0.0
        within = progress if len(self.sides) == 1 else progress.part(0, 0)
        sides = zip(self.sides, self.runs, strict=True)
        calls = [(side, shared, diagonal, solved[run], stride, within) for side, run in sides]
        for run, (improved, own_loss) in zip(self.runs, self.crew.ask(_improved, calls, progress), strict=True):
            solved[run] = improved
            loss += own_loss
        return diagonal[:factors], _gram(solved[:, :factors], progress.part(1, 1)), loss


def _improved(
    side: Side, fixed: np.ndarray, gram: np.ndarray, solved: np.ndarray, stride: float, progress: Progress
) -> tuple[np.ndarray, float]:
    return solved, side.improve(fixed, gram, solved, _STEPS, stride, progress)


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
