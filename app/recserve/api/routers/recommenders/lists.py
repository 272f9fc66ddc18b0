"""The routes that answer with lists, and those that explain them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from fastapi import Response

from recserve.api.auth.callers import Access
from recserve.api.dependencies import LIST_KEY, READ_KEY, ServiceDep
from recserve.api.openapi import ALSO_CSV, example
from recserve.api.queries import Query
from recserve.api.response.tabular import aligned
from recserve.api.routers.recommenders import examples, layouts
from recserve.api.routers.recommenders.dependencies import ModelQuery, new_router
from recserve.errors import Forbidden
from recserve.schemas.live import recommender as asks
from recserve.schemas.live.rows import RecommenderRows, RecommenderRowsAnswer
from recserve.service.live import lists
from recserve.service.live.placements.serving import every_request, place
from recserve.service.live.queries import rows
from recserve.service.live.snapshot import Snapshot

router = new_router()


def list_size(snapshot: Snapshot, request: asks.RecommenderOptions) -> int:
    """The number of values in one list."""
    names = request.attributes or ()
    each = (1 + (len(snapshot.catalogue.names) if "*" in names else len(set(names)))) * (10 if request.explain else 1)
    return min(request.n, len(snapshot.catalogue)) * each


async def answer_list(
    query: Query[Snapshot], request: asks.RecommenderOptions, make: Callable[[Snapshot, Any], Mapping[str, Any]]
) -> Response:
    snapshot, request, labels = place(query.model, request, getattr(request, "user", None))
    size = list_size(snapshot, request)
    return await query.answer(
        request, lambda: {**make(snapshot, request), **labels}, layout=layouts.one_list, size=size
    )


LIST_ROUTE: dict[str, Any] = {"methods": ["GET", "POST"], "response_model": asks.RecommenderList, "responses": ALSO_CSV}


@router.api_route("/recommend", dependencies=[LIST_KEY], openapi_extra=example(**examples.HOME), **LIST_ROUTE)
async def recommend(query: ModelQuery, request: asks.RecommenderRecommend) -> Response:
    """The best items for a user, for a visit, or for both together."""
    return await answer_list(query, request, lists.recommend)


@router.post(
    "/recommend/batch",
    dependencies=[READ_KEY],
    response_model=asks.RecommenderLists,
    responses=ALSO_CSV,
    openapi_extra=example(users=["ann", "bob"], n=2),
)
async def recommend_batch(
    query: ModelQuery, service: ServiceDep, name: str, request: asks.RecommenderBatch
) -> Response:
    """The best items for each of many users.

    Without `users`, everyone's are streamed, which takes an API key. So does `"seen": "only"`, which lists histories.
    """
    placed = [each.request for each in every_request(query.model, request)]
    if any(each.seen == "only" for each in placed) and Access.ADMIN not in query.context.caller.levels:
        raise Forbidden('`"seen": "only"` lists what each user has had, so for many users at once it needs an API key.')
    return await query.answer(
        request,
        lambda: lists.recommend_batch(query.model, request, partial(service.recommenders.latest, name)),
        layout=layouts.many_lists(query.model, placed),
        size=len(request.users or ()) * max(list_size(query.model, each) for each in placed),
    )


@router.api_route("/similar", dependencies=[LIST_KEY], openapi_extra=example(item="penne"), **LIST_ROUTE)
async def similar(query: ModelQuery, request: asks.RecommenderSimilar) -> Response:
    """Alternatives to an item."""
    return await answer_list(query, request, lists.similar)


@router.api_route("/together", dependencies=[LIST_KEY], openapi_extra=example(**examples.CART), **LIST_ROUTE)
async def together(query: ModelQuery, request: asks.RecommenderTogether) -> Response:
    """What completes a basket."""
    return await answer_list(query, request, lists.together)


@router.api_route("/popular", dependencies=[LIST_KEY], openapi_extra=example(days=7), **LIST_ROUTE)
async def popular(query: ModelQuery, request: asks.RecommenderPopular) -> Response:
    """What is popular, overall or in the last days."""
    return await answer_list(query, request, lists.popular)


@router.post(
    "/page",
    dependencies=[LIST_KEY],
    response_model=RecommenderRowsAnswer,
    responses=ALSO_CSV,
    openapi_extra=example(**examples.PAGE),
)
async def page(query: ModelQuery, request: RecommenderRows) -> Response:
    """Several lists in one call, with no item in two of them.

    An earlier row has the first choice, except of the items that a later row pins.
    """
    placed = rows.placed_rows(query.model, request)
    size = sum(list_size(row.snapshot, row.request) for row in placed)
    return await query.answer(request, lambda: rows.page(placed), layout=layouts.page, size=size)


@router.post(
    "/predict",
    dependencies=[READ_KEY],
    response_model=asks.RecommenderRatings,
    responses=ALSO_CSV,
    openapi_extra=example(user="ann", items=["pesto", "coffee"]),
)
async def predict(query: ModelQuery, request: asks.RecommenderPredict) -> Response:
    """Predict the ratings that a user would give, where events carry ratings."""
    layout = aligned(item="items", rating="ratings", known="known")
    return await query.answer(request, lambda: lists.predict(query.model, request), layout=layout)


@router.post(
    "/why", dependencies=[READ_KEY], response_model=asks.RecommenderAccount, openapi_extra=example(**examples.WHY)
)
async def why(query: ModelQuery, request: asks.RecommenderWhy) -> Response:
    """Where an item stands in a user's list and why, and which rule moved it or keeps it out."""
    snapshot, request, _ = place(query.model, request, request.user)
    return await query.answer(request, lambda: lists.why(snapshot, request))
