"""Fit a rating model with the solver that the options ask for, and say how well it does."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recserve.data.messages import counted
from recserve.errors import Invalid
from recserve.families.lfm.rating import bayes, tuning
from recserve.families.lfm.rating.inputs import Options, Ratings
from recserve.families.lfm.rating.model import RatingModel
from recserve.kernels.progress import SILENT, Progress
from recserve.schemas.lfm import LARGEST_RATING

# In order of preference: a request that names no solver gets the first that takes all its parameters.
UNSUPPORTED = {"bayes": ("learning_rate", "regularization", "tolerance"), "als": ("learning_rate",), "sgd": ()}
METHODS = {"bayes": "Gibbs sampling", "als": "alternating least squares", "sgd": "stochastic gradient descent"}
OUTLIER_SAMPLE = 100_000
FEWEST_FOR_OUTLIERS = 100


@dataclass(frozen=True)
class RatingFit:
    """A rating model, and its part of the card."""

    model: RatingModel
    params: dict[str, Any]
    metrics: dict[str, Any]
    notes: list[str]
    summary: str


def fit(ratings: Ratings, options: Options, progress: Progress = SILENT) -> RatingFit:
    options = replace(options, solver=_solver(options))
    if not len(ratings):
        raise Invalid("There are no ratings to learn from. Send at least one, or use `task: ranking`.")
    extreme = max(ratings.rating.min(), ratings.rating.max(), key=abs)
    if abs(extreme) > LARGEST_RATING:
        raise Invalid(f"The rating {extreme:g} is too large: ratings must lie within ±{LARGEST_RATING:g}.")
    textbook = options.solver == "sgd" and options.biases is False
    rating, notes = (ratings.rating, []) if textbook else clip_outliers(ratings.rating)
    ratings = replace(ratings, rating=rating)
    solved = (bayes if options.solver == "bayes" else tuning).solve(ratings, options, progress)
    params = solved.params | {"seed": options.seed}
    notes += [] if "rmse" in solved.metrics else [_why_not_validated(options)]
    return RatingFit(solved.model, params, solved.metrics, notes, _summary(params, solved.metrics))


def _solver(options: Options) -> str:
    def refused(solver: str) -> list[str]:
        return [name for name in UNSUPPORTED[solver] if getattr(options, name) is not None]

    solver = options.solver or next(name for name in UNSUPPORTED if not refused(name))
    if names := refused(solver):
        supporting = " or ".join(f"`{other}`" for other, refuses in UNSUPPORTED.items() if names[0] not in refuses)
        raise Invalid(f"`{names[0]}` does not apply to the solver `{solver}`. Leave it out, or use {supporting}.")
    return solver


def clip_outliers(rating: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Clip the rare rating far outside the scale, such as 55 among stars, which would distort the whole model.

    Returns the ratings, in which NaN stays NaN, and a note if any was clipped.
    """
    missing = np.isnan(rating)
    known = rating[~missing] if missing.any() else rating
    sample = known[:: 1 + len(known) // OUTLIER_SAMPLE]
    if len(sample) < FEWEST_FOR_OUTLIERS:
        return rating, []
    few = 1 + len(sample) // 1000
    low, high = np.sort(sample)[[few, -1 - few]]
    outlier = (known < low - 2 * (high - low)) | (known > high + 2 * (high - low))
    if low == high or not outlier.any():
        return rating, []
    low, high = known[~outlier].min(), known[~outlier].max()
    note = (
        f"{counted(int(outlier.sum()), 'rating')} far outside the others' scale of {low:g} to {high:g}, such as "
        f"{known[outlier][0]:g}: counted as its nearer end"
    )
    return rating.clip(low, high), [note]


def _why_not_validated(options: Options) -> str:
    if options.solver == "bayes" and options.max_iter in (1, 2):
        return "predicted ratings were not validated, nor their intervals calibrated: that takes a `max_iter` of 3"
    if tuning.is_fully_given(options):
        return "predicted ratings were not validated, since `factors`, `regularization` and `max_iter` were all given"
    return "too few ratings could be held out to validate predicted ratings, so parameters left out have defaults"


def _summary(params: dict[str, Any], metrics: dict[str, Any]) -> str:
    factors = counted(params["factors"], "factor")
    method = f"Ratings are predicted from {factors}, fitted by {METHODS[params['solver']]}."
    if "rmse" not in metrics:
        return f"{method} Their error was not measured on held-out ratings."
    sentences = [
        method,
        f"On {metrics['validation_ratings']:,} held-out ratings the RMSE is {metrics['rmse']:.4g}, against",
        f"{metrics['baseline_rmse']:.4g} for user and item averages and {metrics['mean_rmse']:.4g} for the mean.",
    ]
    if metrics["rmse_chosen_on_validation"]:
        sentences.append("Parameters were chosen on those ratings, so the figure is a little optimistic.")
    if not metrics["rmse_beats_baseline"]:
        sentences.append("The model predicts ratings no better than plain averages do, within the error of that test.")
    return " ".join(sentences)


def warm() -> None:
    user, item = np.array([0, 0, 1], np.int32), np.array([1, 0, 1], np.int32)
    for solver in "bayes", "sgd":
        model = fit(Ratings(user, item, np.array([1.0, 2.0, 3.0]), 2, 2), Options(solver, factors=2, max_iter=1)).model
    model.predict(user, item)
