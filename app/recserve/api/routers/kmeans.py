"""The routes of k-means."""

from typing import Any

from recserve.api.auth import Access
from recserve.api.family import FamilyRoutes
from recserve.api.response.tabular import Columns, aligned, beside
from recserve.data.table.base import Table
from recserve.families.kmeans.family import FAMILY
from recserve.families.kmeans.model import KMeansModel
from recserve.schemas.base import PageRequest, Request, RowsRequest
from recserve.schemas.kmeans import KMeansAssignments, KMeansCentroids, KMeansClusters

routes = FamilyRoutes("k-means", "Group rows or texts into clusters, and say what sets each apart.", FAMILY, "shoppers")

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

routes.fit(
    "Cluster the rows of a table. Without `k`, the number of clusters is chosen too.",
    {"data": [{"id": name, "visits": visits, "spend": spend} for name, visits, spend in _SHOPPERS]},
)


@routes.query(
    "POST",
    "/cluster",
    RowsRequest,
    KMeansClusters,
    example={"data": [{"visits": 25, "spend": 19}, {"visits": 2, "spend": 160}]},
    access=Access.READ,
    layout=aligned(cluster="clusters", distance="distances"),
)
def cluster(model: KMeansModel, request: RowsRequest, table: Table) -> dict[str, Any]:
    """The nearest cluster of each row."""
    clusters, distances = model.cluster(table)
    return {"clusters": clusters, "distances": distances}


def _a_line_each(answer: dict[str, Any]) -> Columns:
    labels = [description["label"] for description in answer["descriptions"]]
    own: Columns = {"cluster": range(len(labels)), "size": answer["sizes"], "label": labels}
    return own | beside(dict(zip(answer["features"], answer["centroids"].T, strict=True)), own)


@routes.query(
    "GET",
    "/centroids",
    Request,
    KMeansCentroids,
    layout=_a_line_each,
)
def centroids(model: KMeansModel, request: Request) -> dict[str, Any]:
    """The centre, size and description of each cluster."""
    return vars(model.profile)


@routes.query(
    "GET",
    "/assignments",
    PageRequest,
    KMeansAssignments,
    layout=aligned(id="ids", cluster="clusters"),
    size=lambda model, request: min(request.limit, len(model.ids)),
)
def assignments(model: KMeansModel, request: PageRequest) -> dict[str, Any]:
    """The cluster of each training row."""
    return model.assignments(request.offset, request.limit)
