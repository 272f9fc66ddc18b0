from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from recserve.errors import TooLarge
from recserve.service.live.refits import Schedule
from recserve.store.files.artefacts import Artefact
from recserve.store.sql import model_versions
from recserve.store.store import Store
from tests.fits import ASYNC, blank_card, fits_held
from tests.servers import Server, ok, refused, wait_for
from tests.service.live.shops import GOODS, Shop, purchases


@pytest.fixture
def server(any_server):
    return any_server


def test_refits_come_by_themselves_and_wait_after_a_rollback(http, name):
    shop, paused = (Shop(http, name + suffix).put(data=purchases()) for suffix in "ab")
    assert (shop.card["version"], shop.card["promoted"]) == (1, True)
    assert paused.post("fit", force=True)["version"] == 2
    assert ok(http.post(f"{paused.model}/activate", json={"version": 1}))["state"]["refits_paused"]
    for each in (paused, shop):
        each.add(*purchases(seed=1, start=1_710_000_000))
    cards = wait_for(lambda: ok(http.get(f"{shop.model}/versions"))["versions"][:-1])
    assert (cards[0]["version"], cards[0]["data"]["rows"]) == (2, 640)
    assert sum(job["model"] == paused.name for job in ok(http.get("/v1/jobs"))["jobs"]) == 2
    assert paused.post("popular")["version"] == 1
    assert not paused.post("fit")["state"]["refits_paused"]


def test_events_that_arrive_during_a_fit_count_once(server, http, shop):
    shop.post("items", data=GOODS)
    shop.add(*purchases())
    with fits_held(server):
        job = http.post(f"{shop.path}/fit", headers=ASYNC).headers["location"]
        sent = shop.add({"user": "late", "item": "i0"})["accepted"]
        assert ok(http.get(job))["state"] in ("queued", "running")
    while ok(http.get(job))["state"] in ("queued", "running"):
        sent += shop.add({"user": "late", "item": f"i{sent % 30}"})["accepted"]
    assert shop.get("users", user="late")["events"] == sent > 0
    lists = shop.lists()
    # Activating builds everything afresh from the log.
    ok(http.post(f"{shop.model}/activate", json={"version": 1}))
    assert shop.lists() == lists


def test_a_put_whose_fit_fails_stores_nothing(tmp_path):
    with Server(tmp_path, max_fit_memory=1) as server:
        old, new = Shop(server.http, "old").put(refit="manual"), Shop(server.http, "new")
        old.add({"user": "ann", "item": "tea"})
        for shop in (old, new):
            refused(server.http.put(shop.path, json={"data": purchases(), "holdout": 0.5}), 413)
        refused(server.http.get(new.model), 404)
        assert (len(old.log()), old.items("popular"), old.put().card["params"]["holdout"]) == (1, ["tea"], 0)


def test_a_worse_candidate_is_stored_but_not_served(http, shop):
    good = shop.add(*purchases(300, 12))
    shop.post("fit")
    # The candidate loses what the live version learned, and is left one event a user to learn from.
    shop.delete("events", import_id=good["import_id"])
    shop.add(*purchases(240, 2, seed=1))
    card = shop.post("fit")
    assert card["metrics"]["candidate_ndcg"] < card["metrics"]["live_ndcg"]
    assert (card["promoted"], card["live"], shop.post("popular")["version"]) == (False, False, 1)
    assert shop.post("fit", force=True)["promoted"]
    assert shop.post("popular")["version"] == 3


def test_rejected_candidates_do_not_push_out_versions_that_were_live(tmp_path):
    store = Store(tmp_path)
    store.open()
    with store.database.write() as connection:
        for at, live in enumerate([True] * 4 + [False] * 5):
            added = model_versions.add_version(
                connection, blank_card("m", "recommender", live), Artefact(str(at), "", 0)
            )
            model_versions.prune(connection, "m", keep=2, spare=[added.number])
        assert [version.number for version in model_versions.versions_of(connection, "m")] == [9, 4, 3, 2]
    store.close()


def at(monkeypatch, now):
    monkeypatch.setattr("recserve.service.live.refits.time", SimpleNamespace(monotonic=lambda: now, time=lambda: now))


def changed(changes, refit="auto"):
    settings = {"refit": refit}
    return SimpleNamespace(
        revision=changes, fitted_revision=0, changed_at=1, events=1000, paused=False, settings=settings
    )


def test_a_refit_is_due_after_a_tenth_more_events_or_a_day(monkeypatch):
    def waited(seconds, changes, refit="auto"):
        schedule = Schedule()
        for now in (1, 1 + seconds):
            at(monkeypatch, now)
            due = schedule.due(changed(changes, refit))
        return due

    assert [waited(5, 100), waited(86_400, 1)] == [True, True]
    assert not any([waited(1, 100), waited(3600, 99), waited(10**6, 0), waited(10**6, 100, "manual")])


def test_a_refit_that_fails_is_tried_three_more_times_and_then_daily(monkeypatch):
    schedule, minutes = Schedule(), []
    for minute in range(1, 3000):
        at(monkeypatch, 60 * minute)
        if schedule.due(changed(100)):
            schedule.started(changed(100), SimpleNamespace(card=(card := Future())))
            card.set_exception(TooLarge("It ran out of memory."))
            minutes.append(minute)
    assert minutes == [2, 3, 13, 73, 73 + 1440, 73 + 2880]
