"""What the report credits, and what it says of experiments."""

import csv
import random

import numpy as np
import pytest

from recserve.service.live.analytics.impressions import placement_code, today
from recserve.service.live.analytics.list_ids import make_id, parse_ids
from tests.servers import ok, refused
from tests.service.live.shops import GOODS, purchases, quoting

VARIANTS = {"old": {}, "new": {"diversity": 0.5}}


@pytest.fixture
def shop(shop):
    shop.put(event_weights={"view": 1, "buy": 4, "refund": -1}).post("items", data=GOODS)
    shop.add(*purchases())
    return shop


def home(shop, **fields):
    (placement,) = shop.get("report", **fields)["placements"]
    return placement


def counts(row, names="lists acted value"):
    return [row[name] for name in names.split()]


def lists_for(shop, users):
    return shop.post("recommend/batch", users=users, placement="home", n=2)["results"]


def test_only_goal_events_on_an_item_of_the_list_are_credited(shop):
    first, second, third = lists_for(shop, ["u1", "u2", "u3"])
    absent = next(row["item"] for row in GOODS if row["item"] not in [entry["item"] for entry in third["items"]])
    shop.add(quoting(first, "u1", event="view"), quoting(first, "u1", event="buy", value=0.1))
    shop.add(quoting(first, "u1", event="buy", value=0.2, item=first["items"][1]["item"]))
    shop.add(quoting(second, "u2", event="view"), quoting(first, "u1", event="refund", value=-0.2))
    shop.add(quoting(third, "u3", event="buy", value=50, item=absent))
    shop.add(*(quoting(third, "u3", recommendation_id=id) for id in ("R", "Ré", "R" + "A" * 25, "preview")))
    assert counts(home(shop)) == [3, 2, 0.3]
    assert counts(home(shop, goal="buy")) == [3, 1, 0.3]
    assert counts(home(shop, goal=["buy", "refund"])) == counts(home(shop, goal="buy,refund")) == [3, 1, 0.1]
    assert {"buy", "refund", "view"} <= set(shop.get("report")["goals"])
    assert "'bought'" in refused(shop.http.get(f"{shop.path}/report?goal=bought"), 422)


def test_a_goal_that_no_event_has_gets_a_note(shop):
    shop.put(event_weights=None).add({"user": "u1", "item": "i1", "event": "buy"})
    assert shop.get("report", goal="buy")["notes"] == []
    assert shop.get("report", goal="buy,byu")["notes"] == [
        "`goal`: no event is named 'byu' yet. The names in use are: 'buy'"
    ]


def test_a_placement_that_is_sent_back_as_it_was_read_keeps_its_experiment(shop):
    path, pin = f"{shop.path}/placements/home", {"item": "i1", "position": 1, "from": "2020-01-01"}
    ok(shop.http.put(path, json={"pin": [pin], "variants": VARIANTS}))
    saved = ok(shop.http.get(path))
    assert ok(shop.http.put(path, json=saved)) == saved
    assert ok(shop.http.put(path, json=saved | {"n": 3}))["n"] == 3
    assert "revison" in refused(shop.http.put(path, json={"revison": 1}), 422)


def test_a_report_reaches_no_further_back_than_the_events(shop):
    assert [shop.put(keep_days=days).get("report", days=90)["days"] for days in (7, 400)] == [7, 90]


def test_an_id_from_the_release_is_still_credited(shop):
    lists_for(shop, ["u1", "u2"])
    shop.add({"user": "u1", "item": "i1", "recommendation_id": f"r{today():04x}{placement_code('home'):08x}0{5:016x}"})
    assert counts(home(shop)) == [2, 1, 0]


@pytest.mark.parametrize("length", [0, 1, 255, 256, 3000])
def test_an_id_knows_its_items(length):
    items = np.random.default_rng(0).choice(4000, length, replace=False).astype(np.int32)
    id = make_id(20_000, 5, 1, 30, 255, items)
    served, is_listed = parse_ids([id] * 4000, np.arange(4000, dtype=np.int32))
    assert (served[-1].tolist()[:5], len(id) < 720) == ((20_000, 5, 1, 30, 255), True)
    assert set(np.flatnonzero(is_listed).tolist()) == set(items.tolist())


def test_a_text_that_is_no_id_has_no_items_and_spoils_no_id_beside_it():
    id = make_id(20_000, 5, 1, 30, 255, np.array([0]))
    others = ["", "R", "preview", "Ré😀", id[:-2], id[1:], "r12", "R" + "B" * 5000]
    is_listed = parse_ids([*others, id, *others], np.zeros(17, np.int32))[1]
    assert np.flatnonzero(is_listed).tolist() == [8]


def test_deleted_events_lose_their_credit_wherever_they_are_in_the_log(shop):
    lists, imports = lists_for(shop, ["u1", "u2", "u3"]), []
    for at, each in enumerate(lists):
        imports.append(shop.add(quoting(each, each["user"], value=10**at))["import_id"])
        shop.upload("events", "user,item\n" + "".join(f"v{user},i1\n" for user in range(20_000 * (at < 2))))
        assert home(shop)["acted"] == at + 1
    for at, left in ((2, [3, 2, 11]), (0, [3, 1, 10])):
        shop.delete("events", import_id=imports[at])
        assert counts(home(shop)) == left


def test_a_known_lift_is_found_and_a_change_starts_the_count_afresh(shop):
    shop.save("home", variants=VARIANTS)
    assert home(shop)["verdict"]["status"] == "too_early"
    lists, draw = lists_for(shop, [f"u{at}" for at in range(1500)] * 2), random.Random(0)
    bought = [each for each in lists if draw.random() < {"old": 0.15, "new": 0.45}[each["variant"]]]
    shop.add(*(quoting(each, each["user"], event="buy", value=20) for each in bought))

    report = home(shop, goal="buy", by="day")
    old, new = report["variants"]
    for row in (old, new):
        served, acted = (sum(each["variant"] == row["variant"] for each in group) for group in (lists, bought))
        assert counts(row, "users lists acted value") == [served / 2, served, acted, 20 * acted]
    assert (old["lift"], new["lift"]) == (None, pytest.approx(new["rate"] / old["rate"] - 1))
    assert new["value_lift"] == pytest.approx(new["value_per_user"] / old["value_per_user"] - 1)
    assert (0 < new["low"] < 2 < new["high"], 0 < new["value_low"] < 2 < new["value_high"]) == (True, True)
    assert (report["verdict"]["winner"], report["verdict"]["text"][:18]) == ("new", '"new" beats "old".')
    assert sum(day["variants"][1]["value"] for day in report["by_day"]) == new["value"]
    assert counts(report["by_day"][-1]["variants"][1], "lift low high") == counts(new, "lift low high")
    for fields in ({}, {"by": "day"}):
        text = shop.http.get(f"{shop.path}/report", params=fields, headers={"accept": "text/csv"}).text
        lines = [(line["variant"], int(line["lists"])) for line in csv.DictReader(text.splitlines())]
        assert lines == [("", 3000), ("old", old["lists"]), ("new", new["lists"])]

    shop.save("home", variants=VARIANTS)
    assert home(shop)["variants"] == [old, new]
    shop.save("home", variants=VARIANTS | {"new": {"diversity": 0.9}})
    shop.add(quoting(lists[0], "u0", event="buy", value=1))
    report = home(shop)
    assert [counts(row) for row in report["variants"]] == [[0, 0, 0]] * 2
    assert sum(row["value"] for row in report["earlier"][0]["variants"]) == report["value"] == 20 * len(bought) + 1


def test_a_login_keeps_the_credit_with_the_variant_that_was_shown_and_an_erasure_takes_all(shop):
    shop.save("home", variants=VARIANTS)
    previews = shop.post("recommend/batch", users=list("abcdefghijklmnopqrstuvwxyz"), placement="home", preview=True)
    visitor, account = (next(row["user"] for row in previews["results"] if row["variant"] == name) for name in VARIANTS)
    before, _ = lists_for(shop, [visitor, account])
    shop.post("users/merge", **{"from": visitor, "into": account})
    shop.add(quoting(before, account, event="buy", value=9))
    assert lists_for(shop, [account])[0]["variant"] == "new"
    assert [counts(row, "users lists acted value") for row in home(shop)["variants"]] == [[1, 1, 1, 9], [1, 2, 0, 0]]
    shop.delete("users", user=account)
    report = home(shop)
    assert [counts(row, "users lists acted value") for row in report["variants"]] == [[0, 0, 0, 0]] * 2
    assert counts(report) == [0, 0, 0]


def test_the_holdout_is_compared_with_all_variants_together(shop):
    shop.put(holdout=0.5).save("home", variants=VARIANTS)
    lists = lists_for(shop, [f"u{at}" for at in range(100)])
    assert all(each["holdout"] == (each["variant"] is None) for each in lists)
    report = home(shop)
    assert (
        report["personal"]["users"]
        == sum(row["users"] for row in report["variants"])
        == 100 - report["holdout"]["users"]
    )
