import csv
import io
import json

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, silhouette_score

from tests.servers import ok, refused

TOPICS = {
    "cooking": "flour butter oven sugar recipe dough bake salt",
    "space": "rocket orbit launch moon planet satellite comet telescope",
    "football": "goal referee striker penalty league keeper stadium coach",
}


@pytest.fixture
def model(http, name):
    class Model:
        def put(self, data, **fields):
            return http.put(f"/v1/kmeans/{name}", json={"data": data, **fields})

        def fit(self, data, **fields):
            return ok(self.put(data, **fields))

        def get(self, route, **fields):
            return ok(http.get(f"/v1/kmeans/{name}/{route}", params=fields))

        def cluster(self, data):
            return ok(http.post(f"/v1/kmeans/{name}/cluster", json={"data": data}))

        def plot(self):
            answer = http.get(f"/v1/models/{name}/plot")
            assert answer.status_code == 200, answer.text
            return answer.text

    return Model()


def shoppers():
    random = np.random.default_rng(0)
    kinds = [(30, 20_000, "north", 40), (60, 90_000, "south", 20)]
    return [
        {"id": f"{region}{at}", "age": random.normal(age, 2), "income": random.normal(income, 900), "region": region}
        for age, income, region, count in kinds
        for at in range(count)
    ]


def posts():
    random = np.random.default_rng(0)
    return [
        {"label": topic, "text": "The post is about " + " ".join(random.choice(words.split(), 5))}
        for topic, words in TOPICS.items()
        for _ in range(30)
    ]


def test_the_textbook_case(model):
    points, _ = make_blobs(n_samples=100, centers=6, random_state=1234, cluster_std=0.6)
    init = [[2, 1], [2, 2], [2, 3], [2, 4], [2, 5]]
    card, answer = model.fit(points.tolist(), init=init), model.get("centroids")
    expected = [
        [5.76444812, -4.67941789],
        [-2.89174024, -0.22808556],
        [-5.89115978, 2.33887408],
        [-2.8455246, 5.87376915],
        [9.20551979, 7.56124841],
    ]
    np.testing.assert_allclose(answer["centroids"], expected, atol=1e-6)
    assert answer["initial_centroids"] == init
    assert model.cluster([[0, 0], [10, 7]])["clusters"] == [1, 4]
    defaults = {"max_iter": 300, "tolerance": 0, "scale": "none", "log_columns": [], "seed": 0}
    assert card["params"] == {"k": 5, "init": init} | defaults
    clusters, metrics = model.get("assignments")["clusters"], card["metrics"]
    assert metrics["inertia"] == pytest.approx(((points - np.array(expected)[clusters]) ** 2).sum())
    assert metrics["baseline_inertia"] == pytest.approx(((points - points.mean(axis=0)) ** 2).sum())
    assert metrics["silhouette"] == pytest.approx(silhouette_score(points, clusters))
    assert metrics["better_than_baseline"]
    plot = model.plot()
    assert plot.index("First state") < plot.index("Last state")


def test_a_table_is_clustered_and_described_in_its_own_units(model):
    rows = shoppers()
    card, answer = model.fit(rows), model.get("centroids")
    assert (card["params"]["k"], card["params"]["scale"]) == (2, "standard")
    assert card["metrics"]["chosen_on_same_rows"]
    assert card["metrics"]["curve"][1]["inertia"] == pytest.approx(card["metrics"]["inertia"])
    assert answer["features"] == ["age", "income", "region=north", "region=south"]
    assert answer["sizes"] == [40, 20]
    south = np.mean([[row["age"], row["income"], 0, 1] for row in rows[40:]], axis=0)
    np.testing.assert_allclose(answer["centroids"][1], south)
    description = answer["descriptions"][1]
    assert set(description["label"].split(", ")) == {"high age", "high income", "region=south"}
    nearest = np.argsort(model.cluster(rows[40:])["distances"])[:3]
    assert description["typical"] == [f"south{at}" for at in nearest]
    assert model.cluster([{"region": "west", "income": 88_000, "age": None, "id": 7}])["ids"] == ["7"]
    assert "Choosing k = 2" in model.plot()


def test_the_parameters_on_a_card_give_the_same_model(model):
    card, first = model.fit(shoppers(), seed=3), model.get("centroids")
    model.fit(shoppers(), **card["params"])
    assert model.get("centroids") == first | {"version": 2}


def test_given_centroids_are_in_the_datas_units_and_keep_their_order(model):
    rows = [{"x": x, "same": 1, "y": 1000 * x} for x in (0.5, 1.5, 10, 11)]
    for init in ([[10, 9000], [99, 99_000], [0, 0]], [[10, 1, 9000], [99, 1, 99_000], [0, 1, 0]]):
        assert "1 cluster ended with no rows" in model.fit(rows, init=init)["summary"]
        answer = model.get("centroids")
        np.testing.assert_allclose(answer["centroids"], [[10.5, 10_500], [99, 99_000], [1, 1000]])
        assert answer["sizes"] == [2, 0, 2]
        assert answer["descriptions"][1] == {"label": "empty", "features": [], "terms": [], "typical": []}


def test_points_far_from_zero(model):
    model.fit([[1700000000], [1700000001], [1700000010], [1700000011]], k=2, scale="none")
    first, second, third, fourth = model.get("assignments")["clusters"]
    assert first == second != third == fourth
    answer = model.cluster([[1700000000.4]])
    assert (answer["clusters"], answer["distances"]) == ([first], [pytest.approx(0.1, abs=1e-6)])


@pytest.mark.parametrize("init", ["breathing", "random", "k-means++"])
def test_assignments_equal_cluster_when_the_fit_is_cut_short(model, init):
    rows = [[*row, 5] for row in np.random.default_rng(0).integers(0, 30, (900, 2)).tolist()]
    card = model.fit(rows, k=9, init=init, max_iter=1, scale="standard")
    assert card["metrics"]["iterations"] == 1
    assert model.get("assignments")["clusters"] == model.cluster(rows)["clusters"]
    assert [centroid[2] for centroid in model.get("centroids")["centroids"]] == [5] * 9


@pytest.mark.parametrize(
    ("rows", "k"),
    [
        ([[3, 4]], 1),
        ([[3, 4, 5]] * 5, 1),
        ([[0], [1]], 2),
        ([[0, 0, 0], [1, 1, 1], [5, 5, 5]] * 20, 3),
        ([[1e100, 0, 0], [-1e100, 0, 1], [1e100, 1, 0], [-1e100, 1, 1]], 2),
        ([[1e-200, 0, 0], [2e-200, 0, 0], [3e-200, 0, 0]], 2),
        (["green tea"], 1),
        (["green tea", "green tea", "black coffee", "black coffee"], 2),
    ],
)
def test_degenerate_tables_give_finite_models(model, rows, k):
    fields = {"text_columns": ["0"]} if isinstance(rows[0], str) else {}
    card = model.fit(rows, **fields)
    assert card["params"]["k"] == k
    answer = model.cluster(rows)
    assert "None" not in str([card["metrics"], model.get("centroids"), answer["distances"]])
    assert answer["clusters"] == model.get("assignments")["clusters"]
    assert "Last state" in model.plot()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"k": 5}, "only 3 distinct rows"),
        ({"init": [[0, 0], [1, 1], [2, 2], [3, 3]]}, "only 3 distinct rows"),
        ({"k": 0}, "k"),
        ({"k": 3, "init": [[0, 0]]}, "centroids in `init` is 1"),
        ({"init": [[0, 0], [1]]}, "Centroid 2 has length 1"),
        ({"init": [[0, 0, 0]]}, "3 numbers, but there are 2 features"),
        ({"init": [[0, 1e300]]}, "init"),
        ({"init": []}, "init"),
        ({"init": "best"}, "k-means++"),
        ({"tolerance": -1}, "tolerance"),
    ],
)
def test_refusals_name_the_cause(model, fields, words):
    assert words in refused(model.put([[0, 0], [1, 1], [5, 5]] * 4, **fields), 422)


def test_a_table_of_empty_cells_is_refused(model):
    assert "empty" in refused(model.put([[None, None], [None, None]]), 422)


def test_the_card_says_when_there_are_no_real_clusters(model):
    card = model.fit(np.random.default_rng(0).random((400, 3)).tolist(), k=4)
    assert not card["metrics"]["better_than_baseline"]
    assert "no better than the baseline" in card["summary"]


def test_uploads_pages_and_csv_answers(http, name, model):
    table = "id,size,=cost\na,1,1\nb,2,1\nc,3,2\nd,50,70\ne,51,70\n"
    ok(http.put(f"/v1/kmeans/{name}", files={"data": ("rows.csv", table)}, data={"init": "[[0,0],[60,60]]"}))
    assert model.get("assignments", offset=2, limit=2) == {
        "version": 1,
        "ids": ["c", "d"],
        "clusters": [0, 1],
        "total": 5,
    }
    assert model.get("assignments", offset=2**62, limit=2**62)["ids"] == []
    text = http.get(f"/v1/kmeans/{name}/centroids", headers={"accept": "text/csv"}).text
    header, _, second = csv.reader(io.StringIO(text))
    assert header == ["cluster", "size", "label", "input_size", "'=cost"]
    assert [float(cell) for cell in second[:2] + second[3:]] == pytest.approx([1, 2, 50.5, 70])


@pytest.mark.parametrize("fields", [{}, {"k": 3, "init": "k-means++"}])
def test_texts_fall_into_topics_that_name_themselves(model, fields):
    rows = [*posts(), {"label": "cooking", "text": "the"}]
    card = model.fit(rows, text_columns=["text"], **fields)
    clusters, answer = model.get("assignments")["clusters"], model.get("centroids")
    assert adjusted_rand_score([row["label"] for row in rows[:90]], clusters[:90]) == 1
    assert clusters == model.cluster(rows)["clusters"]
    for first, words in zip((0, 30, 60), TOPICS.values(), strict=True):
        assert set(answer["descriptions"][clusters[first]]["terms"][:8]) == set(words.split())
    assert model.cluster([{"text": "Rockets orbiting Mars"}])["clusters"] == [clusters[30]]
    assert np.shape(answer["centroids"]) == (3, len(answer["features"]))
    assert "1 text with no word" in str(card["data"]["notes"])
    assert "left out 'label'" in str(card["data"]["notes"])


def test_text_distance_is_the_chord_between_unit_vectors(model):
    model.fit([{"text": "tea"}, {"text": "coffee"}], text_columns=["text"], k=1)
    distances = model.cluster([{"text": "tea"}, {"text": "coffee tea"}, {"text": "milk"}])["distances"]
    assert distances == pytest.approx([(2 - 2**0.5) ** 0.5, 0, 2**0.5], abs=1e-3)


def test_text_and_numbers_count_together(model):
    rows = [{"text": row["text"], "price": 100 * (at % 2)} for at, row in enumerate(posts())]
    model.fit(rows, text_columns=["text"], k=6)
    clusters = model.get("assignments")["clusters"]
    assert adjusted_rand_score([2 * (at // 30) + at % 2 for at in range(90)], clusters) == 1
    assert clusters == model.cluster(rows)["clusters"]
    assert model.get("centroids")["descriptions"][clusters[1]]["label"].endswith("high price")
    assert "cannot be given for text" in refused(model.put(rows, text_columns=["text"], init=[[0]]), 422)


def test_numbers_still_cluster_beside_texts_of_stop_words(model):
    model.fit([{"text": "the", "price": price} for price in (1, 2, 50, 51)], text_columns=["text"], k=2)
    assert model.get("centroids")["sizes"] == [2, 2]


def test_a_date_without_a_header_does_not_drown_the_other_columns(model):
    data = [[f"2024-03-{1 + row:02}", 5 * (row % 2), 7 * (row % 2)] for row in range(20)]
    assert model.fit(data, k=2)["params"]["scale"] == "standard"
    assert adjusted_rand_score(model.get("assignments")["clusters"], [row % 2 for row in range(20)]) == 1


def test_a_weight_column_is_said_to_have_no_effect(model):
    card = model.fit([{"x": row, "n": row % 2} for row in range(3)], weight_column="n")
    assert "`weight_column` names 'n', but has no effect" in card["data"]["notes"][0]
    assert "too few rows to try more than 2" in card["summary"]


def test_ids_come_back_as_written_and_columns_are_matched_by_name(http, name, model):
    ids = ["007", "7", "7.0", "NA", "null", "a/b", "9007199254740993"]
    text = "id,x,y\n" + "".join(f"{id},{row},{100 * (row % 2)}\n" for row, id in enumerate(ids))
    ok(http.put(f"/v1/kmeans/{name}", files={"data": ("points.csv", text)}, data={"k": 2}))
    fitted = model.get("assignments")
    asked = model.cluster([{"y": 100 * (row % 2), "x": row, "id": id} for row, id in enumerate(ids)])
    assert fitted["ids"] == asked["ids"] == ids
    assert fitted["clusters"] == asked["clusters"]


@pytest.mark.parametrize("scale", ["none", "standard"])
@pytest.mark.parametrize("width", [2, 9])
def test_a_file_of_float32_gives_the_model_and_answers_of_one_of_float64(http, name, model, scale, width):
    points = (500 + make_blobs(300, width, random_state=0)[0]).astype(np.float32)
    points[7, 1] = np.nan
    fields, found = {"scale": scale, "init": json.dumps(points[:3].tolist())}, []
    for kind in (np.float32, np.float64):
        whole, filled = ({"data": ("rows.parquet", parquet(rows.astype(kind)))} for rows in (points, points[8:]))
        ok(http.put(f"/v1/kmeans/{name}", files=whole, data=fields))
        answers = [ok(http.post(f"/v1/kmeans/{name}/cluster", files=files)) for files in (whole, filled)]
        assert answers[0]["clusters"] == model.get("assignments", limit=300)["clusters"]
        found.append([model.get("centroids")["centroids"], *(answer["distances"] for answer in answers)])
    for narrow, wide in zip(*found, strict=True):
        np.testing.assert_allclose(narrow, wide, rtol=1e-9)


def parquet(rows):
    pl.DataFrame(rows, orient="row").write_parquet(file := io.BytesIO())
    return file.getvalue()
