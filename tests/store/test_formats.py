"""A store of each format that was ever written still opens, and gives the answers that it gave then."""

import json
from collections import Counter

import pytest

from tests.servers import Server, command, ok
from tests.store.record import FORMATS, SHOP, ask


def by_source(terms):
    sums = Counter()
    for term in terms:
        sums[term.get("item", term["signal"])] += term["contribution"]
    return sums


def without_trend(entries):
    """Each explained entry by its item, as if the trend had added nothing."""
    kept = {}
    for entry in entries:
        trend = sum(term["contribution"] for term in entry["because"] if term["signal"] == "trend")
        terms = [term for term in entry["because"] if term["signal"] != "trend"]
        kept[entry["item"]] = entry | {"score": entry["score"] - trend, "because": terms}
    return kept


def differences(then, now, place=""):
    """Where today's answer lacks something of the old one. It may have more, and other processors round otherwise.

    A cursor is opaque, and may be written another way.
    """
    if isinstance(then, dict) and isinstance(now, dict):
        # `similar` has new weights, which keep its order here.
        keys = then.keys() - {"next"} - ({"score"} if place.startswith(f"{SHOP}/similar") else set())
        return [each for key in keys for each in differences(then[key], now.get(key), f"{place}.{key}")]
    if place.startswith("/v1/recommenders/") and place.endswith(".because") and then and now:
        # Terms are now added up by item, and the smallest are not named.
        old, new = by_source(then), by_source(now)
        slack = 0.1 + 0.02 * sum(map(abs, old.values()))
        same = all(abs(old[source] - new[source]) <= slack for source in new.keys() - {"other"})
        return [] if same and abs(old.total() - new.total()) <= 0.1 else [f"{place}: {old} became {new}"]
    if place.endswith("/recommend.items") and any("trend" in by_source(each.get("because", ())) for each in then):
        # The trend is counted from the events, now over other windows. It may move items, and swap one at the end.
        old, new = without_trend(then), without_trend(now)
        if len(old.keys() - new.keys()) <= 1:
            return [
                each for item in old.keys() & new.keys() for each in differences(old[item], new[item], place + item)
            ]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return [
            each for at, pair in enumerate(zip(then, now, strict=True)) for each in differences(*pair, f"{place}[{at}]")
        ]
    # Popularity and trend come from the events, not from the stored model, and now count each user once.
    is_live = place.startswith("/v1/recommenders/") and place.endswith(".score")
    same = now == (pytest.approx(then, rel=1e-3, abs=0.1 if is_live else 1e-4) if isinstance(then, float) else then)
    return [] if same else [f"{place}: {then} became {now}"]


@pytest.mark.parametrize("folder", sorted(FORMATS.iterdir()), ids=lambda folder: folder.name)
def test_an_old_store_opens(folder, tmp_path, place):
    store = place()
    assert command("restore", folder / "store.tar.xz", "--models", tmp_path, **store).returncode == 0
    recorded = [json.loads(line) for line in (folder / "answers.jsonl").read_text().splitlines()]
    with Server(tmp_path, **store) as server:

        def compare(recorded):
            for each in recorded:
                assert differences(each["answer"], ask(server.http, *each["request"]), each["request"][1]) == []

        lists = [
            each
            for each in recorded
            if each["request"][1].startswith(SHOP) and {"source", "because"} & set(each["answer"])
        ]
        compare(each for each in recorded if each not in lists)
        if lists:
            roles = server.http.get("/v1/models/shop").json()["schema"]
            assert roles == {"title": "title", "aisle": "content", "price": "filter"}
            # The release let prices describe items.
            ok(server.http.put(SHOP, json={"schema": {"price": "content"}}))
            compare(lists)
            # No recorded list has repeats, which a blend of their own scores.
            had = ok(server.http.get(f"{SHOP}/events", params={"user": "ann"}))["events"]
            again = ok(server.http.post(f"{SHOP}/recommend", json={"user": "ann", "seen": "only"}))["items"]
            assert again
            assert {each["item"] for each in again} <= {each["item"] for each in had}
        for card in recorded[-1]["answer"]["models"]:
            assert server.http.get(f"/v1/models/{card['name']}/plot").status_code == 200
