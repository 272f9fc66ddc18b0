"""The approximate index, against distances worked out directly and against the exact index."""

import os
import sys

import joblib
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from recserve.data.table.base import ArrayTable
from recserve.errors import Cancelled, TooLarge
from recserve.families.knn.approximate import building
from recserve.families.knn.fit import fit
from recserve.kernels.pool import use_threads
from recserve.kernels.progress import SILENT, Progress
from recserve.schemas.knn import KnnFit
from recserve.store.files.serialization import from_state, to_state
from tests.servers import Server, ok, refused

APPROXIMATE = {"index": "approximate"}


def table(rows):
    return ArrayTable(rows, tuple(map(str, range(rows.shape[1]))), False)


def fitted(rows, progress=SILENT, **fields):
    return fit(table(rows), KnnFit(data=[], **APPROXIMATE | fields), progress)


def cloud(rows, width, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, width))


def nearest(model, queries, k=None):
    answer = model.neighbors(table(queries), k)
    return np.array([list(row) for row in answer["neighbors"]], int), answer["distances"]


def recall(found, distances):
    true = np.argsort(distances)[:, : found.shape[1]]
    return np.mean([np.isin(*pair) for pair in zip(found, true, strict=True)])


@pytest.mark.parametrize(
    ("metric", "width", "unit", "offset"), [("l2", 48, 1e30, 0), ("l2", 20, 1e-3, 1e9), ("cosine", 48, 1, 0.3)]
)
def test_distances_are_exact_and_the_cards_recall_holds_for_new_rows(metric, width, unit, offset):
    points, queries = np.split(cloud(3190, width) * unit + offset, [3000])
    result = fitted(points, metric=metric)
    found, distances = nearest(result.model, queries)
    true = cdist(queries, points, {"l2": "euclidean"}.get(metric, metric))
    np.testing.assert_allclose(distances, np.take_along_axis(true, found, 1), rtol=1e-9)
    assert (np.diff(distances) > 0).all()
    assert recall(found, true) == pytest.approx(result.metrics["recall"], abs=0.03)
    assert result.metrics["recall"] > 0.93
    assert nearest(result.model, queries[7:8])[0].tolist() == found[7:8].tolist()


@pytest.mark.parametrize(("apart", "in_bytes"), [(1, True), (60, False)])
def test_rows_are_rounded_to_bytes_only_where_that_tells_neighbours_apart(apart, in_bytes):
    centres = apart * cloud(5, 40, 1)[np.arange(3200) % 5]
    points, queries = np.split(centres + cloud(3200, 40), [3000])
    model = fitted(points, metric="l2", scale="none").model
    assert model.graph.frame.in_bytes == in_bytes
    assert recall(nearest(model, queries)[0], cdist(queries, points)) > 0.93


@pytest.mark.parametrize("far_rows", [0, 12])
def test_a_few_far_rows_or_queries_are_not_lost_to_rounding(far_rows):
    points, queries = cloud(4000, 40), cloud(20, 40, 1) + 100
    points[:far_rows] += 100
    model = fitted(points, metric="l2", scale="none", k=3).model
    assert model.graph.frame.in_bytes == (far_rows == 0)
    assert recall(nearest(model, queries)[0], cdist(queries, points)) == 1


def test_a_higher_target_searches_further():
    points = cloud(3000, 64)
    low, high = (fitted(points, target_recall=target) for target in (0.5, 0.99))
    assert low.metrics["recall"] < 0.9 < 0.98 < high.metrics["recall"]


def test_the_card_says_when_the_target_is_missed(monkeypatch):
    monkeypatch.setattr(building, "_CANDIDATES", (10,))
    assert "short of the target, 95.0%" in fitted(cloud(2000, 64)).summary


def test_threads_change_no_bit_and_shards_lose_no_row(monkeypatch):
    monkeypatch.setattr(building, "_SMALL_SHARD", 400)
    points, states = cloud(1500, 40).astype(np.float32), []
    try:
        for threads in (1, 3):
            use_threads(threads)
            states.append(to_state((model := fitted(points).model).graph))
    finally:
        use_threads()
    assert len(model.graph.shards) == 4
    assert joblib.hash(states[0]) == joblib.hash(states[1])
    assert nearest(model, points, 1)[0].ravel().tolist() == list(range(1500))


def test_a_model_answers_alike_from_a_mapped_file(tmp_path):
    model, queries = fitted(cloud(1000, 40)).model, cloud(20, 40, 1)
    joblib.dump(to_state(model), tmp_path / "model")
    loaded = from_state(type(model), joblib.load(tmp_path / "model", mmap_mode="c"))
    assert nearest(loaded, queries)[0].tolist() == nearest(model, queries)[0].tolist()


@pytest.mark.parametrize("metric", ["l2", "cosine"])
@pytest.mark.parametrize("k", [3, 1200])
def test_copies_zeros_and_far_rows_still_give_k_distinct_neighbours(metric, k):
    points = np.vstack([np.repeat(cloud(2, 40), 500, axis=0), np.zeros((190, 40)), 1e80 * cloud(10, 40, 1)])
    queries = points[[0, 1100, 1199]]
    found, distances = nearest(fitted(points, metric=metric).model, queries, k)
    assert [len(set(row)) for row in found] == [k] * 3
    assert np.isfinite(distances).all()
    if k == len(points):
        exact = fitted(points, metric=metric, index="exact").model
        np.testing.assert_allclose(distances, nearest(exact, queries, k)[1], atol=1e-12)


def test_a_mixed_space_is_searched_as_the_exact_index_searches_it():
    points, queries = np.split(cloud(1100, 5), [1000])
    fields = {"labels": (points[:, 0] > points[:, 1]).tolist(), "scale": "mahalanobis", "metric": "l2", "k": 5}
    ours, exact = (nearest(fitted(points, index=index, **fields).model, queries) for index in ("approximate", "exact"))
    assert np.mean(ours[0] == exact[0]) > 0.95
    np.testing.assert_allclose(ours[1][ours[0] == exact[0]], exact[1][ours[0] == exact[0]])


def test_linking_is_cancelled_on_the_way_and_memory_is_checked():
    def report(fraction, stage):
        if stage == "linking rows" and 0.4 < fraction < 0.7:
            raise Cancelled("stopped")

    with pytest.raises(Cancelled):
        fitted(cloud(2000, 64), Progress(report))
    with pytest.raises(TooLarge, match="approximate index"):
        fitted(cloud(2000, 4), Progress(memory=200_000))


def test_a_small_table_stays_exact():
    result = fitted(cloud(999, 3))
    assert (result.params["index"], result.model.graph) == ("exact", None)
    assert "the index is exact" in " ".join(result.data["notes"])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (APPROXIMATE | {"metric": "l1"}, "not l1"),
        (APPROXIMATE | {"text_columns": ["text"]}, "takes no text"),
        (APPROXIMATE | {"target_recall": 1.5}, "target_recall"),
        ({"target_recall": 0.9}, "applies only to `index: approximate`"),
    ],
)
def test_what_it_cannot_do_is_refused(http, name, fields, cause):
    rows = [{"x": 1, "text": "red apple"}, {"x": 2, "text": "green pear"}]
    assert cause in str(refused(http.put(f"/v1/knn/{name}", json={"data": rows} | fields), 422))


def test_it_survives_a_restart_and_a_server_without_the_extra_says_what_to_install(tmp_path):
    points = cloud(1000, 6).round(4)
    body, asked = {"data": points.tolist(), "labels": (points[:, 0] > 0).tolist()}, {"data": points[:9].tolist()}
    with Server(tmp_path / "models") as server:
        card = ok(server.http.put("/v1/knn/m", json=body | APPROXIMATE))
        assert card["params"]["index"] == "approximate"
        assert card["metrics"]["recall"] > 0.9 < card["metrics"]["accuracy"]
        before = ok(server.http.post("/v1/knn/m/neighbors", json=asked))
        assert ok(server.http.post("/v1/knn/m/predict", json=asked))["predictions"] == body["labels"][:9]

    (tmp_path / "usearch.py").write_text("raise ImportError")
    search_path = os.pathsep.join([str(tmp_path), *sys.path])
    with Server(tmp_path / "models", environment={"PYTHONPATH": search_path}) as server:
        for answer in (
            server.http.post("/v1/knn/m/neighbors", json=asked),
            server.http.put("/v1/knn/other", json=body | APPROXIMATE),
        ):
            assert 'pip install ".[approximate]"' in answer.json()["detail"]
            assert answer.status_code == 409
        assert ok(server.http.get("/v1/models/m"))["metrics"] == card["metrics"]

    with Server(tmp_path / "models") as server:
        assert ok(server.http.post("/v1/knn/m/neighbors", json=asked)) == before
