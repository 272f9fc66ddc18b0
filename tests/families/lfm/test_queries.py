"""Recommendations and the other queries, over HTTP."""

import csv
import io

import numpy as np
import pytest

from tests.families.lfm.shops import GROUPS, purchases, rows
from tests.servers import ok, refused

BOUGHT = purchases()
TASKS = ("ranking", "rating", "both")


def group(id):
    return int(id[1:]) % GROUPS


def rated(row):
    return row | {"rating": 4 + len(row["item"]) % 2 if group(row["user"]) == group(row["item"]) else 1}


def owned(user):
    return {f"i{item}" for item in BOUGHT[[user]].indices}


class Model:
    def __init__(self, http, name, **fields):
        self.http, self.path = http, f"/v1/lfm/{name}"
        ok(http.put(self.path, json=fields))

    def get(self, route, **fields):
        return ok(self.http.get(f"{self.path}/{route}", params=fields))

    def post(self, route, **fields):
        return ok(self.http.post(f"{self.path}/{route}", json=fields))

    def items(self, **fields):
        return [entry["item"] for entry in self.post("recommend", **fields)["items"]]

    def scores(self, **fields):
        return {entry["item"]: entry["score"] for entry in self.post("recommend", n=1000, **fields)["items"]}


@pytest.fixture(scope="module")
def models(server):
    def fit(task):
        data = rows(BOUGHT) if task == "ranking" else [rated(row) for row in rows(BOUGHT)]
        return Model(server.http, f"lfm-{task}", data=data, task=task, factors=8, max_iter=30)

    return {task: fit(task) for task in TASKS}


@pytest.fixture(params=TASKS)
def model(models, request):
    return models[request.param]


def test_a_list_is_the_best_unseen_products_of_the_factors(models):
    users, items = (models["ranking"].get("factors", side=side) for side in ("users", "items"))
    scores = dict(zip(items["ids"], np.array(items["factors"]) @ users["factors"][3], strict=True))
    expected = sorted(scores.keys() - owned(3), key=scores.get, reverse=True)[:10]
    answer = models["ranking"].get("recommend", user="u3")
    assert answer["items"] == [{"item": item, "score": pytest.approx(scores[item], abs=1e-6)} for item in expected]
    assert {group(item) for item in expected[:5]} == {3}


@pytest.mark.parametrize("task", ["rating", "both"])
def test_listed_ratings_are_the_predicted_ones(models, task):
    entries = models[task].get("recommend", user="u3")["items"]
    predicted = models[task].post("predict", data=[{"user": "u3", "item": entry["item"]} for entry in entries])
    assert [entry["rating"] for entry in entries] == predicted["ratings"]


@pytest.mark.parametrize(
    "options",
    [{}, {"n": 500}, {"seen": "include", "exclude": ["i0"]}, {"seen": "only"}, {"only": ["i1", "i2", "i9", "?"]}],
)
def test_batch_and_single_answers_are_equal(model, options):
    users = ["u5", "nobody", *(f"u{user}" for user in range(18))]
    batch = model.post("recommend/batch", users=users, **options)["results"]
    for user, result in zip(users, batch, strict=True):
        assert result | {"version": 1} == model.post("recommend", user=user, **options) | {"user": user}
    assert model.post("recommend/batch", **options)["results"][:18] == batch[2:]


@pytest.mark.parametrize("user", ["u3", "nobody"])
def test_options_select_from_the_full_order(model, user):
    order, seen = model.items(user=user, n=1000, seen="include"), owned(3) if user == "u3" else set()
    assert len(order) == len(set(order)) == 120
    only, exclude = [*order[::2], order[0], "unknown"], [*order[::3], "unknown"]
    for mode, wanted in {"exclude": set(order) - seen, "include": set(order), "only": seen}.items():
        assert model.items(user=user, n=1000, seen=mode) == [item for item in order if item in wanted]
        narrowed = [item for item in order if item in wanted and item in only and item not in exclude]
        assert model.items(user=user, n=1000, seen=mode, only=only, exclude=exclude) == narrowed
    assert model.items(user=user, only=[]) == []


@pytest.mark.parametrize("fields", [{"user": "nobody"}, {"history": ["unknown"]}, {"history": []}])
def test_without_knowledge_the_list_is_by_popularity(models, fields):
    answer = models["ranking"].post("recommend", **fields)
    assert answer["source"] == "popular"
    assert [entry["score"] for entry in answer["items"]] == pytest.approx(np.sort(BOUGHT.mean(axis=0))[::-1][:10])


def test_a_fitted_users_history_gives_their_scores(models):
    model = models["ranking"]
    assert model.scores(history=sorted(owned(3))) == pytest.approx(model.scores(user="u3"), abs=1e-3)


def test_a_history_adds_to_the_user_and_repeats_add_up(models):
    model, again = models["ranking"], min(owned(3))
    together = model.scores(user="u3", history=["i4", again, "i4"])
    whole = [*sorted(owned(3) - {again}), {"item": "i4", "weight": 2}, {"item": again, "weight": 2}]
    assert "i4" not in owned(3) | together.keys()
    assert together == pytest.approx(model.scores(history=whole), abs=1e-4)


def test_a_history_is_folded_in_by_url(model):
    answer = model.get("recommend", history=["i2", '{"item": "i8", "rating": 5}'], n=1000)
    assert answer["source"] == "history"
    assert {entry["item"] for entry in answer["items"]} == {f"i{item}" for item in range(120)} - {"i2", "i8"}


def test_low_ratings_attract_nothing(models):
    model, liked, disliked = models["both"], {"item": "i1", "rating": 5}, {"item": "i2", "rating": 1}
    assert {group(item) for item in model.items(history=[liked, disliked], n=5)} == {1}
    assert model.post("recommend", history=[disliked])["source"] == "popular"
    regrets = [{"item": item, "rating": 1} for item in owned(3)]
    assert {group(item) for item in model.items(user="u3", history=[*regrets, liked], n=5)} == {1}


def test_similar_items_are_the_nearest_by_cosine_weighed_by_their_users(model):
    page = model.get("factors", side="items")
    vectors = np.array(page["factors"]) / np.linalg.norm(page["factors"], axis=1, keepdims=True)
    shares = {entry["item"]: entry["score"] for entry in model.post("recommend", history=[], n=120)["items"]}
    users = 400 * np.array([shares[item] for item in page["ids"]])
    cosines = dict(zip(page["ids"], vectors @ vectors[page["ids"].index("i7")] * users / (users + 2), strict=True))
    expected = sorted(cosines.keys() - {"i7"}, key=cosines.get, reverse=True)[:4]
    found = model.get("similar", item="i7", n=4)["items"]
    assert found == [{"item": item, "score": pytest.approx(cosines[item], abs=1e-5)} for item in expected]
    assert "'nothing'" in refused(model.http.get(f"{model.path}/similar?item=nothing"), 404)


def test_unknown_pairs_get_a_fallback_rating(models):
    pairs = [{"item": item, "user": user} for user in ("u1", "nobody") for item in ("i1", "nothing")]
    answer = models["both"].post("predict", data=pairs)
    assert answer["known"] == [True, False, False, False]
    assert np.all(np.diff([[1] * 4, answer["low"], answer["ratings"], answer["high"], [5] * 4], axis=0) >= 0)


def test_predict_finds_the_columns_of_the_fit(http, name):
    data = [{"who": "a", "what": "x", "stars": 1}, {"who": "b", "what": "y", "stars": 5}]
    model = Model(http, name, data=data, user_column="who", item_column="what")
    assert model.post("predict", data=[{"what": "y", "who": "a"}])["known"] == [True]
    assert model.post("predict", data=[["a", "y"], ["y", "a"]])["known"] == [True, False]


def test_factors_come_in_pages_and_by_task(models):
    whole = models["both"].get("factors", side="users", task="rating")
    page = models["both"].get("factors", side="users", task="rating", offset=398, limit=5)
    assert page == whole | {key: whole[key][398:] for key in ("ids", "factors", "biases")}
    assert "biases" not in models["both"].get("factors", side="users")
    assert models["both"].get("factors", side="users", offset=500)["ids"] == []


def test_queries_that_do_not_apply_are_refused(models):
    http, path = models["ranking"].http, models["ranking"].path
    assert "no ratings" in refused(http.post(f"{path}/predict", json={"data": [{"user": "u1", "item": "i1"}]}), 422)
    assert "no rating factors" in refused(http.get(f"{path}/factors?side=users&task=rating"), 422)
    assert "`user`" in refused(http.get(f"{path}/recommend"), 422)
    assert "history[1]" in refused(http.post(f"{path}/recommend", json={"history": ["i1", {"rating": 3}]}), 422)


def test_answers_as_csv(model):
    def table(method, route, **request):
        response = model.http.request(method, f"{model.path}/{route}", headers={"accept": "text/csv"}, **request)
        return list(csv.DictReader(io.StringIO(response.raise_for_status().content.decode("utf-8-sig"))))

    best, everyone = model.items(user="u1", n=2), table("POST", "recommend/batch", json={"n": 2})
    assert len(everyone) == 800
    assert [(row["user"], row["rank"], row["item"]) for row in everyone[2:4]] == [
        ("u1", "1", best[0]),
        ("u1", "2", best[1]),
    ]
    assert [row["item"] for row in table("GET", "recommend?user=u1&n=2")] == best
    assert len(table("GET", "similar?item=i1")) == 10
    assert float(table("GET", "factors?side=users")[1]["factor_7"]) == pytest.approx(
        model.get("factors", side="users")["factors"][1][7]
    )
    assert float(table("GET", "matrix")[121]["rating"]) == pytest.approx(model.get("matrix")["ratings"][1][1])


def test_the_plot_shows_the_curve_and_the_items(models):
    svg = models["both"].http.get("/v1/models/lfm-both/plot").raise_for_status().text
    assert "Learning curve of the ranking" in svg
    assert ">i0<" in svg or ">i1<" in svg
