"""Choosing the exact index that suits a set of points."""

import numpy as np

from recserve.families.knn.exact.dense import DenseIndex
from recserve.families.knn.exact.distances import mix
from recserve.families.knn.exact.sparse import SparseIndex
from recserve.families.knn.space import NO_GROUPS, Neighbours, Points, Space
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import SILENT, Progress

_BLOCK_ROWS = 4096


def mixed_rows(points: Points, space: Space) -> np.ndarray:
    """The dense rows in the coordinates of the space's `mixing` matrix, or as they are if it has none."""
    if space.mixing is None:
        return points.dense
    dense, result, factors = (
        points.widened().dense,
        np.zeros(points.dense.shape),
        (space.centre, space.weights, space.mixing),
    )
    map_blocks(lambda start, stop: mix(dense[start:stop], *factors, result[start:stop]), len(dense), _BLOCK_ROWS)
    return result


def space_after_mixing(space: Space) -> Space:
    """The space that `mixed_rows` rows are measured in."""
    return space if space.mixing is None else Space(np.zeros_like(space.centre), np.ones_like(space.weights))


class MahalanobisIndex:
    """A `DenseIndex` of `mixed_rows`, in which plain distances are Mahalanobis distances of the original rows."""

    def __init__(self, points: Points, space: Space, metric: str, groups: np.ndarray) -> None:
        self._space, self._index = (
            space,
            DenseIndex(mixed_rows(points, space), space_after_mixing(space), metric, groups),
        )

    def search(
        self, queries: Points, k: int, excluded: np.ndarray = NO_GROUPS, progress: Progress = SILENT
    ) -> Neighbours:
        return self._index.search(Points(mixed_rows(queries, self._space)), k, excluded, progress)


Index = DenseIndex | MahalanobisIndex | SparseIndex


def build_index(points: Points, space: Space, metric: str, groups: np.ndarray = NO_GROUPS) -> Index:
    if space.mixing is not None:
        return MahalanobisIndex(points, space, metric, groups)
    if points.text is None:
        return DenseIndex(points.dense, space, metric, groups)
    return SparseIndex(points, space, metric, groups)
