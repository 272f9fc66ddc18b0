"""Choosing settings and fitting factors for a partitioned matrix of strengths. Compare `ranking.tuning`.

The loop, and every step that mixes rows, runs in this process. Workers only solve rows, which are independent, so the
partitioning changes no bit of the factors.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from recserve.distributed.executor import Handle
from recserve.distributed.lfm.matrix import PartitionedCsr
from recserve.distributed.lfm.pairs import concatenate
from recserve.families.lfm.ranking import als
from recserve.families.lfm.ranking.subproblem import Subproblem
from recserve.families.lfm.ranking.tuning import Choice, Tuner, skips_search, take_users
from recserve.kernels.progress import Progress

# With a cluster, this process holds only the model's own copy of the pairs.
_MODEL_BYTES_PER_PAIR = 8


def choose(
    strengths: PartitionedCsr, given: dict[str, Any], times: list[Handle], seed: int, progress: Progress
) -> Choice:
    """The sample of users is gathered on one worker, which runs the search. `times` has those of each part."""
    tuner = Tuner(strengths.shape, strengths.nnz, given, seed)
    if skips_search(given):
        return tuner.defaults
    taken = tuner.sampled_users()
    calls = zip(strengths.parts, times, (taken[rows] for rows in strengths.slices), strict=True)
    return strengths.executor.run(_search, tuner, strengths.executor.persist(take_users, calls), progress=progress)


def _search(tuner: Tuner, samples: list[tuple[csr_array, np.ndarray | None]], progress: Progress) -> Choice:
    matrices, times = zip(*samples, strict=True)
    return tuner.run(vstack(matrices, format="csr"), concatenate(times), progress)


def train(by_user: PartitionedCsr, choice: Choice, seed: int, progress: Progress) -> als.Factors:
    by_item = by_user.transposed(progress.part(0, 0.05))

    def noise(emphasis: float) -> float:
        squares = (np.concatenate(list(matrix.map(als.target_squares, emphasis))) for matrix in (by_user, by_item))
        return als.noise_level(*squares)

    settings = choice.settings(noise)
    per_pair = als.BYTES_PER_PAIR if by_user.executor.is_local else _MODEL_BYTES_PER_PAIR
    als.require_memory(by_user.shape, settings, per_pair * by_user.nnz, progress)
    weights = als.Weights.of(by_user.row_counts, by_item.row_counts, settings)
    users = _PartitionedSubproblem(by_user, settings.emphasis, *weights.of_users)
    items = _PartitionedSubproblem(by_item, settings.emphasis, *weights.of_items)
    return als.alternate(users, items, weights, settings, seed, progress.part(0.05, 1))


class _PartitionedSubproblem:
    """A `RowSolver` with a `Subproblem` for each part of a matrix, on that part's worker."""

    def __init__(
        self,
        matrix: PartitionedCsr,
        emphasis: float,
        row_weight: np.ndarray,
        column_weight: np.ndarray,
        ridge: np.ndarray,
    ) -> None:
        self._executor, self._slices = matrix.executor, matrix.slices
        shared, parts = self._executor.broadcast(column_weight), zip(matrix.parts, self._slices, strict=True)
        calls = [(part, emphasis, row_weight[rows], shared, ridge[rows]) for part, rows in parts]
        self._parts = self._executor.persist(als.subproblem, calls)

    def improve(
        self, fixed: np.ndarray, gram: np.ndarray, solved: np.ndarray, steps: int, stride: float, progress: Progress
    ) -> float:
        shared, parts = self._executor.broadcast(fixed), zip(self._parts, self._slices, strict=True)
        # Progress is counted in finished parts. Within one, reports only let the worker notice a cancellation.
        calls = [(part, shared, gram, solved[rows], steps, stride, progress.part(0, 0)) for part, rows in parts]
        loss = 0.0
        for rows, (improved, own_loss) in zip(self._slices, self._executor.map(_improve, calls, progress), strict=True):
            solved[rows] = improved
            loss += own_loss
        return loss

    def loss_at_zero(self) -> float:
        return sum(self._executor.map(Subproblem.loss_at_zero, zip(self._parts)))


def _improve(
    part: Subproblem, fixed: np.ndarray, gram: np.ndarray, solved: np.ndarray, *options: Any
) -> tuple[np.ndarray, float]:
    """On a worker, `solved` is a copy, so it has to be sent back."""
    return solved, part.improve(fixed, gram, solved, *options)
