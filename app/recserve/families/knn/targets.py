"""What is predicted: a class or a number for each training row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NotRequired, TypedDict

import numpy as np

from recserve.evaluation.rows import RowMetrics, classification_report, reading_order, regression_report, rmse
from recserve.families.knn.space import Neighbours
from recserve.families.knn.voting import average, vote

_UNKNOWN = np.empty(0, np.int32)
# Accuracy moves in steps and by chance. The Brier score is smooth, and so counts for more in a choice.
_BRIER_WEIGHT = 2.0
VOTE_POWERS = {"squared": 2, "distance": 1, "uniform": 0}
"""For each way of voting, the power of 1 / distance that a neighbour counts by."""


class Predictions(TypedDict):
    """A label or number for each query. A label's confidence is its share of the vote."""

    predictions: list[Any]
    confidences: NotRequired[list[float]]
    classes: NotRequired[list[Any]]
    probabilities: NotRequired[np.ndarray]
    low: NotRequired[np.ndarray]
    high: NotRequired[np.ndarray]


@dataclass(frozen=True, eq=False)
class ClassTarget:
    """The classes of the training rows, and how neighbours vote on them. `weights` is a key of `VOTE_POWERS`."""

    labels: list[Any]
    codes: np.ndarray
    """int32[rows], each an index into `labels`."""

    task: ClassVar = "classification"
    measure: ClassVar = "accuracy"

    @property
    def actual(self) -> np.ndarray:
        return self.codes

    @cached_property
    def shares(self) -> np.ndarray:
        """float64[classes]: each one's share of the rows, never quite 0."""
        return (np.bincount(self.codes, minlength=len(self.labels)) + 1) / (len(self.codes) + len(self.labels))

    @cached_property
    def order(self) -> list[int]:
        """The classes as answers list them, so that the second of two is 1, true or "yes"."""
        return sorted(range(len(self.labels)), key=lambda code: reading_order(self.labels[code]))

    def of_rows(self, rows: np.ndarray) -> list[Any] | np.ndarray:
        """The targets of some training rows, in the shape of `rows`."""
        return self._label_array[self.codes[rows]].tolist()

    def take(self, rows: np.ndarray) -> "ClassTarget":
        return replace(self, codes=self.codes[rows])

    def predict(self, found: Neighbours, ks: np.ndarray, weights: str) -> np.ndarray:
        """[len(ks), queries], for ascending `ks`."""
        return self._vote(found, ks, weights)[0]

    def answer(self, found: Neighbours, k: int, weights: str) -> tuple[list[Any], list[float]]:
        """Each query's label, and its share of the vote."""
        winners, shares, _ = self._vote(found, np.array([k]), weights)
        return [self.labels[code] for code in winners[0].tolist()], shares[0].tolist()

    def validate(self, found: Neighbours, ks: np.ndarray, weights: str, actual: np.ndarray) -> tuple[np.ndarray, ...]:
        """The predictions, and for each k the objective that tuning maximizes: accuracy less a Brier penalty."""
        winners, _, briers = self._vote(found, ks, weights, actual)
        return winners, np.mean(winners == actual, axis=1) - _BRIER_WEIGHT * briers.mean(axis=1)

    def score(self, predicted: np.ndarray, actual: np.ndarray) -> float:
        return float(np.mean(predicted == actual))

    def report(self, predicted: np.ndarray, actual: np.ndarray, groups: np.ndarray) -> RowMetrics:
        return classification_report(predicted, actual, groups, self.labels, int(np.bincount(self.codes).argmax()))

    def vote_gradient(self, rows: np.ndarray, shares: np.ndarray, actual: np.ndarray) -> np.ndarray:
        """float64[queries, k]: half the gradient of the Brier score in each neighbour's share of the vote."""
        codes = self.codes[rows]
        _, query_class = np.unique(codes + len(self.labels) * np.arange(len(rows))[:, None], return_inverse=True)
        return np.bincount(query_class.ravel(), shares.ravel())[query_class] - (codes == actual[:, None])

    @cached_property
    def _label_array(self) -> np.ndarray:
        return np.array(self.labels, object)

    def _vote(self, found: Neighbours, ks: np.ndarray, weights: str, actual: np.ndarray = _UNKNOWN) -> tuple:
        return vote(found.rows, found.distances, self.codes, len(self.labels), ks, VOTE_POWERS[weights], actual)


@dataclass(frozen=True, eq=False)
class NumericTarget:
    """What `ClassTarget` does, for regression, on float64 values[rows] and with the squared error."""

    values: np.ndarray

    task: ClassVar = "regression"
    measure: ClassVar = "rmse"

    @property
    def actual(self) -> np.ndarray:
        return self.values

    @cached_property
    def lowest(self) -> float:
        """The lowest value that makes sense: 0 for amounts such as prices."""
        return 0.0 if self.values.min() >= 0 else -np.inf

    def of_rows(self, rows: np.ndarray) -> list[Any] | np.ndarray:
        return self.values[rows]

    def take(self, rows: np.ndarray) -> "NumericTarget":
        return NumericTarget(self.values[rows])

    def predict(self, found: Neighbours, ks: np.ndarray, weights: str) -> np.ndarray:
        return average(found.rows, found.distances, self.values, ks, VOTE_POWERS[weights])

    def validate(self, found: Neighbours, ks: np.ndarray, weights: str, actual: np.ndarray) -> tuple[np.ndarray, ...]:
        means = self.predict(found, ks, weights)
        return means, -np.mean((means - actual) ** 2, axis=1) / (actual.var() or 1.0)

    def score(self, predicted: np.ndarray, actual: np.ndarray) -> float:
        return rmse(predicted, actual)

    def report(self, predicted: np.ndarray, actual: np.ndarray, groups: np.ndarray) -> RowMetrics:
        return regression_report(predicted, actual, groups, float(self.values.mean()))

    def vote_gradient(self, rows: np.ndarray, shares: np.ndarray, actual: np.ndarray) -> np.ndarray:
        errors = (self.values[rows] - actual[:, None]) / (self.values.std() or 1.0)
        return np.sum(shares * errors, axis=1, keepdims=True) * errors


Target = ClassTarget | NumericTarget
