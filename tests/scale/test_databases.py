"""The PostgreSQL that people have: behind a pooler, in another encoding, with a standby, or as a snapshot."""

import os
from contextlib import closing

import pytest

from recserve.settings import Settings
from recserve.store.store import Store
from tests.fits import answering, fit
from tests.servers import Server, command, ok, wait_for
from tests.services import PgBouncer, PhysicalCopy, Postgres, free_ports
from tests.setups import remote_store


def refusal(tmp_path, s3, url):
    store = {"database_url": url, "artefacts": "s3://recserve/unused"}
    result = command("serve", "--port", 0, "--models", tmp_path, env=os.environ | s3.environment, **store)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def test_a_pooler_must_be_in_session_mode(tmp_path, postgres, s3):
    settings = remote_store(postgres) | {"environment": s3.environment}
    with PgBouncer(postgres, settings["database_url"]) as pooler:
        for mode in ("transaction", "statement"):
            assert "use session mode" in refusal(tmp_path, s3, pooler.url(mode))
        with (
            Server(tmp_path / "pooled", **settings | {"database_url": pooler.url("session")}) as pooled,
            Server(tmp_path / "direct", **settings) as direct,
        ):
            ok(fit(pooled.http, "knn", 1))
            assert answering(pooled.http, "knn") == (1, 1)
            ok(fit(direct.http, "knn", 2))
            wait_for(lambda: answering(pooled.http, "knn") == (2, 2))
            # Two addresses of one database are not taken for two databases.
            ok(pooled.http.delete("/v1/models/knn"))
            wait_for(lambda: not pooled.files())


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_must_be_in_utf8(tmp_path, postgres, s3, encoding):
    url = postgres.new_database("template0", f"ENCODING '{encoding}' LOCALE 'C'")
    assert f"has the encoding {encoding}, and recserve needs UTF-8" in refusal(tmp_path, s3, url)


def test_of_several_hosts_the_one_that_takes_writes_is_used(tmp_path, s3):
    with Postgres() as primary:
        settings = remote_store(primary) | {"environment": s3.environment}
        with PhysicalCopy(primary) as standby:
            standby.kill()
            (standby.folder / "data/standby.signal").touch()
            standby.start()
            others = "".join(f"127.0.0.1:{port}," for port in (*free_ports(1), standby.port))
            settings["database_url"] = settings["database_url"].replace("@", f"@{others}")
            with Server(tmp_path, **settings) as server:
                ok(fit(server.http, "knn", 1))
                assert answering(server.http, "knn") == (1, 1)


def test_a_physical_copy_deletes_no_file_of_the_original(tmp_path, s3, monkeypatch):
    for variable, value in s3.environment.items():
        monkeypatch.setenv(variable, value)
    with Postgres() as postgres:
        settings = remote_store(postgres)
        with Server(tmp_path / "original", **settings) as original:
            ok(fit(original.http, "older", 1))
            with PhysicalCopy(postgres) as snapshot:
                ok(fit(original.http, "newer", 2))
                original.stop()
                copied = settings | {"database_url": snapshot.url(settings["database_url"].rpartition("/")[2])}
                with Server(tmp_path / "copy", **copied) as copy:
                    ok(copy.http.delete("/v1/models/older"))
                    wait_for(lambda: "none are deleted" in copy.log)
                with closing(Store.of(Settings(models=tmp_path / "copy", **copied))) as store:
                    store.sweep(age=None)
        with Server(tmp_path / "no-cache", **settings) as original:
            assert [answering(original.http, name) for name in ("older", "newer")] == [(1, 1), (1, 2)]
