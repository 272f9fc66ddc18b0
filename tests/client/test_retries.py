"""What is sent again, and when. The faults are scripted, since a real server cannot be made to have them on cue."""

import asyncio
import socket
import time
from email.utils import formatdate

import httpx
import pytest

from recserve import AsyncClient, Client, DiskFull, RateLimited, RecserveError, Unavailable, Unreachable
from recserve.client.transport.modes import Sync
from tests.servers import ok, refused
from tests.shop import FLOWERS


class Faulty(httpx.HTTPTransport):
    """The real server behind a list of faults. A `ReadError` loses the answer to a request that did arrive."""

    def __init__(self, *faults):
        super().__init__()
        self.faults, self.attempts = list(faults), 0

    def handle_request(self, request):
        self.attempts += 1
        fault = self.faults.pop(0) if self.faults else None
        if fault is None:
            return super().handle_request(request)
        if fault is httpx.ReadError or fault is STORED_ANYWAY:
            super().handle_request(request).read()
        if isinstance(fault, httpx.Response):
            request.read()
            return fault
        raise fault("scripted")


def problem(status, wait=None):
    body = {"status": status, "title": "", "detail": "scripted", "code": "scripted"}
    return httpx.Response(status, json=body, headers={"retry-after": wait} if wait else {})


# The database went away as it committed.
STORED_ANYWAY = problem(503)


@pytest.fixture
def waits(monkeypatch):
    asked = []

    async def sleep(mode, seconds):
        asked.append(seconds)
        time.sleep(0.005)

    monkeypatch.setattr(Sync, "sleep", sleep)
    return asked


@pytest.mark.parametrize(
    ("fault", "error", "for_query", "for_delete"),
    [
        (httpx.ConnectError, Unreachable, 4, 4),
        (problem(429), RateLimited, 4, 4),
        (problem(503), Unavailable, 4, 4),
        (httpx.RemoteProtocolError, Unreachable, 4, 1),
        (httpx.Response(503, text="<html>"), Unreachable, 4, 1),
        (httpx.Response(504), Unreachable, 4, 1),
        (httpx.ReadTimeout, Unreachable, 1, 1),
        (problem(429, "3600"), RateLimited, 1, 1),
        (problem(500), RecserveError, 1, 1),
        (problem(507), DiskFull, 1, 1),
        (httpx.Response(404, json={"detail": "another program"}), Unreachable, 1, 1),
    ],
)
def test_only_what_is_safe_is_sent_again(server, waits, fault, error, for_query, for_delete):
    for method, attempts in (("recommend", for_query), ("delete", for_delete)):
        transport = Faulty(*[fault] * 9)
        with pytest.raises(RecserveError) as raised:
            getattr(Client(server.url, transport=transport).lfm("films"), method)()
        assert (type(raised.value), transport.attempts) == (error, attempts)


def test_retry_after_is_honoured(server, waits):
    faults = problem(429, "7"), problem(503, formatdate(time.time() + 30, usegmt=True)), problem(503, "soon")
    Client(server.url, transport=Faulty(*faults)).jobs()
    assert 7 <= waits[0] < 8
    assert 20 < waits[1] < 31
    assert waits[2] < 1


def test_an_upload_is_sent_again_from_its_start(server, waits, name):
    client = Client(server.url, transport=Faulty(problem(503, "1")))
    assert client.kmeans(name).fit(b"x\n1\n2\n8\n", k=2).data["rows"] == 3


def test_a_fit_whose_answer_is_lost_is_not_sent_again(server, client, waits, name):
    with pytest.raises(Unreachable):
        Client(server.url, transport=Faulty(httpx.ReadError)).kmeans(name).fit(FLOWERS, k=2)
    assert [job.model for job in client.jobs()].count(name) == 1


def test_a_fit_that_was_queued_despite_a_503_adds_one_version(server, client, waits, name):
    def faulty():
        return Client(server.url, transport=Faulty(*[STORED_ANYWAY] * 3))

    assert [faulty().kmeans(name).fit(FLOWERS, k=2).version for _ in range(2)] == [1, 2]
    events = [{"user": user, "item": item} for user in "abc" for item in "xy"]
    assert faulty().recommender(f"{name}-shop").fit(events, refit="manual").version == 1
    assert faulty().recommender(f"{name}-shop").fit(force=True).version == 2
    assert sum(job.model.startswith(name) for job in client.jobs()) == 4


def test_an_idempotency_key_stands_for_one_fit_that_has_not_failed(http, name):
    def fit(model, k):
        return http.put(f"/v1/kmeans/{model}", json={"data": [[1], [2], [9]], "k": k}, headers={"idempotency-key": "a"})

    refused(fit(name, 7), 422)
    assert [ok(fit(name, 2))["version"] for _ in range(2)] == [1, 1]
    assert ok(fit(f"{name}-2", 2))["name"] == f"{name}-2"
    ok(http.delete(f"/v1/models/{name}"))
    ok(fit(name, 3))
    assert ok(http.get(f"/v1/models/{name}"))["params"]["k"] == 3


def test_a_key_does_not_stand_for_a_fit_without_the_requests_events(http, name):
    def put(user):
        body = {"data": [{"user": user, "item": "tea", "timestamp": 1_700_000_000}], "refit": "manual"}
        return ok(http.put(f"/v1/recommenders/{name}", json=body, headers={"idempotency-key": "a"}))["version"]

    assert [put(user) for user in ("ann", "ann", "bob")] == [1, 1, 2]


def test_a_job_is_followed_through_an_outage(server, waits, name):
    client = Client(server.url, transport=Faulty(None, *[httpx.ConnectError] * 8))
    assert client.kmeans(name).fit(FLOWERS, k=2).version == 1


@pytest.mark.parametrize("events", [[{"user": "ann", "item": "tea"}] * 2, b"user,item\nann,tea\nann,tea\n"])
def test_a_lost_answer_does_not_double_events(server, client, waits, name, events):
    client.recommender(name).configure(refit="manual")
    transport = Faulty(httpx.ReadError)
    shop = Client(server.url, transport=transport).recommender(name)
    shop.add_events(events)
    assert (transport.attempts, shop.user("ann").events) == (2, 2)
    shop.add_events(events)
    assert shop.user("ann").events == 4


@pytest.mark.parametrize("method", ["fit", "configure", "add_events"])
@pytest.mark.parametrize("events", [[{"user": "ann", "item": "tea"}] * 2, b"user,item\nann,tea\nann,tea\n"])
def test_a_503_does_not_double_events(server, client, waits, name, method, events):
    client.recommender(name).configure(refit="manual")
    shop = Client(server.url, transport=Faulty(*[STORED_ANYWAY] * 3)).recommender(name)
    getattr(shop, method)(data=events)
    assert shop.user("ann").events == 2
    getattr(shop, method)(data=events)
    assert shop.user("ann").events == 4


def test_a_stream_that_is_cut_short_is_an_error(server):
    cut = b'{"version":1,"results":[{"user":"a","items":[],"source":"user"},{"us'
    transport = Faulty(httpx.Response(200, content=cut, headers={"content-type": "application/json"}))
    lists = Client(server.url, transport=transport).lfm("films").recommend_all()
    assert next(lists).user == "a"
    with pytest.raises(Unreachable, match="cut short"):
        next(lists)


def test_a_server_that_is_not_there():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(Unreachable, match=f"No server answers at {url}"):
            Client(url, retries=0).models()
        with pytest.raises(Unreachable):
            asyncio.run(AsyncClient(url, retries=1).models())
        assert not Client(url).ready()


def test_the_default_timeout_allows_for_uploads_and_erasures(server, name):
    sent = []
    shop = Client(server.url, event_hooks={"request": [sent.append]}).recommender(name)
    shop.configure(refit="manual")
    shop.add_events(b"user,item\n" + b"ann,chocolate-cakes\n" * 10_000)
    shop.erase_user("ann")
    assert Client(server.url, timeout=None, event_hooks={"request": [sent.append]}).ready()
    assert [each.extensions["timeout"]["read"] for each in sent] == [300, 302, 900, None]
    assert {each.extensions["timeout"]["connect"] for each in sent} == {10}


def test_a_silent_server_is_given_up_on(monkeypatch):
    def gives_up(**options):
        with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(Unreachable, match="`timeout`"):
            Client(f"127.0.0.1:{silent.getsockname()[1]}", **options).models()

    gives_up(timeout=0.2)
    monkeypatch.setenv("RECSERVE_TIMEOUT", "1")
    gives_up()
    monkeypatch.delenv("RECSERVE_TIMEOUT")
    monkeypatch.setattr("recserve.client.transport.session._SILENCE_SECONDS", 0.2)
    gives_up()
