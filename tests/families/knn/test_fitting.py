"""Votes against scikit-learn, and the quality and honesty of what a fit chooses."""

import joblib
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_friedman1
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from recserve.data.table.base import ArrayTable
from recserve.data.table.json_rows import read_rows
from recserve.families.knn import model as model_module
from recserve.families.knn.fit import fit
from recserve.kernels.pool import use_threads
from recserve.kernels.progress import SILENT
from recserve.schemas.knn import KnnEvaluate, KnnFit
from recserve.settings import Limits
from recserve.store.files.serialization import from_state, to_state


def table(rows):
    if isinstance(rows, list):
        return read_rows(rows, KnnFit(data=[]), Limits())
    return ArrayTable(rows, tuple(map(str, range(rows.shape[1]))), False)


def fitted(rows, labels=None, **fields):
    return fit(table(rows), KnnFit(data=[], labels=None if labels is None else labels.tolist(), **fields), SILENT)


def score(result, rows, labels):
    found = result.model.evaluate(table(rows), KnnEvaluate(data=[], labels=labels.tolist()))["results"][0]
    return found[result.model.target.measure]


def checkerboard(rows, noise=0, seed=0):
    """No column says anything alone."""
    points = np.random.default_rng(seed).normal(size=(rows, 23))[:, : 3 + noise].copy()
    return points, (points[:, 0] * points[:, 1] > 0) + 2 * (points[:, 2] > 0)


@pytest.mark.parametrize("metric", ["l1", "l2", "cosine"])
@pytest.mark.parametrize(("scale", "scaler"), [("none", None), ("standard", StandardScaler), ("range", MinMaxScaler)])
@pytest.mark.parametrize("weights", ["uniform", "distance", "squared"])
def test_predictions_equal_scikit_learns(metric, scale, scaler, weights):
    rng = np.random.default_rng(0)
    points, queries = np.split(rng.normal(3, [1, 10, 0.1, 4], (260, 4)), [200])
    values, labels = rng.normal(size=200), rng.integers(2, size=200)
    given = {"k": 5, "metric": metric, "weights": weights, "scale": scale}

    def oracle(kind, target):
        voting = (lambda distances: distances**-2) if weights == "squared" else weights
        return make_pipeline(scaler and scaler(), kind(5, metric=metric, weights=voting)).fit(points, target)

    answer, classifier = (
        fitted(points, labels, **given).model.predict(table(queries), None),
        oracle(KNeighborsClassifier, labels),
    )
    assert answer["predictions"] == classifier.predict(queries).tolist()
    np.testing.assert_allclose(answer["confidences"], classifier.predict_proba(queries).max(axis=1))
    answer = fitted(points, values, **given).model.predict(table(queries), None)
    np.testing.assert_allclose(answer["predictions"], oracle(KNeighborsRegressor, values).predict(queries))


def test_answers_in_batches_are_the_same(monkeypatch):
    points, labels = checkerboard(100)
    result = fitted(points, labels, k=5, scale="none", weights="uniform")
    whole = result.model.predict(table(points), None), score(result, points, labels)
    monkeypatch.setattr(model_module, "_BATCH_NEIGHBOURS", 35)
    assert (result.model.predict(table(points), None), score(result, points, labels)) == whole


def test_the_cards_score_holds_duplicates_out_together():
    rng = np.random.default_rng(0)
    groups = rng.integers(40, size=120)
    points, values = rng.normal(size=(40, 3))[groups], rng.normal(size=40)[groups]
    metrics = fitted(points, values, k=4, metric="l2", weights="uniform", scale="none").metrics
    predicted = cross_val_predict(KNeighborsRegressor(4), points, values, groups=groups, cv=LeaveOneGroupOut())
    assert metrics["rmse"] == pytest.approx(np.sqrt(np.mean((predicted - values) ** 2)))
    assert metrics["baseline_rmse"] == pytest.approx(values.std())
    assert metrics["chosen_on_validation_rows"] == []


def test_the_card_admits_that_random_labels_cannot_be_learned():
    rng = np.random.default_rng(0)
    result = fitted(np.tile(rng.normal(size=(300, 15)), (3, 1)), np.tile(rng.integers(2, size=300), 3))
    assert result.metrics["accuracy"] < 0.6
    assert "no better than that baseline" in result.summary


def test_rows_that_must_repeat_are_held_out_singly():
    points = np.random.default_rng(0).integers(2, size=(400, 2))
    result = fitted(points.astype(float), points[:, 0] ^ points[:, 1])
    assert result.metrics["accuracy"] == 1
    assert "held out singly" in " ".join(result.data["notes"])


def test_twenty_noise_columns_cost_under_a_point():
    clean, noisy = (score(fitted(*checkerboard(1500, noise)), *checkerboard(4000, noise, 1)) for noise in (0, 20))
    assert clean > 0.93
    assert noisy > clean - 0.01


def test_regression_finds_the_columns_that_matter():
    points, values = make_friedman1(1600, 15, noise=1, random_state=0)
    result = fitted(points[:800], values[:800])
    assert set(list(result.metrics["column_weights"])[:5]) == set("01234")
    best_plain = min(
        np.sqrt(
            np.mean((KNeighborsRegressor(k).fit(points[:800], values[:800]).predict(points[800:]) - values[800:]) ** 2)
        )
        for k in (3, 7, 15)
    )
    assert score(result, points[800:], values[800:]) < 0.7 * best_plain


def test_the_cards_parameters_make_the_same_model_again():
    points, labels = checkerboard(300, 5)
    first = fitted(points, labels)
    assert first.params["scale"] in ("learned", "mahalanobis")
    assert joblib.hash(fitted(points, labels, **first.params).model.space) == joblib.hash(first.model.space)


def slanted(rows, seed=0):
    """The class lies in the difference between columns that rise and fall together."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(rows, 8)) + rng.normal(size=(rows, 1))
    return points, (points[:, :4].sum(axis=1) > points[:, 4:].sum(axis=1)).astype(int)


def test_mixing_finds_a_direction_that_no_column_has():
    chosen, by_column = fitted(*slanted(600)), fitted(*slanted(600), scale="learned")
    assert chosen.params["scale"] == "mahalanobis"
    assert score(chosen, *slanted(4000, 1)) > score(by_column, *slanted(4000, 1)) + 0.02


def test_mixed_neighbours_are_exact_in_any_batch():
    points, labels = slanted(200)
    points = points.astype(np.float32)
    model = fitted(points, labels, k=5, metric="l2", weights="uniform", scale="mahalanobis").model
    model = from_state(type(model), to_state(model))
    placed = (points * model.space.weights) @ model.space.mixing
    together = model.neighbors(table(points), 5)["distances"]
    np.testing.assert_allclose(together, np.sort(cdist(placed, placed))[:, :5], rtol=1e-9)
    assert (model.neighbors(table(points[7:8]), 5)["distances"] == together[7]).all()


def test_the_card_names_a_rare_class_that_is_missed():
    points = np.random.default_rng(0).normal(size=(300, 2))
    labels = np.where(np.arange(300) < 12, "fraud", "fine")
    assert "only 0% of the 12 rows of class 'fraud'" in fitted(points, labels, k=25, weights="uniform").summary


def test_threads_change_no_bit_of_the_model():
    points, labels = checkerboard(1200, 3)
    states = []
    try:
        for threads in (1, 2):
            use_threads(threads)
            states.append(joblib.hash(to_state(fitted(points, labels).model)))
    finally:
        use_threads()
    assert states[0] == states[1]


def test_a_large_table_is_tuned_on_a_sample_and_keeps_every_row():
    points, labels = checkerboard(40_000)
    result = fitted(points, labels, metric="l2", scale="standard")
    assert len(result.model.points) == 40_000
    assert result.metrics["accuracy"] == pytest.approx(score(result, *checkerboard(5000, seed=1)), abs=0.01)


def test_text_outweighs_idle_columns_beside_it():
    rng = np.random.default_rng(0)
    topics = {"food": "bread butter cheese soup onion pepper", "sport": "goal match referee league striker pitch"}
    rows = [
        {"body": " ".join(rng.choice(topics[label].split(), 3)), "label": label}
        | dict(zip("abcdef", rng.normal(size=6).tolist(), strict=True))
        for label in list(topics) * 60
    ]
    result = fitted(rows, text_columns=["body"])
    assert result.params["text_weight"] > 1
    assert result.metrics["accuracy"] > 0.97
