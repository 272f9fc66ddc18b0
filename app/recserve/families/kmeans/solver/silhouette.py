"""Whether the clusters are real. k-means splits any data, so its silhouette is compared with that of uniform noise."""

from dataclasses import dataclass

import numpy as np

from recserve.evaluation.clusters import Silhouette
from recserve.families.kmeans.solver.lloyd import refine
from recserve.families.kmeans.solver.pca import principal_axes
from recserve.families.kmeans.solver.points import Dataset, Points
from recserve.families.kmeans.solver.seeding import kmeans_plus_plus, sample_rows
from recserve.kernels.progress import SILENT

_FEWEST_ROWS, _MOST_ROWS, _ROWS_PER_CLUSTER = 500, 2000, 10
_AXES = 32
# About twice the sampling error of the two silhouettes.
_MARGIN = 0.02

MOST_TESTED_CLUSTERS = _MOST_ROWS // _ROWS_PER_CLUSTER


@dataclass(frozen=True)
class SilhouetteTest:
    """The mean silhouette of a sample of `rows`, and that of k-means on uniform noise with the same spread."""

    silhouette: float
    baseline: float
    rows: int

    @property
    def is_better(self) -> bool:
        return self.silhouette > self.baseline + _MARGIN


def silhouette_test(points: Dataset, labels: np.ndarray, k: int, seed: int) -> SilhouetteTest | None:
    """Both silhouettes on a sample of the rows; None for one cluster, or too many for a sample to tell."""
    if not 1 < k <= MOST_TESTED_CLUSTERS or k >= len(points):
        return None
    random = np.random.default_rng(seed)
    rows = sample_rows(len(points), max(_FEWEST_ROWS, _ROWS_PER_CLUSTER * k), random)
    sample = points.take(rows).values
    noise = Points.of(_noise_like(sample, random))
    baseline = refine(noise, kmeans_plus_plus(noise, k, random, SILENT))
    return SilhouetteTest(Silhouette(sample)(labels[rows]), Silhouette(noise.values)(baseline.labels), len(rows))


def _noise_like(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Uniform noise with the rows' spread along each principal axis, and what is left of it in each column."""
    centred = values - values.mean(axis=0)
    centred /= np.abs(centred).max() or 1
    axes = principal_axes(centred, _AXES, random)
    scores = centred @ axes
    spreads = scores.std(axis=0)
    if values.shape[1] > _AXES:
        spreads = np.append(spreads, (centred - scores @ axes.T).std(axis=0))
    return random.random((len(values), len(spreads))) * spreads
