"""The rules' loops."""

import numpy as np

from recserve.kernels.jit import exact_kernel


@exact_kernel
def restrict(scores: np.ndarray, allowed: np.ndarray) -> None:
    """Score -inf what is not allowed. It has no branch, where NumPy's masked assignment has one for each item."""
    lowest = np.float32(-np.inf)
    for item in range(len(scores)):
        scores[item] = scores[item] if allowed[item] else lowest


@exact_kernel
def bar_seen(scores: np.ndarray, items: np.ndarray, seen: np.ndarray) -> None:
    """Score the seen items of a history -inf."""
    for event, item in enumerate(items):
        if seen[event] and item < len(scores):
            scores[item] = -np.inf
