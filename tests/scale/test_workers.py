"""`--workers`: what one acknowledges, the next request finds in any other."""

import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.fits import ASYNC, answering, ask, fit, ratings, start_endless
from tests.servers import PATIENCE, Server, command, ok, refused, wait_for
from tests.service.live.shops import GOODS, Shop, holding, purchases
from tests.services import gone


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("workers"), workers=2) as running:
        yield running


def one_for_each(server):
    """A client for each worker, found by which process holds the other end of its connection."""
    clients = {}
    while len(clients) < 2:
        client = httpx.Client(base_url=server.url, timeout=PATIENCE, limits=httpx.Limits(keepalive_expiry=None))
        port = client.get("/health").extensions["network_stream"].get_extra_info("client_addr")[1]
        for worker in server.workers():
            if any(each.raddr and each.raddr.port == port for each in worker.net_connections()):
                clients.setdefault(worker.pid, client)
    return list(clients.values())


def metric(http, name, *labels):
    samples = (
        sample for family in text_string_to_metric_families(http.get("/metrics").text) for sample in family.samples
    )
    return sum(sample.value for sample in samples if (sample.name, *sample.labels.values()) == (name, *labels))


def metrics_folder(server):
    return Path(server.workers()[0].environ()["PROMETHEUS_MULTIPROC_DIR"])


def test_fits_rollbacks_and_deletes_show_at_once(server, name):
    first, second = one_for_each(server)
    for mark in range(1, 6):
        ok(fit(first, name, mark))
        assert answering(second, name) == answering(first, name) == (mark, mark)
        first, second = second, first
    for number in (2, 4, 1):
        ok(first.post(f"/v1/models/{name}/activate", json={"version": number}))
        assert answering(second, name) == (number, number)
    ok(first.delete(f"/v1/models/{name}"))
    refused(ask(second, name), 404)
    ok(fit(second, name, 9))
    assert answering(first, name) == (1, 9)


def test_every_change_to_a_recommender_shows_at_once(server, name):
    first, second = (Shop(client, name) for client in one_for_each(server))
    first.put(refit="manual").post("items", data=GOODS)
    changes = [
        lambda shop: shop.put(data=purchases()),
        lambda shop: shop.add({"user": "visitor", "item": "new"}, {"user": "u1", "item": "i5"}),
        lambda shop: shop.post("items", data=[{"item": "new", "aisle": "tea", "price": 1}]),
        lambda shop: shop.post("users/merge", **{"from": "visitor", "into": "u1"}),
        lambda shop: shop.delete("users", user="u2"),
        lambda shop: shop.delete("items", item="i4"),
        lambda shop: shop.post("fit", force=True),
        lambda shop: ok(shop.http.post(f"{shop.model}/activate", json={"version": 1})),
        lambda shop: shop.delete("events", item="i7"),
    ]
    for change in changes:
        change(first)
        assert (second.lists(), second.log()) == (first.lists(), first.log())
        first, second = second, first
    first.put(event_weights={"buy": 2})
    refused(second.send("events", data=[{"user": "u1", "item": "i1", "event": "view"}]), 422)
    ok(first.http.delete(first.model, params={"purge": True}))
    refused(second.send("events", data=[{"user": "u1", "item": "i1"}]), 404)


def test_events_sent_to_both_at_once_count_once(server, name):
    shops = [Shop(client, name) for client in one_for_each(server)]
    shops[0].put(refit="manual")
    rows = [{"user": f"u{at % 7}", "item": f"i{at}", "event_id": str(at)} for at in range(400)]
    with ThreadPoolExecutor() as pool:
        accepted = pool.map(lambda shop: sum(shop.add(row)["accepted"] for row in rows), shops)
    assert sum(accepted) == 400
    assert [[event["item"] for event in shop.log()] for shop in shops] == [[row["item"] for row in rows]] * 2


def test_the_report_counts_every_workers_lists_but_an_erased_users(server, name):
    first, second = (Shop(client, name) for client in one_for_each(server))
    first.put(refit="manual", holdout=0.5).add(*purchases(), {"user": "erase-me", "item": "i1"})
    for shop, user in ((first, "u1"), (second, "u2"), (second, "u3"), (second, "erase-me")):
        shop.post("recommend", user=user)
    first.delete("users", user="erase-me")
    assert first.get("report")["placements"][0]["lists"] == 3
    assert holding(server.models, "erase-me") == []


def test_metrics_cover_all_and_outlast_a_worker_that_is_killed(server, name):
    clients = one_for_each(server)
    series = "recserve_requests_total", "knn_predict", "200"
    before, fits = metric(clients[0], *series), metric(clients[0], "recserve_jobs_total", "succeeded")
    ok(fit(clients[0], name, 1))
    for client in clients * 3:
        answering(client, name)
    assert [metric(client, *series) for client in clients] == [before + 6] * 2
    # The parent counts a fit after committing it, and a worker may answer before that.
    assert wait_for(lambda: metric(clients[1], "recserve_jobs_total", "succeeded") - fits) == 1
    server.workers()[0].kill()
    wait_for(lambda: "ended with code -9" in server.log)
    clients = one_for_each(server)
    assert [answering(client, name) for client in clients] == [(1, 1)] * 2
    assert metric(clients[0], *series) == before + 8


def test_large_arrays_are_mapped_from_one_file(server, name):
    clients = one_for_each(server)
    ok(fit(clients[0], name, 1, rows=100_000))
    assert [answering(client, name) for client in clients] == [(1, 1)] * 2
    first, second = (
        {each.path for each in worker.memory_maps() if ".joblib" in each.path} for worker in server.workers()
    )
    assert len(first) == 1
    assert first == second


def test_a_second_server_is_refused_the_port(server, tmp_path):
    second = command("serve", "--port", httpx.URL(server.url).port, "--workers", 2, "--models", tmp_path)
    assert "Cannot listen" in second.stderr


def test_one_rate_limit_and_the_ways_to_stop(tmp_path):
    with Server(tmp_path / "limited", workers=2, max_requests_per_second=0.01) as server:
        first, second = one_for_each(server)
        ok(first.get("/v1/models"))
        refused(second.get("/v1/models"), 429)
        family = psutil.Process(server.process.pid).children()
        metrics = metrics_folder(server)
        assert any(metrics.iterdir())
        server.stop(signal.SIGKILL)
        wait_for(lambda: all(map(gone, family)))
        assert not metrics.exists()
    with Server(tmp_path, workers=2, max_running_jobs=1) as server, ThreadPoolExecutor() as pool:
        endless = start_endless(server.http, "long")
        queued = fit(server.http, "accepted", 5, headers=ASYNC).headers["location"]
        waiting = pool.submit(server.http.put, "/v1/lfm/awaited", json=ratings(5))
        wait_for(lambda: len(ok(server.http.get("/v1/jobs"))["jobs"]) == 3)
        metrics = metrics_folder(server)
        server.process.terminate()
        assert "Send it again" in refused(waiting.result(), 503)
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.log
        assert not metrics.exists()
        server.settings["workers"] = 1
        server.restart()
        ok(server.http.delete(endless))
        assert ok(server.http.get(queued, params={"wait": 60}))["state"] == "succeeded"
        refused(server.http.get("/v1/models/awaited"), 404)
