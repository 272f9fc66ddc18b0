"""`/attributes`, `/imports`, and the selections of `/catalogue`."""

import csv
import io
import random
from contextlib import closing
from itertools import groupby

import pytest

from recserve.schemas.live.summaries import RecommenderImportQuery
from recserve.service.core import Service
from recserve.service.live.queries import imports
from recserve.settings import Settings
from tests.servers import refused
from tests.service.live.test_store import add

MUGS = [
    {"item": "a", "title": "Mug", "colour": "red", "size": "small", "brand_id": 7, "price": "$4.50", "sale": True},
    {"item": "b", "title": "Mug", "colour": "red", "size": "large", "brand_id": 7, "price": "$12.00", "sale": False},
    {"item": "c", "title": "Lamp", "colour": "blue", "tags": ["desk", "light"], "image": "https://shop.example/c.jpg"},
    {"item": "d", "title": "Secret mug", "colour": "gold", "price": "$99.00", "hidden": True},
    {"item": "e", "title": "Old mug", "colour": "grey"},
]


@pytest.fixture
def mugs(shop):
    shop.post("items", data=MUGS)
    shop.delete("items", item="e")
    return shop


def test_attributes_describe_the_items_that_can_be_listed(mugs):
    mugs.put(schema={"brand_id": "private"})
    answer = mugs.get("attributes")
    found = {each.pop("name"): each for each in answer["attributes"]}
    assert {name: each["kind"] for name, each in found.items()} == {
        **dict.fromkeys(("title", "colour", "size", "brand_id", "image"), "text"),
        **{"price": "number", "sale": "flag", "tags": "list"},
    }
    assert {name: each["role"] for name, each in found.items()} == mugs.get("catalogue")["schema"]
    assert (found["colour"]["distinct"], found["colour"]["values"]) == (2, ["red", "blue"])
    assert (found["price"]["low"], found["price"]["high"], found["brand_id"]["low"]) == (4.5, 12, None)
    assert (answer["title"], answer["listed"], answer["hidden"]) == ("title", 3, 1)
    assert set(answer["details"][:3]) == {"size", "price", "sale"}
    assert not {"image", "brand_id", "title"} & set(answer["details"])
    assert {len(each["values"]) for each in mugs.get("attributes", values=1)["attributes"]} == {1}


def test_an_empty_recommender(shop):
    answer = shop.get("attributes")
    assert (answer["attributes"], answer["title"], answer["details"]) == ([], None, [])
    assert shop.get("imports")["imports"] == shop.get("catalogue", items="a", query="mug")["items"] == []


def test_vectors_and_cleared_attributes_have_no_values(shop):
    shop.put(schema={"taste": "vector"})
    shop.post("items", data=[{"item": "a", "taste": [0.5, 0.1], "note": "fragile"}])
    shop.post("items", data=[{"item": "a", "note": None}])
    found = [(each["kind"], each["distinct"], each["values"]) for each in shop.get("attributes")["attributes"]]
    assert found == [("text", 0, []), ("vector", None, [])]


@pytest.mark.parametrize(
    ("fields", "items"),
    [
        ({"items": ["e", "b", "unknown", "d"]}, "bde"),
        ({"hidden": True}, "d"),
        ({"hidden": False}, "abc"),
        ({"query": "mugs"}, "abd"),
        ({"query": "secrt mug", "hidden": True}, "d"),
        ({"query": "d", "items": ["a", "d"]}, "d"),
    ],
)
def test_the_catalogue_pages_through_a_selection(mugs, fields, items):
    assert [row["item"] for row in mugs.pages("catalogue", "items", limit=1, **fields)] == list(items)


def imports_in(events):
    """What `/imports` should say, from the exported events."""
    found = []
    for import_id, group in groupby(events, lambda event: event["import_id"]):
        own = list(group)
        times = [event["timestamp"] for event in own if event["timestamp"]]
        counts = {f"{role}s": len({event[role] for event in own} - {None}) for role in ("user", "item")}
        span = {"oldest": min(times, default=None), "newest": max(times, default=None)}
        found.append({"import_id": import_id, "events": len(own), **counts, **span})
    return found[::-1]


def all_imports(shop, **fields):
    found, page = [], shop.get("imports", **fields)
    while True:
        found += page["imports"]
        if page["next"] is None:
            return [{name: value for name, value in each.items() if name != "received_at"} for each in found]
        page = shop.get("imports", cursor=page["next"], **fields)


@pytest.mark.parametrize("rows_at_once", [1, 3, 16])
def test_imports_are_found_across_the_parts_in_which_the_log_is_read(tmp_path, monkeypatch, rows_at_once):
    monkeypatch.setattr(imports, "_ROWS_AT_ONCE", rows_at_once)
    with closing(Service(Settings(models=tmp_path))) as service:
        for size in 5, 1, 40, 1, 2, 12, 3:
            add(service, [{"user": "eve" if at % 3 == 1 or size == 12 else "ann", "item": "a"} for at in range(size)])
        service.recommenders.writer("shop").erase(["eve"])
        log = service.recommenders.latest("shop").log
    for fewest, expected in (1, [2, 1, 1, 27, 1, 3]), (3, [27, 3]):
        first = imports.imports(log, RecommenderImportQuery(min_events=fewest, limit=1))
        rest = imports.imports(log, RecommenderImportQuery(min_events=fewest, cursor=int(first["next"])))
        assert [each["events"] for each in first["imports"] + rest["imports"]] == expected


def test_imports_count_the_events_that_are_still_stored(shop):
    draw, receipts = random.Random(0), []
    for number, size in enumerate((5, 1, 40, 1, 1, 12, 3)):
        events = [{"user": draw.choice(["ann", "bob", "eve", None]), "item": f"i{at % 9}"} for at in range(size)]
        dated = [event | {"timestamp": 1_700_000_000 + draw.randrange(10**7)} for event in events]
        receipts.append(shop.add(*(events if number % 2 else dated)))
    assert [each["import_id"] for each in all_imports(shop)] == [each["import_id"] for each in receipts[::-1]]
    shop.delete("users", user="eve")
    shop.delete("events", import_id=receipts[5]["import_id"])
    expected = imports_in(shop.log())
    for limit in (1, 2, 100):
        assert all_imports(shop, limit=limit) == expected
        assert all_imports(shop, limit=limit, min_events=2) == [each for each in expected if each["events"] > 1]
    text = shop.http.get(f"{shop.path}/imports", headers={"accept": "text/csv"}).text
    assert [int(line["events"]) for line in csv.DictReader(io.StringIO(text))] == [each["events"] for each in expected]
    assert "limit" in refused(shop.http.get(f"{shop.path}/imports?limit=0"), 422)


def test_an_import_is_one_entry_however_long_the_log(shop):
    lines = "".join(f"u{at % 1000},i{at % 77}\n" for at in range(70_000))
    assert shop.upload("events", f"user,item\n{lines}").is_success
    shop.add({"user": "ann", "item": "i1"})
    found = [(each["events"], each["users"], each["items"]) for each in all_imports(shop, limit=1)]
    assert found == [(1, 1, 1), (70_000, 1000, 77)]
