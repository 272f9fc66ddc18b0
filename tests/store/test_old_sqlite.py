"""Debian 11 has SQLite 3.34. `OLD_SQLITE` names a folder that holds that library."""

import os
import subprocess
import sys

import pytest

from tests.fits import answering, fit
from tests.preloads import compiled
from tests.servers import Server, command, needs, ok
from tests.service.live.shops import GOODS, Shop, holding, purchases
from tests.store.record import FORMATS

# A Python that was built against a later SQLite links to these two, which recserve never calls.
LATER_FUNCTIONS = "void sqlite3_serialize(void) {} void sqlite3_deserialize(void) {}"


@pytest.mark.system
def test_every_kind_of_write_works(tmp_path):
    needs(os.environ.get("OLD_SQLITE"), "SQLite 3.34")
    old = {"LD_PRELOAD": f"{os.environ['OLD_SQLITE']}/libsqlite3.so.0 {compiled(LATER_FUNCTIONS, tmp_path)}"}
    version = [sys.executable, "-c", "import sqlite3; print(sqlite3.sqlite_version)"]
    assert subprocess.check_output(version, env=os.environ | old, text=True).startswith("3.34.")
    folder, there = tmp_path / "models", {"env": os.environ | old}
    assert command("restore", FORMATS / "40b4a90/store.tar.xz", "--models", folder, **there).returncode == 0
    with Server(folder, environment=old) as server:
        for mark in (1, 2):
            ok(fit(server.http, "new-knn", mark))
        ok(server.http.post("/v1/models/new-knn/activate", json={"version": 1}))
        assert answering(server.http, "new-knn") == (1, 1)
        shop = Shop(server.http, "new-shop").put(refit="manual")
        shop.post("items", data=GOODS)
        shop.add(*purchases(5000), {"user": "erase-me", "item": "i1"})
        shop.post("recommend", user="u1")
        shop.post("users/merge", **{"from": "u2", "into": "u1"})
        shop.delete("users", user="erase-me")
        assert holding(folder, "erase-me") == []
        assert shop.get("report")["placements"][0]["lists"] == 1
        assert command("backup", tmp_path / "backup.tar", "--models", folder, **there).returncode == 0
        ok(server.http.delete(shop.model, params={"purge": True}))
        assert server.http.get("/metrics").is_success
        assert "Traceback" not in server.log
