"""Clients that hold connections, hang up or stop reading."""

import os
import resource
import signal
import socket
from contextlib import ExitStack

import httpx
import psutil
import pytest

from tests.servers import Server, ok, refused, wait_for

pytestmark = pytest.mark.system

# With the collector off, an object is gone only if nothing refers to it, not even from a cycle.
CENSUS = """
import gc, os, signal, types

def count(*_):
    objects = gc.get_objects()
    streams = sum(isinstance(each, types.GeneratorType) and each.__name__ == "everyone" for each in objects)
    os.write(1, b"streams in memory: %d\\n" % streams)

gc.disable()
signal.signal(signal.SIGUSR1, count)
"""


def connect(server):
    return socket.create_connection(("127.0.0.1", server.http.base_url.port), timeout=60)


def test_the_limit_on_open_files_is_raised(tmp_path):
    with Server(tmp_path, prefix=("prlimit", "--nofile=256:2000")) as server:
        assert psutil.Process(server.process.pid).rlimit(resource.RLIMIT_NOFILE) == (2000, 2000)


def test_a_limit_that_cannot_be_raised_drops_no_probe(tmp_path, name):
    def get(path):
        return httpx.get(server.url + path, trust_env=False, timeout=60)

    with Server(tmp_path, prefix=("prlimit", "--nofile=256")) as server, ExitStack() as held:
        idle = [held.enter_context(connect(server)) for _ in range(400)]
        ok(get("/health"))
        assert ok(server.http.put(f"/v1/kmeans/{name}", json={"data": [[1], [2], [8]], "k": 2}))["version"] == 1
        assert idle[0].recv(1000).startswith(b"HTTP/1.1 503 ")

        with ExitStack() as uploads:
            for _ in range(300):
                head = b"POST /v1/tables/inspect HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"
                uploads.enter_context(connect(server)).sendall(head)
            wait_for(lambda: get("/v1/models").status_code == 503)
            assert "ulimit -n" in refused(get("/v1/models"), 503)
            for probe in "/health", "/ready", "/metrics":
                assert get(probe).status_code == 200
        wait_for(lambda: get("/v1/models").is_success)


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    """A server whose list for everyone takes far more than a socket's buffers."""
    folder = tmp_path_factory.mktemp("counted")
    (folder / "sitecustomize.py").write_text(CENSUS)
    path = os.pathsep.join([str(folder), *filter(None, [os.environ.get("PYTHONPATH")])])
    with Server(folder / "models", environment={"PYTHONPATH": path}, send_timeout_seconds=2) as server:
        events = [{"user": user, "item": f"{user % 100:0>200}"} for user in range(2000)]
        ok(server.http.put("/v1/recommenders/shop", json={"refit": "manual"}))
        ok(server.http.post("/v1/recommenders/shop/events", json={"data": events}))
        yield server


def streams_in_memory(server):
    before = len(server.log)
    server.process.send_signal(signal.SIGUSR1)
    answer = wait_for(lambda: server.log[before:].partition("streams in memory: ")[2])
    return int(answer.split()[0])


def everyone(server, accept="application/json"):
    return server.http.stream(
        "POST", "/v1/recommenders/shop/recommend/batch", json={"n": 99}, headers={"accept": accept}
    )


@pytest.mark.parametrize("accept", ["application/json", "text/csv"])
def test_hanging_up_frees_a_stream_without_the_garbage_collector(counted, accept):
    with everyone(counted, accept):
        assert streams_in_memory(counted) == 1
    wait_for(lambda: streams_in_memory(counted) == 0, 20)
    assert "Traceback" not in counted.log


def test_a_client_that_stops_reading_is_dropped(counted):
    before = len(counted.log)
    with everyone(counted) as answer:
        wait_for(lambda: "read nothing" in counted.log[before:])
        wait_for(lambda: streams_in_memory(counted) == 0, 20)
        with pytest.raises(httpx.TransportError):
            answer.read()
    with everyone(counted) as answer:
        assert answer.read().count(b'"user":') == 2000
