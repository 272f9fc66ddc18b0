"""A conditional logit (McFadden 1974) whose weights vary with each case's context and have lower bounds.

It is fitted by Newton's method.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.linalg import solve

from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import SILENT, Progress

_STEPS, _PIVOTS = 12, 30
_BLOCK = 128
_LEADING, _FIRST_ROUND_SHARE = 15, 0.2


@dataclass(frozen=True)
class Choices:
    """Cases that each offer the same number of candidates."""

    features: np.ndarray
    """float32[cases, candidates, features]."""
    offsets: np.ndarray
    """float32[cases, candidates], added to the scores; -inf where a case has too few candidates."""
    chosen: np.ndarray
    """float32[cases, candidates]: how much it counts that the candidate was chosen."""
    contexts: np.ndarray
    """float32[cases, contexts]: a case's weights are `contexts[case] @ w`, with w of shape (contexts, features)."""

    def scores(self, weights: np.ndarray, cases: slice = slice(None)) -> np.ndarray:
        """float32[cases, candidates], for the flattened w."""
        own = self.contexts[cases] @ weights.astype(np.float32).reshape(self.contexts.shape[1], -1)
        return (self.features[cases] @ own[:, :, None])[:, :, 0] + self.offsets[cases]

    def best(self, weights: np.ndarray, count: int) -> "Choices":
        """With only the `count` candidates of each case that these weights score highest."""
        kept = np.arange(len(self.chosen))[:, None], np.argsort(-self.scores(weights), kind="stable")[:, :count]
        return Choices(self.features[kept], self.offsets[kept], self.chosen[kept], self.contexts)


def learn_weights(
    choices: Choices, prior: np.ndarray, lowest: np.ndarray, penalty: np.ndarray, progress: Progress = SILENT
) -> np.ndarray:
    """The flattened w >= lowest that minimizes -sum(chosen * log softmax(scores)) + d'(penalty)d / 2.

    d is w - prior, so with few cases the weights stay near the prior.
    """

    def measure(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        away = weights - prior
        loss, slope, curvature = _summed_derivatives(choices, weights)
        return loss + away @ penalty @ away / 2, slope + penalty @ away, curvature + penalty

    weights, length = prior.astype(np.float64), 1.0
    loss, slope, curvature = measure(weights)
    for done in range(_STEPS):
        progress.advance(done / _STEPS)
        step = _bounded_step(curvature + 1e-5 * np.diag(curvature.diagonal()), slope, lowest - weights)
        if abs(slope @ step) < 0.2:
            break
        tried = measure(weights + length * step)
        if tried[0] < loss:
            weights, (loss, slope, curvature), length = weights + length * step, tried, min(1.0, 2 * length)
        else:
            length /= 4
    return np.maximum(weights, lowest)


def refine_weights(choices: Choices, weights: np.ndarray, lowest: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """From those of `learn_weights`, the weights that better order each case's leading candidates.

    Most chosen items rank low, so they decide the first weights, though only the top of a list is shown. That first
    loss keeps a share through its curvature, since a filter can bring any part of the list to the top.
    """
    curvature = _summed_derivatives(choices, weights)[2]
    return learn_weights(choices.best(weights, _LEADING), weights, lowest, penalty + _FIRST_ROUND_SHARE * curvature)


def _bounded_step(curvature: np.ndarray, slope: np.ndarray, least: np.ndarray) -> np.ndarray:
    """The x >= least that minimizes slope'x + x'(curvature)x / 2, by the primal-dual active set method."""
    bound = (least >= 0) & (slope > 0)
    for _ in range(_PIVOTS):
        step, free = np.where(bound, least, 0), ~bound
        step[free] = solve(curvature[np.ix_(free, free)], -(slope + curvature @ step)[free], assume_a="pos")
        before, bound = bound, np.where(bound, slope + curvature @ step > 0, step < least)
        if np.array_equal(before, bound):
            break
    return np.maximum(step, least)


def _summed_derivatives(choices: Choices, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The loss of all cases, its gradient and its Hessian."""
    cases = len(choices.chosen)
    blocks = map_blocks(lambda start, stop: _derivatives(choices, slice(start, stop), weights), cases, _BLOCK)
    losses, slopes, curvatures = zip(*blocks, strict=True)
    return sum(losses), reduce(np.add, slopes), reduce(np.add, curvatures)


def _derivatives(choices: Choices, cases: slice, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The Hessian is a sum of Kronecker products, so more contexts add little work."""
    features, chosen, contexts = choices.features[cases], choices.chosen[cases], choices.contexts[cases]
    scores = choices.scores(weights, cases)
    scores = np.maximum(scores - scores.max(axis=1, keepdims=True), -50)
    odds = np.exp(scores)
    total, count = odds.sum(axis=1, keepdims=True), chosen.sum(axis=1, keepdims=True)
    share = odds / total
    centred = features - share[:, None, :] @ features
    slope = -contexts.T @ (chosen[:, None, :] @ centred)[:, 0]
    centred *= np.sqrt(share * count)[:, :, None]
    pairs, covariances = contexts[:, :, None] * contexts[:, None, :], centred.transpose(0, 2, 1) @ centred
    curvature = np.tensordot(pairs, covariances, (0, 0)).transpose(0, 2, 1, 3).reshape(weights.size, weights.size)
    loss = -np.sum(chosen * (scores - np.log(total)), dtype=np.float64)
    return float(loss), slope.ravel().astype(np.float64), curvature.astype(np.float64)
