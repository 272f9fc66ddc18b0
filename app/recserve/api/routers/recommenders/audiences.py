"""The routes about groups of users."""

from fastapi import Response

from recserve.api.openapi import ALSO_CSV, example
from recserve.api.response.tabular import aligned, listed
from recserve.api.routers.recommenders.dependencies import ModelQuery, new_router
from recserve.schemas.live import recommender as asks
from recserve.schemas.live.audiences import (
    RecommenderAudience,
    RecommenderAudienceQuery,
    RecommenderSegmentUsers,
    RecommenderUserPaging,
)
from recserve.service.live import lists
from recserve.service.live.queries import audiences

router = new_router()


@router.get("/segments", response_model=asks.RecommenderSegments, responses=ALSO_CSV)
async def segments(query: ModelQuery, request: asks.RecommenderQuery) -> Response:
    """Groups of users with like tastes, named by the words of their items."""
    layout = listed("segments", *asks.RecommenderSegment.model_fields)
    return await query.answer(request, lambda: lists.segments(query.model), layout=layout)


@router.get(
    "/segments/{id}/users", response_model=RecommenderSegmentUsers, responses=ALSO_CSV, openapi_extra=example(id=0)
)
async def segment_users(query: ModelQuery, id: int, request: RecommenderUserPaging) -> Response:
    """The users whose events place them in a segment now."""
    return await query.answer(
        request, lambda: audiences.segment_users(query.model, id, request), layout=aligned(user="users")
    )


@router.api_route(
    "/audience",
    methods=["GET", "POST"],
    response_model=RecommenderAudience,
    responses=ALSO_CSV,
    openapi_extra=example(item="pesto", n=3),
)
async def audience(query: ModelQuery, request: RecommenderAudienceQuery) -> Response:
    """Who should hear of an item: the users likeliest to want it, without those who have it or dislike it."""
    layout = listed("users", "user", "score")
    return await query.answer(request, lambda: audiences.audience(query.model, request), layout=layout)
