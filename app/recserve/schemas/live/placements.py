"""Saved placements, their experiments, and the report on both."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from recserve.schemas.base import BaseSchema, Request
from recserve.schemas.live.recommender import RecommenderListOptions, Seen

MOST_VARIANTS = 10
# Three shares of 0.33 are meant to add up.
_SHARE_TOLERANCE = 0.015

Label = Annotated[str, Field(min_length=1, max_length=64)]


class RecommenderSavedOptions(RecommenderListOptions):
    """Options that are saved. A route ignores those that it does not take."""

    n: int = Field(10, ge=1, le=2**31, description="How many results to return.")
    explain: bool = Field(False, description="Give the reasons for each item.")
    seen: Seen = Field("exclude", description="For `recommend`: what to do with items that the user has seen.")
    days: float | None = Field(None, gt=0, le=1e6, description="For `popular`: its window.")


class RecommenderVariant(RecommenderSavedOptions):
    """One side of an experiment. Its options go on top of the placement's, as a request's do."""

    share: float | None = Field(
        None, ge=0, le=1, description="Its share of the users. Variants without one divide what is left equally."
    )
    version: int | None = Field(None, ge=0, description="The version that makes its lists. By default, the live one.")


class RecommenderPlacementPut(RecommenderSavedOptions):
    """The options of the lists that name a placement."""

    variants: dict[Label, RecommenderVariant] | None = Field(
        None, min_length=2, max_length=MOST_VARIANTS, description="An experiment, by name. The first is the control."
    )

    @model_validator(mode="before")
    @classmethod
    def _ignore_answer_fields(cls, fields: Any) -> Any:
        """So that what `GET` answered can be edited and sent back."""
        if not isinstance(fields, dict):
            return fields
        ignored = RecommenderSavedPlacement.model_fields.keys() - cls.model_fields.keys()
        return {name: value for name, value in fields.items() if name not in ignored}

    @model_validator(mode="after")
    def _shares_add_up(self) -> Self:
        shares = [variant.share for variant in (self.variants or {}).values()]
        given = sum(filter(None, shares))
        if None in shares and given >= 1:
            raise ValueError("The shares in `variants` leave no users for the variants without a `share`")
        if shares and None not in shares and abs(given - 1) > _SHARE_TOLERANCE:
            raise ValueError(f"The shares in `variants` add up to {given:g}, and must add up to 1")
        return self

    def shares(self) -> dict[str, float]:
        """Each variant's share of the users."""
        given = {name: variant.share for name, variant in (self.variants or {}).items()}
        total, without = sum(filter(None, given.values())), list(given.values()).count(None)
        if without:
            return {name: (1 - total) / without if share is None else share for name, share in given.items()}
        return {name: (share or 0) / total for name, share in given.items()}


class RecommenderSavedPlacement(RecommenderPlacementPut):
    """A placement, with the options that were saved."""

    placement: str
    started: str | None = Field(None, description="When its experiment began, if it has one.")
    revision: int = Field(description="Of the write that saved it. A list that names it has these options.")


class RecommenderPlacements(BaseSchema):
    """The saved placements, by name."""

    placements: list[RecommenderSavedPlacement]


class RecommenderReportQuery(Request):
    """The period of a report, and what counts as acting on a list."""

    days: int | None = Field(
        None,
        ge=1,
        le=366,
        description="How many days to cover, today included, in UTC. By default 30, and experiments from their start.",
    )
    goal: list[str] | None = Field(
        None, min_length=1, max_length=100, description="The names of the events that count. By default, all positive."
    )
    by: Literal["day"] | None = Field(None, description="Also give the figures of each day, as `by_day`.")


class RecommenderCounts(BaseSchema):
    """Lists, and what came of them."""

    lists: int = Field(description="Lists served.")
    acted: int = Field(description="Lists whose `recommendation_id` was quoted by a goal event on one of their items.")
    rate: float | None = Field(description="The share acted on.")
    value: float = Field(description="The sum of those events' `value`.")


class RecommenderArm(RecommenderCounts):
    """The counts for one side of a comparison."""

    users: int


class RecommenderVariantCounts(RecommenderArm):
    """The counts of one variant."""

    variant: str
    value_per_user: float | None


class RecommenderVariantResult(RecommenderVariantCounts):
    """A variant beside the control. The intervals are null for the control, and while there is too little data."""

    share: float
    lift: float | None = Field(description="Its rate over the control's, less 1.")
    low: float | None = Field(description="The lower end of the lift's interval, which may be read at any time.")
    high: float | None
    value_lift: float | None = Field(description="Its value per user over the control's, less 1.")
    value_low: float | None
    value_high: float | None


class RecommenderVerdict(BaseSchema):
    """What an experiment shows, over its whole run."""

    status: Literal["too_early", "undecided", "no_difference", "winner", "mixed"]
    winner: str | None = Field(description="The variant to keep, which may be the control.")
    text: str = Field(description="The same in plain sentences.")


class RecommenderExperiment(BaseSchema):
    """An experiment that has ended."""

    started: str
    ended: str
    variants: list[RecommenderVariantResult]
    verdict: RecommenderVerdict


class RecommenderVariantDay(RecommenderVariantCounts):
    """A variant's counts of one day, and how it stood with the lists from the experiment's start up to that day."""

    lift: float | None = Field(description="Its rate so far over the control's, less 1.")
    low: float | None = Field(description="The lower end of that lift's interval.")
    high: float | None


class RecommenderDay(RecommenderCounts):
    """The lists of one UTC day, with what came of them on that day or later."""

    day: str
    variants: list[RecommenderVariantDay]


class RecommenderPlacement(RecommenderCounts):
    """The report for one place where lists are shown."""

    placement: str
    coverage: float = Field(description="The share of the available items that were shown at least once.")
    personal: RecommenderArm = Field(description="Users who got the recommender's lists while a holdout was set.")
    holdout: RecommenderArm
    lift: float | None = Field(description="The personal rate over the holdout's, less 1. Null with too little data.")
    low: float | None = Field(description="The lower end of the lift's 95% interval, which may be read at any time.")
    high: float | None
    variants: list[RecommenderVariantResult] = Field(description="Of the running experiment, the control first.")
    started: str | None = Field(description="When that experiment began.")
    verdict: RecommenderVerdict | None
    earlier: list[RecommenderExperiment] = Field(description="Its latest experiments that have ended, newest first.")
    by_day: list[RecommenderDay] | None = Field(None, description="With `by=day`: the days with lists, oldest first.")


class RecommenderReport(BaseSchema):
    """Lists served and acted on, for each placement."""

    days: int
    goals: list[str] = Field(description="The names of the stored events, which `goal` may have.")
    notes: list[str] = Field(description="Says so if no event has the name of a goal, which may be misspelt.")
    placements: list[RecommenderPlacement]
