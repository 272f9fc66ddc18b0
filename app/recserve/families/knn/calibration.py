"""How sure a prediction is: class probabilities and intervals, calibrated on held-out rows."""

from dataclasses import dataclass

import numpy as np

from recserve.families.knn.space import Neighbours
from recserve.families.knn.targets import VOTE_POWERS, ClassTarget, NumericTarget
from recserve.families.knn.voting import class_shares, spreads

COVERAGE = 0.9

_MOST_CELLS, _FEWEST_ROWS = 50_000, 300
_MOST_STEPS, _LONGEST_STEP, _SHORTEST_STEP = 30, 0.5, 1e-3
_SPREAD_NEIGHBOURS = 15
# The share of the usual error that is added to every spread, since a few neighbours may agree by chance.
_FLOOR = 0.5


@dataclass(frozen=True)
class ClassCalibration:
    """A multinomial logit on the logarithms of the vote, of a wider vote, and of the class's share of all rows.

    The wider vote, of `reach` neighbours, grades the cases in which a small k is unanimous. The defaults are for a
    model that was not validated.
    """

    reach: int = 1
    coefficients: tuple[float, ...] = (1.0, 0.0, 0.0)

    @classmethod
    def fit(
        cls, target: ClassTarget, found: Neighbours, k: int, weights: str, actual: np.ndarray
    ) -> "ClassCalibration":
        """Newton's method on the likelihood. A normal prior keeps the coefficients finite if no row is wrong."""
        step = max(1, len(actual) // max(_FEWEST_ROWS, _MOST_CELLS // len(target.labels)))
        found, actual = Neighbours(found.rows[::step].copy(), found.distances[::step].copy()), actual[::step]
        reach, start = found.rows.shape[1], np.array(cls.coefficients)
        logs, coefficients = _log_votes(target, found, k, reach, weights), start.copy()
        observed, flat = logs[np.arange(len(actual)), actual].sum(axis=0), logs.reshape(-1, len(start))
        for _ in range(_MOST_STEPS):
            weighted = logs * _softmax(logs @ coefficients)[..., None]
            expected = weighted.sum(axis=1)
            hessian = weighted.reshape(flat.shape).T @ flat - expected.T @ expected + np.eye(len(start))
            change = np.linalg.solve(hessian, observed - expected.sum(axis=0) + start - coefficients)
            length = np.abs(change).max()
            coefficients += change / max(1, length / _LONGEST_STEP)
            if length < _SHORTEST_STEP:
                break
        return cls(reach, tuple(coefficients.tolist()))

    def probabilities(self, target: ClassTarget, found: Neighbours, k: int, weights: str) -> np.ndarray:
        """float64[queries, classes], in the order of `target.labels`. The predicted class has the highest."""
        shares = _softmax(_log_votes(target, found, k, self.reach, weights) @ self.coefficients)
        winners = target.predict(found, np.array([k]), weights)[0]
        rows = np.flatnonzero(shares.argmax(axis=1) != winners)
        # The classes that outrank the vote's winner share their probability evenly with it.
        pooled = shares[rows] >= shares[rows, winners[rows]][:, None]
        even = (shares[rows] * pooled).sum(axis=1) / pooled.sum(axis=1)
        shares[rows] = np.where(pooled, even[:, None], shares[rows])
        shares[rows, winners[rows]] = np.nextafter(even, 1)
        return shares


def _softmax(logits: np.ndarray) -> np.ndarray:
    shares = np.exp(logits - logits.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)


def _log_votes(target: ClassTarget, found: Neighbours, k: int, reach: int, weights: str) -> np.ndarray:
    """float64[queries, classes, 3]. Each vote gets one more neighbour, who has each class's share of all rows."""
    logs = np.empty((len(found.rows), len(target.labels), 3))
    logs[..., 2] = target.shares
    for at, count in enumerate((k, max(k, reach))):
        votes = class_shares(*found, target.codes, len(target.labels), count, VOTE_POWERS[weights])
        logs[..., at] = (votes * count + target.shares) / (count + 1)
    return np.log(logs, out=logs)


@dataclass(frozen=True)
class IntervalCalibration:
    """Normalized conformal prediction (Papadopoulos, Vovk and Gammerman, 2011).

    An error is measured in units of `floor` plus the spread of `reach` neighbours around the prediction. `below` and
    `above` are the quantiles of held-out errors in those units. The defaults are for a model that was not validated.
    """

    reach: int = 5
    floor: float = 0.0
    below: float = -2.0
    above: float = 2.0

    @classmethod
    def fit(
        cls, target: NumericTarget, found: Neighbours, k: int, predicted: np.ndarray, actual: np.ndarray
    ) -> "IntervalCalibration":
        reach, errors = min(found.rows.shape[1], max(k, _SPREAD_NEIGHBOURS)), actual - predicted
        floor = _FLOOR * float(np.abs(errors).mean())
        units = spreads(found.rows, target.values, predicted, reach) + floor
        scores = np.sort(np.divide(errors, units, out=np.zeros_like(errors), where=units > 0))
        outside = max(0, int((len(scores) + 1) * (1 - COVERAGE) / 2) - 1)
        return cls(reach, floor, min(float(scores[outside]), 0.0), max(float(scores[-1 - outside]), 0.0))

    def interval(
        self, target: NumericTarget, found: Neighbours, predicted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The low and high ends, float64[queries]. If no training value is negative, neither is an end."""
        units = spreads(found.rows, target.values, predicted, self.reach) + self.floor
        return np.maximum(predicted + self.below * units, target.lowest), predicted + self.above * units


Calibration = ClassCalibration | IntervalCalibration
