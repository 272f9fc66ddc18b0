"""Predicted ratings, by the LFM family's rating model."""

import numpy as np

from recserve.families.lfm import rating
from recserve.families.lfm.inputs.pairs import merge_pairs
from recserve.kernels.progress import Progress
from recserve.recommender.state.events import Events
from recserve.recommender.state.kernels.history import latest_ratings

# A stored event must never be able to stop every later fit.
_LARGEST_RATING = 1e14


def fit_ratings(events: Events, shape: tuple[int, int], seed: int, progress: Progress) -> rating.RatingFit | None:
    """From the latest rating of each pair; None if there is none."""
    if not len(rated := events[np.isfinite(events.rating)]):
        return None
    pairs = merge_pairs(rated.user, rated.item, shape, _values(rated.rating), time=rated.time)
    assert pairs.rating is not None
    user = np.repeat(np.arange(shape[0], dtype=np.int32), np.diff(pairs.indptr))
    return rating.fit(rating.Ratings(user, pairs.item, pairs.rating, *shape), rating.Options(seed=seed), progress)


def predict_ratings(side: rating.ItemSide, history: Events, items: np.ndarray) -> np.ndarray:
    covered = len(side.vectors) - 1
    latest = latest_ratings(history.item.argsort(), history.item, history.time, history.rating, covered)
    vector = side.fold_in(history.item[latest], _values(history.rating[latest]))
    return side.predict(vector, np.where(np.asarray(items) < covered, items, -1))


def _values(ratings: np.ndarray) -> np.ndarray:
    return np.maximum(np.minimum(ratings.astype(np.float64), _LARGEST_RATING), -_LARGEST_RATING)
