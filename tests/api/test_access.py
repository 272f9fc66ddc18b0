"""Keys, the loopback rule and CORS."""

import re
import socket
import stat

import pytest

from tests import examples
from tests.api.credentials.tenants import bearer, make_token
from tests.servers import Server, ok, refused

PUBLIC = {"health", "ready"}
LISTS = {f"recommender_{route}" for route in ("recommend", "similar", "together", "popular", "page", "search")}
READ = {
    *("knn_predict", "knn_neighbors", "kmeans_cluster", "tfidf_keywords", "tfidf_search", "tfidf_similar"),
    *("lfm_predict", "lfm_recommend", "lfm_recommend_batch", "lfm_similar", "tfidf_search_batch"),
    *(f"recommender_{route}" for route in ("recommend_batch", "predict", "why", "get_item")),
    *LISTS,
}
EVENTS = {"recommender_add_events"}
# What a scoped API key may do beside the routes that have a model's name in their path.
UNNAMED = {"list_models", "list_jobs", "get_job", "cancel_job", "inspect_table", "erase_user_everywhere"}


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
        (bearer("read-secret"), PUBLIC | READ | {"metrics"}, 403),
        (bearer("event-secret"), PUBLIC | EVENTS, 403),
    ],
)
def test_every_route_is_closed_unless_it_is_listed_here(locked, headers, allowed, refusal):
    assert admitted(locked.http, examples.operations(locked.http), headers, "absent", refusal) == allowed
    assert "secre" not in locked.log


def admitted(http, operations, headers, name, refusal=403):
    statuses = {each["operationId"]: examples.send(http, each, headers, name=name, id="1") for each in operations}
    return {id.removesuffix("_by_url") for id, answer in statuses.items() if answer.status_code != refusal}


def scoped(http, scope):
    request = {"scope": scope, "models": "*"}
    return bearer(ok(http.post("/v1/keys", json=request, headers=bearer("admin-secret")))["key"])


@pytest.mark.parametrize(("scope", "allowed"), [("read", READ), ("event", EVENTS)])
def test_a_scoped_key_has_the_routes_of_its_scope(locked, scope, allowed):
    http = locked.http
    assert admitted(http, examples.operations(http), scoped(http, scope), "absent") == PUBLIC | allowed


def test_a_scoped_api_key_has_no_route_about_the_whole_server(locked):
    unnamed = [each for each in examples.operations(locked.http) if "{name}" not in each["path"]]
    assert admitted(locked.http, unnamed, scoped(locked.http, "api"), None) == PUBLIC | UNNAMED


def test_a_token_has_only_lists_and_events(locked):
    http, admin = locked.http, bearer("admin-secret")
    ok(http.put("/v1/recommenders/site", json={}, headers=admin))
    token = make_token(http, "/v1/recommenders/site", "ann", admin)
    # It is refused a route before its recommender is looked for, and the examples' bodies may name other users.
    assert admitted(http, examples.operations(http), token, "absent") == PUBLIC | LISTS | EVENTS
    assert token["authorization"][-20:] not in locked.log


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
