"""Work that no request waits for: its failures show, and one recommender's holds up no other's."""

import fcntl
import hashlib
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.fits import fit
from tests.preloads import Clock
from tests.scale.test_workers import metric, one_for_each
from tests.servers import Server, ok, wait_for
from tests.service.live.shops import Shop, holding, purchases


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("background"), workers=2) as running:
        yield running


def failures(shop):
    return {each["task"]: each for each in ok(shop.http.get(shop.model)).get("failures", ())}


def open_database(server):
    return closing(sqlite3.connect(server.models / "catalogue.sqlite", isolation_level=None, timeout=60))


def test_a_failed_refit_shows_until_one_succeeds(tmp_path):
    with Server(tmp_path, max_fit_memory=1) as server:
        shop = Shop(server.http).put()
        shop.add(*purchases())
        failure = wait_for(lambda: failures(shop))["fit"]
        assert (failure["count"], failure["code"]) == (1, "too_large")
        assert "the fit of shop failed\n    Traceback" in server.log
        del server.settings["max_fit_memory"]
        shop.put(refit="manual")
        shop = Shop(server.restart().http)
        assert failures(shop) == {"fit": failure}
        shop.post("fit")
        assert failures(shop) == {}
        assert metric(server.http, "recserve_fit_failures_total", "shop") == 1


def test_a_server_that_restarts_daily_still_refits_daily(tmp_path):
    clock = Clock(tmp_path, "2031-03-01 12:00:00")
    with Server(tmp_path / "models", environment=clock.environment) as server:
        Shop(server.http).put(data=purchases()).add({"user": "ann", "item": "i1"})
        server.stop()
        clock.set("2031-03-02 06:00:00")
        shop = Shop(server.start().http)
        shop.add({"user": "bob", "item": "i1"})
        assert metric(server.http, "recserve_model_age_seconds", "shop") == pytest.approx(18 * 3600, abs=900)
        assert len(ok(server.http.get("/v1/jobs"))["jobs"]) == 1
        server.stop()
        clock.set("2031-03-02 13:00:00")
        server.start()
        cards = wait_for(lambda: ok(server.http.get(f"{shop.model}/versions"))["versions"][:-1], 300)
        assert cards[0]["data"]["rows"] == 322


def test_a_server_stops_even_if_it_cannot_write_to_its_store(tmp_path):
    with Server(tmp_path, workers=2) as server:
        shutil.rmtree(tmp_path / "locks")
        server.stop()
        assert "could not put the jobs back" in server.log


def test_a_failure_in_one_worker_shows_on_both(server, name):
    shops = [Shop(client, name) for client in one_for_each(server)]
    shops[0].put(refit="manual").add(*purchases())
    with open_database(server) as database:
        database.execute("CREATE TRIGGER broken BEFORE INSERT ON served_lists BEGIN SELECT RAISE(ABORT, 'no'); END")
        shops[0].post("popular")
        assert wait_for(lambda: failures(shops[1]))["counts"]["code"] == "internal"
        assert metric(shops[1].http, "recserve_background_failing", name, "counts") == 1
        wait_for(lambda: f"the task 'counts' of {name} failed\n    Traceback" in server.log)
        database.execute("DROP TRIGGER broken")
    assert shops[1].get("report")["placements"][0]["lists"] == 1
    assert failures(shops[1]) == {}
    assert metric(shops[1].http, "recserve_background_failures_total", name, "counts") >= 1


def test_a_recommender_that_is_locked_holds_up_no_other(server, name):
    http = one_for_each(server)[0]
    slow, other = (Shop(http, name + suffix).put() for suffix in "ab")
    slow.add(*purchases())
    lock = server.models / "locks" / hashlib.sha256(slow.name.encode()).hexdigest()[:32]
    with ThreadPoolExecutor(80) as pool, lock.open("wb") as held:
        # As another worker does during a long erasure. The refit that is about to be due waits for it too.
        fcntl.flock(held, fcntl.LOCK_EX)
        waiting = [pool.submit(Shop(server.http, slow.name).post, "items", data=[{"item": at}]) for at in range(80)]
        other.add(*purchases())
        wait_for(lambda: other.post("popular")["version"], 300)
        for client in one_for_each(server):
            Shop(client, other.name).post("items", data=[{"item": "i1", "price": 1}])
            Shop(client, other.name).delete("users", user="u1")
        assert not any(each.done() for each in waiting)
    assert [each.result()["accepted"] for each in waiting] == [1] * 80


def test_only_the_erasure_waits_for_a_reader(server, name):
    users = [f"erase-{name}-{at}" for at in range(2)]
    shop, other = (Shop(server.http, name + suffix).put(refit="manual") for suffix in "ab")
    shop.add(*purchases(), *({"user": user, "item": "i1"} for user in users))
    with ThreadPoolExecutor(20) as pool, open_database(server) as reader:
        # What a backup or a report does, for as long as the test likes.
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM event_log").fetchall()
        erasures = [pool.submit(shop.delete, "users", user=user) for user in users * 10]
        wait_for(lambda: shop.state()["events"] < 322)
        for each in (shop, other):
            each.add({"user": "ann", "item": "i1"})
            each.post("items", data=[{"item": "i1", "price": 1}])
            each.get("report")
        ok(fit(server.http, name, 1))
        assert not any(erasure.done() for erasure in erasures)
    assert [erasure.result() for erasure in erasures] == [None] * 20
    assert holding(server.models, f"erase-{name}") == []


def test_a_user_in_many_blocks_is_merged_and_erased_in_small_steps(server, name):
    first, second = (Shop(client, name) for client in one_for_each(server))
    rows = [{"user": f"u{at % 7}" if at % 1000 else f"visitor-{name}", "item": f"i{at % 9}"} for at in range(45_000)]
    first.put(refit="manual").add(*rows)
    second.post("popular")
    assert first.post("users/merge", **{"from": f"visitor-{name}", "into": f"account-{name}"})["moved"] == 45
    assert len(second.log(user=f"account-{name}")) == 45
    first.delete("users", user=f"account-{name}")
    assert holding(server.models, f"visitor-{name}") == holding(server.models, f"account-{name}") == []
    kept = [(row["user"], row["item"]) for at, row in enumerate(rows) if at % 1000]
    assert [(event["user"], event["item"]) for event in second.log()] == kept
    assert [(event["user"], event["item"]) for event in Shop(server.restart().http, name).log()] == kept
