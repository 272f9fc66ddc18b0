"""A history sent with a query, merged and damped as the fitted rows were."""

from dataclasses import dataclass
from math import isnan, nan

import numpy as np

from recserve.families.lfm.model import LfmModel
from recserve.families.lfm.pairs import add_strengths
from recserve.schemas.lfm import LfmHistoryEntry


@dataclass(frozen=True)
class History:
    """Distinct, known items. A rating is NaN where none was sent."""

    items: np.ndarray
    ratings: np.ndarray
    strengths: np.ndarray


def read_history(model: LfmModel, entries: list[LfmHistoryEntry]) -> History:
    ratings: dict[int, float] = {}
    weights: dict[int, float] = {}
    for entry in entries:
        if (item := model.items.get(entry["item"])) < 0:
            continue
        rating, weight = entry.get("rating"), entry.get("weight")
        ratings[item] = ratings.get(item, nan) if rating is None else rating
        if (weight := model.default_weight if weight is None else weight) is not None:
            weights[item] = weights.get(item, 0.0) + weight
    rated = np.array(list(ratings.values()))
    weighed = np.array([weights.get(item, nan) for item in ratings]) if weights else None
    told = None if all(map(isnan, ratings.values())) else rated
    return History(np.array(list(ratings), np.int32), rated, model.damping.strengths(len(rated), weighed, told))


def with_fitted(model: LfmModel, user: int, history: History) -> tuple[np.ndarray, np.ndarray]:
    """The items and strengths of a user who has added `history` since the fit."""
    if user < 0:
        return history.items, history.strengths
    items, strengths = model.histories.of_user(user)
    _, old, new = np.intersect1d(items, history.items, assume_unique=True, return_indices=True)
    before, added = strengths[old], history.strengths.copy()
    repeated = before if model.default_weight is None else add_strengths(before, added[new])
    if model.damping.disliked_rating is not None:
        # A new rating replaces the old one, and nothing else undoes a dislike.
        repeated = np.where(np.isnan(history.ratings[new]), repeated * (before > 0), added[new])
    added[new] = repeated
    return np.append(np.delete(items, old), history.items), np.append(np.delete(strengths, old), added)
