"""Ids that are too long, and ids that look wrong."""

import pytest

from recserve import Client
from tests.servers import ok, refused

LONGEST = "é" * 2048
TOO_LONG = "x" * 2049


@pytest.mark.parametrize("role", ["user", "item", "event", "basket", "event_id", "recommendation_id"])
def test_an_event_with_too_long_an_id_is_refused(shop, role):
    event = {"user": "ann", "item": "tea", role: TOO_LONG}
    file = ",".join(event) + "\n" + ",".join(event.values()) + "\n"
    for response in shop.send("events", data=[event]), shop.upload("events", file):
        assert "at most 2,048 characters" in refused(response, 422)
    assert shop.log() == []
    shop.add(event | {role: LONGEST})
    assert shop.log()[0][role] == LONGEST


def test_items_accounts_and_event_names_have_the_same_limit(shop):
    assert "2,048" in refused(shop.send("items", data=[{"item": TOO_LONG, "title": "Tea"}]), 422)
    assert "2048" in refused(shop.send("users/merge", **{"from": "ann", "into": TOO_LONG}), 422)
    for settings in {"event_weights": {TOO_LONG: 1}}, {"seen_events": [TOO_LONG]}:
        assert "2,048" in refused(shop.http.put(shop.path, json=settings), 422)


@pytest.mark.parametrize(
    ("family", "row"),
    [
        ("knn", {"id": TOO_LONG, "x": 1}),
        ("kmeans", {"id": TOO_LONG, "x": 1}),
        ("tfidf", {"id": TOO_LONG, "text": "green tea"}),
        ("lfm", {"user": TOO_LONG, "item": "tea"}),
    ],
)
def test_a_model_is_not_fitted_on_too_long_an_id(http, name, family, row):
    assert "at most 2,048 characters" in refused(http.put(f"/v1/{family}/{name}", json={"data": [row]}), 422)


def test_an_id_too_long_for_a_url_can_be_erased_by_naming_it_in_the_body(shop, server):
    shop.add({"user": "ann", "item": "tea"}, {"user": "bob", "item": "tea"})
    ok(shop.http.request("DELETE", f"{shop.path}/users", json={"user": "ann"}))
    with Client(server.url, api_key="") as client:
        assert client.recommender(shop.name).delete_events(user="x" * 70_000).deleted == 0
    assert [event["user"] for event in shop.log()] == ["bob"]


def test_an_import_notes_ids_that_an_export_may_have_changed(shop):
    notes = " ".join(ok(shop.upload("events", "user,item\n17850.0,tea\n13047.0,Tea\n"))["notes"])
    assert "'17850.0'" in notes
    assert "'Tea' and 'tea'" in notes
