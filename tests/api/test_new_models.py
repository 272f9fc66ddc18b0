"""Making a model: only under a free name, with a catalogue, and leaving nothing behind when cancelled."""

import pytest

from tests.console.pages import as_csv
from tests.held_fits import held_fits
from tests.servers import Server, ok, refused
from tests.shop import FLOWERS, ITEMS, RATINGS

ONLY_NEW, AS_JOB = {"If-None-Match": "*"}, {"Prefer": "respond-async"}


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    """A client of a server whose fits stay in the queue."""
    with Server(tmp_path_factory.mktemp("idle"), max_running_jobs=1) as server, held_fits(server):
        yield server.http


def files(**tables):
    return {name: (f"{name}.csv", as_csv(rows)) for name, rows in tables.items()}


@pytest.mark.parametrize(("family", "rows"), [("knn", FLOWERS), ("recommenders", RATINGS)])
def test_only_one_request_makes_a_name(idle, name, family, rows):
    ok(idle.put(f"/v1/{family}/{name}", json={"data": rows}, headers=ONLY_NEW | AS_JOB))
    for path, data in ((family, rows), ("kmeans", FLOWERS)):
        assert name in refused(idle.put(f"/v1/{path}/{name}", json={"data": data}, headers=ONLY_NEW | AS_JOB), 412)
    assert sum(job["model"] == name for job in ok(idle.get("/v1/jobs"))["jobs"]) == 1


@pytest.mark.parametrize("other_write", [None, "before", "events", "duplicates", "items"])
def test_cancelling_deletes_a_new_recommender_that_nobody_else_wrote_to(idle, name, other_write):
    path = f"/v1/recommenders/{name}"
    if other_write == "before":
        ok(idle.put(path))
    job = ok(idle.put(path, files=files(data=RATINGS, items=ITEMS), headers=AS_JOB))
    writes = {
        "events": ("events", [{"user": "new", "item": "i1"}]),
        "duplicates": ("events", RATINGS[:1]),
        "items": ("items", [{"item": "i1", "title": "Renamed"}]),
    }
    if other_write in writes:
        route, rows = writes[other_write]
        ok(idle.post(f"{path}/{route}", json={"data": rows}))
    assert ok(idle.delete(f"/v1/jobs/{job['id']}"))["state"] == "cancelled"
    if other_write:
        assert ok(idle.get(f"/v1/models/{name}"))["state"]["events"] >= len(RATINGS)
    else:
        refused(idle.get(f"/v1/models/{name}"), 404)


def test_events_and_a_catalogue_are_stored_together_or_not_at_all(http, name):
    path, renamed = f"/v1/recommenders/{name}", [row | {"title": "Renamed"} for row in ITEMS]
    bad_events, bad_items = [RATINGS[0] | {"rating": "good"}], [{"size": 1, "weight": 2}] * 2
    assert "catalogue" in refused(http.put(path, files=files(data=RATINGS, items=bad_items)), 422)
    refused(http.get(f"/v1/models/{name}"), 404)

    state = ok(http.put(path, json={"data": RATINGS, "items": ITEMS, "refit": "manual"}))["state"]
    refused(http.put(path, files=files(data=bad_events, items=renamed)), 422)
    refused(http.put(path, files=files(data=[RATINGS[0] | {"user": "new"}], items=bad_items)), 422)
    assert ok(http.get(f"/v1/models/{name}"))["state"] == state
    assert ok(http.get(f"{path}/items", params={"item": "i1"}))["attributes"]["title"] == "Film 1"


def test_a_card_tells_given_parameters_from_chosen_ones(http, name):
    card = ok(http.put(f"/v1/knn/{name}", json={"data": FLOWERS, "k": 3, "metric": None, "target_column": "label"}))
    assert card["given"] == ["k"]
