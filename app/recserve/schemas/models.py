"""Cards, versions and jobs."""

import re
from typing import Any, Literal

from pydantic import Field

from recserve.errors import Invalid
from recserve.schemas.base import BaseSchema, Request, WithSchema
from recserve.schemas.problems import Problem

NAME_PATTERN = r"^[a-z0-9][a-z0-9._-]{0,63}$"


def check_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise Invalid(
            f"{name!r} cannot name a model. Use up to 64 lower-case letters, digits, dots, dashes and underscores, "
            "starting with a letter or digit.",
            "invalid_name",
        )


class BackgroundFailure(BaseSchema):
    """The latest failure of work for which no request was waiting."""

    task: str = Field(description="`fit` for an automatic refit or a 202 fit; otherwise the name of a recurring task.")
    count: int = Field(description="How often it has failed in all.")
    at: str
    code: str
    detail: str


class Card(WithSchema):
    """What a version was fitted on, with which parameters, and how well it does."""

    name: str
    family: str
    version: int
    live: bool = Field(description="Whether this version answers queries.")
    created_at: str
    fit_seconds: float
    summary: str = Field(description="The card in plain words.")
    params: dict[str, Any] = Field(description="Every parameter as used, given or chosen.")
    given: list[str] | None = Field(
        None, description="Those of the `params` that the request set. Not for recommenders, which keep their settings."
    )
    data: dict[str, Any] = Field(description="The rows and columns used, and `notes` on what was left out or assumed.")
    metrics: dict[str, Any] = Field(description="Validation scores, beside a plain baseline's.")
    promoted: bool | None = Field(None, description="Recommenders: whether this version went live when it was fitted.")
    state: dict[str, Any] | None = Field(
        None, description="Recommenders, as of now: `events`, `items`, `revision`, and `refits_paused` by a rollback."
    )
    failures: list[BackgroundFailure] | None = Field(
        None, description="On the live card, as of now: background work that failed and has not succeeded since."
    )


class Cards(BaseSchema):
    """The card of each model's live version."""

    models: list[Card]


class Versions(BaseSchema):
    """The cards of a model's stored versions, newest first."""

    versions: list[Card]


class Activate(Request):
    """The stored version to make live."""

    version: int = Field(ge=1)


class PlotQuery(Request):
    """How a picture is laid out."""

    columns: int = Field(2, ge=1, le=2, description="How many charts stand side by side. One suits a phone.")


class DeleteModel(Request):
    """The confirmation that deleting a recommender needs."""

    purge: bool = Field(False, description="Confirms that a recommender's events are to be deleted with it.")


JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Job(BaseSchema):
    """A fit's state and progress, and its result or error once it has ended."""

    id: str
    model: str
    state: JobState
    progress: float = Field(ge=0, le=1)
    stage: str
    created_at: str
    result: Card | None = None
    error: Problem | None = None


class JobQuery(Request):
    """How long to wait for a job."""

    wait: float = Field(0, ge=0, le=60, description="Seconds to wait for the job to end before answering.")


class Jobs(BaseSchema):
    """The recent jobs, newest first."""

    jobs: list[Job]


class Status(BaseSchema):
    """The answer to a health check."""

    status: str
