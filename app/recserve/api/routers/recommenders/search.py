"""The route of the search box."""

from fastapi import Response

from recserve.api.dependencies import LIST_KEY
from recserve.api.openapi import ALSO_CSV, example
from recserve.api.routers.recommenders.dependencies import ModelQuery, new_router, wait_for_search_index
from recserve.api.routers.recommenders.lists import answer_list
from recserve.schemas.live.search import RecommenderFound, RecommenderSearch
from recserve.service.live.lists import searching

router = new_router()


@router.api_route(
    "/search",
    methods=["GET", "POST"],
    dependencies=[LIST_KEY],
    response_model=RecommenderFound,
    responses=ALSO_CSV,
    openapi_extra=example(query="spagetti", user="ann", facets=["aisle"], attributes=["title"]),
)
async def search(query: ModelQuery, request: RecommenderSearch) -> Response:
    """The items that match what was typed, or with no `query` and a `filter`, a category page.

    It forgives slips, accents and joined or split words, completes the last word, and finds an item by its id.
    """
    if request.query:
        await wait_for_search_index(query)
    return await answer_list(query, request, searching.search)
