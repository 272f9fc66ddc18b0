"""Progress, cancelling, and what happens when a part of the cluster is lost."""

import os
import signal
import subprocess
import sys

import pytest

from recserve.distributed.cluster.client import assign_slots
from tests.dask_cluster import DaskCluster
from tests.distributed.lakes import QUICK, events, ranking, upload, write
from tests.fits import ASYNC, ended, fit, ratings, start_endless
from tests.servers import Server, ok, refused, wait_for

# Well short of what an endless fit takes to end by itself.
STOPPING_SECONDS = 30


def start(http, name, fields, beyond):
    """The path of a job that has come further than `beyond`."""
    path = http.put(f"/v1/lfm/{name}", json=fields, headers=ASYNC).headers["location"]
    wait_for(lambda: ok(http.get(path))["progress"] > beyond, 300)
    return path


def is_idle(cluster):
    return not cluster.busy_workers() and not cluster.tasks()


def test_a_workers_progress_shows_and_cancelling_stops_it(remote, cluster, name):
    path = start_endless(remote, name)
    first = wait_for(lambda: (job := ok(remote.get(path)))["stage"] == "fitting" and job)
    wait_for(lambda: ok(remote.get(path))["progress"] > first["progress"])
    assert cluster.busy_workers()
    assert ok(remote.delete(path))["state"] == "cancelled"
    wait_for(lambda: is_idle(cluster), STOPPING_SECONDS)


def test_cancelling_a_source_frees_its_partitions(remote, cluster, lake, name):
    path = start(remote, name, {"source": write(lake / name, events())} | QUICK | {"max_iter": 10**6}, 0.19)
    wait_for(lambda: all(cluster.client.has_what().values()))
    assert ok(remote.delete(path))["state"] == "cancelled"
    wait_for(lambda: is_idle(cluster), STOPPING_SECONDS)


def test_the_work_stops_when_the_process_that_asked_for_it_is_killed(clustered, remote, cluster, name):
    path = start_endless(remote, name)
    wait_for(cluster.busy_workers)
    for fitter in clustered.fitters():
        fitter.send_signal(signal.SIGKILL)
    assert ended(remote, path)["state"] == "failed"
    wait_for(lambda: is_idle(cluster), STOPPING_SECONDS)


def test_a_whole_fit_outlives_its_worker(remote, http, cluster, name):
    # Long enough to be found running, also on a fast machine.
    fields = ratings(40_000)
    path = start(remote, name, fields, 0.1)
    (busy,) = cluster.busy_workers()
    cluster.restart_worker(busy)
    assert ended(remote, path)["result"]["metrics"] == ok(http.put(f"/v1/lfm/{name}", json=fields))["metrics"]


def test_a_source_outlives_a_worker_with_half_its_partitions(remote, http, cluster, lake, name):
    table, fields = events(), QUICK | {"max_iter": 25}
    path = start(remote, name, {"source": write(lake / name, table)} | fields, 0.3)
    cluster.kill_worker(0)
    assert ok(remote.get(path))["state"] == "running"
    cluster.start_worker(0)
    assert ended(remote, path)["state"] == "succeeded"
    ok(upload(http, f"/v1/lfm/{name}", table, **fields))
    assert ranking(remote, name) == ranking(http, name)


@pytest.fixture(scope="module")
def frail(tmp_path_factory):
    """A scheduler without workers, and a server that has little patience with that."""
    with DaskCluster(0) as cluster:
        settings = {"dask_scheduler": cluster.address, "dask_wait_seconds": 5}
        with Server(tmp_path_factory.mktemp("models"), **settings) as server:
            yield cluster, server.http


def test_without_workers_the_job_says_so_and_then_fails(frail, name):
    _, http = frail
    path = fit(http, name, 1, headers=ASYNC).headers["location"]
    wait_for(lambda: ok(http.get(path))["stage"] == "waiting for a Dask worker")
    error = ended(http, path)["error"]
    assert (error["status"], error["code"]) == (503, "cluster_unavailable")
    assert "RECSERVE_DASK_WAIT_SECONDS" in error["detail"]


def test_a_worker_of_another_release_is_refused(frail, name, tmp_path):
    cluster, http = frail
    (tmp_path / "recserve-99.0.dist-info").mkdir()
    (tmp_path / "recserve-99.0.dist-info/METADATA").write_text("Name: recserve\nVersion: 99.0\n")
    cluster.start_worker(0, environment={"PYTHONPATH": tmp_path})
    try:
        assert "has recserve 99.0" in refused(fit(http, name, 1), 503)
    finally:
        cluster.kill_worker(0)


def test_a_lost_scheduler_fails_fits_until_it_is_back(frail, name):
    cluster, http = frail
    cluster.start_worker(0)
    path = start_endless(http, name)
    cluster.kill_scheduler()
    assert ended(http, path)["error"]["status"] == 503
    assert "RECSERVE_DASK_SCHEDULER" in refused(fit(http, name, 1), 503)
    cluster.start_scheduler()
    cluster.restart_worker(0)
    cluster.scheduler.send_signal(signal.SIGSTOP)
    assert "does not answer" in refused(fit(http, name, 1), 503)
    cluster.scheduler.send_signal(signal.SIGCONT)
    ok(fit(http, name, 1))


def test_a_server_without_dask_says_what_to_install(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['distributed'] = sys.modules['dask'] = None")
    without = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    with Server(tmp_path / "models", environment=without, dask_scheduler="tcp://127.0.0.1:0") as server:
        assert 'pip install ".[dask]"' in refused(fit(server.http, "m", 1), 409)


def test_dask_is_not_imported_unless_it_is_asked_for():
    script = "import sys, recserve.service.jobs.child; print({'dask', 'distributed', 'pyarrow'} & {*sys.modules})"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_workers_keep_their_partitions_when_others_come_and_go():
    assert assign_slots(["a", "b", "c"], ["a", "c"]) == ["a", "b", "c"]
    assert assign_slots(["a", "b", "c"], ["a", "c", "d", "e"]) == ["a", "d", "c", "e"]
