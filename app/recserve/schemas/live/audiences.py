"""Requests and answers about groups of a recommender's users."""

from pydantic import Field

from recserve.schemas.base import Answer, BaseSchema, Count, Id
from recserve.schemas.live.recommender import RecommenderQuery


class RecommenderUserPaging(RecommenderQuery):
    """A request for one page of users."""

    n: Count = 100
    cursor: str | None = Field(None, description="An earlier answer's `next`.")


class RecommenderAudienceQuery(RecommenderUserPaging):
    """A request for the users who should hear of an item."""

    item: Id = Field(description="It may be new, and may still be hidden.")
    active_days: float | None = Field(
        None, gt=0, le=1e6, description="Only users with an event in so many days, counted back from the newest event."
    )


class RecommenderAudienceMember(BaseSchema):
    """One user of an audience."""

    user: str
    score: float = Field(description="How much of what they had lately resembles the item. Only the order matters.")


class RecommenderAudience(Answer):
    """One page of an item's audience, likeliest first."""

    users: list[RecommenderAudienceMember]
    next: str | None = Field(description="The `cursor` of the next page, or null after the last.")


class RecommenderSegmentUsers(Answer):
    """One page of a segment's users, in the order of their first events."""

    users: list[str] = Field(description="A page may be short, or empty, and still have a `next`.")
    next: str | None = Field(description="The `cursor` of the next page, or null after the last.")
