"""The routes about groups of users."""

from fastapi import Response

from recserve.api.openapi import ALSO_CSV
from recserve.api.response.tabular import listed
from recserve.api.routers.recommenders.dependencies import ModelQuery, new_router
from recserve.schemas import recommender as asks
from recserve.service.live import lists

router = new_router()


@router.get("/segments", response_model=asks.RecommenderSegments, responses=ALSO_CSV)
async def segments(query: ModelQuery, request: asks.RecommenderQuery) -> Response:
    """Groups of users with like tastes, named by the words of their items."""
    layout = listed("segments", *asks.RecommenderSegment.model_fields)
    return await query.answer(request, lambda: lists.segments(query.model), layout=layout)
