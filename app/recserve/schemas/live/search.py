"""The request and the answer of the live recommender's search."""

from typing import Literal

from pydantic import Field

from recserve.schemas.base import Id
from recserve.schemas.live.recommender import RecommenderList, RecommenderPage, RecommenderPerson
from recserve.schemas.marks import AttributeName


class RecommenderSearch(RecommenderPage, RecommenderPerson):
    """A search of the catalogue."""

    query: Id = Field("", max_length=100_000, description="What was typed. If it is empty, every item matches.")
    match: Literal["any", "all"] = Field("any", description="`all` leaves out the items that lack a word.")
    facets: list[AttributeName] | None = Field(None, max_length=50, description="Attributes whose values to count.")
    facet_values: int = Field(100, ge=1, le=10_000, description="The most values to give for each facet.")


class RecommenderFound(RecommenderList):
    """One page of a search."""

    total: int = Field(description="How many items match and pass the filter. Variants count as one.")
    complete: int = Field(description="How many of those have every word. They come first.")
    facets: dict[str, dict[str, int]] = Field(description="How many of the total have each value, the commonest first.")
