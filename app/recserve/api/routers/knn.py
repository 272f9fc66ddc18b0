"""k-nearest neighbours: predict, find neighbours, evaluate."""

from typing import Any

import numpy as np
import polars as pl

from recserve.api.auth import Access
from recserve.api.family import FamilyRoutes
from recserve.api.response.tabular import ROW, Columns, aligned, listed
from recserve.data.table.base import Table
from recserve.families.knn.family import FAMILY
from recserve.families.knn.model import KnnModel
from recserve.schemas.knn import KnnEvaluate, KnnEvaluation, KnnNeighbors, KnnPredictions, KnnQuery

routes = FamilyRoutes("kNN", "Classify, regress or search by the nearest rows of a table.", FAMILY, "flowers")

_FLOWERS = [
    {"id": "a", "petal_cm": 1.2, "stem_cm": 9, "colour": "white", "label": "daisy"},
    {"id": "b", "petal_cm": 1.0, "stem_cm": 11, "colour": "white", "label": "daisy"},
    {"id": "c", "petal_cm": 1.4, "stem_cm": 8, "colour": "pink", "label": "daisy"},
    {"id": "d", "petal_cm": 5.5, "stem_cm": 42, "colour": "red", "label": "tulip"},
    {"id": "e", "petal_cm": 6.1, "stem_cm": 38, "colour": "pink", "label": "tulip"},
    {"id": "f", "petal_cm": 5.0, "stem_cm": 45, "colour": "red", "label": "tulip"},
]
_NEW = [{"petal_cm": 1.1, "stem_cm": 10, "colour": "white"}, {"petal_cm": 5.8, "stem_cm": 40, "colour": "red"}]

routes.fit("Fit on a table. With labels, whatever is left out is chosen by validation.", {"data": _FLOWERS})


def _neighbor_lines(answer: dict[str, Any]) -> Columns:
    (rows, k), ids = answer["distances"].shape, pl.Series(answer["neighbors"]).explode()
    places = np.indices((rows, k)).reshape(2, -1)
    return {ROW: places[0], "rank": places[1] + 1, "neighbor": ids.to_list(), "distance": answer["distances"].ravel()}


def _result_lines(answer: dict[str, Any]) -> Columns:
    return listed("results", *answer["results"][0])(answer)


@routes.query(
    "POST",
    "/predict",
    KnnQuery,
    KnnPredictions,
    example={"data": _NEW},
    access=Access.READ,
    layout=aligned(prediction="predictions", confidence="confidences"),
    size=lambda model, request: 1,
)
def predict(model: KnnModel, request: KnnQuery, table: Table) -> dict[str, Any]:
    """The label or number of each row, by its neighbours' vote. A tie goes to the label with the nearest neighbour."""
    return model.predict(table, request.k)


@routes.query(
    "POST",
    "/neighbors",
    KnnQuery,
    KnnNeighbors,
    example={"data": _NEW, "k": 2},
    access=Access.READ,
    layout=_neighbor_lines,
    size=lambda model, request: model.reach(request.k),
)
def neighbors(model: KnnModel, request: KnnQuery, table: Table) -> dict[str, Any]:
    """The nearest training rows of each row, exact unless the fit asked otherwise. Ties come in training order."""
    return model.neighbors(table, request.k)


@routes.query(
    "POST",
    "/evaluate",
    KnnEvaluate,
    KnnEvaluation,
    example={"data": _NEW, "labels": ["daisy", "tulip"], "k": [1, 3, 5], "metric": ["l1", "l2"]},
    layout=_result_lines,
)
def evaluate(model: KnnModel, request: KnnEvaluate, table: Table) -> dict[str, Any]:
    """Score labelled rows for each `k` and `metric`, with the model's own scaling and voting."""
    return model.evaluate(table, request)
