"""The limit on the memory of fits is on their sum."""

import os

import pytest

from tests.servers import Server, ok, refused, wait_for
from tests.service.live.shops import Shop

pytestmark = pytest.mark.system

# A fit of the model `NAME-MEBIBYTES` takes that much memory, and holds it until the file `NAME-MEBIBYTES.go` exists.
BALLAST = """
import sys, time
from pathlib import Path

if "--multiprocessing-fork" in sys.orig_argv:
    from recserve.service.jobs import fitting

    def run_fit(task, *rest, run_fit=fitting.run_fit):
        ballast = b"x" * (int(task.name.partition("-")[2]) << 20)
        Path(__file__).with_name(f"{task.name}.held").touch()
        while not Path(__file__).with_name(f"{task.name}.go").exists():
            time.sleep(0.02)
        del ballast
        return run_fit(task, *rest)

    fitting.run_fit = run_fit
"""
TABLE = {"data": [[1], [2], [8]], "k": 2}


def test_reading_long_json_stops_at_the_limit(tmp_path):
    rows = [{"user": f"user-{at}", "item": f"item-{at % 100}"} for at in range(500_000)]
    with Server(tmp_path, max_fit_memory="20MiB", warm=False) as server:
        shop = Shop(server.http).put(refit="manual")
        assert "Send it in parts" in refused(shop.send("events", data=rows), 413)
        assert shop.add(*rows[:10])["accepted"] == 10


def test_the_later_fit_waits_while_two_do_not_fit_together(tmp_path):
    def start(name):
        return ok(http.put(f"/v1/kmeans/{name}", json=TABLE, headers={"prefer": "respond-async"}))["id"]

    def job(id, wait=0):
        return ok(http.get(f"/v1/jobs/{id}", params={"wait": wait}))

    (tmp_path / "sitecustomize.py").write_text(BALLAST)
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    with Server(
        tmp_path / "m", environment={"PYTHONPATH": path}, max_fit_memory="500MiB", max_running_jobs=2
    ) as server:
        http = server.http
        first = start("a-300")
        wait_for((tmp_path / "a-300.held").exists)
        second = start("b-300")
        wait_for(lambda: job(second)["stage"] == "waiting for memory")
        assert job(first)["state"] == "running"
        for name in "a-300", "b-300":
            (tmp_path / f"{name}.go").touch()
        assert [job(id, 60)["state"] for id in (first, second)] == ["succeeded", "succeeded"]
        assert "RECSERVE_MAX_FIT_MEMORY" in refused(http.put("/v1/kmeans/c-600", json=TABLE), 413)
