"""Fits as jobs."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from tests.fits import ASYNC, answering, ended, fit, leftovers, ratings, start_endless
from tests.servers import ok, refused, wait_for
from tests.services import gone
from tests.setups import SETUPS, running


@pytest.fixture(scope="module", params=SETUPS)
def server(tmp_path_factory, request):
    with running(request.param, tmp_path_factory.mktemp("jobs"), request, max_queued_jobs=3, max_running_jobs=2) as one:
        yield one


def queue_quick(http, name, seed=0):
    return http.put(f"/v1/lfm/{name}", json=ratings(5) | {"seed": seed}, headers=ASYNC).headers["location"]


def computes(process):
    """One that is slow to stop when told is killed, perhaps just now."""
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_RUNNING
    return False


def test_an_async_fit_is_a_job_whose_result_is_the_card(http, name):
    accepted = fit(http, name, 5, headers=ASYNC)
    assert accepted.status_code == 202
    assert accepted.headers["location"] == f"/v1/jobs/{accepted.json()['id']}"
    job = ended(http, accepted.headers["location"])
    assert (job["model"], job["state"], job["progress"]) == (name, "succeeded", 1)
    assert job["result"] == ok(http.get(f"/v1/models/{name}"))
    assert ok(http.get("/v1/jobs"))["jobs"][0] == job == ok(http.delete(accepted.headers["location"]))


def test_a_failed_job_holds_the_problem_that_a_waiting_caller_would_get(http, name):
    fields = {"data": [[1], [2]], "k": 5}
    job = ended(http, http.put(f"/v1/kmeans/{name}", json=fields, headers=ASYNC).headers["location"])
    assert job["state"] == "failed"
    assert job["error"] == http.put(f"/v1/kmeans/{name}", json=fields).json()
    assert [each["id"] for each in ok(http.get("/v1/jobs"))["jobs"] if each["model"] == name] == [job["id"]]


def test_progress_rises_and_cancelling_stops_the_work(server, http, name):
    path = start_endless(http, name)
    first = ok(http.get(path))
    wait_for(lambda: ok(http.get(path))["progress"] > first["progress"])
    assert ok(http.delete(path))["state"] == "cancelled"
    wait_for(lambda: not any(map(computes, server.fitters())))
    refused(http.get(f"/v1/models/{name}"), 404)
    wait_for(lambda: leftovers(server) == 0)


def test_fits_of_one_name_run_in_order_while_other_names_pass(http, name):
    blocker = start_endless(http, name)
    first = queue_quick(http, name, 1)
    ok(fit(http, f"{name}-other", 1))
    second = queue_quick(http, name, 2)
    assert ok(http.get(first))["state"] == "queued"
    full = fit(http, f"{name}-other", 2)
    assert "RECSERVE_MAX_QUEUED_JOBS" in refused(full, 503)
    assert full.headers["retry-after"]
    ok(http.delete(blocker))
    cards = [ended(http, path)["result"] for path in (first, second)]
    assert [(card["version"], card["params"]["seed"]) for card in cards] == [(1, 1), (2, 2)]


def test_activate_outranks_the_fits_before_it(http, name):
    ended(http, queue_quick(http, name))
    blocker = start_endless(http, name)
    earlier = queue_quick(http, name)
    ok(http.post(f"/v1/models/{name}/activate", json={"version": 1}))
    ok(http.delete(blocker))
    assert ended(http, earlier)["result"]["live"] is False
    assert ok(http.get(f"/v1/lfm/{name}/recommend?user=0"))["version"] == 1
    assert ended(http, queue_quick(http, name))["result"]["live"] is True


def test_deleting_a_name_cancels_its_fits(server, http, name):
    endless = start_endless(http, name)
    assert "lfm" in refused(fit(http, name, 1), 409)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(http.put, f"/v1/lfm/{name}", json=ratings(5))
        wait_for(lambda: ok(http.get("/v1/jobs"))["jobs"][0]["state"] == "queued")
        assert http.delete(f"/v1/models/{name}").status_code == 204
        assert "deleted" in refused(waiting.result(), 409)
    assert ok(http.get(endless))["state"] == "cancelled"
    ok(fit(http, name, 7))
    assert answering(http, name) == (1, 7)
    wait_for(lambda: leftovers(server) == 0)


def test_a_fit_whose_process_dies_fails_alone(server, http, name):
    ended(http, queue_quick(http, name))
    path = start_endless(http, name)
    children = server.fitters()
    for child in children:
        child.kill()
    # An idle one that is still dying could be given the next fit.
    wait_for(lambda: all(map(gone, children)))
    assert ended(http, path)["error"]["code"] == "fit_died"
    assert ok(http.get(f"/v1/lfm/{name}/recommend?user=0"))["version"] == 1
    assert ended(http, queue_quick(http, name))["result"]["version"] == 2
    wait_for(lambda: leftovers(server) == 0)


def test_a_caller_can_wait_for_a_job_to_end(http, name):
    path = start_endless(http, name)
    assert ok(http.get(path, params={"wait": 0.05}))["state"] == "running"
    queued = queue_quick(http, name)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(http.get, queued, params={"wait": 60})
        ok(http.delete(path))
        assert ok(waiting.result())["state"] == "succeeded"
    assert ok(http.get("/v1/jobs/last-ended")) == waiting.result().json()


def test_an_unknown_job_is_a_404(http):
    refused(http.get("/v1/jobs/nothing"), 404)
    refused(http.delete("/v1/jobs/nothing"), 404)
