"""The routes of k-nearest neighbours."""

from typing import Annotated, Any

import numpy as np
import polars as pl
from fastapi import APIRouter, Depends, Response

from recserve.api.dependencies import READ_KEY
from recserve.api.fits import FIT_RESPONSES, FitBody, FitterDep
from recserve.api.openapi import ALSO_CSV, ALSO_CSV_OR_ARROW, example, prefixed
from recserve.api.queries import Query, QueryOf
from recserve.api.response.tabular import ROW, Columns, aligned, listed
from recserve.api.route import Route
from recserve.data.cells.values import spell
from recserve.families.knn.family import FAMILY
from recserve.families.knn.model import KnnModel
from recserve.families.knn.targets import ClassTarget
from recserve.schemas.knn import KnnEvaluate, KnnEvaluation, KnnFit, KnnNeighbors, KnnPredict, KnnPredictions, KnnQuery
from recserve.service.intake import Submission

TAG = {"name": "kNN", "description": "Classify, regress or search by the nearest rows of a table."}
router = APIRouter(
    prefix="/v1/knn/{name}", tags=[TAG["name"]], route_class=Route, generate_unique_id_function=prefixed("knn_")
)

Knn = Annotated[Query[KnnModel], Depends(QueryOf(FAMILY.name))]

_FLOWERS = [
    {"id": "a", "petal_cm": 1.2, "stem_cm": 9, "colour": "white", "label": "daisy"},
    {"id": "b", "petal_cm": 1.0, "stem_cm": 11, "colour": "white", "label": "daisy"},
    {"id": "c", "petal_cm": 1.4, "stem_cm": 8, "colour": "pink", "label": "daisy"},
    {"id": "d", "petal_cm": 5.5, "stem_cm": 42, "colour": "red", "label": "tulip"},
    {"id": "e", "petal_cm": 6.1, "stem_cm": 38, "colour": "pink", "label": "tulip"},
    {"id": "f", "petal_cm": 5.0, "stem_cm": 45, "colour": "red", "label": "tulip"},
]
_NEW = [{"petal_cm": 1.1, "stem_cm": 10, "colour": "white"}, {"petal_cm": 5.8, "stem_cm": 40, "colour": "red"}]


def _prediction_lines(answer: dict[str, Any]) -> Columns:
    columns = aligned(prediction="predictions", confidence="confidences", low="low", high="high")(answer)
    for at, label in enumerate(answer.get("classes", ())):
        columns[f"probability_{spell(label)}"] = answer["probabilities"][:, at]
    return columns


def _neighbor_lines(answer: dict[str, Any]) -> Columns:
    (rows, k), ids = answer["distances"].shape, pl.Series(answer["neighbors"]).explode()
    places = np.indices((rows, k)).reshape(2, -1)
    columns: Columns = {ROW: places[0], "rank": places[1] + 1, "neighbor": ids.to_list()}
    columns["distance"] = answer["distances"].ravel()
    if "labels" in answer:
        columns["label"] = np.array(answer["labels"], object).ravel().tolist()
    return columns


def _result_lines(answer: dict[str, Any]) -> Columns:
    columns = listed("results", *(name for name in answer["results"][0] if name != "per_class"))(answer)
    for at, each in enumerate(answer["results"][0].get("per_class", ())):
        columns[f"recall_{spell(each['label'])}"] = [result["per_class"][at]["recall"] for result in answer["results"]]
    return columns


@router.put("", responses=FIT_RESPONSES, openapi_extra=example(name="flowers", data=_FLOWERS))
async def fit(fitter: FitterDep, body: Annotated[Submission, Depends(FitBody(KnnFit))]) -> Response:
    """Fit on a table. With labels, whatever is left out is chosen by validation."""
    return await fitter.run(FAMILY.name, body)


@router.post(
    "/predict",
    dependencies=[READ_KEY],
    response_model=KnnPredictions,
    responses=ALSO_CSV_OR_ARROW,
    openapi_extra=example(data=_NEW),
)
async def predict(knn: Knn, request: KnnPredict) -> Response:
    """The label or number of each row, by its neighbours' vote. A tie goes to the label with the nearest neighbour."""
    target = knn.model.target
    size = len(target.labels) if request.probabilities and isinstance(target, ClassTarget) else 1
    return await knn.answer(
        request,
        lambda table: knn.model.predict(table, request.k, request.probabilities),
        layout=_prediction_lines,
        size=size,
    )


@router.post(
    "/neighbors",
    dependencies=[READ_KEY],
    response_model=KnnNeighbors,
    responses=ALSO_CSV_OR_ARROW,
    openapi_extra=example(data=_NEW, k=2),
)
async def neighbors(knn: Knn, request: KnnQuery) -> Response:
    """The nearest training rows of each row, exact unless the fit asked otherwise. Ties come in training order."""
    k = knn.model.reach(request.k)
    return await knn.answer(request, lambda table: knn.model.neighbors(table, k), layout=_neighbor_lines, size=k)


@router.post(
    "/evaluate",
    response_model=KnnEvaluation,
    responses=ALSO_CSV,
    openapi_extra=example(data=_NEW, labels=["daisy", "tulip"], k=[1, 3, 5], metric=["l1", "l2"]),
)
async def evaluate(knn: Knn, request: KnnEvaluate) -> Response:
    """Score labelled rows for each `k` and `metric`, with the model's own scaling and voting."""
    return await knn.answer(request, lambda table: knn.model.evaluate(table, request), layout=_result_lines)
