"""Scoped keys. A server without keys holds a caller to one too, so these tests use the shared server."""

import json

import pytest

from tests import examples, shop
from tests.api.credentials.tenants import make_key, make_shop
from tests.fits import ASYNC
from tests.servers import ok, refused

POINTS = {"data": [[1], [2], [8], [9]], "k": 2}


def test_a_key_is_shown_once_and_stored_hashed(server, http, name):
    made = http.post("/v1/keys", json={"scope": "read", "models": f"{name}*", "label": "Acme's\0 app"})
    assert (made.status_code, made.headers["cache-control"]) == (201, "no-store")
    described = made.json()
    secret = described.pop("key")
    assert ok(http.get("/v1/keys"))["keys"][-1] == described
    stored = b"".join(path.read_bytes() for path in server.models.glob("catalogue.sqlite*"))
    assert described["id"].encode() in stored
    assert secret[4:].encode() not in stored
    assert secret not in server.log


@pytest.mark.parametrize("models", ["", "a*b", "**", "Acme", "a/b", "a\n", "x" * 65])
def test_models_is_a_name_or_a_prefix(http, models):
    assert "`models`" in refused(http.post("/v1/keys", json={"scope": "api", "models": models}), 422)


def test_a_name_is_no_prefix(http, name):
    _, key = make_key(http, "api", name)
    ok(http.put(f"/v1/recommenders/{name}", json={}, headers=key))
    assert name in refused(http.put(f"/v1/recommenders/{name}2", json={}, headers=key), 403)


def test_a_revoked_key_is_refused_and_others_stay(http, name):
    (id, key), (_, other) = make_key(http, "api", name), make_key(http, "api", name)
    ok(http.get("/v1/models", headers=key))
    assert http.delete(f"/v1/keys/{id}").status_code == 204
    refused(http.get("/v1/models", headers=key), 401)
    ok(http.get("/v1/models", headers=other))
    refused(http.delete(f"/v1/keys/{id}"), 404)
    assert id not in http.get("/v1/keys").text


def test_each_key_has_its_own_rate_limit(http, name):
    slow, other = (make_key(http, "api", name, max_requests_per_second=0.001)[1] for _ in range(2))
    ok(http.get("/v1/models", headers=slow))
    assert "max_requests_per_second" in refused(http.get("/v1/models", headers=slow), 429)
    ok(http.get("/v1/models", headers=other))


def test_a_new_key_does_not_inherit_the_limit_of_a_revoked_one(http, name):
    for _ in range(2):
        id, key = make_key(http, "api", name, max_requests_per_second=0.001)
        ok(http.get("/v1/models", headers=key))
        ok(http.delete(f"/v1/keys/{id}"))


def test_every_route_answers_alike_whether_or_not_another_tenant_has_the_name(http, name):
    _, key = make_key(http, "api", f"{name}-mine*")
    operations = [each for each in examples.operations(http) if "{name}" in each["path"]]

    def answers():
        sent = (examples.send(http, each, key, name=name) for each in operations)
        return [(answer.status_code, answer.json()["detail"]) for answer in sent]

    before = answers()
    make_shop(http, name)
    card = ok(http.get(f"/v1/models/{name}"))
    assert answers() == before
    assert {status for status, _ in before} == {403, 404}
    assert ok(http.get(f"/v1/models/{name}")) == card
    # It is also what the tenant is told of a name of its own that it has not used.
    own, others = (refused(http.get(f"/v1/models/{each}", headers=key), 404) for each in (f"{name}-mine", name))
    assert own.replace("-mine", "") == others


def test_lists_of_models_and_jobs_hold_only_a_tenants_own(http, name):
    keys, jobs = {}, {}
    for tenant in "ab":
        _, keys[tenant] = make_key(http, "api", f"{name}-{tenant}*")
        jobs[tenant] = ok(http.put(f"/v1/kmeans/{name}-{tenant}1", json=POINTS, headers=keys[tenant] | ASYNC))["id"]
        while ok(http.get(f"/v1/jobs/{jobs[tenant]}?wait=60", headers=keys[tenant]))["state"] in ("queued", "running"):
            pass
    key = keys["a"]
    assert [card["name"] for card in ok(http.get("/v1/models", headers=key))["models"]] == [f"{name}-a1"]
    assert [job["id"] for job in ok(http.get("/v1/jobs", headers=key))["jobs"]] == [jobs["a"]]
    assert ok(http.get("/v1/jobs/last-ended", headers=key))["id"] == jobs["a"]
    for method in ("GET", "DELETE"):
        others, absent = (refused(http.request(method, f"/v1/jobs/{id}", headers=key), 404) for id in (jobs["b"], "0"))
        assert others.replace(jobs["b"], "0") == absent


@pytest.mark.parametrize("padding", [0, 3 << 20], ids=["parsed at once", "parsed in its job"])
def test_a_scoped_key_reads_no_source(http, name, padding):
    body = json.dumps({"source": "/lake/other-tenant", "k": 2}) + " " * padding
    _, key = make_key(http, "api", name)
    assert "`source`" in refused(http.put(f"/v1/kmeans/{name}", content=body, headers=key), 403)


def test_a_read_key_cannot_export_histories_in_bulk(http, name):
    batch, (_, key) = f"{make_shop(http, name)}/recommend/batch", make_key(http, "read", name)
    assert ok(http.post(batch, json={"users": ["bob"]}, headers=key))["results"][0]["items"]
    assert "API key" in refused(http.post(batch, json={"users": ["bob"], "seen": "only"}, headers=key), 403)
    assert len(ok(http.post(batch, json={"users": ["bob"], "seen": "only"}))["results"][0]["items"]) == 3


def test_one_call_erases_a_user_from_what_the_key_sees(http, name):
    shops = [make_shop(http, f"{name}-{each}") for each in ("a1", "a2", "b1")]
    with_bob = [*shop.RATINGS, shop.RATINGS[0] | {"user": "bob"}]
    quick = {"solver": "sgd", "factors": 2, "max_iter": 2, "learning_rate": 0.01, "regularization": 0.1}
    for model, rows in (("a-old", with_bob), ("a-old", shop.RATINGS), ("a-never", shop.RATINGS), ("b-lfm", with_bob)):
        ok(http.put(f"/v1/lfm/{name}-{model}", json={"data": rows, **quick}))
    customers = [{"id": id, "spend": at} for at, id in enumerate(["ann", "bob", "cem", "dee"])]
    ok(http.put(f"/v1/kmeans/{name}-a-segments", json={"data": customers, "k": 2}))
    ok(http.put(f"/v1/kmeans/{name}-a-points", json=POINTS))
    _, key = make_key(http, "api", f"{name}-a*")

    assert ok(http.delete("/v1/users?user=bob", headers=key)) == {
        "erased_from": [f"{name}-a1", f"{name}-a2"],
        "still_in": [f"{name}-a-old", f"{name}-a-segments"],
    }
    assert [len(ok(http.get(f"{each}/events?user=bob"))["events"]) for each in shops] == [0, 0, 3]
    # Rows that came without ids are numbered, and their numbers are nobody's id.
    assert ok(http.delete("/v1/users?user=1", headers=key))["still_in"] == []
    refused(http.delete("/v1/users?user="), 422)
