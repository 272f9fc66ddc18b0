"""Whether the clusters are real. k-means cuts up any cloud, so its silhouette is set beside that of a shapeless one."""

from dataclasses import dataclass

import numpy as np

from recserve.data.features.tall import Tall
from recserve.evaluation.clusters import Silhouette
from recserve.families.kmeans.axes import principal_axes
from recserve.families.kmeans.dense import Points, as_rows
from recserve.families.kmeans.lloyd import refine
from recserve.families.kmeans.starts import plus_plus, some_rows
from recserve.kernels.progress import SILENT

_FEWEST_ROWS, _MOST_ROWS, _ROWS_EACH = 500, 2000, 10
_AXES = 32
# About twice the sampling error of the two silhouettes.
_MARGIN = 0.02

MOST_JUDGED = _MOST_ROWS // _ROWS_EACH


@dataclass(frozen=True)
class Verdict:
    silhouette: float
    baseline: float
    rows: int

    @property
    def is_better(self) -> bool:
        return self.silhouette > self.baseline + _MARGIN


def judge(values: np.ndarray | Tall, labels: np.ndarray, k: int, seed: int) -> Verdict | None:
    """Both silhouettes on a sample of the rows; None for one cluster, or too many for a sample to tell."""
    if not 1 < k <= MOST_JUDGED or k >= len(values):
        return None
    random = np.random.default_rng(seed)
    rows = some_rows(len(values), max(_FEWEST_ROWS, _ROWS_EACH * k), random)
    sample = as_rows(values[rows])
    cloud = Points.of(_shapeless_like(sample, random))
    cut = refine(cloud, plus_plus(cloud, k, random, SILENT))
    return Verdict(Silhouette(sample)(labels[rows]), Silhouette(cloud.values)(cut.labels), len(rows))


def _shapeless_like(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Uniform noise with the rows' spread along each principal axis, and what is left of it in each column."""
    centred = values - values.mean(axis=0)
    centred /= np.abs(centred).max() or 1
    axes = principal_axes(centred, _AXES, random)
    scores = centred @ axes
    spreads = scores.std(axis=0)
    if values.shape[1] > _AXES:
        spreads = np.append(spreads, (centred - scores @ axes.T).std(axis=0))
    return random.random((len(values), len(spreads))) * spreads
