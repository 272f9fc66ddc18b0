"""The kNN family, as the service sees it."""

import numpy as np
from scipy.sparse import csr_array

from recserve.data.features.fit import warm as warm_encoder
from recserve.families.base import Family
from recserve.families.knn.dense import FEWEST_SORTED
from recserve.families.knn.fit import fit
from recserve.families.knn.graph import Finder, Frame
from recserve.families.knn.index import build_index
from recserve.families.knn.loops import mix, summed_gaps
from recserve.families.knn.model import KnnModel
from recserve.families.knn.space import Points, Space
from recserve.families.knn.targets import Amounts, Classes
from recserve.schemas.knn import KnnFit

_ENOUGH_FOR_A_TREE = 512


def warm() -> None:
    warm_encoder()
    dense, space, ks = np.arange(float(_ENOUGH_FOR_A_TREE))[:, None], Space(np.zeros(1), np.ones(1)), np.array([1])
    text = Points(dense[:1], csr_array(np.ones((1, 1), np.float32)))
    for points in (text, Points(dense.astype(np.float32)), Points(dense)):
        found = build_index(points, space, "l2").search(text, 1)
    for points in (Points(dense.astype(np.float32)), Points(dense)):
        build_index(points, space, "l2").search(Points(dense.repeat(FEWEST_SORTED // len(dense) + 1, axis=0)), 1)
        Finder(points.dense, space, "l2", Frame(space.centre, 1.0)).best(dense[:1], np.zeros((1, 1), np.int64), 1)
    Classes([0], np.zeros(1, np.int32)).predict(found, ks, "uniform")
    Amounts(np.zeros(1)).predict(found, ks, "uniform")
    summed_gaps(dense, dense, found.rows, found.distances)
    mix(dense, space.centre, space.weights, np.ones((1, 1)), np.zeros_like(dense))


FAMILY = Family("knn", KnnFit, KnnModel, fit, warm)
