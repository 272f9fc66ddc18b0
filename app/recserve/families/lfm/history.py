"""A history sent with a query, merged and damped as the fitted rows were."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from math import nan

import numpy as np

from recserve.families.lfm.inputs.damping import add_strengths
from recserve.families.lfm.model import LfmModel
from recserve.schemas.lfm import LfmHistoryEntry


@dataclass(frozen=True)
class SentHistory:
    """Distinct, known items, and a rating and a strength for each. A rating is NaN where none was sent."""

    items: np.ndarray
    ratings: np.ndarray
    strengths: np.ndarray


def read_history(model: LfmModel, entries: Sequence[str | LfmHistoryEntry]) -> SentHistory:
    numbers = model.items.find([each if isinstance(each, str) else each["item"] for each in entries]).tolist()
    # How many entries of each item have no weight. Its keys are the distinct items, in order.
    unweighted = Counter(numbers)
    del unweighted[-1]
    ratings: dict[int, float] = {}
    weights: dict[int, float] = {}
    for item, entry in zip(numbers, entries, strict=True):
        if isinstance(entry, str) or item < 0:
            continue
        if (rating := entry.get("rating")) is not None:
            ratings[item] = rating
        if (weight := entry.get("weight")) is not None:
            weights[item] = weights.get(item, 0.0) + weight
            unweighted[item] -= 1

    def column(values: dict[int, float], otherwise: float) -> np.ndarray:
        return np.fromiter(map(values.get, unweighted, repeat(otherwise)), np.float64, len(unweighted))

    items, rated = np.fromiter(unweighted, np.int32, len(unweighted)), column(ratings, nan)
    if model.default_weight is None:
        totals = column(weights, nan) if weights else None
    else:
        totals = column(weights, 0) + model.default_weight * np.fromiter(unweighted.values(), np.int64, len(items))
    return SentHistory(items, rated, model.damping.strengths(len(items), totals, rated if ratings else None))


def with_fitted(model: LfmModel, user: int, history: SentHistory) -> tuple[np.ndarray, np.ndarray]:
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
