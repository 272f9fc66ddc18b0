"""The routes of k-means."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response

from recserve.api.dependencies import READ_KEY
from recserve.api.fits import FIT_RESPONSES, FitBody, FitterDep
from recserve.api.openapi import ALSO_CSV, ALSO_CSV_OR_ARROW, example, prefixed
from recserve.api.queries import Query, QueryOf
from recserve.api.response.tabular import Columns, aligned, beside
from recserve.api.route import Route
from recserve.data.table.base import Table
from recserve.families.kmeans.family import FAMILY
from recserve.families.kmeans.model import KMeansModel
from recserve.schemas.base import Request, RowsRequest
from recserve.schemas.kmeans import (
    KMeansAssignments,
    KMeansAssignmentsRequest,
    KMeansCentroids,
    KMeansClusters,
    KMeansFit,
)
from recserve.service.intake import Submission

TAG = {"name": "k-means", "description": "Group rows or texts into clusters, and say what sets each apart."}
router = APIRouter(
    prefix="/v1/kmeans/{name}", tags=[TAG["name"]], route_class=Route, generate_unique_id_function=prefixed("kmeans_")
)

KMeans = Annotated[Query[KMeansModel], Depends(QueryOf(FAMILY.name))]

_SHOPPERS = [
    ("ann", 2, 15),
    ("bob", 3, 18),
    ("cho", 1, 12),
    ("dev", 24, 20),
    ("eva", 27, 16),
    ("fay", 22, 22),
    ("gus", 4, 140),
    ("hal", 5, 155),
    ("ida", 3, 150),
]
_ROWS = [{"id": name, "visits": visits, "spend": spend} for name, visits, spend in _SHOPPERS]

_CLUSTERS = aligned(cluster="clusters", distance="distances")


def _centroid_lines(answer: dict[str, Any]) -> Columns:
    labels = [description["label"] for description in answer["descriptions"]]
    own: Columns = {"cluster": range(len(labels)), "size": answer["sizes"], "label": labels}
    return own | beside(dict(zip(answer["features"], answer["centroids"].T, strict=True)), own)


@router.put("", responses=FIT_RESPONSES, openapi_extra=example(name="shoppers", data=_ROWS))
async def fit(fitter: FitterDep, body: Annotated[Submission, Depends(FitBody(KMeansFit))]) -> Response:
    """Cluster the rows of a table. Without `k`, the number of clusters is chosen too."""
    return await fitter.run(FAMILY.name, body)


@router.post(
    "/cluster",
    dependencies=[READ_KEY],
    response_model=KMeansClusters,
    responses=ALSO_CSV_OR_ARROW,
    openapi_extra=example(data=[{"visits": 25, "spend": 19}, {"visits": 2, "spend": 160}]),
)
async def cluster(kmeans: KMeans, request: RowsRequest) -> Response:
    """The nearest cluster of each row."""

    def nearest(table: Table) -> dict[str, Any]:
        clusters, distances = kmeans.model.cluster(table)
        return {"clusters": clusters, "distances": distances}

    return await kmeans.answer(request, nearest, layout=_CLUSTERS)


@router.get("/centroids", response_model=KMeansCentroids, responses=ALSO_CSV)
async def centroids(kmeans: KMeans, request: Request) -> Response:
    """The centre, size and description of each cluster."""
    times = [column.name for column in kmeans.model.encoder.columns if column.kind == "time"]
    return await kmeans.answer(request, lambda: vars(kmeans.model.profile) | {"times": times}, layout=_centroid_lines)


@router.get("/assignments", response_model=KMeansAssignments, responses=ALSO_CSV)
async def assignments(kmeans: KMeans, request: KMeansAssignmentsRequest) -> Response:
    """The cluster of each training row."""
    return await kmeans.answer(
        request,
        lambda: kmeans.model.assignments(request.offset, request.limit, request.cluster),
        layout=aligned(id="ids", cluster="clusters"),
        size=min(request.limit, len(kmeans.model.ids)),
    )
