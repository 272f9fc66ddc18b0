"""A history sent with a query, merged and damped as the fitted rows were."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from math import nan

import numpy as np

from recserve.families.lfm.inputs.pairs import add_strengths
from recserve.families.lfm.model import LfmModel
from recserve.schemas.lfm import LfmHistoryEntry


@dataclass(frozen=True)
class History:
    """Distinct, known items. A rating is NaN where none was sent."""

    items: np.ndarray
    ratings: np.ndarray
    strengths: np.ndarray


def read_history(model: LfmModel, entries: Sequence[str | LfmHistoryEntry]) -> History:
    numbers = model.items.find([each if isinstance(each, str) else each["item"] for each in entries]).tolist()
    unweighed = Counter(numbers)
    del unweighed[-1]
    ratings: dict[int, float] = {}
    weights: dict[int, float] = {}
    for item, entry in zip(numbers, entries, strict=True):
        if isinstance(entry, str) or item < 0:
            continue
        if (rating := entry.get("rating")) is not None:
            ratings[item] = rating
        if (weight := entry.get("weight")) is not None:
            weights[item] = weights.get(item, 0.0) + weight
            unweighed[item] -= 1

    def column(values: dict[int, float], otherwise: float) -> np.ndarray:
        return np.fromiter(map(values.get, unweighed, repeat(otherwise)), np.float64, len(unweighed))

    items, rated = np.fromiter(unweighed, np.int32, len(unweighed)), column(ratings, nan)
    if model.default_weight is None:
        weighed = column(weights, nan) if weights else None
    else:
        weighed = column(weights, 0) + model.default_weight * np.fromiter(unweighed.values(), np.int64, len(items))
    return History(items, rated, model.damping.strengths(len(items), weighed, rated if ratings else None))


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
