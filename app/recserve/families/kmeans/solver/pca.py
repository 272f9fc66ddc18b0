"""Principal axes by randomized subspace iteration (Halko, Martinsson and Tropp 2011)."""

import numpy as np
from scipy.linalg import lu
from scipy.sparse import csr_array

from recserve.kernels.progress import SILENT, Progress

_SPARE_AXES = 10
_PASSES = 3


def principal_axes(
    matrix: np.ndarray | csr_array, count: int, random: np.random.Generator, progress: Progress = SILENT
) -> np.ndarray:
    """At most `count` right singular vectors, largest first, as (columns, count)."""
    basis = random.standard_normal((matrix.shape[1], min(count + _SPARE_AXES, *matrix.shape)), matrix.dtype)
    for done in range(_PASSES):
        progress.advance(done / (_PASSES + 1))
        basis = matrix.T @ (matrix @ basis)
        # LU keeps the columns apart at a fraction of the cost of making them orthogonal.
        basis = lu(basis, permute_l=True)[0] if done < _PASSES - 1 else np.linalg.qr(basis)[0]
    scores = matrix @ basis
    rotation = np.linalg.eigh(scores.T @ scores)[1][:, ::-1]
    return basis @ rotation[:, :count]
