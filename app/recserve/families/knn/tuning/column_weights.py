"""Learning a weight for each column, so that rows with like targets are near and useless columns count for nothing.

This is neighbourhood components analysis (Goldberger et al., 2004) with a diagonal matrix and the L1 distance. A
held-out row is predicted by a soft vote, in which a neighbour's share is proportional to exp(-distance / temperature).
Adam minimizes the squared error of that vote in the logarithms of the weights. Each step finds its neighbours afresh.
"""

import numpy as np

from recserve.evaluation.rows import sample
from recserve.families.knn.space import Neighbours, Space
from recserve.families.knn.tuning.labelled_rows import LabelledRows
from recserve.kernels.jit import kernel
from recserve.kernels.progress import Progress

_STEPS, _BATCH, _NEIGHBOURS = 60, 192, 64
_LEARNING_RATE, _BETA_1, _BETA_2 = 0.25, 0.6, 0.9
_FIRST_CONTRAST = 2.0
# A steady pull downwards, which only columns that help can resist.
_WEIGHT_DECAY = 0.15


class SoftVote:
    """The loss that metric learning minimizes, on a new batch at each call.

    The first batch sets the temperature, so that its nearest neighbours count e^`contrast` times as much as its k-th.
    """

    def __init__(self, examples: LabelledRows, metric: str, k: int, contrast: float, rng: np.random.Generator) -> None:
        self._examples, self._metric, self._k, self._contrast, self._rng = examples, metric, k, contrast, rng
        self._inverse_temperature = 0.0

    def gradients(self, space: Space) -> tuple[np.ndarray, Neighbours, np.ndarray]:
        """A batch of row numbers, their neighbours, and the loss's gradient in each distance, float64[batch, k]."""
        rows, target = sample(len(self._examples), _BATCH, self._rng), self._examples.target
        found = _without_padding(self._examples.held_out_neighbours(rows, space, self._metric, self._k))
        beyond_nearest = found.distances - found.distances[:, :1]
        self._inverse_temperature = self._inverse_temperature or self._contrast / (beyond_nearest[:, -1].mean() or 1.0)
        shares = np.exp(-self._inverse_temperature * beyond_nearest)
        shares /= shares.sum(axis=1, keepdims=True)
        by_share = target.vote_gradient(found.rows, shares, target.actual[rows])
        return (
            rows,
            found,
            self._inverse_temperature * shares * (np.sum(shares * by_share, axis=1, keepdims=True) - by_share),
        )


class Adam:
    """The Adam optimizer (Kingma and Ba, 2015). `schedule` falls from 1 to 0 over the second half of the steps."""

    def __init__(self, steps: int) -> None:
        self._steps, self._taken, self.schedule = steps, 0, 1.0
        self._first_moment = self._second_moment = np.zeros(1)

    def direction(self, gradient: np.ndarray, square: np.ndarray) -> np.ndarray:
        """The recent mean of `gradient`, over the root of the recent mean of `square`."""
        self.schedule = min(1, 2 - 2 * self._taken / self._steps)
        self._taken += 1
        self._first_moment = self._first_moment + (gradient - self._first_moment) * (1 - _BETA_1)
        self._second_moment = self._second_moment + (square - self._second_moment) * max(1 - _BETA_2, 1 / self._taken)
        return self._first_moment / (np.sqrt(self._second_moment) + 1e-12)


def learn_weights(
    examples: LabelledRows, start: Space, owners: np.ndarray, rng: np.random.Generator, progress: Progress
) -> np.ndarray:
    """float64[columns]: factors for `start.weights`, the greatest being 1. `owners` gives each feature's column."""
    points, log_weights = examples.points.dense, np.zeros(owners[-1] + 1)
    vote, adam = SoftVote(examples, "l1", _NEIGHBOURS, _FIRST_CONTRAST, rng), Adam(_STEPS)
    for step in range(_STEPS):
        progress.advance(step / _STEPS)
        space = start.reweighted(np.exp(log_weights)[owners])
        rows, found, by_distance = vote.gradients(space)
        gradient = np.bincount(owners, l1_gradient(points, points[rows], found.rows, by_distance) * space.weights)
        gradient += _WEIGHT_DECAY * np.abs(gradient).mean()
        direction = adam.direction(gradient, gradient**2)
        log_weights -= _LEARNING_RATE * adam.schedule * direction
    return np.exp(log_weights - log_weights.max())


def saturated(weights: np.ndarray, knee: float) -> np.ndarray:
    """w^2 / (w^2 + knee^2), with the greatest at 1: weights above the knee even out, and those below it fade.

    With few rows, which columns help is learned more surely than by how much. A knee of 0 leaves the weights alone.
    """
    shaped = weights**2 / (weights**2 + knee**2) if knee else weights
    return shaped / shaped.max()


def _without_padding(found: Neighbours) -> Neighbours:
    """Only as many neighbours as every row has."""
    k = int((found.rows >= 0).sum(axis=1).min())
    return Neighbours(np.ascontiguousarray(found.rows[:, :k]), found.distances[:, :k])


@kernel
def l1_gradient(points: np.ndarray, queries: np.ndarray, rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """float64[features]: the sum of factor * |x - q| over the queries and their neighbours.

    `points` is [rows, features], `queries` is [queries, features], and `rows` and `factors` are [queries, k].
    """
    sums = np.zeros(points.shape[1])
    for query in range(len(rows)):
        for rank in range(rows.shape[1]):
            row, factor = rows[query, rank], factors[query, rank]
            for at in range(len(sums)):
                sums[at] += factor * abs(points[row, at] - queries[query, at])
    return sums
