"""The compiled loop of `Voters`."""

import numpy as np

from recserve.kernels.jit import exact_kernel


@exact_kernel
def by_item(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, items: int, voters: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Votes, given by the rows of their items and the columns of their voters, as two CSR matrices of one structure.

    It returns their starts and columns, then each one's values: the votes' `weights`, and their normalized IDF
    weights. Those are the item's IDF over the square root of the sum of the IDFs of the voter's items.
    """
    starts, sums = np.zeros(items + 1, np.int32), np.zeros(voters, np.float32)
    for row in rows:
        starts[row + 1] += 1
    idfs = np.log1p(voters / starts[1:]).astype(np.float32)
    for vote, row in enumerate(rows):
        sums[columns[vote]] += idfs[row]
    starts, scales = starts.cumsum().astype(np.int32), 1 / np.sqrt(sums)
    ends, placed, values = starts[:-1].copy(), np.empty_like(columns), np.empty((2, len(rows)), np.float32)
    for vote, row in enumerate(rows):
        at, column = ends[row], columns[vote]
        placed[at], values[0, at], values[1, at] = column, weights[vote], idfs[row] * scales[column]
        ends[row] += 1
    return starts, placed, values[0], values[1]
