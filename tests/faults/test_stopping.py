"""Stopping during work, and two servers on one folder."""

import signal
from concurrent.futures import ThreadPoolExecutor

from tests.fits import ASYNC, answering, ended, fit, leftovers, ratings, start_endless
from tests.servers import Server, command, ok, refused, wait_for


def test_sigterm_tells_a_waiting_caller_and_resumes_accepted_jobs(tmp_path):
    with Server(tmp_path, max_running_jobs=1) as server, ThreadPoolExecutor() as pool:
        running = start_endless(server.http, "long")
        queued = fit(server.http, "accepted", 5, headers=ASYNC).headers["location"]
        waiting = pool.submit(fit, server.http, "awaited", 6)
        wait_for(lambda: len(ok(server.http.get("/v1/jobs"))["jobs"]) == 3)
        server.process.terminate()
        assert "Send it again" in refused(waiting.result(), 503)
        server.process.wait(60)
        assert "Traceback" not in server.log
        server.restart()
        wait_for(lambda: ok(server.http.get(running))["state"] == "running")
        ok(server.http.delete(running))
        assert ended(server.http, queued)["state"] == "succeeded"
        assert answering(server.http, "accepted") == (1, 5)
        refused(server.http.get("/v1/models/awaited"), 404)
        wait_for(lambda: leftovers(server) == 0)


def test_a_job_that_was_running_in_a_crash_is_tried_once_more(tmp_path):
    with Server(tmp_path) as server:
        ok(server.http.put("/v1/lfm/long", json=ratings(5)))
        path = start_endless(server.http, "long")
        server.restart(signal.SIGKILL)
        wait_for(lambda: ok(server.http.get(path))["state"] == "running")
        server.restart(signal.SIGKILL)
        assert ok(server.http.get(path))["error"]["code"] == "interrupted"
        assert ok(server.http.get("/v1/models/long"))["version"] == 1
        wait_for(lambda: leftovers(server) == 0)


def test_a_second_server_on_the_folder_is_refused(server, http, name):
    path = start_endless(http, name)
    second = command("serve", "--port", 0, "--models", server.models)
    assert second.returncode == 1
    assert "Another recserve is using" in second.stderr
    assert ok(http.get(path))["state"] == "running"
    ok(http.delete(path))
