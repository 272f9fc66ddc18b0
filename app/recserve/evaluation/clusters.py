"""How well rows are clustered, without true labels."""

import numpy as np
from scipy.sparse import csr_array


class Silhouette:
    """The silhouette coefficient (Rousseeuw, 1987) of any clustering of a small sample of points[rows, features].

    It keeps the sample's pairwise distances, so that comparing many clusterings is cheap.
    """

    def __init__(self, points: np.ndarray) -> None:
        centred = points - np.median(points, axis=0)
        lengths = np.einsum("ij,ij->i", centred, centred)
        squared = (-2 * centred) @ centred.T
        squared += lengths
        squared += lengths[:, None]
        np.fill_diagonal(squared, 0)
        self._distances = np.sqrt(np.maximum(squared, 0, out=squared), out=squared)

    def __call__(self, labels: np.ndarray) -> float:
        """The mean of (b - a) / max(a, b), from -1 to 1.

        a is a row's mean distance to the rest of its cluster, and b that to the nearest other cluster. A row alone
        in its cluster scores 0, and so does a single cluster.
        """
        _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        if len(sizes) < 2:
            return 0.0
        rows = np.arange(len(labels))
        totals = csr_array((np.ones(len(rows)), (labels, rows))) @ self._distances
        own = totals[labels, rows] / np.maximum(sizes[labels] - 1, 1)
        totals[labels, rows] = np.inf
        other = (totals / sizes[:, None]).min(axis=0)
        larger = np.maximum(own, other)
        scored = (sizes[labels] > 1) & (larger > 0)
        return float(((other - own)[scored] / larger[scored]).sum() / len(rows))
