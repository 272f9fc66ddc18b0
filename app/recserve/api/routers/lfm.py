"""The routes of latent-factor models."""

from typing import Any

from recserve.api.auth import Access
from recserve.api.family import FamilyRoutes
from recserve.api.response.tabular import ROW, Columns, aligned, ranked
from recserve.data.table.base import Table
from recserve.families.lfm import queries
from recserve.families.lfm import recommend as lists
from recserve.families.lfm.family import FAMILY
from recserve.families.lfm.model import LfmModel
from recserve.schemas import lfm as schemas

Answer = dict[str, Any]

routes = FamilyRoutes("LFM", "Recommend items and predict ratings from latent factors.", FAMILY, "films")

_RATINGS = {
    "ann": {"Alien": 5, "Blade Runner": 5, "Amelie": 2},
    "bo": {"Alien": 4, "Blade Runner": 5, "Dune": 5, "Notting Hill": 1},
    "cy": {"Alien": 5, "Dune": 4},
    "dee": {"Amelie": 5, "Notting Hill": 4, "Alien": 1},
    "eli": {"Amelie": 4, "Notting Hill": 5, "Roman Holiday": 5},
    "flo": {"Amelie": 5, "Roman Holiday": 4, "Dune": 2},
}

routes.fit(
    "Fit a model to ratings, purchases or clicks. Parameters left out are chosen on held-out pairs.",
    {
        "data": [
            {"user": user, "item": item, "rating": rating}
            for user, ratings in _RATINGS.items()
            for item, rating in ratings.items()
        ]
    },
)


def _one_list(*fields: str) -> Any:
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


@routes.query(
    "POST",
    "/predict",
    schemas.LfmPredict,
    schemas.LfmRatings,
    example={"data": [{"user": "ann", "item": "Dune"}, {"user": "zed", "item": "Dune"}]},
    access=Access.READ,
    layout=aligned(rating="ratings", known="known", low="low", high="high"),
)
def predict(model: LfmModel, request: schemas.LfmPredict, table: Table) -> Answer:
    """Predict the rating of each pair of user and item."""
    return queries.predict(model, request, table)


@routes.query(
    "GET POST",
    "/recommend",
    schemas.LfmRecommend,
    schemas.LfmRecommendations,
    example={"user": "ann", "n": 3},
    access=Access.READ,
    layout=_one_list("item", "score", "rating"),
)
def recommend(model: LfmModel, request: schemas.LfmRecommend) -> Answer:
    """The best items for a fitted user, for a new user's history, or for both together."""
    return lists.recommend(model, request)


@routes.query(
    "POST",
    "/recommend/batch",
    schemas.LfmRecommendBatch,
    schemas.LfmBatch,
    example={"users": ["ann", "dee"], "n": 2},
    access=Access.READ,
    layout=_many_lists,
    size=lambda model, request: len(request.users or ()) * min(request.n, len(model.items)),
)
def recommend_batch(model: LfmModel, request: schemas.LfmRecommendBatch) -> Answer:
    """The best items for each of many users. Without `users`, everyone's are streamed, which takes an API key."""
    return lists.recommend_batch(model, request)


@routes.query(
    "GET POST",
    "/similar",
    schemas.LfmSimilar,
    schemas.LfmSimilarItems,
    example={"item": "Alien", "n": 3},
    access=Access.READ,
    layout=_one_list("item", "score"),
)
def similar(model: LfmModel, request: schemas.LfmSimilar) -> Answer:
    """The items most like this one, by who has them."""
    return queries.similar(model, request)


@routes.query(
    "GET",
    "/factors",
    schemas.LfmFactorsPage,
    schemas.LfmFactors,
    example={"side": "items", "limit": 3},
    layout=_vectors,
    size=queries.factors_size,
)
def factors(model: LfmModel, request: schemas.LfmFactorsPage) -> Answer:
    """A page of the users' or the items' vectors."""
    return queries.factors(model, request)


@routes.query(
    "GET",
    "/matrix",
    schemas.LfmMatrixRequest,
    schemas.LfmMatrix,
    layout=_grid,
    size=lambda model, request: len(model.users) * len(model.items),
)
def matrix(model: LfmModel, request: schemas.LfmMatrixRequest) -> Answer:
    """Every prediction of a small model."""
    return queries.matrix(model)
