"""The k-means family."""

import numpy as np

from recserve.data.features.fit import warm as warm_encoder
from recserve.data.table.base import ArrayTable
from recserve.families.base import Family
from recserve.families.kmeans.fit import fit
from recserve.families.kmeans.model import KMeansModel
from recserve.families.kmeans.solver import kernels
from recserve.kernels.progress import SILENT
from recserve.schemas.kmeans import KMeansFit


def warm() -> None:
    rows = np.array([[0.0, 0], [0, 1], [9, 8], [9, 9]])
    fit(ArrayTable(rows, ("0", "1"), named=False), KMeansFit(data=[], k=2), SILENT)
    fit(ArrayTable(rows.astype(np.float32), ("0", "1"), named=False), KMeansFit(data=[], k=2), SILENT)
    kernels.add_errors(np.zeros((2, 2)), np.zeros((2, 2)), np.zeros((2, 2)))
    warm_encoder()


FAMILY = Family("kmeans", KMeansFit, KMeansModel, fit, warm)
