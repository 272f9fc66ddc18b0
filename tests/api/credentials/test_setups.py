"""Keys and tokens on workers and replicas, and through restarts and backups."""

import pytest

from tests.api.credentials.tenants import bearer, make_key, make_shop, make_token
from tests.scale.test_replicas import two_replicas
from tests.servers import Server, command, ok, refused, wait_for
from tests.setups import scattering

pytestmark = pytest.mark.system


@pytest.fixture(params=["workers", "replicas"])
def clients(request, tmp_path):
    """One that makes the changes, and some that reach every process between them."""
    if request.param == "workers":
        with Server(tmp_path, workers=2, api_keys="admin") as server, scattering(server) as http:
            http.headers.update(bearer("admin"))
            yield http, [http] * 12
    else:
        with two_replicas(tmp_path, *map(request.getfixturevalue, ("postgres", "s3")), api_keys="admin") as both:
            for each in both:
                each.http.headers.update(bearer("admin"))
            yield both[0].http, [each.http for each in reversed(both)]


def test_every_process_learns_of_a_credential_and_of_its_end(clients, request):
    http, everywhere = clients

    def statuses(headers):
        return {each.get(f"{shop}/popular", headers=headers).status_code for each in everywhere}

    id, key = make_key(http, "api", "shop")
    shop = make_shop(http, "shop", key)
    ann, bob = (make_token(http, shop, user, key) for user in ("ann", "bob"))
    assert statuses(key) == statuses(ann) == statuses(bob) == {200}
    ok(http.delete("/v1/users?user=ann"))
    # A replica is told by a notification, which a slow machine may delay.
    seconds = 0 if "workers" in request.node.name else 60
    wait_for(lambda: statuses(ann) == {401}, seconds)
    assert statuses(bob) == {200}
    ok(http.delete(f"/v1/keys/{id}"))
    wait_for(lambda: statuses(key) == statuses(bob) == {401}, seconds)

    _, slow = make_key(http, "read", "shop", max_requests_per_second=0.001)
    served = sum(each.get(f"{shop}/popular", headers=slow).is_success for each in everywhere)
    assert served == (1 if "workers" in request.node.name else len(everywhere))


def test_a_backup_keeps_keys_and_tokens_and_removing_a_key_ends_its_tokens(tmp_path, place):
    archive, old, new = tmp_path / "backup.tar", place(), place()
    with Server(tmp_path / "old", api_keys="staying,leaving", **old) as server:
        http = server.http
        http.headers.update(bearer("staying"))
        shop, (_, key), (id, revoked) = make_shop(http, "shop"), make_key(http, "api", "s*"), make_key(http, "api", "*")
        ok(http.delete(f"/v1/keys/{id}"))
        *kept, ended = (make_token(http, shop, "bob", each) for each in (key, bearer("staying"), bearer("leaving")))
        ok(http.get(f"{shop}/popular", headers=ended))
        keys = ok(http.get("/v1/keys"))
        assert command("backup", archive, "--models", server.models, **old).returncode == 0
    assert command("restore", archive, "--models", tmp_path / "new", **new).returncode == 0
    new |= {"max_token_requests_per_minute": 2}
    with Server(tmp_path / "new", api_keys="another,staying", read_keys="leaving", **new) as server:
        assert ok(server.http.get("/v1/keys", headers=bearer("another"))) == keys
        for headers in (key, *kept):
            ok(server.http.get(f"{shop}/popular", headers=headers))
        for headers in (revoked, ended):
            refused(server.http.get(f"{shop}/popular", headers=headers), 401)
        assert 429 in {server.http.get(f"{shop}/popular", headers=headers).status_code for headers in kept}
