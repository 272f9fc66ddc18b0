"""A page of several lists: its request and its answer."""

from typing import Annotated, Literal

from pydantic import Field

from recserve.schemas.base import Answer
from recserve.schemas.live import recommender as lists
from recserve.schemas.live.search import RecommenderSearch


class RecommendRow(lists.RecommenderRecommend):
    """A row of `/recommend`."""

    list: Literal["recommend"]


class SimilarRow(lists.RecommenderSimilar):
    """A row of `/similar`."""

    list: Literal["similar"]


class TogetherRow(lists.RecommenderTogether):
    """A row of `/together`."""

    list: Literal["together"]


class PopularRow(lists.RecommenderPopular):
    """A row of `/popular`."""

    list: Literal["popular"]


class SearchRow(RecommenderSearch):
    """A row of `/search`."""

    list: Literal["search"]


Row = RecommendRow | SimilarRow | TogetherRow | PopularRow | SearchRow


class RecommenderRows(lists.RecommenderQuery, lists.RecommenderPerson):
    """A request for several lists that share no item. Its `user` and `history` go to each row that has none."""

    rows: list[Annotated[Row, Field(discriminator="list")]] = Field(
        min_length=1, max_length=50, description="Each names its `list`, beside the fields of that route."
    )


class RecommenderRow(lists.RecommenderListing):
    """One list of a page."""

    next: str | None = Field(description="The `cursor` of this row's next items, or null after the last.")
    version: int | None = Field(None, description="The version that made it, if the user's variant names one.")
    total: int | None = Field(None, description="Of a search: how many items match, less those of other rows.")
    complete: int | None = Field(None, description="Of a search: how many of those have every word.")
    facets: dict[str, dict[str, int]] | None = Field(None, description="Of a search: the total's counts by value.")


class RecommenderRowsAnswer(Answer):
    """The lists of a page, in the order asked."""

    rows: list[RecommenderRow]
