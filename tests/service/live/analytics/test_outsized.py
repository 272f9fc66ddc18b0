"""One user counts once, and the card names users and items with an outsized share."""

import numpy as np
import pytest

from tests.servers import ok
from tests.service.live.shops import holding, purchases

BOT = "spider zqxwv&co"
FLOOD = [{"user": "bot", "item": "spam", "timestamp": 1_700_700_000 + at} for at in range(500)]


def notes(card, word):
    return [note for note in card["data"]["notes"] if word in note]


def test_a_flood_counts_once_in_the_popular_items_of_lfm_too(shop, http):
    shop.add(*purchases(), *FLOOD)
    for fields in {}, {"days": 7}:
        scores = {entry["item"]: entry["score"] for entry in shop.post("popular", n=50, **fields)["items"]}
        assert np.expm1(scores["spam"]) == pytest.approx(1, abs=0.01)
    path = f"/v1/lfm/{shop.name}-lfm"
    ok(http.put(path, json={"data": purchases() + FLOOD, "factors": 2}))
    last = ok(http.get(f"{path}/recommend", params={"user": "nobody", "n": 50}))["items"][-1]
    assert (last["item"], last["score"]) == ("spam", pytest.approx(1 / 41))


@pytest.mark.parametrize("fitted", [False, True])
def test_merged_users_count_once(shop, fitted):
    shop.add(*purchases(12), *({"user": user, "item": "mug"} for user in ("phone", "laptop", "ann")))
    if fitted:
        shop.post("fit")
    for left, visitor in (2, "phone"), (1, "laptop"):
        shop.post("users/merge", **{"from": visitor, "into": "ann"})
        assert np.expm1(shop.post("popular", only=["mug"])["items"][0]["score"]) == pytest.approx(left)


def test_the_card_names_a_crawler_until_it_is_erased(shop, http, server):
    # No other test may use this id, since the server's files are searched for it.
    shop.add(*purchases(12), *(row | {"user": BOT} for row in FLOOD))
    card = shop.post("fit")
    assert card["data"]["outsized_users"] == [{"user": BOT, "events": 500}]
    (note,) = notes(card, BOT)
    assert notes(ok(http.get(shop.model)), BOT) == [note]
    assert holding(server.models, BOT)
    assert http.delete(note.split("DELETE ")[1].split()[0]).is_success
    assert shop.state()["events"] == len(purchases(12))
    for path in shop.model, f"{shop.model}/versions", "/v1/models", "/v1/jobs":
        assert "zqxwv" not in http.get(path).text
    assert not holding(server.models, "zqxwv")


@pytest.mark.parametrize(("charged", "share"), [(1, "100% of all baskets"), (3, "100% of its buyers' other baskets")])
def test_the_card_names_postage_until_it_is_hidden(shop, charged, share):
    rows = [row | {"basket": at} for at, row in enumerate(purchases(60, 3))]
    shop.add(*rows, *(row | {"item": "POST"} for row in rows if int(row["user"][1:]) % charged == 0))
    card = shop.post("fit")
    (note,) = notes(card, "far more than")
    assert f"'POST' is in {share}" in note
    assert "outsized_users" not in card["data"]
    shop.post("items", data=[{"item": "POST", "hidden": True}])
    assert not notes(shop.post("fit", force=True), "far more than")
