"""The roles of attributes: how they are inferred and kept, and what each does to lists."""

import random

import numpy as np
import pytest

from recserve.recommender.state.attributes.inference import with_roles
from recserve.recommender.state.attributes.schema import Schema
from recserve.recommender.state.catalogue import Catalogue, Item, Status
from recserve.recommender.state.content import Content
from tests.servers import ok, refused
from tests.service.live.shops import Shop, purchases

ONE_ITEM = {
    "title": {"productName": "Linen shirt"},
    "content": {
        "description": "A light shirt for warm days",
        "brand": "3M",
        "brand_id": 17,
        "category": "Clothes > Shirts",
        "tags": ["summer", "linen"],
        "year": 2024,
        "fit": "relaxed",
        "Género": "F",
    },
    "vector": {"e": [0.9, 0.1, 0], "embedding": [1, 2, 3]},
    "group": {"item_group_id": "shirt"},
    "filter": {
        "new": True,
        "vegan": "yes",
        "stock": 4,
        "stock.berlin": 3,
        "availability": "in stock",
        "price": "Call us",
        "was": "19.90 EUR",
        "launch": "2026-03-01",
        "page": "https://example.com/shirt",
        "cover": "shirt.jpg",
        "part": "LS-20391",
        "group_id": 7,
        "sizes": [7.5, 8, 8.5],
        "related": [101, 102],
        "abv": 4.5,
        "handle": "wood",
        "Neu": "ja",
        "nouveau": "oui",
        "新品": "是",
        "new_collection": "yes",
        "label": "New",
        "bestseller": "x",
        "Größe": "M",
        "Verfügbarkeit": "auf Lager",
        "rgb": [0, 0, 255],
        "point": [51.5, -0.12],
        "volumes": [0.33, 0.5],
    },
}


def roles(*rows):
    return with_roles(Schema(), rows).roles


def test_one_item_is_enough_to_infer_roles():
    row = {name: value for values in ONE_ITEM.values() for name, value in values.items()}
    assert roles(row) == {name: role for role, values in ONE_ITEM.items() for name in values}


@pytest.mark.parametrize("name", ["group", "group_id", "parent_id", "handle", "style", "product_id"])
def test_a_doubtful_name_is_a_group_only_if_titles_agree(name):
    kinds = {"Chef knife": "a", "Bread knife": "a", "Coffee Arabica": "b", "Coffee Robusta": "b"}
    variants = {"Linen shirt S": "a", "Linen shirt M": "a", "Wool hat, red": "b", "Wool hat, blue": "b"}
    assert roles(*({"title": title, name: value} for title, value in kinds.items()))[name] != "group"
    assert roles(*({"title": title, name: value} for title, value in variants.items()))[name] == "group"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("item_group", {"Hammer": "Tools", "Saw": "Tools", "Milk": "Food", "Tea": "Food"}),
        ("group", {"The Beatles Help": "The Beatles", "The Beatles Revolver": "The Beatles", "Meddle": "Pink Floyd"}),
        ("parent_id", {"Linen shirt blue": 7, "Linen shirt red": 7}),
        ("parent_id", {"Breaking Bad S1 E1": 7, "Breaking Bad S1 E2": 7, "The Wire, part 1": 8, "The Wire, part 2": 8}),
        ("handle", {"Chef knife": "wood", "Axe": "wood"}),
    ],
)
def test_categories_and_series_are_no_groups(name, values):
    assert roles(*({"title": title, name: value, "option": 1} for title, value in values.items()))[name] != "group"


@pytest.mark.parametrize(("off", "on"), [(0, 1), (False, True), ("nein", "ja")])
def test_a_block_of_flags_describes_items_by_those_that_are_on(shop, off, on):
    genres = ["Action", "Comedy", "Crime", "Drama", "Horror", "Musical", "Romance", "Western"]
    films = {"a": "Crime new", "b": "Comedy new", "c": "Crime Drama Horror Western", "d": "Comedy", "e": "Drama"}
    for id, has in films.items():
        answer = shop.post(
            "items", data=[{"item": id} | {name: on if name in has else off for name in [*genres, "new"]}]
        )
    assert answer["schema"] == dict.fromkeys(genres, "content") | {"new": "filter"}
    first, *others = shop.post("similar", item="a")["items"]
    assert first["item"] == "c"
    assert len({entry["score"] for entry in others}) == 1
    assert shop.items("popular", filter={"Comedy": True}) == ["b", "d"]
    assert set(roles(dict.fromkeys(genres[:3], off)).values()) == {"filter"}


def test_segments_are_named_by_flags_and_list_one_variant(shop):
    kinds = ["Comedy", "Horror"]
    rows = [{"item": str(at), "item_group_id": f"g{at // 2}", kinds[at // 8]: 1} for at in range(16)]
    shop.put(schema=dict.fromkeys(kinds, "content")).post("items", data=rows)
    draw = random.Random(0)
    events = [{"user": f"u{at}", "item": str(at % 2 * 8 + k)} for at in range(60) for k in draw.sample(range(8), 5)]
    shop.post("events", data=events)
    shop.post("fit")
    for segment in ok(shop.http.get(f"{shop.path}/segments"))["segments"]:
        assert segment["keywords"][0] == kinds[int(segment["items"][0]) // 8]
        assert len({int(id) // 2 for id in segment["items"]}) == len(segment["items"])


def test_an_empty_object_beside_others_is_no_list(shop):
    ok(shop.upload("items", 'item,stock\na,"{""berlin"": 3}"\nb,{}\n'))
    assert shop.items("popular", filter={"stock.berlin": 3}) == ["a"]


def test_a_filter_attribute_does_not_touch_content():
    rows = {id: {"title": f"green {id}", "e": [0.5, 0.1], "stock": 4, "new": True} for id in ("tea", "bean")}
    catalogue = Catalogue.of(rows)
    content = Content.of(catalogue)
    for changed in (rows["tea"] | {"stock": "none", "new": False}, {"title": "green tea", "e": [0.5, 0.1]}):
        assert content.updated(catalogue.updated({0: Item("tea", changed, Status.LISTED)}), np.array([0])) is content


def test_flags_and_stock_do_not_change_what_is_similar(shop):
    titles = {"cup": "China teacup", "speaker": "Loud speaker", "pot": "China teapot", "amp": "Loud amplifier"}
    shop.post("items", data=[{"item": id, "title": title, "stock": 4} for id, title in titles.items()])
    before = shop.post("similar", item="cup")["items"]
    shop.post("items", data=[{"item": id, "new": True, "stock": 3, "badge": "Hot"} for id in ("cup", "speaker")])
    assert shop.post("similar", item="cup")["items"] == before
    assert before[0]["item"] == "pot"


def test_roles_stay_fixed_and_the_user_overrides_them(any_server, name):
    shop = Shop(any_server.http, name).put(refit="manual", schema={"Line": "group"})
    inferred = {"title": "title", "note": "filter", "line": "group", "brand": "content"}
    assert (
        shop.post("items", data=[{"item": "a", "title": "Mug", "note": 1, "line": "x", "brand": "Ola"}])["schema"]
        == inferred
    )
    assert shop.post("items", data=[{"item": "b", "note": "Fine china", "line": "x"}])["schema"] == inferred
    for _ in range(4):
        assert shop.items("popular") == ["a"]
    assert shop.put(schema={"brand": "title"}).card["schema"] == inferred | {"brand": "title", "title": "content"}
    assert shop.put(schema={"line": None, "brand": None}).card["schema"] == inferred | {"line": "content"}
    for _ in range(4):
        assert shop.items("popular") == ["a", "b"]
    refused(shop.http.put(shop.path, json={"schema": {"a": "group", "b": "group"}}), 422)
    assert "not a list of numbers" in refused(shop.http.put(shop.path, json={"schema": {"brand": "vector"}}), 422)


@pytest.mark.parametrize("spelling", ["[{},{},{}]", "[{} {} {}]", "{{{},{},{}}}"])
def test_a_vector_in_a_cell_describes_by_cosine(shop, spelling):
    vectors = {"far": (0, 0.1, 0.9), "e": (0.9, 0.1, 0), "near": (0.85, 0.15, 0.02)}
    lines = [f'{id},"{spelling.format(*vector)}"' for id, vector in vectors.items()]
    assert ok(shop.upload("items", "\n".join(["item,e", *lines])))["schema"] == {"e": "vector"}
    assert shop.items("similar", item="e") == shop.items(history=["e"]) == ["near", "far"]
    assert shop.post("similar", item="e", attributes=["e"])["items"][0]["attributes"] == {"e": [0.85, 0.15, 0.02]}
    assert "`vector`" in refused(shop.send("popular", filter={"e": 0.9}), 422)
    assert "2 numbers where others have 3" in refused(shop.send("items", data=[{"item": "x", "e": [0.1, 0.2]}]), 422)


@pytest.mark.parametrize("offset", [0, 2])
def test_similar_follows_the_cosines_of_vectors_posted_at_different_times(shop, offset):
    vectors = np.random.default_rng(0).normal(offset, size=(40, 24))
    rows = [{"item": str(at), "vec": vector.tolist()} for at, vector in enumerate(vectors)]
    for part in (rows[:1], [rows[1] | {"vec": rows[0]["vec"]}], rows[1:30], rows[30:]):
        shop.post("items", data=part)
    cosines = vectors @ vectors[0] / np.linalg.norm(vectors, axis=1)
    assert shop.items("similar", item="0") == list(map(str, np.argsort(-cosines)[1:11]))
    for entry in shop.post("recommend", history=["1", "2"], explain=True, diversity=0.2)["items"]:
        assert sum(term["contribution"] for term in entry["because"]) == pytest.approx(entry["score"], abs=1e-3)


def test_one_variant_of_a_group_is_listed(shop):
    draw = random.Random(0)
    group = {f"i{at}": draw.choice([None, 0, *"abcdef"]) for at in range(30)}
    key = {id: value or id for id, value in group.items()}
    shop.post("items", data=[{"item": id, "family": value, "price": int(id[1:])} for id, value in group.items()])
    shop.add(*purchases(each=3))
    shop.put(schema={"family": "filter"}).post("fit")
    seen = {event["item"] for event in shop.log(user="u1")}
    asked = [
        ("recommend", {"user": "u1"}, seen),
        ("recommend", {"user": "u1", "seen": "include", "filter": {"price": {"gt": 9}}}, ()),
        ("similar", {"item": "i3"}, ["i3"]),
        ("together", {"items": ["i1", "i5"]}, ["i1", "i5"]),
        ("popular", {}, ()),
    ]
    plain = [shop.items(route, n=30, **fields) for route, fields, _ in asked]
    shop.put(schema={"family": "group"})
    for (route, fields, barred), everything in zip(asked, plain, strict=True):
        best = {}
        for id in everything:
            best.setdefault(key[id], id)
        listed, page = [], {"next": None}
        while not listed or page["next"]:
            page = shop.post(route, n=3, cursor=page["next"], **fields)
            listed += [entry["item"] for entry in page["items"]]
        assert listed == [id for own, id in best.items() if own not in map(key.get, barred)]
    listed = shop.items(user="u1", n=30)
    for id in group:
        account = shop.post("why", user="u1", item=id)
        if id in listed:
            assert account["rank"] == listed.index(id) + 1
        elif key[id] in map(key.get, seen):
            assert account["excluded"] == "seen"
        else:
            assert (account["excluded"], key[account["variant"]], account["variant"] in listed) == (
                "group",
                key[id],
                True,
            )


def test_a_group_is_not_the_item_of_the_same_id(shop):
    shop.post("items", data=[{"item": 1, "item_group_id": 3}, {"item": 2, "item_group_id": 3}, {"item": 3}])
    assert shop.items("popular") == ["1", "3"]


def test_catalogue_only_keeps_out_items_that_were_never_posted(shop):
    shop.add({"user": "ann", "item": "postage"}, {"user": "ann", "item": "tea"})
    shop.post("items", data=[{"item": "tea"}])
    assert shop.put(catalogue_only=True).items("popular") == ["tea"]
    assert shop.post("why", item="postage")["excluded"] == "catalogue_only"
    assert sorted(shop.put(catalogue_only=False).items("popular")) == ["postage", "tea"]


def test_an_attribute_stays_known_when_no_item_has_it(shop):
    shop.post("items", data=[{"item": "a", "promo": True, "until": "2026-01-01"}, {"item": "b"}])
    assert shop.post("items", data=[{"item": "a", "promo": None, "until": None}])["schema"]["promo"] == "filter"
    boost = [{"filter": {"promo": True}, "factor": 2}]
    assert shop.items("popular", boost=boost, attributes=["promo"], filter={"promo": {"not": True}}) == ["a", "b"]
    assert shop.items("popular", filter={"until": {"gt": "2025-01-01"}}) == []
    refused(shop.send("popular", filter={"never": 1}), 422)


def test_names_that_differ_in_case_or_spacing_are_one_attribute(shop):
    shop.post("items", data=[{"item": "a", "title": "Mug", "list_price": 1}, {"item": "b", "Title": "Cup"}])
    answer = ok(shop.upload("items", "item,Title,List Price\nc,Pot,3\n"))
    assert answer["schema"] == {"title": "title", "list_price": "filter"}
    assert "read column 'Title' as the attribute 'title'" in answer["notes"]
    assert [row["title"] for row in shop.pages("catalogue", "items")] == ["Mug", "Cup", "Pot"]
    entries = shop.post("popular", filter={"listPrice": 3}, attributes=["TITLE"])["items"]
    assert [entry["attributes"] for entry in entries] == [{"TITLE": "Pot"}]


def test_ids_that_meet_no_event_get_a_note(shop):
    assert shop.add(*purchases(each=2))["notes"] == []
    assert "no event matches" in shop.post("items", data=[{"item": "SKU-1", "title": "Mug"}])["notes"][0]
    assert "matches an item" in shop.add(*purchases(each=1, seed=1))["notes"][0]
    assert any("no event matches" in note for note in shop.post("fit")["data"]["notes"])
    for id in ("i3", "new"):
        assert shop.post("items", data=[{"item": id, "title": "Cup"}])["notes"] == []
