"""Keys, the loopback rule and CORS."""

import re
import socket
import stat

import pytest

from tests import examples
from tests.servers import Server, ok, refused

PUBLIC = {"health", "ready"}
READ = {
    "metrics",
    *("knn_predict", "knn_neighbors", "kmeans_cluster", "tfidf_keywords", "tfidf_search", "tfidf_similar"),
    *("lfm_predict", "lfm_recommend", "lfm_recommend_batch", "lfm_similar", "tfidf_search_batch"),
    *(f"recommender_{route}" for route in ("recommend", "recommend_batch", "similar", "together", "popular")),
    *(f"recommender_{route}" for route in ("predict", "why", "get_item")),
}
EVENTS = {"recommender_add_events"}


def bearer(key):
    return {"authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    keys = {"api_keys": "first-secret, admin-secret", "read_keys": "read-secret", "event_keys": "event-secret"}
    with Server(
        tmp_path_factory.mktemp("locked"), log_level="debug", cors_origins="https://shop.example", **keys
    ) as server:
        yield server


@pytest.mark.parametrize(
    ("headers", "allowed", "refusal"),
    [
        ({}, PUBLIC, 401),
        (bearer("admin-secre"), PUBLIC, 401),
        ({"authorization": "Basic admin-secret"}, PUBLIC, 401),
        (bearer("read-secret"), PUBLIC | READ, 403),
        (bearer("event-secret"), PUBLIC | EVENTS, 403),
    ],
)
def test_every_route_is_closed_unless_it_is_listed_here(locked, headers, allowed, refusal):
    statuses = {
        operation["operationId"]: examples.send(locked.http, operation, headers, name="absent", id="1").status_code
        for operation in examples.operations(locked.http)
    }
    assert {id.removesuffix("_by_url") for id, status in statuses.items() if status != refusal} == allowed
    assert "secre" not in locked.log


def test_a_read_key_cannot_list_everyone(locked):
    data = [{"user": user, "item": item} for user, item in ("ax", "ay", "bx", "cz")]
    ok(locked.http.put("/v1/lfm/shop", json={"data": data}, headers=bearer("admin-secret")))
    batch = "/v1/lfm/shop/recommend/batch"
    assert len(ok(locked.http.post(batch, json={"users": ["a"]}, headers=bearer("read-secret")))["results"]) == 1
    refused(locked.http.post(batch, json={}, headers=bearer("read-secret")), 403)
    assert len(ok(locked.http.post(batch, json={}, headers=bearer("first-secret")))["results"]) == 3


def test_metrics_name_no_model_to_a_read_key(locked):
    for name in ("unannounced", "unreleased"):
        ok(locked.http.put(f"/v1/recommenders/{name}", json={}, headers=bearer("admin-secret")))
    admin, reader = (locked.http.get("/metrics", headers=bearer(f"{key}-secret")).text for key in ("admin", "read"))
    assert 'recserve_model_age_seconds{model="unannounced"}' in admin
    assert set(re.findall(r'model="(.*?)"', reader)) == {""}
    assert reader.count('recserve_model_age_seconds{model=""}') == 1


def test_the_key_is_checked_before_the_body_is_read(locked):
    with socket.create_connection(("127.0.0.1", locked.http.base_url.port), timeout=30) as connection:
        connection.sendall(b"PUT /v1/knn/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 401")


def test_cors_is_only_for_the_origins_that_are_set(locked, http):
    def preflight(client, origin):
        asking = {"origin": origin, "access-control-request-method": "PUT"}
        return client.options("/v1/knn/a", headers=asking).headers.get("access-control-allow-origin")

    assert preflight(locked.http, "https://shop.example") == "https://shop.example"
    assert preflight(locked.http, "https://other.example") is None
    assert preflight(http, "https://shop.example") is None


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "shop.example"},
        {"host": "localhost.shop.example"},
        {"host": "127.0.0.1.shop.example:80"},
        {"origin": "https://shop.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ],
)
def test_without_keys_other_hosts_and_origins_are_refused(http, headers):
    refused(http.get("/v1/models", headers=headers), 403)


def test_without_keys_loopback_and_its_own_pages_are_served(server, http):
    for headers in ({"host": "localhost:9"}, {"host": "[::1]:9"}, {"origin": server.url}, {"sec-fetch-site": "none"}):
        assert http.get("/v1/models", headers=headers).status_code == 200


def test_another_site_may_link_to_the_pages_but_not_frame_them(http):
    for path in ("/", "/docs"):
        page = http.get(path, headers={"sec-fetch-site": "cross-site"})
        assert (page.status_code, page.headers["x-frame-options"]) == (200, "SAMEORIGIN")


def test_a_server_off_loopback_makes_a_key_and_keeps_it(tmp_path):
    with Server(tmp_path, host="0.0.0.0") as server:
        key = re.search(r"made one: (\S+)", server.log)[1]
        assert stat.S_IMODE((tmp_path / "api-key").stat().st_mode) == 0o600
        server.restart()
        refused(server.http.get("/v1/models"), 401)
        ok(server.http.get("/v1/models", headers=bearer(key)))
