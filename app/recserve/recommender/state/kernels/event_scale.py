"""The compiled loops of `EventScale`. Each array is a column of `Events`.

`scale` is the lowest and the highest rating, or NaN if ratings are to be ignored.
"""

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
def any_return(strength: np.ndarray, weight: np.ndarray) -> bool:
    """Whether any event is negative and has a quantity."""
    found = False
    for event in range(len(weight)):
        found |= weight[event] < 0 or (strength[event] < 0 and weight[event] > 0)
    return found


@exact_kernel
def any_negative(strength: np.ndarray, weight: np.ndarray, rating: np.ndarray) -> bool:
    """Whether any event could be negative, which a rating always could."""
    found = False
    for event in range(len(weight)):
        found |= strength[event] < 0 or weight[event] < 0 or np.isfinite(rating[event])
    return found


@exact_kernel
def net_quantities(opens: np.ndarray, time: np.ndarray, strength: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """What is left of each pair of user and item. Its events are by time, and `opens` marks the first.

    Returns have a negative `weight`. Only its strongest kind of event adds, since an item that is put in the cart
    and then bought is bought once.
    """
    left, pair, strongest, returned_at = np.zeros(np.count_nonzero(opens)), -1, 0.0, -np.inf
    for event in range(len(opens)):
        if opens[event]:
            pair, strongest, returned_at = pair + 1, 0.0, -np.inf
        if weight[event] < 0:
            left[pair], returned_at = left[pair] + weight[event], time[event]
        elif strength[event] > 0 and strength[event] >= strongest:
            # What was bought before the log began, and then returned, is not set against a later purchase.
            owed = min(left[pair], 0.0) if time[event] == returned_at else 0.0
            kept = max(left[pair], 0.0) if strength[event] == strongest else 0.0
            left[pair], strongest = kept + owed + weight[event], strength[event]
    return left


@exact_kernel
def count_votes(
    strength: np.ndarray, weight: np.ndarray, rating: np.ndarray, typical: float, scale: tuple[float, float]
) -> np.ndarray:
    """See `EventScale.votes`."""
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
    """See `EventScale.amounts`. `user` numbers the users from 0."""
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
