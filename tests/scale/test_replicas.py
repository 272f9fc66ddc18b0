"""Two replicas on PostgreSQL and S3."""

import os
import pickle
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from tests.faults.test_damage import Trap
from tests.fits import ASYNC, answering, ask, ended, fit, start_endless, versions
from tests.servers import Server, command, ok, refused, wait_for
from tests.service.live.shops import GOODS, Shop, purchases
from tests.setups import Worker, remote_store


@contextmanager
def two_replicas(folder, postgres, s3, **settings):
    settings |= remote_store(postgres) | {"environment": s3.environment}
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        # Both find an empty database at the same moment.
        yield list(pool.map(stack.enter_context, (Server(folder / each, **settings) for each in "ab")))


@pytest.fixture(scope="module")
def replicas(tmp_path_factory, postgres, s3):
    with two_replicas(tmp_path_factory.mktemp("replicas"), postgres, s3) as both:
        yield both


def succeeds(send):
    return wait_for(lambda: (answer := send()).is_success and answer)


def test_what_one_stores_the_other_serves(replicas, name):
    first, second = (each.http for each in replicas)
    ok(fit(first, name, 1))
    assert answering(second, name) == (1, 1)
    ok(fit(second, name, 2))
    wait_for(lambda: answering(first, name) == (2, 2))
    ok(first.post(f"/v1/models/{name}/activate", json={"version": 1}))
    wait_for(lambda: answering(second, name) == (1, 1))
    ok(second.delete(f"/v1/models/{name}"))
    wait_for(lambda: ask(first, name).status_code == 404)
    for path in ("/v1/models/a%00b", "/v1/jobs/a%00b", "/v1/recommenders/a%00b/popular"):
        refused(first.get(path), 404)


def test_a_revision_brings_the_write_at_once(replicas, name):
    first, second = (Shop(each.http, name) for each in replicas)
    first.put(refit="manual")
    for at in range(30):
        revision = first.add({"user": "ann", "item": f"nul\0{at}"})["revision"]
        assert second.get("users", user="ann", revision=revision)["events"] == at + 1
        first, second = second, first
    assert "latest is 30" in refused(second.send("popular", revision=31), 422)
    revision = first.add(*purchases(9000))["revision"]
    assert second.log(revision=revision) == first.log()


def test_an_automatic_refit_runs_once(replicas, name):
    shops = [Shop(each.http, name) for each in replicas]
    shops[0].put().add(*purchases())
    wait_for(lambda: all(shop.post("popular")["version"] for shop in shops), 600)
    jobs = [job for job in ok(shops[1].http.get("/v1/jobs"))["jobs"] if job["model"] == name]
    assert [job["state"] for job in jobs] == ["succeeded"]
    # It is logged after it is committed.
    assert wait_for(lambda: sum(each.log.count(f"fitted {name} ") for each in replicas)) == 1


def test_each_job_runs_once_and_in_order(replicas, name):
    paths = [fit(replicas[mark % 2].http, name, mark, headers=ASYNC).headers["location"] for mark in range(1, 7)]
    assert [ended(replicas[0].http, path)["result"]["version"] for path in paths] == [1, 2, 3, 4, 5, 6]
    assert versions(replicas[1].http, name) == {number: number for number in range(6, 0, -1)}
    wait_for(lambda: sum(each.log.count(f"fitted {name} ") for each in replicas) == 6)


def test_a_file_that_was_altered_in_the_bucket_is_never_opened(replicas, s3, name, tmp_path):
    files, location = s3.files(), replicas[0].settings["artefacts"]
    before = set(files.find(location))
    ok(fit(replicas[0].http, name, 1))
    (stored,) = (key for key in set(files.find(location)) - before if key.endswith(".joblib"))
    ok(fit(replicas[0].http, name, 2))

    def roll_back():
        return replicas[1].http.post(f"/v1/models/{name}/activate", json={"version": 1})

    original, trap = files.cat(stored), pickle.dumps(Trap(tmp_path / "sprung"))
    (replicas[1].models / "cache/artefacts" / stored.rpartition("/")[2]).write_bytes(trap)
    files.pipe(stored, trap.ljust(len(original)))
    assert "checksum" in refused(roll_back(), 500)
    files.pipe(stored, original)
    ok(roll_back())
    assert answering(replicas[1].http, name) == (1, 1)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "hung"])
@pytest.mark.parametrize("lost", ["database", "bucket"])
def test_in_an_outage_loaded_models_answer_and_writes_wait(replicas, postgres, s3, name, lost, how):
    first, second = (each.http for each in replicas)
    shops = [Shop(http, f"{name}-shop") for http in (first, second)]
    ok(fit(first, name, 1))
    shops[0].put(refit="manual").post("items", data=GOODS)
    shops[0].put(data=purchases())
    wait_for(lambda: shops[1].post("popular")["version"])
    before = [(answering(shop.http, name), shop.lists()) for shop in shops]
    service = postgres if lost == "database" else s3
    service.kill() if how == signal.SIGKILL else service.send(how)
    try:
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda http: (http, fit(http, name, 2)), (first, second) * 4))
        for http, answer in answers:
            assert f"{lost} cannot be reached" in refused(answer, 503)
            assert answer.headers["retry-after"]
            assert http.get("/ready").is_success
            assert f"recserve_database_up {float(lost != 'database')}" in http.get("/metrics").text
        if lost == "database":
            refused(shops[1].send("events", data=[{"user": "ann", "item": "i1"}]), 503)
            # The outage lasts until each replica's background work has met it.
            wait_for(lambda: all("has to wait: database_down" in each.log for each in replicas))
        assert [(answering(shop.http, name), shop.lists()) for shop in shops] == before
    finally:
        service.start() if how == signal.SIGKILL else service.send(signal.SIGCONT)
    assert succeeds(lambda: fit(first, name, 3)).json()["version"] == 2
    wait_for(lambda: answering(second, name) == (2, 3))
    succeeds(lambda: shops[1].send("events", data=[{"user": "ann", "item": "i1"}]))
    wait_for(lambda: len(shops[0].log(user="ann")) == 1)
    for each in replicas:
        traced = re.findall(r"(?m)^\d.*(?=\n    Traceback)", each.log)
        assert all(re.search(r"has to wait: (database|bucket)_down$", line) for line in traced), traced
        if lost == "database":
            assert any(line.endswith("database_down") for line in traced)


def test_a_bad_fit_is_told_its_own_fault(replicas, name):
    def send(at):
        return replicas[at % 2].http.put(f"/v1/kmeans/{name}-{at}", json={"data": [[1], [2]], "k": 5}).status_code

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(send, range(60))) == {422}


def test_a_replica_with_another_bucket_does_not_start(replicas, s3, name, tmp_path):
    ok(fit(replicas[0].http, name, 1))
    for location, cause in (
        ("s3://mistyped/here", "bucket does not exist"),
        ("s3://recserve/wrong", "models are not at"),
    ):
        store = {"database_url": replicas[0].settings["database_url"], "artefacts": location}
        result = command("serve", "--port", 0, "--models", tmp_path, env=os.environ | s3.environment, **store)
        assert cause in result.stderr
        assert "RECSERVE_ARTEFACTS" in result.stderr
    assert not s3.files().exists("mistyped")


def test_a_copy_of_the_database_deletes_no_file(tmp_path, postgres, s3):
    settings = remote_store(postgres) | {"environment": s3.environment}
    with Server(tmp_path / "original", **settings) as original:
        ok(fit(original.http, "kept", 1))
    with Server(
        tmp_path / "copy", **settings | {"database_url": postgres.new_database(settings["database_url"])}
    ) as copy:
        ok(copy.http.delete("/v1/models/kept"))
        wait_for(lambda: "none are deleted" in copy.log)
    with Server(tmp_path / "fresh", **settings) as original:
        assert answering(original.http, "kept") == (1, 1)


def test_a_dead_workers_job_goes_to_another_and_a_replica_keeps_only_a_cache(tmp_path, postgres, s3):
    settings = remote_store(postgres) | {"environment": s3.environment}
    with Server(tmp_path / "a", max_running_jobs=0, **settings) as replica:
        with Worker(tmp_path / "first", **settings) as first:
            ok(fit(replica.http, "kept", 4))
            path = start_endless(replica.http, "long")
            first.stop(signal.SIGKILL)
        with Worker(tmp_path / "second", **settings):
            wait_for(
                lambda: ok(replica.http.get(path))["state"] == "queued" or any((tmp_path / "second").glob("*/inputs/*"))
            )
            stalled = ok(replica.http.get(path))["progress"]
            wait_for(lambda: ok(replica.http.get(path))["progress"] > max(stalled, 0.05))
            assert ok(replica.http.delete(path))["state"] == "cancelled"
        replica.stop()
        shutil.rmtree(replica.models)
        assert answering(replica.start().http, "kept") == (1, 4)


def test_a_store_moves_to_replicas_and_back(tmp_path, postgres, s3):
    def contents(server):
        shop = Shop(server.http)
        return ok(server.http.get("/v1/models")), versions(server.http, "knn"), shop.log(), shop.lists()

    remote = remote_store(postgres)
    there = {"cwd": tmp_path, "env": os.environ | s3.environment} | remote
    with Server(tmp_path / "one") as server:
        for mark in (1, 2):
            ok(fit(server.http, "knn", mark))
        Shop(server.http).put(refit="manual").post("items", data=GOODS)
        Shop(server.http).put(data=purchases())
        first = contents(server)
    (tmp_path / "one/api-key").write_text("made-here\n")
    assert command("backup", "up.tar", "--models", "one", cwd=tmp_path).returncode == 0
    assert command("restore", "up.tar", **there).stdout == "Restored 3 model versions.\n"
    assert "already holds" in command("restore", "up.tar", **there).stderr
    with Server(tmp_path / "replica", environment=s3.environment, **remote) as server:
        assert contents(server) == first
        ok(fit(server.http, "knn", 3))
        Shop(server.http).add({"user": "ann", "item": "new"})
        second = contents(server)
        assert command("backup", "down.tar", **there).returncode == 0
    assert command("restore", "down.tar", "--models", "back", cwd=tmp_path).returncode == 0
    with Server(tmp_path / "back") as server:
        assert contents(server) == second != first
    assert (tmp_path / "back/api-key").read_text() == "made-here\n"


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"DATABASE_URL": "postgresql://u:hunter2@127.0.0.1:1/d"}, "RECSERVE_ARTEFACTS"),
        ({"DATABASE_URL": "mysql://u:hunter2@127.0.0.1:1/d", "ARTEFACTS": "s3://b"}, "RECSERVE_DATABASE_URL"),
        ({"DATABASE_URL": "postgresql://u:hunter2@127.0.0.1:1/d", "ARTEFACTS": "s3://b"}, "Connection refused"),
        ({"DATABASE_URL": "postgresql://u:a@hunter2@127.0.0.1:1/d", "ARTEFACTS": "s3://b"}, "percent-encoded"),
        ({"MAX_RUNNING_JOBS": "0"}, "RECSERVE_DATABASE_URL"),
    ],
)
def test_a_wrong_setting_is_named_and_no_password_shown(tmp_path, s3, variables, cause):
    variables = os.environ | s3.environment | {f"RECSERVE_{name}": value for name, value in variables.items()}
    result = command("serve", "--port", 0, "--models", tmp_path, env=variables)
    assert result.returncode == 1
    assert cause in result.stderr
    assert not any(text in result.stderr for text in ("hunter2", "Traceback"))
