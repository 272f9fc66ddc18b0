"""The compiled loop of `ItemCounts`."""

import numpy as np

from recserve.kernels.jit import exact_kernel


@exact_kernel
def counts_at(base: np.ndarray, changed: np.ndarray, values: np.ndarray, items: np.ndarray) -> np.ndarray:
    """float32[len(items)]: `values` for an item among the ascending `changed`, else `base`, and 0 past its end."""
    found, place = np.zeros(len(items), np.float32), 0
    for at, item in enumerate(items):
        # Candidates are ascending, so one pass over `changed` serves them all.
        if at and item < items[at - 1]:
            place = int(np.searchsorted(changed, item))
        while place < len(changed) and changed[place] < item:
            place += 1
        if place < len(changed) and changed[place] == item:
            found[at] = values[place]
        elif item < len(base):
            found[at] = base[np.uint32(item)]
    return found
