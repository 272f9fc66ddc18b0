"""Caps, pins, promotions, exploration, rotation, pages and reasons: over HTTP, and where they need retrieval."""

import csv
import io
from collections import Counter
from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from recserve.recommender.engine import Engine
from recserve.recommender.merchandising import exploration
from recserve.recommender.merchandising.composer import Composer
from recserve.recommender.merchandising.context import Context
from recserve.recommender.merchandising.options import Options
from recserve.recommender.ranking.scorer import Reason
from recserve.recommender.rules.request_rules import Rules
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.events import Events
from recserve.schemas.live.recommender import RecommenderRules
from recserve.service.live.lists.formatter import condensed
from tests.servers import ok, refused
from tests.service.live.shops import Shop, purchases

AISLES = ("tea", "pasta", "soap")
GOODS = [
    {"item": f"i{at}", "title": f"Thing {at}", "aisle": AISLES[at % 3], "brand": f"Maker{at % 5}", "price": at}
    for at in range(30)
]
LISTS = {"recommend": {"user": "u1"}, "similar": {"item": "i3"}, "together": {"items": ["i3"]}, "popular": {}}


def stocked(shop):
    shop.post("items", data=GOODS)
    shop.add(*(event | {"event": "buy"} for event in purchases(users=90)))
    shop.post("fit")
    return shop


@pytest.fixture(scope="module")
def fitted(server):
    return stocked(Shop(server.http, "merchandised").put(refit="manual"))


def number(item):
    return int(item[1:])


def whole(shop, route, **fields):
    entries, page = [], {"next": None}
    while not entries or page["next"]:
        page = shop.post(route, cursor=page["next"], **fields)
        entries += page["items"]
    return [entry["item"] for entry in entries]


@pytest.mark.parametrize("route", LISTS)
def test_every_list_keeps_caps_and_pins_across_its_pages(fitted, route):
    plain = fitted.items(route, n=30, **LISTS[route])
    pinned, rules = plain[-1], LISTS[route] | {"max_per": {"Brand": 2}}
    expected, counts = [], Counter([number(pinned) % 5])
    for item in plain[:-1]:
        counts[number(item) % 5] += 1
        expected += [item] * (counts[number(item) % 5] <= 2)
    expected.insert(4, pinned)
    assert whole(fitted, route, n=3, pin=[{"item": pinned, "position": 5}], **rules) == expected


@pytest.mark.parametrize(
    ("dates", "holds"),
    [
        ({"from": "2020-01-01", "until": 4_000_000_000}, True),
        ({"until": "2020-01-01T10:00:00+02:00"}, False),
        ({"from": "2999-01-01"}, False),
    ],
)
def test_a_campaign_holds_between_its_dates(fitted, dates, holds):
    plain = fitted.items("popular", n=30)
    campaign = {
        "pin": [{"item": plain[-1], "position": 1} | dates],
        "promote": [{"filter": {"price": number(plain[-2])}, "slots": 1} | dates],
    }
    expected = [plain[-1], plain[0], plain[-2], plain[1]] if holds else plain[:4]
    assert fitted.items("popular", n=4, **campaign) == expected


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"max_per": {"colour": 1}}, "colour"),
        ({"max_per": {"brand": 0}}, "max_per"),
        ({"promote": [{"filter": {"colour": 1}, "slots": 1, "from": "2999-01-01"}]}, "promote[0].filter"),
        ({"pin": [{"item": "i1", "position": 1, "from": "2027-02-01", "until": "2027-01-01"}]}, "until"),
        ({"pin": [{"item": "i1", "position": 1, "until": "2027-02-30"}]}, "until"),
    ],
)
def test_a_mistaken_rule_is_refused_by_name(fitted, fields, named):
    assert named in refused(fitted.send("popular", **fields), 422)


def test_rules_that_cannot_be_met_give_the_best_list_that_can(fitted):
    pins = [{"item": "nothing", "position": 1}, {"item": "i0", "position": 1}, {"item": "i1", "position": 99}]
    promote = [{"filter": {"price": -1}, "slots": 99}]
    rules = {"pin": pins, "promote": promote, "explore": 1, "rotate": 1, "max_per": {"aisle": 1}, "n": 10_000}
    page = fitted.post("popular", exclude=["i0"], **rules)
    assert sorted(number(entry["item"]) % 3 for entry in page["items"]) == [0, 1, 2]
    assert (page["items"][-1]["item"], page["items"][-1]["pinned"], page["next"]) == ("i1", True, None)
    assert fitted.items("popular", only=[], **rules) == []


def test_why_names_the_rule(fitted):
    plain, ask = fitted.items(user="u1", n=30), {"user": "u1", "n": 4}

    def why(item, **rules):
        account = fitted.post("why", item=item, **ask, **rules)
        return tuple(account.get(key) for key in ("rank", "moved_by", "rank_by_score", "excluded", "attribute"))

    pin = [{"item": plain[9], "position": 1}]
    assert why(plain[9], pin=pin) == (1, "pin", 10, None, None)
    assert why(plain[0], pin=pin) == (2, "pin", 1, None, None)
    assert why(plain[10], pin=pin) == (11, None, None, None, None)
    assert why(plain[9], promote=[{"filter": {"price": number(plain[9])}, "slots": 1}])[:2] == (3, "promote")
    assert why(plain[-1], max_per={"aisle": 1})[3:] == ("max_per", "aisle")
    rotated = fitted.items(**ask, rotate=1)
    assert [why(item, rotate=1)[0] for item in rotated] == [1, 2, 3, 4]


def test_exploration_tries_a_launch_on_those_who_may_want_it_until_enough_have_chosen_it(shop):
    stocked(shop).post("items", data=[{"item": aisle, "title": f"New {aisle}", "aisle": aisle} for aisle in AISLES])

    def explored(user):
        entries = shop.post("recommend", user=user, n=5, explore=0.2)["items"]
        return [entry["item"] for entry in entries if entry.get("explored")]

    tried = [explored(f"u{user}") for user in range(60)]
    assert all(len(items) == 1 and items[0] in AISLES for items in tried)
    assert sum(items == [AISLES[user % 3]] for user, items in enumerate(tried)) > 45
    assert [explored(f"u{user}") for user in range(60)] == tried
    shop.add(*({"user": f"buyer{at}", "item": "tea"} for at in range(exploration.USERS)))
    assert all(explored(f"u{user}") != ["tea"] for user in range(0, 60, 3))


def test_a_page_repeats_no_item_and_keeps_a_later_rows_pin(fitted):
    best = fitted.items(user="u1", n=30)
    rows = [
        {"list": "recommend", "n": 4},
        {"list": "similar", "item": "i3", "n": 4, "pin": [{"item": best[0], "position": 2}]},
        {"list": "together", "items": ["i3"], "n": 4},
        {"list": "popular", "n": 30, "attributes": ["title"], "explain": True},
    ]
    lists = [[entry["item"] for entry in row["items"]] for row in fitted.post("page", user="u1", rows=rows)["rows"]]
    assert (lists[0], lists[1][1]) == (best[1:5], best[0])
    assert sorted(number(item) for row in lists for item in row) == list(range(30))

    answer = fitted.http.post(f"{fitted.path}/page", json={"user": "u1", "rows": rows}, headers={"accept": "text/csv"})
    lines = list(csv.DictReader(io.StringIO(answer.text)))
    assert [line["item"] for line in lines if line["list"] == "2"] == lists[1]
    assert (lines[5]["pinned"], lines[-1]["reason"]) == ("true", "Popular")
    assert "list" in refused(fitted.send("page", rows=[{"list": "best"}]), 422)
    assert "RECSERVE_MAX_N" in refused(fitted.send("page", rows=[{"list": "popular", "n": 10**9}]), 422)


def test_a_search_keeps_the_rules_within_its_matches_but_for_a_pin(fitted):
    teas = set(fitted.items("search", query="tea"))
    rules = {"explore": 0.5, "rotate": 1, "max_per": {"brand": 1}, "pin": [{"item": "i1", "position": 2}]}
    rows = [{"list": "popular", "only": ["i0"]}, {"list": "search", "query": "tea", "explain": True, **rules}]
    entries = fitted.post("page", user="u1", rows=rows)["rows"][1]["items"]
    items = [entry["item"] for entry in entries]
    assert sorted(number(item) % 5 for item in items) == [0, 1, 2, 3, 4]
    assert items.pop(1) == "i1"
    assert set(items) <= teas - {"i0"}
    assert entries[0]["reason"]["kind"] == "match"


def test_a_row_takes_its_placement_and_leaves_out_the_variants_of_earlier_rows(shop):
    shop.put(schema={"brand": "group"}).post("items", data=GOODS)
    ok(shop.http.put(f"{shop.path}/placements/top", json={"n": 2}))
    first, second = shop.post("page", rows=[{"list": "popular", "placement": "top"}, {"list": "popular"}])["rows"]
    assert [[entry["item"] for entry in row["items"]] for row in (first, second)] == [["i0", "i1"], ["i2", "i3", "i4"]]


def test_a_reason_names_what_the_user_did_and_what_the_list_is_for(fitted):
    bought = {event["item"] for event in fitted.log(user="u1")}
    entry = fitted.post("recommend", user="u1", explain=True)["items"][0]
    source = entry["reason"]["item"]
    assert source in bought & {term.get("item") for term in entry["because"] if term["contribution"] > 0}
    assert entry["reason"]["text"] == f"Because you bought Thing {number(source)}"

    def text(route, **fields):
        return fitted.post(route, explain=True, **fields)["items"][0]["reason"]["text"]

    assert (
        text("recommend", history=[{"item": "i4", "event": "product_view"}], only=["i7"])
        == "Because you viewed Thing 4"
    )
    assert text("recommend", user="u1", seen="only") == "You bought this before"
    assert text("similar", item="i3", filter={"brand": {"not": "Maker3"}}) == "Similar to Thing 3"
    assert text("popular", pin=[{"item": "i1", "position": 1}]) == "Featured"


def test_a_reason_prints_no_private_attribute_and_no_hidden_item(shop):
    shop.post("items", data=[good | {"aisle": None} for good in GOODS])

    def reason():
        return shop.post("recommend", history=["i0"], only=["i5"], explain=True)["items"][0]["reason"]

    assert reason() == {"kind": "attribute", "text": "Also by Maker0", "item": "i0", "attribute": "brand"}
    shop.put(schema={"brand": "private"})
    assert "Maker" not in reason()["text"]
    shop.put(schema={"brand": "content"}).post("items", data=[{"item": "i0", "hidden": True}])
    assert "item" not in reason()


def test_condensed_terms_name_an_item_once_and_keep_their_sum():
    terms = [Reason("next", 7, 1.0), Reason("factors", 7, 2.0), Reason("popular", None, -1.0), Reason("next", 8, 0.01)]
    assert condensed(terms) == [("factors", 7, 3.01), ("popular", None, -1.0)]
    dust = [Reason("next", item, 0.0625) for item in range(10, 14)]
    assert condensed([*terms[:3], *dust]) == [("factors", 7, 3.0), ("other", None, 0.25), ("popular", None, -1.0)]


SIZE = 4000


@cache
def large_shop():
    """Popularity falls with the item's number. The first 3,000 items have one of two brands."""
    described = {f"i{at}": {"brand": f"b{at // 1500 if at < 3000 else at % 7 + 2}", "price": at} for at in range(SIZE)}
    items = np.repeat(np.arange(SIZE - 5), 10 + (SIZE - np.arange(SIZE - 5)) // 100)
    catalogue = Catalogue.of(described)
    return catalogue, Engine(None, Events.of(items, user=np.arange(len(items))), catalogue)


def composed(day=0, seed=0, trials=None, shown=(), **fields):
    (catalogue, engine), request = large_shop(), RecommenderRules(**fields)
    rules, nothing = Rules(catalogue, request), np.empty(0, np.int32)
    allowed, trials = rules.allowed(Events.of(), "include", nothing), trials or exploration.Trials()
    scoring = engine.popular(), allowed, allowed, engine.likeness, engine.evidence
    context = Context(catalogue, rules, *scoring, trials, seed, None, day, np.inf)
    return Composer(context, Options.of(catalogue, request, 0), list(shown)).page()


def test_caps_and_promotions_reach_items_that_retrieval_would_not():
    assert composed(max_per={"brand": 1}, n=20).items.tolist() == [0, 1500, *range(3000, 3007)]
    promote = [{"filter": {"price": {"gte": 3500}}, "slots": 2}]
    assert composed(promote=promote).items.tolist() == [0, 1, 3500, 2, 3, 4, 5, 3501, 6, 7]


def test_rotation_changes_a_list_each_day_by_as_much_as_is_asked():
    def kept(rotate):
        days = [[set(composed(day, seed, rotate=rotate).items) for day in range(4)] for seed in (1, 999, 55_555)]
        return np.mean([len(before & after) for lists in days for before, after in pairwise(lists)])

    assert 1 <= kept(1) < 4 < kept(0.3) < kept(0.05)
    first = composed(rotate=1, n=5).items.tolist()
    assert first + composed(rotate=1, n=5, shown=first).items.tolist() == composed(rotate=1).items.tolist()


def test_an_item_that_nobody_chooses_gets_its_showings_and_no_more(monkeypatch):
    monkeypatch.setattr(exploration, "SHOWINGS", 20)
    trials, shown = exploration.Trials(), Counter()
    for seed in range(120):
        explored = list(composed(seed=seed, trials=trials, explore=0.1).placed_by)
        trials.record(explored, None, 0)
        shown.update(explored)
    assert shown == dict.fromkeys(range(SIZE - 5, SIZE), 20)
