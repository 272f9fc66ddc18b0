"""Probabilities, intervals and the scores by class, against data whose truth is known and against scikit-learn."""

import csv
import io

import numpy as np
import pytest
from sklearn.metrics import recall_score, roc_auc_score

from tests.servers import ok, refused


def _fit(http, name, rows, labels, **fields):
    body = {"data": np.asarray(rows).tolist(), "labels": np.asarray(labels).tolist(), **fields}
    return ok(http.put(f"/v1/knn/{name}", json=body))


def _ask(http, name, route, rows, headers=None, **fields):
    return http.post(f"/v1/knn/{name}/{route}", json={"data": np.asarray(rows).tolist(), **fields}, headers=headers)


def _churn(rows, seed):
    """Features, the true chance of the class "yes", and labels drawn from it."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(rows, 2))
    chance = 1 / (1 + np.exp(1 - 2 * features[:, 0]))
    return features, chance, np.where(rng.random(rows) < chance, "yes", "no")


@pytest.mark.parametrize("k", [1, 3, None])
def test_probabilities_are_calibrated_whatever_k_is(http, name, k):
    (train, _, labels), (test, chance, _) = _churn(3000, 0), _churn(3000, 1)
    _fit(http, name, train, labels, k=k, metric="l2", scale="none")
    answer = ok(_ask(http, name, "predict", test, probabilities=True))
    shares = np.array(answer["probabilities"])
    assert answer["classes"] == ["no", "yes"]
    assert shares.sum(axis=1) == pytest.approx(1)
    assert np.array(answer["classes"])[shares.argmax(axis=1)].tolist() == answer["predictions"]
    assert answer["predictions"] == ok(_ask(http, name, "predict", test))["predictions"]
    bins = (shares[:, 1] * 5).astype(int)
    assert np.abs(np.bincount(bins, shares[:, 1] - chance)).sum() / len(test) < 0.04


def test_auc_and_recall_are_those_of_scikit_learn(http, name):
    (train, _, labels), (test, chance, actual) = _churn(1500, 0), _churn(1500, 1)
    card = _fit(http, name, train, labels, metric="l2", scale="none")
    assert card["metrics"]["auc"] == pytest.approx(roc_auc_score(actual == "yes", chance), abs=0.04)
    for result in ok(_ask(http, name, "evaluate", test, labels=actual.tolist(), k=[9, 1]))["results"]:
        answer = ok(_ask(http, name, "predict", test, probabilities=True, k=result["k"]))
        assert result["auc"] == pytest.approx(roc_auc_score(actual == "yes", np.array(answer["probabilities"])[:, 1]))
        recalls = recall_score(actual, answer["predictions"], average=None)
        assert [each["recall"] for each in result["per_class"]] == pytest.approx(recalls)
    assert ok(_ask(http, name, "evaluate", test[:2], labels=["yes", "maybe"]))["results"][0]["auc"] is None


def test_intervals_cover_nine_in_ten_and_follow_the_noise(http, name):
    rng = np.random.default_rng(0)
    sizes = rng.uniform(1, 10, 5000)
    prices = 100 * sizes * rng.lognormal(0, 0.3, len(sizes))
    _fit(http, name, sizes[:2500, None], prices[:2500], metric="l2", scale="none")
    answer, sizes, prices = ok(_ask(http, name, "predict", sizes[2500:, None])), sizes[2500:], prices[2500:]
    low, high = np.array(answer["low"]), np.array(answer["high"])
    assert np.mean((low <= prices) & (prices <= high)) == pytest.approx(0.9, abs=0.025)
    assert ((low >= 0) & (low <= answer["predictions"]) & (high >= answer["predictions"])).all()
    assert (high - low)[sizes > 8].mean() > 2 * (high - low)[sizes < 3].mean()
    assert "notes" not in answer
    assert "predicts a number" in refused(_ask(http, name, "predict", [[1]], probabilities=True), 422)


def test_a_model_that_was_not_validated_says_so_and_answers_in_csv(http, name):
    _fit(http, name, [[0], [1], [9], [10]], [True, True, False, False])
    assert "rough" in ok(_ask(http, name, "predict", [[0.2]], probabilities=True))["notes"][0]
    assert ok(_ask(http, name, "neighbors", [[0.2]], k=3))["labels"] == [[True, True, False]]

    def lines(route, **fields):
        return list(
            csv.DictReader(io.StringIO(_ask(http, name, route, [[0.2]], {"accept": "text/csv"}, **fields).text))
        )

    (line,) = lines("predict", probabilities=True)
    assert float(line["probability_true"]) > float(line["probability_false"]) > 0
    assert [line["label"] for line in lines("neighbors", k=3)] == ["true", "true", "false"]
    assert float(lines("evaluate", labels=[True])[0]["recall_true"]) == 1


@pytest.mark.parametrize("rows", [1, 300])
def test_a_category_that_the_fit_never_saw_gets_a_note(http, name, rows):
    data = [{"size": size, "colour": ["red", "white"][size % 2], "label": "ab"[size % 2]} for size in (3, 4, 8, 11)]
    ok(http.put(f"/v1/knn/{name}", json={"data": data}))

    def notes(colour):
        return ok(_ask(http, name, "predict", [{"size": 3, "colour": colour}] * rows)).get("notes")

    assert "'blue'" in notes("blue")[0]
    assert notes("RED") is notes(None) is None
