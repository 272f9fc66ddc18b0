"""What a rating fit is given."""

from dataclasses import dataclass, replace

import numpy as np

from recserve.kernels.pool import fill_blocks
from recserve.schemas.lfm import LARGEST_RATING


@dataclass(frozen=True)
class Ratings:
    """One finite rating per (user, item) pair. Users and items are numbered from 0, and may have no rating."""

    user: np.ndarray
    item: np.ndarray
    rating: np.ndarray
    users: int
    items: int
    time: np.ndarray | None = None
    """Unix seconds, NaN where missing."""

    def __len__(self) -> int:
        return len(self.rating)

    def __getitem__(self, rows: np.ndarray) -> "Ratings":
        time = None if self.time is None else self.time[rows]
        return replace(self, user=self.user[rows], item=self.item[rows], rating=self.rating[rows], time=time)


@dataclass(frozen=True)
class Options:
    """A request's parameters. None leaves the choice to the fit."""

    solver: str | None = None
    factors: int | None = None
    max_iter: int | None = None
    learning_rate: float | None = None
    regularization: float | None = None
    biases: bool | None = None
    tolerance: float | None = None
    seed: int = 0


@dataclass(frozen=True)
class Scale:
    """Solvers fit (rating - mean) / unit, so that no result depends on the ratings' units."""

    mean: float
    unit: float
    lowest: float | None
    highest: float | None
    """Predictions are clipped to these, if there are any."""

    @classmethod
    def of(cls, rating: np.ndarray, centred: bool) -> "Scale":
        lowest, highest = float(rating.min()), float(rating.max())
        mean = min(max(float(rating.mean()), lowest), highest) if centred else 0.0
        # Dividing first keeps the squares of very small and very large ratings in range.
        reach = max(highest - mean, mean - lowest)
        unit = reach * float(np.sqrt(np.mean(((rating - mean) / reach) ** 2))) if reach else 1.0
        return cls(mean, unit, lowest, highest)

    def standardize(self, rating: np.ndarray) -> np.ndarray:
        inside = rating.clip(-LARGEST_RATING, LARGEST_RATING) if self.lowest is None else self.clip(rating)
        return ((inside - self.mean) / self.unit).astype(np.float32)

    def standardized(self, ratings: Ratings) -> Ratings:
        standard = fill_blocks(np.empty(len(ratings), np.float32), lambda rows: self.standardize(ratings.rating[rows]))
        return replace(ratings, rating=standard, time=None)

    def restore(self, standard: np.ndarray) -> np.ndarray:
        return self.mean + self.unit * standard.astype(np.float64)

    def clip(self, rating: np.ndarray) -> np.ndarray:
        return rating if self.lowest is None else np.clip(rating, self.lowest, self.highest)
