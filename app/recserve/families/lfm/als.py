"""Alternating least squares for ranking, on a matrix of strengths (float32 CSR, users by items, int32 indices).

With x a user's vector and y an item's, it minimizes

    sum over all pairs of (x.y - t)^2  +  sum over stored pairs of w (x.y - t)^2  +  penalties on |x|^2 and |y|^2,

where t is the strength raised to `emphasis`, or 0 for a pair that is not stored, and w is the user's confidence.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from recserve.families.lfm.als_kernels import solve_rows
from recserve.families.lfm.sides import LEAST_RIDGE, Half, Side, blank, padded, padded_width
from recserve.families.lfm.strengths import Strengths
from recserve.kernels.progress import SILENT, Progress

# Moving past each solution (over-relaxation) about halves the passes needed. Any stride below 2 lowers the loss.
_STRIDE = 1.4
_FOLD_IN_STEPS = 200


@dataclass(frozen=True)
class Settings:
    factors: int = 64
    regularization: float = 10.0
    confidence: float = 4.0
    emphasis: float = 0.5
    activity_damping: float = 0.5
    """A user's confidence falls with the length of their history, to this power."""
    frequency_scaling: float = 0.25
    """An item's penalty rises with its number of users, to this power."""
    max_iter: int = 10
    tolerance: float = 0.0
    """Once a pass lowers the loss by less than this share, the next is the last."""


@dataclass(frozen=True, eq=False)
class ItemFactors:
    """All that it takes to fold a history in. It holds nothing about any user."""

    vectors: np.ndarray
    """float32[items, factors], with orthogonal columns."""
    gram: np.ndarray
    """The squared length of each column."""
    ridge: float
    confidence: float
    """That of a user with one item."""
    activity_damping: float
    emphasis: float

    def fold_in(self, items: np.ndarray, strengths: np.ndarray | None = None) -> np.ndarray:
        """The vector of a user with these distinct, known items. `vectors @ it` are that user's scores."""
        strengths = np.ones(len(items), np.float32) if strengths is None else strengths
        # A request waits for this, and dividing one row into blocks would take longer than solving it.
        vectors, gram, ones = self._for_kernel
        confidence = self.confidence * max(len(items), 1) ** -self.activity_damping
        weights, solved = np.array([confidence, self.ridge], np.float32), np.zeros((1, len(gram)), np.float32)
        row = np.array([0, len(items)], np.int32), np.ascontiguousarray(items, np.int32)
        targets = _targets(strengths, self.emphasis)
        solve_rows(*row, targets, weights[:1], ones, weights[1:], vectors, gram, solved, _FOLD_IN_STEPS, 1.0)
        return solved[0, : len(self.gram)]

    def fold_in_many(self, histories: csr_array) -> np.ndarray:
        """float32[rows, factors] for a matrix of strengths."""
        return self._fold_in(histories.indptr, histories.indices, histories.data)

    def shares(self, items: np.ndarray, strengths: np.ndarray, scored: np.ndarray) -> np.ndarray:
        """What each item of a history adds to the score of each item in `scored`, as float64[scored, items]."""
        own = self.vectors[items].astype(np.float64)
        weight = float(_confidences(np.array(len(items)), self.confidence, self.activity_damping))
        system = np.diag(self.gram + self.ridge) + weight * own.T @ own
        pulls = (1 + weight) * _targets(strengths, self.emphasis)
        return np.linalg.solve(system, self.vectors[scored].T).T @ own.T * pulls

    @cached_property
    def _for_kernel(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return padded(self.vectors), padded(self.gram[None])[0], np.ones(len(self.vectors), np.float32)

    def _fold_in(self, indptr: np.ndarray, items: np.ndarray, strengths: np.ndarray) -> np.ndarray:
        lengths, (vectors, gram, ones) = indptr[1:] - indptr[:-1], self._for_kernel
        side = Side(
            np.ascontiguousarray(indptr, np.int32),
            np.ascontiguousarray(items, np.int32),
            _targets(strengths, self.emphasis),
            _confidences(lengths, self.confidence, self.activity_damping),
            ones,
            np.full(len(lengths), self.ridge, np.float32),
        )
        return np.ascontiguousarray(side.solve_all(vectors, gram, _FOLD_IN_STEPS)[:, : len(self.gram)])


@dataclass(frozen=True, eq=False)
class Factors:
    users: np.ndarray
    items: ItemFactors
    settings: Settings
    losses: list[float]
    """After each pass, as a share of the loss of all-zero factors."""


def _targets(strengths: np.ndarray, emphasis: float) -> np.ndarray:
    strengths = np.ascontiguousarray(strengths, np.float32)
    if emphasis == 0:
        return np.sign(strengths)
    return strengths if not np.count_nonzero(strengths != 1) else strengths ** np.float32(emphasis)


def _confidences(lengths: np.ndarray, confidence: float, damping: float) -> np.ndarray:
    return (confidence * np.maximum(lengths, 1) ** -float(damping)).astype(np.float32)


class Problem:
    """A matrix of strengths, ready to be fitted with any settings."""

    def __init__(self, strengths: csr_array | Strengths, progress: Progress = SILENT) -> None:
        self.by_user = Strengths.of(strengths)
        self.by_item = self.by_user.transposed(progress)

    def noise(self, emphasis: float) -> float:
        """About the largest singular value of a random matrix with rows and columns as full as these."""
        sums = (np.concatenate(list(side.ask(_target_squares, emphasis))) for side in (self.by_user, self.by_item))
        return sum(float(each @ each / (each.sum() or 1.0)) ** 0.5 for each in sums)

    def fit(self, settings: Settings, seed: int, progress: Progress = SILENT, start: Factors | None = None) -> Factors:
        """Start from random factors, or from those of an earlier fit of this problem."""
        factors = settings.factors
        # With a cluster, this process gets only the model's own copy of the entries.
        entries = (20 if self.by_user.crew.is_here else 8) * self.by_user.nnz
        progress.need(8 * padded_width(factors) * sum(self.by_user.shape) + entries, "its factors")
        users, items, penalties, confidence = self._halves(settings)
        x, y = _first_factors(self.by_user.shape, settings, seed, start)
        gram, losses = (x[:, :factors].T @ x[:, :factors]).astype(np.float64), list[float]()
        unexplained = sum(users.crew.ask(_loss_at_zero, zip(users.sides), progress.part(0, 0))) or 1.0
        for done in range(settings.max_iter):
            part = progress.part(done / settings.max_iter, (done + 1) / settings.max_iter)
            last = done == settings.max_iter - 1 or _has_settled(losses, settings.tolerance)
            # There is nothing to overshoot from at first, and users must end where folding them in would put them.
            stride = _STRIDE if done else 1.0
            _, gram, _ = items.improve(x, gram, y, stride, part.part(0, 0.5))
            diagonal, gram, loss = users.improve(y, gram, x, 1.0 if last else stride, part.part(0.5, 1))
            losses.append((loss + float(penalties @ np.einsum("ij,ij->i", y, y))) / unexplained)
            if last:
                break
        x, y, ridge = np.ascontiguousarray(x[:, :factors]), np.ascontiguousarray(y[:, :factors]), _ridge(settings)
        item_side = ItemFactors(y, diagonal, ridge, confidence, settings.activity_damping, settings.emphasis)
        return Factors(x, item_side, settings, losses)

    def _halves(self, settings: Settings) -> tuple[Half, Half, np.ndarray, float]:
        """Both halves, the items' penalties, and the confidence of a user with one item.

        Over all pairs, confidence and penalty average to their settings, so that the powers that spread them can
        change without changing their level.
        """
        lengths, counts = self.by_user.lengths, self.by_item.lengths
        spread = _confidences(lengths, 1.0, settings.activity_damping)
        confidence = settings.confidence / float(np.average(spread, weights=lengths))
        confidences = _confidences(lengths, confidence, settings.activity_damping)
        ridge = _ridge(settings)
        penalties = np.maximum(counts, 1) ** float(settings.frequency_scaling)
        penalties = (penalties * (ridge / np.average(penalties, weights=counts))).astype(np.float32)
        ones = np.ones(len(counts), np.float32)

        def half(matrix: Strengths, row_weight: np.ndarray, column_weight: np.ndarray, ridges: np.ndarray) -> Half:
            shared, parts = matrix.crew.share(column_weight), zip(matrix.parts, matrix.runs, strict=True)
            calls = [(part, settings.emphasis, row_weight[run], shared, ridges[run]) for part, run in parts]
            return Half(matrix.crew, matrix.crew.keep(_side, calls), matrix.runs)

        users = half(self.by_user, confidences, ones, np.full(len(lengths), ridge, np.float32))
        return users, half(self.by_item, ones, confidences, penalties), penalties, confidence


def _ridge(settings: Settings) -> float:
    return float(np.float32(max(settings.regularization, LEAST_RIDGE)))


def _side(matrix: csr_array, emphasis: float, *weights: np.ndarray) -> Side:
    indptr, indices = (np.ascontiguousarray(part, np.int32) for part in (matrix.indptr, matrix.indices))
    return Side(indptr, indices, _targets(matrix.data, emphasis), *weights)


def _target_squares(matrix: csr_array, emphasis: float) -> np.ndarray:
    return _row_squares(matrix.indptr, _targets(matrix.data, emphasis))


def _loss_at_zero(users: Side) -> float:
    return float(_row_squares(users.indptr, users.targets) @ (1 + users.row_weight))


def _row_squares(indptr: np.ndarray, values: np.ndarray) -> np.ndarray:
    sums, filled = np.zeros(len(indptr) - 1), np.flatnonzero(np.diff(indptr))
    sums[filled] = np.add.reduceat(values * values, indptr[filled])
    return sums


def _has_settled(losses: list[float], tolerance: float) -> bool:
    return tolerance > 0 and len(losses) > 1 and losses[-2] - losses[-1] < tolerance * losses[-2]


def _first_factors(
    shape: tuple[int, int], settings: Settings, seed: int, start: Factors | None
) -> tuple[np.ndarray, np.ndarray]:
    x, y = (blank(rows, settings.factors) for rows in shape)
    np.random.default_rng(seed).random(dtype=np.float32, out=x)
    x -= 0.5
    # Columns about as long as the penalty will leave them.
    x *= (12 * max(settings.regularization, 1.0) / shape[0]) ** 0.5
    x[:, settings.factors :] = 0
    if start is not None:
        kept = min(settings.factors, start.users.shape[1])
        x[:, :kept], y[:, :kept] = start.users[:, :kept], start.items.vectors[:, :kept]
    return x, y
