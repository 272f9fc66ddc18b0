"""A conditional logit (McFadden 1974) with lower bounds on its weights, fitted by Newton's method."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import SILENT, Progress

_STEPS = 12
_BLOCK = 128


@dataclass(frozen=True)
class Choices:
    """Cases that each offer the same number of candidates."""

    features: np.ndarray
    """float32[cases, candidates, features]."""
    offsets: np.ndarray
    """float32[cases, candidates], added to the scores; -inf where a case has too few candidates."""
    chosen: np.ndarray
    """float32[cases, candidates]: how much it counts that the candidate was chosen."""


def learn_weights(
    choices: Choices, prior: np.ndarray, lowest: np.ndarray, penalty: np.ndarray, progress: Progress = SILENT
) -> np.ndarray:
    """The w >= lowest that minimizes -sum(chosen * log softmax(features @ w + offsets)) + d'(penalty)d / 2.

    d is w - prior, so with few cases the weights stay near the prior.
    """
    # Only fits need it, and it is slow to import.
    from scipy.optimize import lsq_linear

    def measure(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        single, away = weights.astype(np.float32), weights - prior
        blocks = map_blocks(lambda start, stop: _derivatives(choices, slice(start, stop), single), cases, _BLOCK)
        losses, slopes, curvatures = zip(*blocks, strict=True)
        return sum(losses, away @ penalty @ away / 2), sum(slopes, penalty @ away), sum(curvatures, penalty)

    cases, weights, length = len(choices.chosen), prior.astype(np.float64), 1.0
    loss, slope, curvature = measure(weights)
    for done in range(_STEPS):
        progress.advance(done / _STEPS)
        root = cholesky(curvature + 1e-5 * np.diag(curvature.diagonal()))
        step = lsq_linear(root, -solve_triangular(root, slope, trans="T"), (lowest - weights, np.inf), "bvls").x
        if -slope @ step < 0.2:
            break
        tried = measure(weights + length * step)
        if tried[0] < loss:
            weights, (loss, slope, curvature), length = weights + length * step, tried, min(1.0, 2 * length)
        else:
            length /= 4
    return np.maximum(weights, lowest)


def _derivatives(choices: Choices, cases: slice, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    features, chosen = choices.features[cases], choices.chosen[cases]
    flat = features.reshape(-1, len(weights))
    scores = (flat @ weights).reshape(chosen.shape) + choices.offsets[cases]
    scores = np.maximum(scores - scores.max(axis=1, keepdims=True), -50)
    odds = np.exp(scores)
    total, count = odds.sum(axis=1, keepdims=True), chosen.sum(axis=1, keepdims=True)
    share = odds / total
    centred = features - share[:, None, :] @ features
    slope = -chosen.ravel() @ centred.reshape(flat.shape)
    centred *= np.sqrt(share * count)[:, :, None]
    spread = centred.reshape(flat.shape)
    loss = -np.sum(chosen * (scores - np.log(total)), dtype=np.float64)
    return float(loss), slope.astype(np.float64), (spread.T @ spread).astype(np.float64)
