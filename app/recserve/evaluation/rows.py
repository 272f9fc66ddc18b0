"""Validation on the rows of a table: folds that keep duplicates together, and metrics beside a constant baseline."""

import sys
from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np
from scipy.sparse import csr_array

from recserve.evaluation.significance import has_clearly_lower_loss
from recserve.kernels.pool import map_blocks

MOST_CLASSES_SHOWN = 50
_BLOCK_CELLS = 1 << 15


class ClassMetrics(TypedDict):
    """How well one class is predicted. `support` is its number of rows."""

    label: Any
    precision: float
    recall: float
    f1: float
    support: int


class RowMetrics(TypedDict, total=False):
    """The scores of a classification or of a regression, as a card shows them."""

    accuracy: float
    baseline_accuracy: float
    macro_f1: float
    auc: float
    per_class: list[ClassMetrics]
    confusion: dict[str, list]
    """The `labels`, and the `counts` with a row for each actual class and a column for each predicted one."""
    rmse: float
    baseline_rmse: float
    mae: float
    baseline_mae: float
    better_than_baseline: bool


def duplicate_groups(dense: np.ndarray, text: csr_array | None = None) -> np.ndarray:
    """int32[rows]: group numbers from 0, shared by rows whose features are all equal, as told by a 64-bit hash."""
    rng = np.random.default_rng(0)
    if text is not None:
        dense = np.column_stack([dense, text @ rng.random(text.shape[1])])
    first, second = rng.integers(2**63, size=(2, dense.shape[1]), dtype=np.uint64) * 2 + 1

    def hash_rows(start: int, stop: int) -> np.ndarray:
        # Adding 0 turns -0.0 into 0.0.
        bits = (dense[start:stop] + 0.0).view(np.uint64)
        for factors in (first, second):
            bits ^= bits >> 32
            bits *= factors
        return (bits ^ bits >> 32).sum(axis=1)

    blocks = map_blocks(hash_rows, len(dense), max(1, _BLOCK_CELLS // dense.shape[1]))
    return np.unique(np.concatenate(blocks), return_inverse=True)[1].astype(np.int32)


def folds(groups: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold, from 0 to `count` - 1. A group is never divided."""
    distinct, group = np.unique(groups, return_inverse=True)
    return (rng.permutation(len(distinct)) % count)[group]


def sample(rows: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """A random sample of up to `most` row numbers, sorted."""
    return np.arange(rows) if rows <= most else np.sort(rng.choice(rows, most, replace=False))


def rmse(predicted: np.ndarray | float, actual: np.ndarray) -> float:
    return float(np.sqrt(np.mean((predicted - actual) ** 2)))


def auc(scores: np.ndarray, positive: np.ndarray) -> float | None:
    """The area under the ROC curve: the chance that a positive row outscores a negative one. None without both."""
    negatives, positives = np.sort(scores[~positive]), scores[positive]
    if not (len(negatives) and len(positives)):
        return None
    beaten = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(beaten.mean() / (2 * len(negatives)))


def class_metrics(predicted: np.ndarray, actual: np.ndarray, labels: Sequence[Any]) -> list[ClassMetrics]:
    """The scores of the most frequent classes. `actual` is -1 for a class that is not among `labels`."""
    precision, recall, f1, support = _class_scores(predicted, actual, len(labels))
    return [
        {
            "label": labels[code],
            "precision": float(precision[code]),
            "recall": float(recall[code]),
            "f1": float(f1[code]),
            "support": int(support[code]),
        }
        for code in _shown_classes(actual, labels)
    ]


def _shown_classes(actual: np.ndarray, labels: Sequence[Any]) -> list[int]:
    commonest_first = np.argsort(-np.bincount(actual[actual >= 0], minlength=len(labels)), kind="stable")
    return sorted(commonest_first[:MOST_CLASSES_SHOWN].tolist(), key=lambda code: reading_order(labels[code]))


def _class_scores(predicted: np.ndarray, actual: np.ndarray, classes: int) -> tuple[np.ndarray, ...]:
    """Each class's precision, recall, F1 and number of rows."""
    hits, support, answered = (
        np.bincount(codes, minlength=classes) for codes in (actual[predicted == actual], actual[actual >= 0], predicted)
    )
    f1 = 2 * hits / np.maximum(support + answered, 1)
    return hits / np.maximum(answered, 1), hits / np.maximum(support, 1), f1, support


def classification_report(
    predicted: np.ndarray, actual: np.ndarray, groups: np.ndarray, labels: Sequence[Any], commonest: int
) -> RowMetrics:
    """Accuracy, F1 and the confusion matrix, beside the baseline of always predicting the class `commonest`.

    `predicted` and `actual` are int[rows] of indices into `labels`. The tables list only the most frequent classes.
    """
    _, _, f1, _ = _class_scores(predicted, actual, len(labels))
    shown = _shown_classes(actual, labels)
    place = np.full(len(labels), len(shown))
    place[shown] = np.arange(len(shown))
    confusion = np.zeros((len(shown) + 1, len(shown) + 1), np.int64)
    np.add.at(confusion, (place[actual], place[predicted]), 1)
    return {
        "accuracy": float(np.mean(predicted == actual)),
        "baseline_accuracy": float(np.mean(actual == commonest)),
        "better_than_baseline": has_clearly_lower_loss(predicted != actual, actual != commonest, groups),
        "macro_f1": float(f1[np.union1d(predicted, actual)].mean()),
        "per_class": class_metrics(predicted, actual, labels),
        "confusion": {"labels": [labels[code] for code in shown], "counts": confusion[:-1, :-1].tolist()},
    }


def reading_order(label: Any) -> tuple[int, str]:
    """Whole numbers by size, and then the rest by their text."""
    text = str(label)
    return (len(text) if text.isdigit() else sys.maxsize), text


def regression_report(predicted: np.ndarray, actual: np.ndarray, groups: np.ndarray, mean: float) -> RowMetrics:
    """RMSE and MAE, beside the baseline of always predicting `mean`."""
    return {
        "rmse": rmse(predicted, actual),
        "baseline_rmse": rmse(mean, actual),
        "better_than_baseline": has_clearly_lower_loss((predicted - actual) ** 2, (mean - actual) ** 2, groups),
        "mae": float(np.mean(np.abs(predicted - actual))),
        "baseline_mae": float(np.mean(np.abs(mean - actual))),
    }
