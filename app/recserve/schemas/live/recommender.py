"""The live recommender's lists: requests and answers. Its events, items and settings are in `recommender_data`."""

from datetime import UTC, date, datetime, time
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from recserve.schemas.base import Answer, BaseSchema, Count, Id, Request
from recserve.schemas.live.reasons import RecommenderPrintedReason
from recserve.schemas.marks import AttributeName, Mark, UserId

Amount = Annotated[float, Field(ge=-1e38, le=1e38)]
Filter = Annotated[
    dict[str, Any],
    Mark.FILTER,
    Field(
        description='Conditions that must all hold, such as `{"genres": "Comedy", "year": {"gte": 1990}}`. '
        'The operators are `gt`, `gte`, `lt`, `lte`, `in` and `not`; `{"$any": [filter]}` is "or".'
    ),
]
Objection = Literal[
    "deleted", "hidden", "catalogue_only", "disliked", "seen", "unseen", "exclude", "only", "filter", "group", "max_per"
]
Seen = Literal["exclude", "include", "only"]
Source = Literal["user", "history", "item", "basket", "search", "popular"]


def _keep_days(value: object) -> object:
    """Pydantic would read a date as its midnight, and a midnight as its date."""
    return date.fromisoformat(value) if isinstance(value, str) and len(value) == 10 and value[4] == "-" else value


Moment = Annotated[datetime | date, BeforeValidator(_keep_days, json_schema_input_type=datetime | date | float)]


def _seconds(moment: datetime | date) -> float:
    moment = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


class RecommenderDated(Request):
    """When a rule holds, by the server's clock. Each end is a date, an ISO time or Unix seconds; UTC unless it says."""

    model_config = ConfigDict(serialize_by_alias=True)

    from_: Moment | None = Field(None, alias="from", description="When the rule starts.")
    until: Moment | None = Field(None, description="When it ends. A date includes that whole day.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.from_ is not None and not self.holds(_seconds(self.from_)):
            raise ValueError("`until` must be later than `from`")
        return self

    def holds(self, now: float) -> bool:
        if self.from_ is not None and now < _seconds(self.from_):
            return False
        return self.until is None or now < _seconds(self.until) + (0 if isinstance(self.until, datetime) else 86_400)


class RecommenderPin(RecommenderDated):
    """An item at a fixed place."""

    item: Id = Field(description="Ignored if it is unknown, or if the list may not have it.")
    position: int = Field(ge=1, le=2**31, description="From 1, counted across pages.")


class RecommenderPromotion(RecommenderDated):
    """Places that are kept for the items that match a filter."""

    filter: Filter
    slots: int = Field(ge=1, le=2**31, description="At least so many of every `n` items match, spread through them.")


class RecommenderBoost(Request):
    """A factor for the items that match a filter."""

    filter: Filter
    factor: float = Field(gt=0, le=1e12, description="Above 1 raises these items, and below 1 lowers them.")


class RecommenderVisit(Request):
    """An event that has not been sent."""

    item: Id
    event: Id | None = Field(None, description="The kind of event, such as view.")
    rating: Amount | None = None
    weight: Amount | None = None


class RecommenderQuery(Request):
    """A read that can insist on seeing an earlier write."""

    revision: int | None = Field(None, ge=0, description="From a write's answer: refuse to answer without that write.")


class RecommenderListOptions(Request):
    """The options of a list that a placement can save."""

    filter: Filter | None = None
    exclude: list[Id] | None = Field(None, description="Items to leave out. Unknown ones are ignored.")
    only: list[Id] | None = Field(None, description="Rank these items alone.")
    boost: list[RecommenderBoost] | None = Field(None, max_length=100, description="Items to raise or lower.")
    attributes: list[AttributeName] | None = Field(None, description="Attributes to return; `*` for all.")
    n: Count = 10
    diversity: float = Field(0, ge=0, le=1, description="How far to lower items that resemble those above them.")
    max_per: dict[AttributeName, Annotated[int, Field(ge=1, le=2**30)]] | None = Field(
        None, max_length=10, description='The most items with one value of an attribute, such as `{"brand": 2}`.'
    )
    pin: list[RecommenderPin] | None = Field(None, max_length=100, description="Items at fixed places.")
    promote: list[RecommenderPromotion] | None = Field(
        None, max_length=10, description="Places kept for the best items that match a filter."
    )
    explore: float = Field(0, ge=0, le=1, description="The share of places for items with little evidence yet.")
    rotate: float = Field(0, ge=0, le=1, description="How far the list varies from one UTC day to the next.")


class RecommenderRules(RecommenderListOptions, RecommenderQuery):
    """What decides the items of a list and their order."""

    placement: str | None = Field(
        None,
        min_length=1,
        max_length=64,
        description="Where the list is shown, for its saved options and the report. The report's default is the route.",
    )
    preview: bool = Field(False, description="Leave this list out of the report.")
    variant: str | None = Field(
        None, min_length=1, max_length=64, description="Preview this variant of the placement, whatever the user's is."
    )


class RecommenderOptions(RecommenderRules):
    """The options that every list takes."""

    explain: bool = Field(False, description="Give the terms of each score as `because`, and a `reason` to print.")


class RecommenderPage(RecommenderOptions):
    """The options of a list that has further pages."""

    cursor: str | None = Field(None, description="An earlier answer's `next`. No item of the earlier pages comes back.")


class RecommenderPerson(Request):
    """Whom a request is about: a stored user, a visit's history, or both."""

    user: UserId | None = Field(None, description="Whose events to use. An unknown user has none.")
    history: list[Id | RecommenderVisit] | None = Field(
        None, description="Items of a visit, oldest first, added to the user's events for this request alone."
    )


class RecommenderSeen(Request):
    """What to do with the items that a user has seen."""

    seen: Seen = Field(
        "exclude", description="What to do with items that the user has seen. `only` is a list to buy again."
    )


class RecommenderRecommend(RecommenderPage, RecommenderSeen, RecommenderPerson):
    """A request for one user's best items."""


class RecommenderBatch(RecommenderOptions, RecommenderSeen):
    """A request for the best items of many users."""

    users: list[UserId] | None = Field(None, description="Left out: everyone, streamed. That needs an API key.")


class RecommenderViewer(Request):
    """The user who is shown a list that is not otherwise personal."""

    user: UserId | None = Field(None, description="Keeps out what this user dislikes or has returned.")


class RecommenderSimilar(RecommenderPage, RecommenderViewer):
    """A request for alternatives to an item."""

    item: Id = Field(description="The item to find alternatives to.")


class RecommenderTogether(RecommenderPage):
    """A request for the items that complete a basket."""

    items: list[Id] = Field(description="What is in the basket. Unknown items are ignored.")
    user: UserId | None = Field(None, description="Makes the list personal, and keeps out what they dislike.")


class RecommenderPopular(RecommenderPage, RecommenderViewer):
    """A request for the most popular items."""

    days: float | None = Field(None, gt=0, le=1e6, description="The window, counted back from the newest event.")


class RecommenderPredict(RecommenderQuery, RecommenderPerson):
    """A request for one user's predicted ratings."""

    items: list[Id] = Field(description="The items to predict a rating for.")


class RecommenderWhy(RecommenderRules, RecommenderSeen, RecommenderPerson):
    """A request to explain one item's place in a user's list."""

    item: Id = Field(description="The item to account for.")


class RecommenderReason(BaseSchema):
    """One term of a score."""

    signal: str = Field(description="With an `item`, the one that gave most of it. `other` sums the smallest terms.")
    item: str | None = Field(None, description="The item of the history or basket behind this term.")
    attributes: dict[str, Any] | None = Field(None, description="That item's, if `attributes` were asked for.")
    contribution: float


class RecommenderEntry(BaseSchema):
    """One item of a list."""

    item: str
    score: float
    rating: float | None = Field(None, description="The predicted rating, where events carry ratings.")
    attributes: dict[str, Any] | None = None
    because: list[RecommenderReason] | None = Field(None, description="Terms that sum to the score, largest first.")
    reason: RecommenderPrintedReason | None = None
    pinned: bool | None = Field(None, description="True if `pin` placed it.")
    promoted: bool | None = Field(None, description="True if `promote` chose it.")
    explored: bool | None = Field(None, description="True if `explore` chose it.")


class RecommenderListing(BaseSchema):
    """The fields that every list has."""

    items: list[RecommenderEntry]
    source: Source = Field(description="What the list rests on; `popular` when nothing was known.")
    recommendation_id: str = Field(description="Quote it in the events that this list leads to.")
    holdout: bool = Field(False, description="Whether the user is one of those who get popular items for comparison.")
    variant: str | None = Field(None, description="The user's, if they take part in the placement's experiment.")


class RecommenderList(RecommenderListing, Answer):
    """One page of a list."""

    next: str | None = Field(description="The `cursor` of the next page, or null after the last.")


class RecommenderUserList(RecommenderListing):
    """One user's list within a batch."""

    user: str
    version: int | None = Field(None, description="The version that made it, if the user's variant names one.")


class RecommenderLists(Answer):
    """The lists of many users."""

    results: list[RecommenderUserList]


class RecommenderRatings(Answer):
    """One user's predicted rating of each item."""

    items: list[str]
    ratings: list[float]
    known: list[bool] = Field(description="False where the item or the person is unknown, so the rating is a fallback.")


class RecommenderAccount(Answer):
    """Either `excluded`, or the rest."""

    rank: int | None = Field(None, description="From 1, in the pages of `n` items that the same options give.")
    moved_by: Literal["pin", "promote", "explore", "rotate", "diversity", "max_per"] | None = Field(
        None, description="The rule that placed the item, or that moved it by moving others."
    )
    rank_by_score: int | None = Field(None, description="With `moved_by`: its rank without those six rules.")
    score: float | None = None
    because: list[RecommenderReason] | None = None
    reason: RecommenderPrintedReason | None = None
    holdout: bool | None = Field(
        None, description="True if the user is in the holdout, and so the rank is by popularity."
    )
    excluded: Objection | None = Field(None, description="The rule that keeps the item out.")
    variant: str | None = Field(None, description="With `group`: the variant that is listed in its place.")
    attribute: str | None = Field(None, description="With `max_per`: the attribute whose cap is reached.")


class RecommenderSegment(BaseSchema):
    """A group of users with like tastes."""

    id: int
    size: int = Field(description="Its users at the last fit.")
    keywords: list[str] = Field(description="The categories, words and titles that set it apart.")
    items: list[str] = Field(description="The items that set it apart.")
    name: str = Field(description="Its first keywords. No other segment has the same name.")


class RecommenderSegments(Answer):
    """The groups of users that the last fit found."""

    segments: list[RecommenderSegment]
