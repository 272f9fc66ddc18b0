import csv
import io
import math

import pytest

from tests.servers import ok, refused
from tests.service.live.shops import GOODS, Shop, purchases


@pytest.fixture(scope="module")
def fitted(server):
    shop = Shop(server.http, "fitted-shop").put(refit="manual")
    shop.post("items", data=[*GOODS, {"item": "i0", "hidden": True}][1:])
    shop.add(*(event | {"rating": 1 + at % 5} for at, event in enumerate(purchases())))
    shop.post("fit")
    return shop


def test_a_hidden_item_is_in_no_list_and_can_be_asked_about(fitted):
    lists = [
        fitted.items("similar", item="i3", n=100),
        fitted.items("popular", n=100),
        fitted.items("together", items=["i3"], n=100),
        *([entry["item"] for entry in each["items"]] for each in fitted.post("recommend/batch", n=100)["results"]),
        *(segment["items"] for segment in fitted.get("segments")["segments"]),
    ]
    assert [len(items) for items in lists[:3]] == [28, 29, 28]
    assert not any("i0" in items for items in lists)
    assert len(fitted.items("similar", item="i0")) == 10
    assert fitted.post("why", user="u1", item="i0")["excluded"] == "hidden"


def test_the_source_says_what_was_known(fitted):
    asked = [{"user": "u1"}, {"user": "u1", "history": ["i2"]}, {"history": ["i2"]}, {"user": "x"}, {"history": ["x"]}]
    assert [fitted.post("recommend", **each)["source"] for each in asked] == [
        *["user"] * 2,
        "history",
        *["popular"] * 2,
    ]
    assert "i2" not in fitted.items(user="u1", history=["i2"], n=100)


def test_a_basket_of_unknown_items_gets_the_popular_list(fitted):
    answer = fitted.post("together", items=["x"])
    assert (answer["source"], answer["items"]) == ("popular", fitted.post("popular")["items"])


def test_explanations_sum_to_the_score_with_boosts_and_diversity(fitted):
    boost = [{"filter": {"aisle": "soap"}, "factor": 50}, {"filter": {"price": {"gt": 20}}, "factor": 0.5}]
    entries = fitted.post("recommend", user="u1", boost=boost, diversity=0.5, explain=True, attributes=["aisle"])[
        "items"
    ]
    reasons = [reason for entry in entries for reason in entry["because"]]
    assert {"boost", "diversity"} <= {reason["signal"] for reason in reasons}
    assert {reason["attributes"]["aisle"] for reason in reasons if "item" in reason} == {"pasta"}
    scores = [entry["score"] for entry in entries]
    assert scores == sorted(scores, reverse=True)
    assert [sum(r["contribution"] for r in entry["because"]) for entry in entries] == pytest.approx(scores, abs=1e-4)


def test_a_boost_raises_scores_of_either_sign(fitted):
    plain, raised = (
        {entry["item"]: entry["score"] for entry in fitted.post("recommend", user="u1", n=100, boost=boost)["items"]}
        for boost in ([], [{"filter": {}, "factor": 3}])
    )
    assert raised == pytest.approx({item: score + math.log(3) for item, score in plain.items()}, abs=1e-5)


def test_diversity_mixes_the_aisles(fitted):
    def aisles(diversity):
        answer = fitted.post("similar", item="i1", n=4, diversity=diversity, attributes=["aisle"])
        return {entry["attributes"]["aisle"] for entry in answer["items"]}

    assert (len(aisles(0)), len(aisles(1))) == (1, 3)


def test_why_and_predict_agree_with_the_list(fitted):
    entries = fitted.post("recommend", user="u2", explain=True)["items"]
    why = fitted.post("why", user="u2", item=entries[3]["item"])
    assert (why["rank"], why["score"], why["because"]) == (4, entries[3]["score"], entries[3]["because"])
    predicted = fitted.post("predict", user="u2", items=[entries[0]["item"], "unheard-of"])
    assert predicted["ratings"][0] == pytest.approx(entries[0]["rating"])
    assert predicted["known"] == [True, False]


def test_everyone_is_streamed_as_json_or_csv(fitted):
    everyone = fitted.post("recommend/batch", n=2)["results"]
    assert sorted(result["user"] for result in everyone) == sorted(f"u{at}" for at in range(40))
    assert everyone[5]["items"] == fitted.post("recommend", user=everyone[5]["user"], n=2)["items"]
    answer = fitted.http.post(f"{fitted.path}/recommend/batch", json={"n": 2}, headers={"accept": "text/csv"})
    text = answer.content.decode("utf-8-sig")
    assert [(row["user"], row["item"]) for row in csv.DictReader(io.StringIO(text))] == [
        (result["user"], entry["item"]) for result in everyone for entry in result["items"]
    ]


@pytest.mark.parametrize(
    ("route", "column"),
    [
        ("popular?attributes=aisle", "aisle"),
        ("segments", "keywords"),
        ("report", "holdout_rate"),
        ("catalogue", "price"),
    ],
)
def test_tabular_answers_come_as_csv(fitted, route, column):
    answer = fitted.http.get(f"{fitted.path}/{route}", headers={"accept": "text/csv"})
    assert column in next(csv.DictReader(io.StringIO(answer.text)))


def nested(depth):
    return {"$any": [nested(depth - 1)]} if depth else {"price": 1}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"filter": {"prize": 1}}, "Did you mean 'price'"),
        ({"filter": {"price": {"below": 1}}}, "not an operator"),
        ({"filter": {"price": {"lt": "cheap"}}}, "holds numbers"),
        ({"filter": {"price": {"in": 3}}}, "takes a list"),
        ({"filter": {"$any": [3]}}, "an object"),
        ({"filter": nested(9)}, "nested"),
        ({"filter": {"$any": [{"price": 1}] * 200}}, "parts"),
        ({"boost": [{"filter": {"x": 1}, "factor": 2}]}, "boost[0].filter"),
        ({"boost": [{"filter": {}, "factor": 0}]}, "factor"),
        ({"attributes": ["colour"]}, "colour"),
        ({"cursor": "page-2"}, "cursor"),
        ({"n": 10_001}, "RECSERVE_MAX_N"),
        ({"n": 201, "diversity": 0.1}, "diversity"),
        ({"revision": 10**9}, "revision"),
    ],
)
def test_refusals(fitted, fields, cause):
    assert cause in refused(fitted.send("recommend", user="u1", **fields), 422)


def test_an_answer_that_would_be_too_large_is_refused(fitted):
    refused(fitted.send("recommend/batch", users=["u1"] * 100_000, n=30, explain=True), 413)


def test_a_filter_is_exact_over_a_large_catalogue(shop):
    ok(shop.upload("items", "item,rare\n" + "".join(f"i{at},{at >= 19_998}\n" for at in range(20_000))))
    shop.add(*purchases())
    assert shop.items(user="u1", filter={"rare": True}, exclude=["unheard-of"]) == ["i19998", "i19999"]


def test_the_order_of_a_history_counts(http, name):
    """Whoever had a goes on to x, and whoever had b to y."""
    shop = Shop(http, name).put(refit="manual")
    walks = [("b", "a", "x"), ("a", "b", "y")] * 40
    shop.add(
        *(
            {"user": user, "item": item, "timestamp": 1_700_000_000 + 9000 * user + 60 * step}
            for user, walk in enumerate(walks)
            for step, item in enumerate(walk)
        )
    )
    shop.post("fit")
    assert [shop.items(history=history, n=1) for history in (["b", "a"], ["a", "b"])] == [["x"], ["y"]]
