"""The kNN family, as the service sees it."""

import numpy as np
from scipy.sparse import csr_array

from recserve.data.features.fit import warm as warm_encoder
from recserve.families.base import Family
from recserve.families.knn.approximate.index import ShardSearch, VectorFormat
from recserve.families.knn.calibration import ClassCalibration, IntervalCalibration
from recserve.families.knn.exact.dense import FEWEST_SORTED_QUERIES
from recserve.families.knn.exact.distances import mix
from recserve.families.knn.exact.index import build_index
from recserve.families.knn.fit import fit
from recserve.families.knn.model import KnnModel
from recserve.families.knn.space import Points, Space
from recserve.families.knn.targets import ClassTarget, NumericTarget
from recserve.families.knn.tuning.column_weights import l1_gradient
from recserve.schemas.knn import KnnFit

_ENOUGH_FOR_A_TREE = 512


def warm() -> None:
    """Compile each kernel for each type that it takes."""
    warm_encoder()
    dense, space, ks = np.arange(float(_ENOUGH_FOR_A_TREE))[:, None], Space(np.zeros(1), np.ones(1)), np.array([1])
    text = Points(dense[:1], csr_array(np.ones((1, 1), np.float32)))
    for points in (text, Points(dense.astype(np.float32)), Points(dense)):
        found = build_index(points, space, "l2").search(text, 1)
    for points in (Points(dense.astype(np.float32)), Points(dense)):
        build_index(points, space, "l2").search(
            Points(dense.repeat(FEWEST_SORTED_QUERIES // len(dense) + 1, axis=0)), 1
        )
        ShardSearch(points.dense, space, "l2", VectorFormat(space.centre, 1.0)).rerank(
            dense[:1], np.zeros((1, 1), np.int64), 1
        )
    classes, numbers = ClassTarget([0], np.zeros(1, np.int32)), NumericTarget(np.zeros(1))
    ClassCalibration().probabilities(classes, found, 1, "uniform")
    IntervalCalibration().interval(numbers, found, numbers.predict(found, ks, "uniform")[0])
    l1_gradient(dense, dense, found.rows, found.distances)
    mix(dense, space.centre, space.weights, np.ones((1, 1)), np.zeros_like(dense))


FAMILY = Family("knn", KnnFit, KnnModel, fit, warm)
