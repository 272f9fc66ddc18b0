"""A store of each format that was ever written still opens, and gives the answers that it gave then."""

import json

import pytest

from tests.servers import Server, command
from tests.store.record import FORMATS, ask


def without_scores(answer):
    """The shop's prices no longer describe its items. Its lists keep their items and their best two, but not scores."""
    if not isinstance(answer, dict):
        return answer
    answer = {key: value for key, value in answer.items() if key not in ("score", "because")}
    if "source" in answer:
        entries = list(map(without_scores, answer["items"]))
        answer["best"] = sorted(entry["item"] for entry in entries[:2])
        answer["items"] = sorted(entries, key=lambda entry: entry["item"])
    return answer


def differences(then, now, place=""):
    """Where today's answer lacks something of the old one. It may have more, and other processors round otherwise.

    A cursor is opaque, and may be written another way.
    """
    if place.startswith("/v1/recommenders/shop/") and "." not in place:
        then, now = without_scores(then), without_scores(now)
    if isinstance(then, dict) and isinstance(now, dict):
        return [
            each for key in then.keys() - {"next"} for each in differences(then[key], now.get(key), f"{place}.{key}")
        ]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        if place.startswith("/v1/recommenders/") and place.endswith(".because"):
            then, now = (
                sorted(terms, key=lambda term: (term["signal"], term.get("item", ""))) for terms in (then, now)
            )
        return [
            each for at, pair in enumerate(zip(then, now, strict=True)) for each in differences(*pair, f"{place}[{at}]")
        ]
    # Popularity and trend come from the events, not from the stored model, and now count each user once.
    is_live = place.startswith("/v1/recommenders/") and place.endswith((".score", ".contribution"))
    same = now == (pytest.approx(then, rel=1e-3, abs=0.1 if is_live else 1e-4) if isinstance(then, float) else then)
    return [] if same else [f"{place}: {then} became {now}"]


@pytest.mark.parametrize("folder", sorted(FORMATS.iterdir()), ids=lambda folder: folder.name)
def test_an_old_store_opens(folder, tmp_path, place):
    store = place()
    assert command("restore", folder / "store.tar.xz", "--models", tmp_path, **store).returncode == 0
    recorded = [json.loads(line) for line in (folder / "answers.jsonl").read_text().splitlines()]
    with Server(tmp_path, **store) as server:
        for each in recorded:
            assert differences(each["answer"], ask(server.http, *each["request"]), each["request"][1]) == []
        for card in recorded[-1]["answer"]["models"]:
            assert server.http.get(f"/v1/models/{card['name']}/plot").status_code == 200
            if card["name"] == "shop" and card["family"] == "recommender":
                roles = server.http.get("/v1/models/shop").json()["schema"]
                assert roles == {"title": "title", "aisle": "content", "price": "filter"}
