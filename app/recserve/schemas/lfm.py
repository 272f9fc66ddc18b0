"""Requests and answers of latent-factor models."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import BeforeValidator, Field, ValidatorFunctionWrapHandler, WrapValidator, with_config
from typing_extensions import TypedDict

from recserve.schemas.base import (
    Answer,
    BaseSchema,
    Count,
    Id,
    PageRequest,
    Request,
    Rows,
    RowsAnswer,
    RowsRequest,
    SourceRequest,
)

LARGEST_RATING = 1e15

Source = Annotated[
    Literal["user", "history", "popular"],
    Field(description="What the list rests on: the fitted user, the history sent, or popularity if nothing is known."),
]


class LfmFit(SourceRequest):
    """Ratings, purchases or clicks to fit latent factors to. Parameters that are left out are chosen."""

    matrix: Rows | None = Field(
        None,
        description="In place of `data`: a list of numbers for each user, with a column for each item. "
        "0 or null is unrated. Ids are the row and column numbers.",
    )
    task: Literal["rating", "ranking", "both"] | None = Field(
        None,
        description="Predict ratings, rank items, or rank them and report the predicted rating beside each. "
        "By default `ranking` without ratings or with `source`, `rating` with ratings and a `solver`, else `both`.",
    )
    solver: Literal["sgd", "als", "bayes"] | None = Field(
        None, description="How ratings are fitted; by default `bayes`. Ranking is always fitted by `als`."
    )
    factors: int | None = Field(None, ge=1, description="The length of each user's and item's vector.")
    max_iter: int | None = Field(None, ge=1, le=1_000_000, description="The most passes over the data.")
    learning_rate: float | None = Field(None, gt=0, le=1e6, description="The step size of `sgd`.")
    regularization: float | None = Field(
        None,
        ge=0,
        le=1e9,
        description="The penalty on large factors. With `both`, it goes with `max_iter` and `tolerance` to the rating "
        "solver if one is named, and otherwise to the ranking.",
    )
    biases: bool | None = Field(None, description="Whether predicted ratings have a term for each user and item.")
    tolerance: float | None = Field(None, ge=0, description="Stops the fit before `max_iter`; see each solver.")
    confidence: float | None = Field(
        None, ge=0, le=1e6, description="Ranking: how much more a typical interaction weighs than an unseen pair."
    )
    emphasis: float | None = Field(
        None,
        ge=0,
        le=4,
        description="Ranking: the power to which damped weights and ratings are raised. At 0 all count the same.",
    )
    activity_damping: float | None = Field(
        None, ge=0, le=2, description="Ranking: a user's confidence falls with their number of items, to this power."
    )
    frequency_scaling: float | None = Field(
        None, ge=0, le=2, description="Ranking: an item's penalty rises with its number of users, to this power."
    )


# A long history is read several times quicker as dicts than as models.
@with_config(Request.model_config)
class LfmHistoryEntry(TypedDict):
    """One item of a history, with its rating or weight."""

    item: Annotated[Id, Field(description="The item's id.")]
    rating: NotRequired[
        Annotated[
            float | None,
            Field(ge=-LARGEST_RATING, le=LARGEST_RATING, description="The rating given, on the model's scale."),
        ]
    ]
    weight: NotRequired[
        Annotated[float | None, Field(description="How much was bought or played; by default a typical amount.")]
    ]


def _as_entry(entry: object) -> object:
    return entry if isinstance(entry, dict) else {"item": entry}


_Entry = Annotated[LfmHistoryEntry, BeforeValidator(_as_entry, json_schema_input_type=str | int | LfmHistoryEntry)]


def _pass_plain_ids(entries: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """A list of strings is not turned into entries, which would slow a query with 200 of them by more than half."""
    return entries if type(entries) is list and set(map(type, entries)) == {str} else validate(entries)


class LfmListOptions(Request):
    """The length of a list, and which items may be in it."""

    n: Count = 10
    exclude: list[Id] | None = Field(None, description="Items to leave out. Unknown ids are ignored.")
    only: list[Id] | None = Field(None, description="Rank these items alone. Unknown ids are ignored.")
    seen: Literal["exclude", "include", "only"] = Field(
        "exclude", description="What to do with the items that the user already has."
    )


class LfmRecommend(LfmListOptions):
    """A request for one user's best items."""

    user: Id | None = Field(None, description="Who the list is for. An unknown user gets popular items.")
    history: Annotated[list[_Entry], WrapValidator(_pass_plain_ids)] | None = Field(
        None, description="Items that a new user has, or that `user` has added since the fit, oldest first."
    )


class LfmRecommendBatch(LfmListOptions):
    """A request for the best items of many users."""

    users: list[Id] | None = Field(None, description="Who the lists are for. By default everyone, streamed.")


class LfmPredict(RowsRequest):
    """Pairs of user and item to predict ratings for."""

    data: Rows = Field(description="A table with a user and an item in each row.")


class LfmSimilar(Request):
    """A request for the items most like one item."""

    item: Id = Field(description="The item to find others like.")
    n: Count = 10


class LfmFactorsPage(PageRequest):
    """A request for a page of user or item vectors."""

    side: Literal["users", "items"] = Field(description="Whose factors to list.")
    task: Literal["rating", "ranking"] | None = Field(
        None, description="Which set of a `both` model to list; by default the ranking factors."
    )


class LfmMatrixRequest(Request):
    """There are no options."""


class LfmRatings(RowsAnswer):
    """A predicted rating for each pair."""

    ratings: list[float] = Field(description="The predicted rating of each row.")
    known: list[bool] = Field(description="Whether both user and item were fitted. If not, the rating is a fallback.")
    low: list[float] | None = Field(None, description="The lower end of a 90% interval, from `bayes`.")
    high: list[float] | None = Field(None, description="The upper end of that interval.")


class LfmItem(BaseSchema):
    """An item with its score."""

    item: str = Field(description="The item's id.")
    score: float = Field(description="What the list is ordered by; higher is better.")


class LfmRecommended(LfmItem):
    """A recommended item with its score."""

    rating: float | None = Field(None, description="The predicted rating, if the model fitted ratings.")


class LfmRecommendations(Answer):
    """One user's best items."""

    items: list[LfmRecommended] = Field(description="Best first.")
    source: Source


class LfmUserRecommendations(BaseSchema):
    """One user's list within a batch."""

    user: str = Field(description="The user's id.")
    items: list[LfmRecommended] = Field(description="Best first.")
    source: Source


class LfmBatch(Answer):
    """The best items of many users."""

    results: list[LfmUserRecommendations] = Field(description="A list for each user, in the order asked or fitted.")


class LfmSimilarItems(Answer):
    """The items most like one item."""

    items: list[LfmItem] = Field(
        description="Most alike first, by the cosine of their factors, lowered for items that few users have."
    )


class LfmFactors(Answer):
    """A page of user or item vectors."""

    ids: list[str] = Field(description="The users or items of this page.")
    factors: list[list[float]] = Field(description="A vector for each id.")
    biases: list[float] | None = Field(None, description="A bias for each id, if these factors come with biases.")
    total: int = Field(description="How many ids there are in all.")


class LfmMatrix(Answer):
    """Every prediction of a small model."""

    users: list[str] = Field(description="The user of each row.")
    items: list[str] = Field(description="The item of each column.")
    ratings: list[list[float]] = Field(description="Every predicted rating or, for a ranking model, every score.")
