"""`/search` over HTTP. The matching itself is tested in tests/recommender/test_search_index.py."""

import csv
import io
import random
from collections import Counter

import pytest

from recserve import Client
from tests.servers import command, refused

MUGS = [
    {"item": "red", "title": "Red mug", "brand": "Acme", "price": 4},
    {"item": "blue", "title": "Blue mug", "brand": "Acme", "price": 5},
    {"item": "pink", "title": "Pink mug", "brand": "Bolt", "price": 6},
    {"item": "bag", "title": "Red bag", "brand": "Bolt", "price": 7},
    {"item": "tree", "title": "Mugwort tea", "brand": "Cobb", "price": 8},
    {"item": "lamp", "title": "Desk lamp", "brand": "Cobb", "price": 9},
]


@pytest.fixture
def mugs(shop):
    shop.post("items", data=MUGS)
    return shop


def test_the_answer(mugs):
    answer = mugs.get("search", query="red mug ", facets="brand", attributes="title", explain=True)
    first = answer["items"][0]
    assert (first["item"], first["attributes"], first["reason"]["kind"]) == ("red", {"title": "Red mug"}, "match")
    assert (answer["source"], answer["total"], answer["complete"]) == ("search", 4, 1)
    assert answer["facets"] == {"brand": {"Acme": 2, "Bolt": 2}}
    assert mugs.items("search", query="red mug", match="all") == ["red"]
    assert mugs.post("search", query="mug", facets=["brand"], facet_values=1)["facets"] == {"brand": {"Acme": 2}}
    nothing = mugs.post("search", query="xylophone", facets=["brand"], diversity=0.5)
    assert (nothing["items"], nothing["total"], nothing["facets"], nothing["next"]) == ([], 0, {"brand": {}}, None)
    text = mugs.http.get(f"{mugs.path}/search?query=lamp", headers={"accept": "text/csv"}).text
    assert [line["item"] for line in csv.DictReader(io.StringIO(text))] == ["lamp"]
    assert "brand" in refused(mugs.send("search", query="mug", facets=["brnad"]), 422)


def test_an_empty_recommender_and_one_without_titles(shop):
    assert shop.items("search", query="mug") == shop.items("search") == []
    shop.add({"user": "ann", "item": "Pink Floyd"}, {"user": "ann", "item": "A-17"})
    assert (shop.items("search", query="floid"), shop.items("search", query="a-17")) == (["Pink Floyd"], ["A-17"])
    answer = shop.post("items", data=[{"item": 1, "genres": ["Jazz", "Blues"]}, {"item": 2, "genres": ["Jazz"]}])
    assert "title" not in answer["schema"].values()
    assert shop.items("search", query="jazz") == ["2", "1"]


def test_it_follows_items_roles_and_synonyms(mugs):
    mugs.post("items", data=[{"item": "new", "title": "Teapot"}, {"item": "lamp", "title": "Desk light"}])
    assert [mugs.items("search", query=query) for query in ("teapot", "light", "lamp desk ")] == [
        ["new"],
        ["lamp"],
        ["lamp"],
    ]
    assert mugs.post("search", query="lamp desk ")["complete"] == 0
    mugs.post("items", data=[{"item": "new", "hidden": True}])
    assert mugs.items("search", query="teapot") == mugs.items("search", query="new") == []
    assert mugs.put(synonyms=[["sack", "bag"]]).items("search", query="sacks") == ["bag"]
    assert mugs.put(refit="manual").items("search", query="sacks") == ["bag"]
    assert mugs.put(synonyms=None).items("search", query="sacks") == []
    assert "synonyms" in refused(mugs.http.put(mugs.path, json={"synonyms": [["alone"]]}), 422)
    assert mugs.items("search", query="acme") == ["red", "blue"]
    assert mugs.put(schema={"brand": "private"}).items("search", query="acme") == []
    assert mugs.put(schema=None).items("search", query="acme") == ["red", "blue"]


def test_taste_orders_only_what_matches_equally_well(mugs):
    fans = [{"user": f"u{at}", "item": item} for at in range(30) for item in ("tree", "bag", "pink")]
    mugs.add(*fans, *({"user": f"v{at}", "item": item} for at in range(10) for item in ("lamp", "blue")))
    assert mugs.items("search", query="mug") == ["pink", "blue", "red", "tree"]
    assert mugs.items("search", query="red mug")[0] == "red"
    answer = mugs.post("search", query="mug", history=["lamp"], explain=True)
    assert [entry["item"] for entry in answer["items"]] == ["blue", "pink", "red", "tree"]
    for entry in answer["items"]:
        assert sum(term["contribution"] for term in entry["because"]) == pytest.approx(entry["score"], abs=1e-3)
    mugs.add({"user": "ann", "item": "pink", "event": "dislike"}, {"user": "ann", "item": "blue"})
    assert set(mugs.items("search", query="mug", user="ann")) == {"blue", "red", "tree"}
    assert mugs.put(holdout=1).items("search", query="mug", user="v0") == ["pink", "blue", "red", "tree"]


def test_list_rules(mugs):
    assert mugs.items("search", query="mug", max_per={"brand": 1}) == ["red", "pink", "tree"]
    assert mugs.items("search", query="mug", n=2, pin=[{"item": "lamp", "position": 1}]) == ["lamp", "red"]
    assert set(mugs.items("search", query="mug", n=2, promote=[{"filter": {"brand": "Cobb"}, "slots": 1}])) == {
        "red",
        "tree",
    }
    assert mugs.items("search", query="mug", boost=[{"filter": {"brand": "Bolt"}, "factor": 2}])[0] == "pink"
    assert mugs.items("search", query="mug", only=["blue", "lamp", "red"], exclude=["red"]) == ["blue"]
    assert set(mugs.items("search", query="mug", explore=1)) == {"red", "blue", "pink", "tree"}
    assert mugs.items("search", query="acme mug", diversity=1, rotate=1, n=2) in (["red", "blue"], ["blue", "red"])
    assert len(mugs.items("popular", filter={"brand": "Cobb"})) == 2


@pytest.mark.parametrize("query", ["red mug", ""])
def test_pages_totals_and_facets_of_many_items_with_variants(shop, query):
    draw, words = random.Random(0), ["red", "blue", "mug", "bag", "tin"]
    rows = [
        {
            "item": f"i{at}",
            "title": " ".join(draw.sample(words, 2)),
            "tags": draw.sample(["x1", "y1", "z1"], 2),
            "price": at % 10,
        }
        | ({"style": f"s{at // 3}"} if at % 2 else {})
        for at in range(4000)
    ]
    shop.put(schema={"style": "group"})
    for first in range(0, len(rows), 1000):
        shop.post("items", data=rows[first : first + 1000])
    shop.add(*({"user": f"u{at}", "item": f"i{draw.randrange(4000)}"} for at in range(2000)))
    held = {row["item"]: len(set(query.split()).intersection(row["title"].split())) for row in rows}
    passing = [row for row in rows if row["price"] < 9 and (held[row["item"]] or not query)]
    group = {row["item"]: row.get("style", row["item"]) for row in rows}
    pairs = {(tag, group[row["item"]]) for row in passing for tag in row["tags"]}
    fields = {"query": query, "filter": {"price": {"lt": 9}}, "facets": ["tags"]}
    listed, page = [], {"next": None}
    while not listed or page["next"]:
        page = shop.post("search", **fields, n=1000, cursor=page["next"])
        assert page["total"] == len({group[row["item"]] for row in passing})
        assert page["facets"] == {"tags": Counter(tag for tag, _ in pairs)}
        listed += [entry["item"] for entry in page["items"]]
    assert sorted(map(group.get, listed)) == sorted({group[row["item"]] for row in passing})
    assert list(map(held.get, listed)) == sorted(map(held.get, listed), reverse=True)
    assert shop.items("search", **fields, n=5) == listed[:5]


def test_the_client_and_the_command_line(mugs, server):
    with Client(server.url) as client:
        pages = list(client.recommender(mugs.name).search.pages("mug ", n=2, facets=["brand"]))
    assert [[entry.item for entry in page.items] for page in pages] == [["red", "blue"], ["pink"]]
    assert pages[1].facets == {"brand": {"Acme": 2, "Bolt": 1}}
    done = command("search", mugs.name, "desk", "lmap", "--facets", "brand", "--url", server.url)
    assert "lamp" in done.stdout
    assert "brand: Cobb (1)" in done.stdout + done.stderr
