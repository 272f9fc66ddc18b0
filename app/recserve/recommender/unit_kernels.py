"""The loops of `Units`. `scale` is the lowest and the highest rating, and NaN if ratings are not to be read."""

import numpy as np

from recserve.kernels.jit import exact_kernel

# Shares of the rating scale: up from its bottom, and down from the user's own mean.
_LOW, _BELOW_OWN_MEAN = 0.45, 0.3


@exact_kernel
def _level(rating: float, scale: tuple[float, float]) -> float:
    """A rating as 0 to 1, or NaN."""
    return np.minimum(np.maximum((rating - scale[0]) / (scale[1] - scale[0]), 0.0), 1.0)


@exact_kernel
def any_given(rating: np.ndarray) -> np.bool_:
    return np.isfinite(rating).any()


@exact_kernel
def count_votes(
    strength: np.ndarray, weight: np.ndarray, rating: np.ndarray, typical: float, scale: tuple[float, float]
) -> np.ndarray:
    votes = np.empty(len(strength), np.float32)
    for event in range(len(votes)):
        vote = min(max(strength[event] / typical, -16.0), 16.0)
        votes[event] = -abs(vote) if weight[event] < 0 or _level(rating[event], scale) < _LOW else vote
    return votes


@exact_kernel
def weigh_votes(
    strength: np.ndarray,
    weight: np.ndarray,
    rating: np.ndarray,
    user: np.ndarray,
    typical_strength: float,
    typical_weight: float,
    scale: tuple[float, float],
) -> np.ndarray:
    votes, users = count_votes(strength, weight, rating, typical_strength, scale), 0
    for number in user:
        users = max(users, number + 1)
    levels, sums, counts = np.empty(len(votes)), np.zeros(users), np.zeros(users)
    for event in range(len(votes)):
        levels[event] = _level(rating[event], scale)
        if not np.isnan(levels[event]):
            sums[user[event]] += levels[event]
            counts[user[event]] += 1
    for event in range(len(votes)):
        level, size = levels[event], np.abs(weight[event]) / typical_weight
        if not np.isnan(size):
            votes[event] *= np.sqrt(np.sqrt(min(max(size, 1 / 16), 16.0)))
        if votes[event] > 0 and level < sums[user[event]] / counts[user[event]] - _BELOW_OWN_MEAN:
            votes[event] *= -1
        elif not np.isnan(level):
            votes[event] *= 0.5 + 0.75 * level
    return votes
