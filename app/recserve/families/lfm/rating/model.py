"""A fitted rating model. Every array has a last row for the unknown user or item, which the index -1 picks.

A vector is a bias followed by factors, so its width is 1 + factors. It is in standard units:
rating = mean + unit × (b_u + b_i + p_u·q_i).
"""

from dataclasses import dataclass

import numpy as np

from recserve.families.lfm.rating.inputs import Scale
from recserve.families.lfm.rating.kernels import predict_pairs
from recserve.families.panels import Lines


@dataclass(frozen=True)
class Hints:
    """Implicit feedback, as in SVD++ (Koren 2008): which n items a user rated predicts their vector, as

    base + √n activity + Σ items[j] / √n  over those items j.

    `base` and `activity` are (width,), and `items` is (items + 1, width). A row of `items` is that item's hint.
    """

    base: np.ndarray
    activity: np.ndarray
    items: np.ndarray
    fewest: float
    most: float
    """The range of n that the fit saw. The effect of activity is not extrapolated beyond it."""

    def expect(self, rated: np.ndarray) -> np.ndarray:
        usual = self.base + self.activity * np.sqrt(min(max(len(rated), self.fewest), self.most))
        return usual + np.full(len(rated), len(rated) ** -0.5) @ self.items.take(rated, 0).astype(np.float64)


@dataclass(frozen=True)
class Prior:
    """The normal prior of a user's vector: `centre` (width,), which `hints` replace, and `covariance`."""

    centre: np.ndarray
    covariance: np.ndarray
    hints: Hints | None = None

    def expect(self, rated: np.ndarray) -> np.ndarray:
        return self.hints.expect(rated) if self.hints and len(rated) else self.centre


@dataclass(frozen=True)
class ItemSide:
    """All that is needed to predict from a history. It holds nothing per user."""

    scale: Scale
    vectors: np.ndarray
    """(items + 1, 1 + factors)"""
    weights: np.ndarray
    """(items + 1,): one over the variance of a rating's error."""
    prior: Prior

    @property
    def mean(self) -> float:
        return self.scale.mean

    def fold_in(self, item: np.ndarray, rating: np.ndarray) -> np.ndarray:
        """The vector of a new user. Unknown items are skipped, and a rating of NaN only says that the item was seen."""
        # Sorting is several times quicker than `np.unique`, which hashes.
        ascending = np.sort(np.concatenate([[-1], item[item >= 0]], dtype=np.intp, casting="unsafe"))
        rated = ascending[1:][ascending[1:] > ascending[:-1]]
        return self.revise(self.prior.expect(rated), self.prior.covariance, item, rating)

    def revise(self, centre: np.ndarray, covariance: np.ndarray, item: np.ndarray, rating: np.ndarray) -> np.ndarray:
        """The mean of N(centre, covariance) after these ratings:  m + (I + C DᵀWD)⁻¹ C DᵀW (r - b - D m)."""
        usable = (item >= 0) & ~np.isnan(rating)
        item, rating = item[usable], rating[usable]
        design = self.vectors.take(item, 0).astype(np.float64)
        target = self.scale.standardize(rating) - design[:, 0]
        design[:, 0] = 1
        weighted = design.T * self.weights.take(item).astype(np.float64)
        system = np.eye(len(centre)) + covariance @ (weighted @ design)
        step = np.linalg.solve(system, covariance @ (weighted @ (target - design @ centre)))
        return (centre + step).astype(np.float32)

    def predict(self, user_vector: np.ndarray, item: np.ndarray) -> np.ndarray:
        """The ratings that the user with this vector would give to these items."""
        return self.predict_pairs(user_vector[None], np.zeros(len(item), np.int32), item)

    def predict_pairs(self, user_vectors: np.ndarray, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        user, item = np.array(user, np.int32), np.array(item, np.int32)
        return self.scale.clip(self.scale.restore(predict_pairs(user_vectors, self.vectors, user, item)))


@dataclass(frozen=True)
class Uncertainty:
    """A rating's variance about its prediction is  user_noise × item_noise + user_doubt + item_doubt.

    Each array is (users + 1,) or (items + 1,). The last two are the variance that comes from an uncertain vector.
    """

    user_noise: np.ndarray
    item_noise: np.ndarray
    user_doubt: np.ndarray
    item_doubt: np.ndarray
    reach: float
    """How many standard deviations either side hold 90% of ratings."""

    def deviation(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        noise = self.user_noise[user].astype(np.float64) * self.item_noise[item]
        return np.sqrt(noise + self.user_doubt[user] + self.item_doubt[item])


@dataclass(frozen=True)
class RatingModel:
    """The items' side, and what is known of each fitted user."""

    items: ItemSide
    vectors: np.ndarray
    """(users + 1, 1 + factors)"""
    evidence: np.ndarray
    """(users + 1,): each user's effective number of ratings. The ratings of a noisy user count for less."""
    information: np.ndarray
    """(width, width): the precision that one such rating adds to a user's vector."""
    biased: bool
    curve: Lines
    spread: Uncertainty | None = None

    def predict(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return self.items.predict_pairs(self.vectors, user, item)

    def interval(self, user: np.ndarray, item: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The ends of a 90% interval for each pair's rating, if the solver gives one."""
        if self.spread is None:
            return None
        scale, predicted = self.items.scale, self.predict(user, item)
        half = self.spread.reach * scale.unit * self.spread.deviation(user, item)
        return scale.clip(predicted - half), scale.clip(predicted + half)

    def fold_in(self, item: np.ndarray, rating: np.ndarray, user: int = -1) -> np.ndarray:
        """The vector of a user with this history. For a known user it adds to the ratings that were fitted."""
        if user < 0 or not self.evidence[user]:
            return self.items.fold_in(item, rating)
        prior = self.items.prior.covariance
        posterior = np.linalg.solve(np.eye(len(prior)) + self.evidence[user] * prior @ self.information, prior)
        return self.items.revise(self.vectors[user], posterior, item, rating)

    def matrix(self) -> np.ndarray:
        """(users, items): every prediction."""
        user, item = np.indices((len(self.vectors) - 1, len(self.items.vectors) - 1), np.int32)
        return self.predict(user.ravel(), item.ravel()).reshape(user.shape)

    def factors(self, side: str) -> np.ndarray:
        """The factors of "users" or "items", such that a rating is  mean + both biases + their product."""
        return self._side(side)[:, 1:] * np.sqrt(self.items.scale.unit)

    def biases(self, side: str) -> np.ndarray | None:
        return self._side(side)[:, 0].astype(np.float64) * self.items.scale.unit if self.biased else None

    def _side(self, side: str) -> np.ndarray:
        return (self.vectors if side == "users" else self.items.vectors)[:-1]


def information(vectors: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The mean over ratings of  w d dᵀ, where d is the other side's vector with 1 in place of its bias."""
    design = vectors.astype(np.float64)
    design[:, 0] = 1
    return (design.T * (weights * (counts / counts.sum()))) @ design
