"""A sample of the rows in two dimensions, in the first and the last state of the fit."""

from dataclasses import dataclass

import numpy as np

from recserve.data.features.encoder import Encoder
from recserve.families.kmeans.report.labels import display_name
from recserve.families.kmeans.solver.pca import principal_axes
from recserve.families.kmeans.solver.points import Centroids, Dataset, Points
from recserve.families.kmeans.solver.seeding import sample_rows
from recserve.families.panels import Scatter

_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Picture:
    """What the plot shows: points (rows, 2) and, for each state, clusters (rows,) and centroids (k, 2)."""

    axis_names: list[str]
    points: np.ndarray
    first_clusters: np.ndarray
    first_centroids: np.ndarray
    last_clusters: np.ndarray
    last_centroids: np.ndarray

    def panels(self) -> list[Scatter]:
        x, y = self.axis_names
        return [
            Scatter("First state", x, y, self.points, self.first_clusters, self.first_centroids),
            Scatter("Last state", x, y, self.points, self.last_clusters, self.last_centroids),
        ]


def take_picture(
    encoder: Encoder,
    dataset: Dataset,
    labels: np.ndarray,
    first: np.ndarray,
    last: np.ndarray | None,
    offset: np.ndarray | float = 0.0,
) -> Picture:
    """`first` and `last` are centroids in the space of the rows less `offset`. `last` defaults to the sample's."""
    random = np.random.default_rng(0)
    rows = sample_rows(len(dataset), _ROWS, random)
    sample, labels = dataset.take(rows).values - offset, labels[rows]
    if last is None:
        last = Points.of(sample).means(labels, first)[0]
    together = np.vstack([sample, first, last])
    if dataset.width <= 2 and not encoder.text_columns:
        names = [display_name(name) + " (logarithm)" * (name in encoder.log_columns) for name in encoder.feature_names]
        flat, names = encoder.unscaled(together), [*names, ""][:2]
    else:
        together -= sample.mean(axis=0)
        axes = principal_axes(together[: len(sample)] / (np.abs(together).max() or 1), 2, random)
        flat, names = together @ axes, ["first principal component", "second principal component"]
    flat = np.pad(flat, [(0, 0), (0, 2 - flat.shape[1])])
    points, firsts, lasts = np.split(flat, [len(sample), len(sample) + len(first)])
    return Picture(names, points, Centroids(first).bounds(sample)[0], firsts, labels, lasts)
