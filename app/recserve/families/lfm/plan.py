"""Which models a request asks for, and which of its parameters go to each."""

from dataclasses import dataclass, fields
from typing import Any

from recserve.errors import Invalid
from recserve.families.lfm import rating
from recserve.families.lfm.ranking.als import AlsSettings
from recserve.schemas.lfm import LfmFit

_RANKING = {each.name for each in fields(AlsSettings)}
_RATING = {each.name for each in fields(rating.Options)} - {"seed"}
# These mean different things to the two models of `both`, so only one of them gets each.
_EITHER = (_RANKING & _RATING) - {"factors"}


@dataclass(frozen=True)
class TaskPlan:
    """The task, which is `ranking`, `rating` or `both`, and the parameters of each of its models."""

    task: str
    ranking: dict[str, Any] | None
    """The given fields of the ranking's settings, or None if the task does not rank."""
    rating: rating.Options | None
    rating_leads: bool
    """Whether the parameters that both models have are the rating model's."""


def plan_task(request: LfmFit, has_ratings: bool) -> TaskPlan:
    given = {name: value for name in _RANKING | _RATING if (value := getattr(request, name)) is not None}
    task = request.task or ("ranking" if not has_ratings else "rating" if request.solver else "both")
    if task != "ranking" and not has_ratings:
        raise Invalid(f"`task: {task}` needs ratings. Name their column in `rating_column`, or use `task: ranking`.")
    if task == "ranking":
        true_of_ranking = {("solver", "als"), ("biases", False)}
        given = {name: value for name, value in given.items() if (name, value) not in true_of_ranking}
        advice = "use `task: rating` or `both`" if has_ratings else "name a column of ratings in `rating_column`"
        _refuse(given.keys() - _RANKING, "ranking, which is fitted by `als` without biases", advice)
        return TaskPlan(task, given, None, False)
    if task == "rating":
        _refuse(given.keys() - _RATING, "predicting ratings", "use `task: both`")
        return TaskPlan(task, None, rating.Options(**given, seed=request.seed), True)
    rating_leads = "solver" in given or "learning_rate" in given
    for_ranking = _RANKING - _EITHER if rating_leads else _RANKING
    for_rating = _RATING if rating_leads else _RATING - _EITHER
    options = rating.Options(**{name: given[name] for name in for_rating & given.keys()}, seed=request.seed)
    return TaskPlan(task, {name: given[name] for name in for_ranking & given.keys()}, options, rating_leads)


def _refuse(names: set[str], work: str, advice: str) -> None:
    if names:
        raise Invalid(f"`{min(names)}` does not apply to {work}. Leave it out, or {advice}.")
