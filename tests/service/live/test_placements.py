"""Saved placements: their options, their variants, and the versions that those name."""

import csv
from collections import Counter

import pytest

from tests.servers import ok, refused
from tests.service.live.shops import GOODS, purchases

USERS = [f"u{at}" for at in range(600)]
CHEAP, TEA = {"price": {"lt": 20}}, {"aisle": "tea"}


@pytest.fixture
def shop(shop):
    shop.post("items", data=GOODS)
    shop.add(*purchases())
    return shop


def put(shop, placement="home", **options):
    return shop.http.put(f"{shop.path}/placements/{placement}", json=options)


def variants_of(shop, placement="home"):
    results = shop.post("recommend/batch", users=USERS, placement=placement, n=1, preview=True)["results"]
    return [result["variant"] for result in results]


@pytest.mark.parametrize(
    ("route", "fields"),
    [("recommend", {"user": "u1"}), ("similar", {"item": "i3"}), ("together", {"items": ["i1"]}), ("popular", {})],
)
def test_a_list_is_what_the_same_options_give_in_the_request(shop, route, fields):
    pin = [{"item": "i9", "position": 2, "from": "2020-01-01"}]
    options = {"n": 4, "filter": CHEAP, "exclude": ["i0"], "max_per": {"aisle": 2}, "pin": pin, "attributes": ["price"]}
    saved = shop.save("home", **options)
    assert saved == shop.get("placements/home") == {"placement": "home", "revision": saved["revision"]} | options
    placed = shop.post(route, placement="home", **fields)["items"]
    assert placed == shop.post(route, **options, **fields)["items"] != shop.post(route, n=4, **fields)["items"]


def test_a_requests_filter_and_exclusions_add_and_its_other_options_replace(shop):
    shop.save("home", n=2, filter={"$any": [CHEAP]}, exclude=["i0"], seen="only")
    found = shop.items("popular", placement="home", n=30, filter={"$any": [TEA]}, exclude=["i3"])
    assert set(found) == {"i6", "i9", "i12", "i15", "i18"}
    assert len(shop.items("popular", placement="home", n=30, filter=None, exclude=[])) == 19
    bought = {event["item"] for event in shop.log(user="u1")}
    assert set(shop.items(user="u1", placement="home")) <= bought
    assert not set(shop.items(user="u1", placement="home", seen="exclude")) & bought
    assert shop.post("why", user="u1", item="i0", placement="home", seen="include")["excluded"] == "exclude"


def test_saving_replaces_and_deleting_leaves_a_plain_name(shop):
    shop.save("home", n=2, filter=TEA)
    shop.save("cart page é", n=1)
    shop.save("home", n=15)
    assert [each["placement"] for each in shop.get("placements")["placements"]] == ["cart page é", "home"]
    assert len(shop.items(placement="home")) == 15
    assert shop.http.delete(f"{shop.path}/placements/home").status_code == 204
    assert len(shop.items(placement="home")) == 10
    for send in (shop.http.get, shop.http.delete):
        assert "'home'" in refused(send(f"{shop.path}/placements/home"), 404)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"filter": {"colour": "red"}}, "colour"),
        ({"max_per": {"colour": 1}}, "colour"),
        ({"promote": [{"filter": {"colour": "red"}, "slots": 1}]}, "colour"),
        ({"user": "u1"}, "user"),
        ({"variants": {"a": {}}}, "variants"),
        ({"variants": {"a": {}, "b": {"attributes": ["colour"]}}}, "variant 'b'"),
        ({"variants": {"a": {"share": 0.9}, "b": {"share": 0.9}}}, "add up"),
        ({"variants": {"a": {"share": 1}, "b": {}}}, "leave no users"),
        ({"variants": {"a": {}, "b": {"version": 7}}}, "no version 7"),
    ],
)
def test_what_would_fail_on_the_page_is_refused(shop, options, named):
    saved = shop.save("home", n=3)
    assert named in refused(put(shop, **options), 422)
    assert shop.get("placements") == {"placements": [saved]}


def test_users_keep_their_variant_and_are_divided_by_share(shop):
    shop.save("home", n=3, variants={"a": {"share": 0.7}, "b": {"filter": TEA}, "off": {"share": 0}})
    first = variants_of(shop)
    assert (Counter(first).keys(), Counter(first)["a"]) == ({"a", "b"}, pytest.approx(420, abs=60))
    answer = shop.post("similar", item="i1", user=USERS[first.index("b")], placement="home", attributes=["aisle"])
    assert (answer["variant"], [entry["attributes"] for entry in answer["items"]]) == ("b", [TEA] * 3)
    assert shop.post("recommend", placement="home")["variant"] is None

    shop.save("home", variants={"a": {"share": 0.5}, "b": {"n": 5}, "off": {"share": 0}})
    shop.save("cart", variants={"a": {"share": 0.5}, "b": {"n": 5}, "off": {"share": 0}})
    second = variants_of(shop)
    assert set(zip(first, second, strict=True)) == {("a", "a"), ("a", "b"), ("b", "b")}
    assert sum(map(str.__eq__, second, variants_of(shop, "cart"))) == pytest.approx(300, abs=65)


def test_each_line_of_a_csv_names_its_variant(shop):
    shop.save("mail", variants={"a": {"n": 1}, "b": {"n": 2, "attributes": ["price"]}})
    text = shop.http.post(
        f"{shop.path}/recommend/batch", json={"placement": "mail"}, headers={"accept": "text/csv"}
    ).text
    lines = {(line["variant"], line["rank"], bool(line["price"])) for line in csv.DictReader(text.splitlines())}
    assert lines == {("a", "1", False), ("b", "1", True), ("b", "2", True)}


def test_previews_are_not_counted(shop):
    shop.save("home", variants={"a": {"n": 1}, "b": {"n": 2}})
    assert [len(shop.items(user="u1", placement="home", variant=name)) for name in "ab"] == [1, 2]
    shop.post("popular", preview=True)
    assert [(row["placement"], row["lists"]) for row in shop.get("report")["placements"]] == [("home", 0)]
    assert "'a', 'b'" in refused(shop.send("popular", placement="home", variant="c"), 422)


def test_a_version_under_test_follows_writes_and_is_kept(shop):
    shop.post("fit", force=True)
    shop.add(*purchases(seed=1, start=1_710_000_000))
    shop.save("home", variants={"live": {}, "old": {"version": 1}})
    shop.post("fit", force=True)
    shop.post("fit", force=True)
    shop.post("items", data=[{"item": "new", "aisle": "tea", "price": 3}])
    shop.add({"user": "u1", "item": "new"}, {"user": "visitor", "item": "i2"})
    shop.post("users/merge", **{"from": "visitor", "into": "u1"})
    shop.delete("users", user="u2")
    shop.add({"user": "u1", "item": "i5"})
    old, live = (shop.post("recommend", user="u1", placement="home", variant=name) for name in ("old", "live"))
    assert (old["version"], live["version"], old["items"] == live["items"]) == (1, 3, False)
    assert "'home'" in refused(shop.http.delete(f"{shop.model}/versions/1"), 409)

    ok(shop.http.post(f"{shop.model}/activate", json={"version": 1}))
    expected = {entry["item"]: entry["score"] for entry in shop.post("recommend", user="u1")["items"]}
    assert {entry["item"]: entry["score"] for entry in old["items"]} == pytest.approx(expected, abs=1e-4)
    ok(shop.http.post(f"{shop.model}/activate", json={"version": 3}))
    shop.save("home")
    assert shop.http.delete(f"{shop.model}/versions/1").status_code == 204
