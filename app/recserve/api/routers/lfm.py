"""The routes of latent-factor models."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response

from recserve.api.dependencies import READ_KEY
from recserve.api.fits import FIT_RESPONSES, FitBody, FitterDep
from recserve.api.openapi import ALSO_CSV, ALSO_CSV_OR_ARROW, example, prefixed
from recserve.api.queries import Query, QueryOf
from recserve.api.response.tabular import ROW, Columns, Layout, aligned, ranked
from recserve.api.route import Route
from recserve.families.lfm import queries
from recserve.families.lfm import recommend as lists
from recserve.families.lfm.family import FAMILY
from recserve.families.lfm.model import LfmModel
from recserve.schemas import lfm as schemas
from recserve.service.intake import Submission

TAG = {"name": "LFM", "description": "Recommend items and predict ratings from latent factors."}
router = APIRouter(
    prefix="/v1/lfm/{name}", tags=[TAG["name"]], route_class=Route, generate_unique_id_function=prefixed("lfm_")
)

Lfm = Annotated[Query[LfmModel], Depends(QueryOf(FAMILY.name))]
Answer = dict[str, Any]

_RATINGS = {
    "ann": {"Alien": 5, "Blade Runner": 5, "Amelie": 2},
    "bo": {"Alien": 4, "Blade Runner": 5, "Dune": 5, "Notting Hill": 1},
    "cy": {"Alien": 5, "Dune": 4},
    "dee": {"Amelie": 5, "Notting Hill": 4, "Alien": 1},
    "eli": {"Amelie": 4, "Notting Hill": 5, "Roman Holiday": 5},
    "flo": {"Amelie": 5, "Roman Holiday": 4, "Dune": 2},
}
_ROWS = [
    {"user": user, "item": item, "rating": rating}
    for user, ratings in _RATINGS.items()
    for item, rating in ratings.items()
]


def _one_list(*fields: str) -> Layout:
    return lambda answer: {name: cells for name, cells in ranked([answer["items"]], *fields).items() if name != ROW}


def _many_lists(answer: Answer) -> Columns:
    results = answer["results"]
    columns = ranked([result["items"] for result in results], "item", "score", "rating")
    rows = columns.pop(ROW)
    users, sources = ([results[row][name] for row in rows] for name in ("user", "source"))
    return {"user": users} | columns | {"source": sources}


def _vectors(answer: Answer) -> Columns:
    factors = {f"factor_{at}": column for at, column in enumerate(answer["factors"].T)}
    return aligned(id="ids", bias="biases")(answer) | factors


def _grid(answer: Answer) -> Columns:
    users, items = answer["users"], answer["items"]
    by_user = [user for user in users for _ in items]
    return {"user": by_user, "item": items * len(users), "rating": answer["ratings"].ravel()}


_PREDICTIONS = aligned(rating="ratings", known="known", low="low", high="high")
_RECOMMENDATIONS, _SIMILAR = _one_list("item", "score", "rating"), _one_list("item", "score")


@router.put("", responses=FIT_RESPONSES, openapi_extra=example(name="films", data=_ROWS))
async def fit(fitter: FitterDep, body: Annotated[Submission, Depends(FitBody(schemas.LfmFit))]) -> Response:
    """Fit a model to ratings, purchases or clicks. Parameters left out are chosen on held-out pairs."""
    return await fitter.run(FAMILY.name, body)


@router.post(
    "/predict",
    dependencies=[READ_KEY],
    response_model=schemas.LfmRatings,
    responses=ALSO_CSV_OR_ARROW,
    openapi_extra=example(data=[{"user": "ann", "item": "Dune"}, {"user": "zed", "item": "Dune"}]),
)
async def predict(lfm: Lfm, request: schemas.LfmPredict) -> Response:
    """Predict the rating of each pair of user and item."""
    return await lfm.answer(request, lambda table: queries.predict(lfm.model, request, table), layout=_PREDICTIONS)


@router.api_route(
    "/recommend",
    methods=["GET", "POST"],
    dependencies=[READ_KEY],
    response_model=schemas.LfmRecommendations,
    responses=ALSO_CSV,
    openapi_extra=example(user="ann", n=3),
)
async def recommend(lfm: Lfm, request: schemas.LfmRecommend) -> Response:
    """The best items for a fitted user, for a new user's history, or for both together."""
    return await lfm.answer(request, lambda: lists.recommend(lfm.model, request), layout=_RECOMMENDATIONS)


@router.post(
    "/recommend/batch",
    dependencies=[READ_KEY],
    response_model=schemas.LfmBatch,
    responses=ALSO_CSV,
    openapi_extra=example(users=["ann", "dee"], n=2),
)
async def recommend_batch(lfm: Lfm, request: schemas.LfmRecommendBatch) -> Response:
    """The best items for each of many users. Without `users`, everyone's are streamed, which takes an API key."""
    size = len(request.users or ()) * min(request.n, len(lfm.model.items))
    return await lfm.answer(request, lambda: lists.recommend_batch(lfm.model, request), layout=_many_lists, size=size)


@router.api_route(
    "/similar",
    methods=["GET", "POST"],
    dependencies=[READ_KEY],
    response_model=schemas.LfmSimilarItems,
    responses=ALSO_CSV,
    openapi_extra=example(item="Alien", n=3),
)
async def similar(lfm: Lfm, request: schemas.LfmSimilar) -> Response:
    """The items most like this one, by who has them."""
    return await lfm.answer(request, lambda: queries.similar(lfm.model, request), layout=_SIMILAR)


@router.get(
    "/factors", response_model=schemas.LfmFactors, responses=ALSO_CSV, openapi_extra=example(side="items", limit=3)
)
async def factors(lfm: Lfm, request: schemas.LfmFactorsPage) -> Response:
    """A page of the users' or the items' vectors."""
    size = await lfm.context.compute(queries.factors_size, lfm.model, request)
    return await lfm.answer(request, lambda: queries.factors(lfm.model, request), layout=_vectors, size=size)


@router.get("/matrix", response_model=schemas.LfmMatrix, responses=ALSO_CSV)
async def matrix(lfm: Lfm, request: schemas.LfmMatrixRequest) -> Response:
    """Every prediction of a small model."""
    size = len(lfm.model.users) * len(lfm.model.items)
    return await lfm.answer(request, lambda: queries.matrix(lfm.model), layout=_grid, size=size)
