"""Grid search by leave-one-group-out validation. One search for each metric scores every k and way of voting."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recserve.families.knn.space import Neighbours, Space
from recserve.families.knn.tuning.labelled_rows import LabelledRows
from recserve.kernels.progress import Progress


@dataclass(frozen=True)
class ParameterGrid:
    """The values to try of the request's `k` (ascending), `metric` and `weights`."""

    ks: Sequence[int]
    metrics: Sequence[str]
    weights: Sequence[str]


@dataclass(frozen=True, eq=False)
class GridResult:
    """The best point of a grid, and how it predicted the held-out rows."""

    objective: float
    k: int
    metric: str
    weights: str
    predicted: np.ndarray
    actual: np.ndarray
    groups: np.ndarray
    ks: list[int]
    curves: dict[str, list[float]]
    """For each metric, the accuracy or RMSE at each of `ks`, with the best point's voting."""
    neighbours: Neighbours
    """Those of the held-out rows by the best metric, as many as the largest of `ks`."""


def grid_search(
    examples: LabelledRows, parts: Sequence[tuple[np.ndarray, Space]], grid: ParameterGrid, progress: Progress
) -> GridResult:
    """Predict some rows from all rows outside their own duplicate group, at every point of the grid.

    Each of `parts` is some row numbers and the space to measure them in, since a learned space differs by fold.
    """
    target, ks = examples.target, np.array(grid.ks, np.int64)
    held = np.concatenate([rows for rows, _ in parts])
    actual = target.actual[held]
    predicted, objectives, neighbours = {}, {}, {}
    for at, metric in enumerate(grid.metrics):
        metric_progress = progress.part(at / len(grid.metrics), (at + 1) / len(grid.metrics))
        pieces = [
            examples.held_out_neighbours(
                rows, space, metric, grid.ks[-1], metric_progress.part(part / len(parts), (part + 1) / len(parts))
            )
            for part, (rows, space) in enumerate(parts)
        ]
        found = neighbours[metric] = Neighbours(*map(np.concatenate, zip(*pieces, strict=True)))
        for weights in grid.weights:
            predicted[metric, weights], objectives[metric, weights] = target.validate(found, ks, weights, actual)
    metric, weights = max(objectives, key=lambda key: objectives[key].max())
    best = int(objectives[metric, weights].argmax())
    curves = {each: [target.score(row, actual) for row in predicted[each, weights]] for each in grid.metrics}
    objective, answers = float(objectives[metric, weights][best]), predicted[metric, weights][best]
    k, groups = grid.ks[best], examples.groups[held]
    return GridResult(objective, k, metric, weights, answers, actual, groups, list(grid.ks), curves, neighbours[metric])
