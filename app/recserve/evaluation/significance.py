"""Whether one model's lead over another is more than chance."""

import numpy as np


def is_clearly_better(
    scores: np.ndarray, baseline: np.ndarray, groups: np.ndarray | None = None, standard_errors: float = 2.0
) -> bool:
    """A paired t-test: whether the mean of `scores - baseline` is more than so many standard errors above 0.

    All arrays are [cases], and higher scores are better. Cases that share a number in `groups`, such as duplicate rows
    or one user's ratings, are not independent, so their gains are summed and count as one.
    """
    gains = np.subtract(scores, baseline, dtype=np.float64)
    if groups is not None:
        gains = np.bincount(np.unique(groups, return_inverse=True)[1], gains)
    if len(gains) < 2:
        return False
    # Otherwise the squares of very large gains would overflow.
    gains /= np.abs(gains).max() or 1.0
    return bool(gains.mean() > standard_errors * gains.std(ddof=1) / np.sqrt(len(gains)))


def has_clearly_lower_loss(loss: np.ndarray, baseline_loss: np.ndarray, groups: np.ndarray) -> bool:
    """The same test for a tuned model's losses. It asks for a wider margin, since that model is the best of many."""
    return is_clearly_better(baseline_loss, loss, groups, standard_errors=2.5)
