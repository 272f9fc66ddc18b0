"""The signals' small formulas. On a few hundred candidates, one compiled loop is far quicker than NumPy's calls."""

import numpy as np

from recserve.kernels.jit import exact_kernel
from recserve.recommender.ranking.kernels import values_at

# An item is half as new once this share of the log has come after its first event.
_HALF_NEW = 0.05
_HALF_EVIDENCE = 4
# An item is assumed to have so many more votes of all time, so that its first few do not make it rise steeply.
_ASSUMED_VOTES = 5


@exact_kernel
def newness(votes: np.ndarray, ages: np.ndarray, items: np.ndarray) -> np.ndarray:
    """float32[len(items)], from 0 to 1. `votes` are those of these items, and `ages` those of all."""
    found = values_at(ages, items)
    for at in range(len(found)):
        others = max(votes[at] - 1, 0)
        found[at] = others / ((others + _HALF_EVIDENCE) * (1 + found[at] / _HALF_NEW))
    return found


@exact_kernel
def rise(percentages: np.ndarray, votes: np.ndarray, total: float) -> np.ndarray:
    """float32: some items' `percentages` of the latest votes, over their percentages of the `total` of all time."""
    found = np.empty(len(votes), np.float32)
    for at in range(len(found)):
        found[at] = percentages[at] * total / (100 * (votes[at] + _ASSUMED_VOTES))
    return found
