"""kNN over HTTP."""

import csv
import io

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

from tests.servers import ok, refused


@pytest.fixture
def knn(http, name):
    """Fits when called without a route."""

    def call(route="", csv=None, headers=None, **fields):
        body = {"json": fields} if csv is None else {"files": {"data": ("data.csv", csv)}, "data": fields}
        return http.request("POST" if route else "PUT", f"/v1/knn/{name}{route}", headers=headers, **body)

    return call


def test_the_textbook_case(knn, http, name):
    iris = load_iris()
    split = train_test_split(iris.data, iris.target, test_size=0.3, random_state=35, stratify=iris.target)
    train, test, labels, answers = (part.tolist() for part in split)
    card = ok(knn(data=train, labels=labels, k=3, metric="l1", scale="none", weights="uniform"))
    assert np.sum(card["metrics"]["confusion"]["counts"]) == 105
    assert [each["support"] for each in card["metrics"]["per_class"]] == [35, 35, 35]
    predictions = ok(knn("/predict", data=test))["predictions"]
    assert "".join(map(str, predictions)) == "212200201110111220121000120200210210212112100"
    results = ok(knn("/evaluate", data=test, labels=answers, k=[1, 3, 5, 7, 9], metric=["l2", "l1"]))["results"]
    assert [(each["metric"], each["k"]) for each in results] == [(m, k) for m in ("l2", "l1") for k in (1, 3, 5, 7, 9)]
    right = [round(each["accuracy"] * 45) for each in results]
    assert right in ([42, 42, 44, 44, 44, 42, 42, tie, 43, 43] for tie in (43, 44))
    assert "Confusion matrix" in http.get(f"/v1/models/{name}/plot").text


def test_a_tied_vote_goes_to_the_nearest(knn):
    ok(knn(data=[[2], [1], [9]], labels=["a", "b", "a"], k=2, weights="uniform"))
    assert ok(knn("/predict", data=[[0]])) == {"version": 1, "predictions": ["b"], "confidences": [0.5]}


def test_a_coinciding_row_outvotes_the_rest(knn):
    ok(knn(data=[[1.0], [1.001], [1.002]], labels=["a", "b", "b"], k=3, weights="distance"))
    assert ok(knn("/predict", data=[[1.0]]))["predictions"] == ["a"]


@pytest.mark.parametrize("labels", [[True, False], ["01", "1"], [7, 8], ["7", "8"], ["1.5", "2.5"], [1, "one"]])
def test_labels_come_back_as_sent(knn, labels):
    ok(knn(data=[[0], [1]], labels=labels))
    assert repr(ok(knn("/predict", data=[[0], [1]]))["predictions"]) == repr(labels)
    assert ok(knn("/evaluate", data=[[0], [1]], labels=[labels[0]] * 2))["results"][0]["accuracy"] == 0.5


@pytest.mark.parametrize(
    ("labels", "task"),
    [(list(range(20)), "classification"), (list(range(21)), "regression"), ([0.5, 1], "regression"), (None, "search")],
)
def test_the_task_follows_the_target(knn, http, name, labels, task):
    card = ok(knn(data=[[row] for row in range(len(labels or "abc"))], labels=labels))
    assert card["params"]["task"] == task
    assert "<svg" in http.get(f"/v1/models/{name}/plot").text


def test_queries_match_columns_by_name(knn):
    csv = "id,size,colour,label\na,1,red,1\nb,2,blue,2\nc,,red,NA\nd,9,blue,2\n"
    card = ok(knn(csv=csv, k="1"))
    assert card["data"]["rows"] == 3
    assert card["data"]["columns"] == {"id": "id", "target": "label", "features": ["size", "colour"]}
    rows = [{"colour": "blue", "extra": 0, "size": 8, "id": 1}, {"size": None, "colour": "red", "id": 2}]
    answer = ok(knn("/neighbors", data=rows))
    assert (answer["ids"], answer["neighbors"]) == (["1", "2"], [["d"], ["a"]])
    assert ok(knn("/predict", data=[[8, "blue"], [1, "never seen"]]))["predictions"] == ["2", "1"]
    evaluation = ok(knn("/evaluate", data=[rows[0] | {"label": 2}, rows[1] | {"label": None}], k=1))
    assert (evaluation["rows"], evaluation["results"][0]["accuracy"]) == (1, 1)
    assert "'colour'" in refused(knn("/predict", data=[{"size": 1}]), 422)
    assert "5 values" in refused(knn("/predict", data=[[1, 2, 3, 4, 5]]), 422)


def test_a_file_without_a_header_keeps_its_target_in_place(knn):
    ok(knn(csv="1,0.5,0.5\n2,9.5,9.5\n1,0.7,0.4\n", target_column="0"))
    assert ok(knn("/predict", csv="9.1,9.2\n0.1,0.2\n"))["predictions"] == ["2", "1"]
    assert ok(knn("/evaluate", data=[[2, 9, 9]]))["results"][0]["accuracy"] == 1
    assert "no target" in refused(knn("/evaluate", data=[[2, 9]]), 422)


def test_answers_as_csv(knn):
    ok(knn(csv="id,x,label\na,0,=no\nb,3,yes\n", scale="none"))
    query = {"data": [{"x": 1, "note": "hi"}], "headers": {"Accept": "text/csv"}}
    assert knn("/predict", keep=["note"], **query).text.split() == ["note,prediction,confidence", "hi,'=no,1.0"]
    assert knn("/neighbors", k=2, **query).text.split() == [
        "row,rank,neighbor,distance,label",
        "0,1,a,1.0,'=no",
        "0,2,b,2.0,yes",
    ]
    scores = knn("/evaluate", labels=["yes"], **query).text.split()
    assert scores == ["k,metric,accuracy,auc,recall_=no,recall_yes", "1,l2,0.0,,0.0,0.0"]


def test_timestamps_keep_their_precision(knn):
    ok(knn(data=[[1700000000], [1700000001], [1700000010], [1700000011]], scale="none"))
    answer = ok(knn("/neighbors", data=[[1700000000.4]], k=100))
    assert answer["neighbors"] == [["0", "1", "2", "3"]]
    assert answer["distances"][0] == pytest.approx([0.4, 0.6, 9.6, 10.6], abs=1e-6)
    assert "`/neighbors`" in refused(knn("/predict", data=[[0]]), 422)


def test_embeddings_are_searched_by_angle(knn):
    vectors = np.random.default_rng(0).normal(size=(30, 48))
    card = ok(knn(data=[{"id": f"d{row}", "embedding": each.tolist()} for row, each in enumerate(vectors)]))
    assert (card["params"]["metric"], card["params"]["scale"]) == ("cosine", "none")
    query = (vectors[4] * 9).tolist()
    for data in ([{"embedding": query}], [query]):
        answer = ok(knn("/neighbors", data=data, k=1))
        assert (answer["neighbors"], answer["distances"]) == ([["d4"]], [[0]])


def test_texts_are_classified(knn):
    texts = ["The striker scored two goals", "Bake the bread with butter", "", "A late goal won the match"]
    ok(knn(data=texts, labels=["sport", "food", "food", "sport"]))
    assert ok(knn("/predict", data=["buttered bread", "what a goal"]))["predictions"] == ["food", "sport"]
    assert ok(knn("/neighbors", data=["zebra"], k=2))["distances"] == [[1, 1]]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"labels": [1, 2, 1], "k": 10}, "only 3 training rows"),
        ({"labels": [1, 2]}, "2 labels for 3 rows"),
        ({"labels": [None] * 3}, "empty in every row"),
        ({"labels": [1, [2], 1]}, "labels[1]"),
        ({"labels": [1, "x", 1], "task": "regression"}, "row 2"),
        ({"labels": [1, 1e300, 0.5]}, "row 2"),
        ({"labels": [1, 2, 1], "task": "search"}, "`labels` does not apply"),
        ({"labels": [1, 2, 1], "target_column": "y"}, "Send one"),
        ({"labels": [1, 2, 1], "scale": "learned"}, "20 distinct rows"),
        ({"scale": "mahalanobis"}, "`scale: mahalanobis` does not apply"),
        ({"data": [[0] * 101, [1] * 101], "labels": [1, 2], "scale": "mahalanobis"}, "up to 100 features"),
        ({"task": "classification"}, "'x', 'y'"),
        ({"target_column": "y", "feature_columns": ["x", "y"]}, "cannot also"),
        ({"weights": "distance"}, "`weights` does not apply"),
        ({"text_weight": 2}, "`text_weight`"),
        ({"data": [[1], [1e300]]}, "row 2"),
    ],
)
def test_a_bad_fit_names_its_cause(knn, fields, words):
    assert words in refused(knn(**{"data": [{"x": x, "y": x * x} for x in range(3)]} | fields), 422)


@pytest.mark.parametrize("named", [False, True])
def test_a_long_answer_has_the_neighbours_of_short_ones(knn, named):
    ids = [f'"{at}"\\\n\u2028é' if named else str(at) for at in range(60)]
    ok(knn(data=[{"x": at**1.5} | ({"id": id} if named else {}) for at, id in enumerate(ids)], k=50))
    asked = [{"x": at**1.5} for at in range(60)]
    long = ok(knn("/neighbors", data=asked))["neighbors"]
    assert [row[0] for row in long] == ids
    assert long == [row for part in (asked[:30], asked[30:]) for row in ok(knn("/neighbors", data=part))["neighbors"]]
    lines = csv.DictReader(io.StringIO(knn("/neighbors", data=asked, headers={"accept": "text/csv"}).text))
    assert [line["neighbor"] for line in lines] == [id for row in long for id in row]
