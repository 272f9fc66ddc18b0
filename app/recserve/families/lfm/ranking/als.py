"""Alternating least squares for ranking, on a matrix of strengths (float32 CSR, users by items, int32 indices).

With x a user's vector and y an item's, it minimizes

    sum over all pairs of (x.y - t)^2  +  sum over stored pairs of w (x.y - t)^2  +  penalties on |x|^2 and |y|^2,

where t is the strength raised to `emphasis`, or 0 for a pair that is not stored, and w is the user's confidence.
This is implicit-feedback ALS (Hu, Koren and Volinsky 2008), solved by conjugate gradients (Takács et al. 2011).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recserve.families.lfm.ranking.kernels import solve_rows
from recserve.families.lfm.ranking.subproblem import (
    LEAST_RIDGE,
    RowSolver,
    Subproblem,
    half_pass,
    padded,
    padded_width,
    padded_zeros,
    row_squares,
)
from recserve.kernels.progress import SILENT, Progress

# Moving past each solution (over-relaxation) about halves the passes needed. Any stride below 2 lowers the loss.
_STRIDE = 1.4
_FOLD_IN_STEPS = 200

BYTES_PER_PAIR = 20


@dataclass(frozen=True)
class AlsSettings:
    """The parameters of a fit, under the names that a request uses."""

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
    """All that is needed to fold a history in, which gives a new user's vector. It holds nothing about any user."""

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
        vectors, gram, ones = self._for_kernel
        confidences = _confidences(np.diff(histories.indptr), self.confidence, self.activity_damping)
        rows = subproblem(
            histories, self.emphasis, confidences, ones, np.full(len(confidences), self.ridge, np.float32)
        )
        return np.ascontiguousarray(rows.solve_all(vectors, gram, _FOLD_IN_STEPS)[:, : len(self.gram)])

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


@dataclass(frozen=True, eq=False)
class Factors:
    """The result of a fit."""

    users: np.ndarray
    """float32[users, factors]."""
    items: ItemFactors
    settings: AlsSettings
    losses: list[float]
    """After each pass, as a share of the loss of all-zero factors."""


def _targets(strengths: np.ndarray, emphasis: float) -> np.ndarray:
    strengths = np.ascontiguousarray(strengths, np.float32)
    if emphasis == 0:
        return np.sign(strengths)
    return strengths if not np.count_nonzero(strengths != 1) else strengths ** np.float32(emphasis)


def _confidences(lengths: np.ndarray, confidence: float, damping: float) -> np.ndarray:
    return (confidence * np.maximum(lengths, 1) ** -float(damping)).astype(np.float32)


class Weights(NamedTuple):
    """The weights in the loss. A stored pair weighs its user's confidence times its item's, which is always 1."""

    confidences: np.ndarray
    user_penalties: np.ndarray
    """Both are float32[users]."""
    item_confidences: np.ndarray
    item_penalties: np.ndarray
    """Both are float32[items]."""
    base_confidence: float
    """That of a user with one item."""

    @classmethod
    def of(cls, user_counts: np.ndarray, item_counts: np.ndarray, settings: AlsSettings) -> "Weights":
        """From the number of pairs of each user and item.

        Over all pairs, confidence and penalty average to their settings, so that the powers that spread them can
        change without changing their level.
        """
        damped = _confidences(user_counts, 1.0, settings.activity_damping)
        confidence = settings.confidence / float(np.average(damped, weights=user_counts))
        ridge = _ridge(settings)
        penalties = np.maximum(item_counts, 1) ** float(settings.frequency_scaling)
        return cls(
            _confidences(user_counts, confidence, settings.activity_damping),
            np.full(len(user_counts), ridge, np.float32),
            np.ones(len(item_counts), np.float32),
            (penalties * (ridge / np.average(penalties, weights=item_counts))).astype(np.float32),
            confidence,
        )

    @property
    def of_users(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row weights, column weights and penalties of the users' subproblem."""
        return self.confidences, self.item_confidences, self.user_penalties

    @property
    def of_items(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.item_confidences, self.confidences, self.item_penalties


class Problem:
    """A matrix of strengths and its transpose, ready to be fitted with any settings."""

    def __init__(self, strengths: csr_array) -> None:
        self.by_user, self.by_item = strengths, strengths.T.tocsr()

    def noise(self, emphasis: float) -> float:
        return noise_level(target_squares(self.by_user, emphasis), target_squares(self.by_item, emphasis))

    def fit(
        self, settings: AlsSettings, seed: int, progress: Progress = SILENT, start: Factors | None = None
    ) -> Factors:
        """Start from random factors, or from those of an earlier fit of this problem."""
        require_memory(self.by_user.shape, settings, BYTES_PER_PAIR * self.by_user.nnz, progress)
        weights = Weights.of(np.diff(self.by_user.indptr), np.diff(self.by_item.indptr), settings)
        users = subproblem(self.by_user, settings.emphasis, *weights.of_users)
        items = subproblem(self.by_item, settings.emphasis, *weights.of_items)
        return alternate(users, items, weights, settings, seed, progress, start)


def alternate(
    users: RowSolver,
    items: RowSolver,
    weights: Weights,
    settings: AlsSettings,
    seed: int,
    progress: Progress,
    start: Factors | None = None,
) -> Factors:
    """The ALS loop: improve the items' factors y for fixed users' factors x, then x for fixed y."""
    factors = settings.factors
    x, y = _first_factors((len(weights.user_penalties), len(weights.item_penalties)), settings, seed, start)
    gram, losses = (x[:, :factors].T @ x[:, :factors]).astype(np.float64), list[float]()
    loss_at_zero = users.loss_at_zero() or 1.0
    for done in range(settings.max_iter):
        part = progress.part(done / settings.max_iter, (done + 1) / settings.max_iter)
        last = done == settings.max_iter - 1 or _has_converged(losses, settings.tolerance)
        # The first pass has no solution to move past, and users must end where folding them in would put them.
        stride = _STRIDE if done else 1.0
        _, gram, _ = half_pass(items, x, gram, y, stride, part.part(0, 0.5))
        diagonal, gram, loss = half_pass(users, y, gram, x, 1.0 if last else stride, part.part(0.5, 1))
        losses.append((loss + float(weights.item_penalties @ np.einsum("ij,ij->i", y, y))) / loss_at_zero)
        if last:
            break
    x, y, ridge = np.ascontiguousarray(x[:, :factors]), np.ascontiguousarray(y[:, :factors]), _ridge(settings)
    item_factors = ItemFactors(
        y, diagonal, ridge, weights.base_confidence, settings.activity_damping, settings.emphasis
    )
    return Factors(x, item_factors, settings, losses)


def subproblem(
    strengths: csr_array, emphasis: float, row_weight: np.ndarray, column_weight: np.ndarray, ridge: np.ndarray
) -> Subproblem:
    indptr, indices = (np.ascontiguousarray(part, np.int32) for part in (strengths.indptr, strengths.indices))
    return Subproblem(indptr, indices, _targets(strengths.data, emphasis), row_weight, column_weight, ridge)


def require_memory(shape: tuple[int, int], settings: AlsSettings, pair_bytes: int, progress: Progress) -> None:
    progress.need(8 * padded_width(settings.factors) * sum(shape) + pair_bytes, "its factors")


def target_squares(strengths: csr_array, emphasis: float) -> np.ndarray:
    """The sum of the squared targets in each row."""
    return row_squares(strengths.indptr, _targets(strengths.data, emphasis))


def noise_level(user_squares: np.ndarray, item_squares: np.ndarray) -> float:
    """About the largest singular value of a random matrix whose rows and columns have these `target_squares`."""
    return sum(float(each @ each / (each.sum() or 1.0)) ** 0.5 for each in (user_squares, item_squares))


def _ridge(settings: AlsSettings) -> float:
    return float(np.float32(max(settings.regularization, LEAST_RIDGE)))


def _has_converged(losses: list[float], tolerance: float) -> bool:
    return tolerance > 0 and len(losses) > 1 and losses[-2] - losses[-1] < tolerance * losses[-2]


def _first_factors(
    shape: tuple[int, int], settings: AlsSettings, seed: int, start: Factors | None
) -> tuple[np.ndarray, np.ndarray]:
    x, y = (padded_zeros(rows, settings.factors) for rows in shape)
    np.random.default_rng(seed).random(dtype=np.float32, out=x)
    x -= 0.5
    # Columns about as long as the penalty will leave them.
    x *= (12 * max(settings.regularization, 1.0) / shape[0]) ** 0.5
    x[:, settings.factors :] = 0
    if start is not None:
        kept = min(settings.factors, start.users.shape[1])
        x[:, :kept], y[:, :kept] = start.users[:, :kept], start.items.vectors[:, :kept]
    return x, y
