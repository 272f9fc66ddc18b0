"""Held-out ratings, and a model's error on them beside plain baselines."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recserve.evaluation.holdout import hold_out
from recserve.evaluation.rows import rmse
from recserve.evaluation.significance import has_clearly_lower_loss
from recserve.families.lfm.rating.inputs import Ratings
from recserve.families.lfm.rating.model import RatingModel
from recserve.families.panels import Lines
from recserve.kernels.pool import CACHED_ROWS

FEWEST_HELD_OUT = 20
MOST_HELD_OUT = 30_000
BASELINE_DAMPING = 3.0


@dataclass(frozen=True)
class SolverResult:
    """A model, the parameters that were used, and its validation metrics."""

    model: RatingModel
    params: dict[str, Any]
    metrics: dict[str, Any]


def split(ratings: Ratings, seed: int, share: float = 0.1) -> tuple[Ratings, Ratings | None]:
    """The ratings to train on and, if enough can be spared, the latest `share` of each user's to validate on."""
    if len(ratings) * share < FEWEST_HELD_OUT:
        return ratings, None
    users = int(np.ceil(ratings.users * MOST_HELD_OUT / (share * len(ratings))))
    held_out = hold_out(ratings.user, ratings.time, seed, share, users)
    return (ratings[~held_out], ratings[held_out]) if np.count_nonzero(held_out) >= FEWEST_HELD_OUT else (ratings, None)


def damped_means(train: Ratings, held_out: Ratings) -> np.ndarray:
    """The plain baseline: the mean, plus each item's and then each user's damped mean difference from it."""
    mean, of_item, of_user = train.rating.mean(), np.zeros(train.items), np.zeros(train.users)
    for key, offsets in (train.item, of_item), (train.user, of_user):
        sums, counts = np.zeros_like(offsets), np.zeros_like(offsets)
        for start in range(0, len(train), CACHED_ROWS):
            rows = slice(start, start + CACHED_ROWS)
            np.add.at(sums, key[rows], train.rating[rows] - mean - of_item.take(train.item[rows]))
            np.add.at(counts, key[rows], 1.0)
        offsets[:] = sums / (counts + BASELINE_DAMPING)
    return np.clip(mean + of_item[held_out.item] + of_user[held_out.user], train.rating.min(), train.rating.max())


def baseline_predictions(train: Ratings, held_out: Ratings) -> list[np.ndarray]:
    """What the baselines predict for `held_out`: the damped means, and the mean."""
    return [damped_means(train, held_out), np.full(len(held_out), train.rating.mean())]


def validate(predicted: np.ndarray, baselines: list[np.ndarray], held_out: Ratings, tuned: bool) -> dict[str, Any]:
    """The card's metrics for a model that made these predictions of `held_out`, beside the `baseline_predictions`."""
    loss, *baseline_losses = ((each - held_out.rating) ** 2 for each in (predicted, *baselines))
    return {
        "rmse": rmse(predicted, held_out.rating),
        "baseline_rmse": rmse(baselines[0], held_out.rating),
        "mean_rmse": rmse(baselines[1], held_out.rating),
        "validation_ratings": len(held_out),
        "rmse_beats_baseline": has_clearly_lower_loss(loss, min(baseline_losses, key=np.sum), held_out.user),
        "rmse_chosen_on_validation": tuned,
    }


def learning_curve(errors: dict[str, dict[int, float]]) -> Lines:
    """A plot of each named series of RMSE by iteration, thinned to a few hundred points."""
    series: dict[str, Any] = {}
    for name, points in errors.items():
        if points:
            kept = np.unique(np.linspace(0, len(points) - 1, 300).astype(int))
            series[name] = np.array(list(points))[kept], np.array(list(points.values()))[kept]
    return Lines("Rating error while fitting", "iteration", "RMSE", series)
