import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import metrics

from recserve.evaluation import rows


def test_equal_rows_share_a_group_and_a_fold():
    rng = np.random.default_rng(0)
    dense = rng.integers(-2, 3, (20_000, 6)) * rng.choice([-1.0, 1.0], (20_000, 6))
    groups = rows.duplicate_groups(dense)
    expected = np.unique(dense + 0.0, axis=0, return_inverse=True)[1]
    assert len(set(groups)) == len(set(expected)) == len(set(zip(groups, expected, strict=True)))
    folds = rows.folds(groups, 3, rng)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert np.bincount(folds).min() > 6000


def test_text_tells_rows_apart():
    first, second, third = rows.duplicate_groups(np.empty((3, 0)), csr_array(np.eye(2, dtype=np.float32)[[0, 1, 0]]))
    assert first == third != second


def test_class_scores_equal_scikit_learns():
    rng = np.random.default_rng(0)
    actual, predicted = rng.integers(4, size=200), rng.integers(3, size=200)
    report = rows.classification_report(predicted, actual, np.arange(200), list("abcd"), 0)
    expected = metrics.precision_recall_fscore_support(actual, predicted, zero_division=0)
    found = [[each[name] for each in report["per_class"]] for name in ("precision", "recall", "f1", "support")]
    np.testing.assert_allclose(found, expected)
    assert report["confusion"]["counts"] == metrics.confusion_matrix(actual, predicted).tolist()
    assert report["macro_f1"] == pytest.approx(metrics.f1_score(actual, predicted, average="macro"))
    assert not report["better_than_baseline"]
    assert rows.classification_report(actual, actual, np.arange(200), list("abcd"), 0)["better_than_baseline"]


def test_many_classes_make_a_bounded_table():
    codes = np.append(np.arange(500), 499)
    confusion = rows.classification_report(codes, codes, codes, list(range(500)), 499)["confusion"]
    assert (len(confusion["labels"]), confusion["labels"][-1], confusion["counts"][-1][-1]) == (50, 499, 2)


def test_regression_scores_equal_scikit_learns():
    actual, errors = np.random.default_rng(0).normal(size=(2, 100))
    report = rows.regression_report(actual + errors / 4, actual, np.arange(100), actual.mean())
    assert report["rmse"] == pytest.approx(metrics.root_mean_squared_error(actual, actual + errors / 4))
    assert report["mae"] == pytest.approx(metrics.mean_absolute_error(actual, actual + errors / 4))
    assert report["baseline_rmse"] == pytest.approx(actual.std())
    assert report["better_than_baseline"]


def test_classes_are_listed_in_reading_order():
    codes = np.arange(4)
    report = rows.classification_report(np.zeros(4, int), codes, codes, ["b", "10", "a", "9"], 0)
    assert report["confusion"] == {"labels": ["9", "10", "a", "b"], "counts": [[0, 0, 0, 1]] * 4}
