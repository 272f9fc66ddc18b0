"""Which models a request asks for, and which of its parameters go to each."""

from dataclasses import dataclass, field, fields
from typing import Any

from recserve.errors import Invalid
from recserve.families.lfm import rating
from recserve.families.lfm.als import Settings
from recserve.schemas.lfm import LfmFit

_RANKING = {each.name for each in fields(Settings)}
_RATING = {each.name for each in fields(rating.Options)} - {"seed"}
# These mean different things to the two models of `both`, so only one of them gets each.
_EITHER = (_RANKING & _RATING) - {"factors"}


@dataclass(frozen=True)
class Plan:
    task: str
    ranking: dict[str, Any] | None
    """The given fields of the ranking's settings, or None if the task does not rank."""
    rating: rating.Options | None
    rating_leads: bool
    """Whether the parameters that both models have are the rating model's."""
    notes: list[str] = field(default_factory=list)


def check_source(request: LfmFit) -> None:
    """Ratings are predicted by solvers that need all pairs in one place."""
    if request.source is None:
        return
    advice = "Leave it out, or send the rows as `data`."
    if request.task not in (None, "ranking"):
        raise Invalid(f"`task: {request.task}` cannot be fitted from `source`, which only ranks. {advice}")
    if request.solver not in (None, "als"):
        raise Invalid(f"`solver: {request.solver}` cannot fit from `source`; only `als` can. {advice}")
    if request.learning_rate is not None or request.biases:
        name = "biases" if request.biases else "learning_rate"
        raise Invalid(f"`{name}` is for predicting ratings, and a fit from `source` only ranks. {advice}")


def plan(request: LfmFit, has_ratings: bool) -> Plan:
    given = {name: value for name in _RANKING | _RATING if (value := getattr(request, name)) is not None}
    task = request.task or ("ranking" if request.source or not has_ratings else "rating" if request.solver else "both")
    if task != "ranking" and not has_ratings:
        raise Invalid(f"`task: {task}` needs ratings. Name their column in `rating_column`, or use `task: ranking`.")
    if task == "ranking":
        true_of_ranking = {("solver", "als"), ("biases", False)}
        given = {name: value for name, value in given.items() if (name, value) not in true_of_ranking}
        advice = "use `task: rating` or `both`" if has_ratings else "name a column of ratings in `rating_column`"
        _refuse(given.keys() - _RANKING, "ranking, which is fitted by `als` without biases", advice)
        is_imposed = has_ratings and request.task is None
        notes = ["a fit from `source` only ranks: the ratings order the lists, but are not predicted"] * is_imposed
        return Plan(task, given, None, False, notes)
    if task == "rating":
        _refuse(given.keys() - _RATING, "predicting ratings", "use `task: both`")
        return Plan(task, None, rating.Options(**given, seed=request.seed), True)
    rating_leads = "solver" in given or "learning_rate" in given
    for_ranking = _RANKING - _EITHER if rating_leads else _RANKING
    for_rating = _RATING if rating_leads else _RATING - _EITHER
    options = rating.Options(**{name: given[name] for name in for_rating & given.keys()}, seed=request.seed)
    return Plan(task, {name: given[name] for name in for_ranking & given.keys()}, options, rating_leads)


def _refuse(names: set[str], work: str, advice: str) -> None:
    if names:
        raise Invalid(f"`{min(names)}` does not apply to {work}. Leave it out, or {advice}.")
