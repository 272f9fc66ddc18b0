"""Labelled rows, as validation and the learning of weights use them."""

from dataclasses import dataclass

import numpy as np

from recserve.families.knn.exact.index import build_index
from recserve.families.knn.space import Neighbours, Points, Space
from recserve.families.knn.targets import Target
from recserve.kernels.progress import SILENT, Progress


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """Training rows with their target and their duplicate groups."""

    points: Points
    target: Target
    groups: np.ndarray
    """int32[rows]. Rows of one group are held out together."""

    def __len__(self) -> int:
        return len(self.groups)

    def take(self, rows: np.ndarray) -> "LabelledRows":
        if len(rows) == len(self):
            return self
        return LabelledRows(self.points.take(rows), self.target.take(rows), self.groups[rows])

    def held_out_neighbours(
        self, rows: np.ndarray, space: Space, metric: str, k: int, progress: Progress = SILENT
    ) -> Neighbours:
        """The neighbours of some of the rows, among all the rows outside their own group."""
        index = build_index(self.points, space, metric, self.groups)
        return index.search(self.points.take(rows), min(k, len(self)), self.groups[rows], progress)
