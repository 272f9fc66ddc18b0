import asyncio
import os
import pty
import signal
import sys

import httpx
import pytest

from recserve import AsyncClient, Cancelled, Client, Invalid
from tests.fits import ratings
from tests.servers import wait_for
from tests.shop import FLOWERS
from tests.terminals import read


def state_of(client, name):
    return next(job.state for job in client.jobs() if job.model == name)


def test_progress_is_reported(server, name, tmp_path):
    (tmp_path / "points.csv").write_text("x\n1\n2\n8\n9\n")
    reports = []
    Client(server.url, progress=lambda *report: reports.append(report)).kmeans(name).fit(tmp_path / "points.csv", k=2)
    assert (reports[0], reports[-1]) == ((0, "uploading"), (1, "succeeded"))


def test_a_failed_fit_raises_its_error(client, name):
    with pytest.raises(Invalid, match="colour"):
        client.kmeans(name).fit(FLOWERS, feature_columns=["colour"])


def test_start_wait_and_cancel(client, name):
    assert client.wait(client.kmeans(name).fit.start(FLOWERS, k=2)).version == 1
    job = client.lfm(f"{name}x").fit.start(**ratings(1_000_000))
    assert client.job(job.id).state in ("queued", "running")
    assert client.cancel(job).state == "cancelled"
    with pytest.raises(Cancelled):
        client.wait(job.id)


@pytest.fixture
def interrupt(interruptible):
    return lambda share, stage: os.kill(os.getpid(), signal.SIGINT)


def test_ctrl_c_cancels_a_fit_but_not_a_wait(server, client, name, interrupt):
    with pytest.raises(KeyboardInterrupt):
        Client(server.url, progress=interrupt).lfm(name).fit(**ratings(1_000_000))
    assert state_of(client, name) == "cancelled"
    job = client.lfm(name).fit.start(**ratings(1_000_000))
    with pytest.raises(KeyboardInterrupt):
        Client(server.url, progress=interrupt).wait(job)
    assert state_of(client, name) in ("queued", "running")
    client.cancel(job)


def test_cancelling_the_task_cancels_the_fit(server, client, name):
    async def main():
        task = asyncio.current_task()
        async with AsyncClient(server.url, progress=lambda share, stage: task.cancel()) as awaited:
            await awaited.lfm(name).fit(**ratings(1_000_000))

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert state_of(client, name) == "cancelled"


def test_an_interrupt_before_the_job_is_known_cancels_the_fit(server, client, name):
    class Interrupted(httpx.HTTPTransport):
        def handle_request(self, request):
            def trace(step, details):
                if step == "http11.receive_response_headers.started":
                    raise KeyboardInterrupt

            request.extensions["trace"] = trace
            return super().handle_request(request)

    events = [{"user": row % 997, "item": row % 101} for row in range(20_000)]
    with pytest.raises(KeyboardInterrupt):
        Client(server.url, transport=Interrupted()).recommender(name).fit(events)
    wait_for(lambda: any(job.model == name and job.state == "cancelled" for job in client.jobs()))
    wait_for(lambda: server.http.get(f"/v1/models/{name}").status_code == 404)


def test_the_bar_is_drawn_only_on_a_terminal(client, name, monkeypatch, capsys):
    monkeypatch.setattr("recserve.client.progress._QUIET_SECONDS", 0)
    client.kmeans(name).fit(FLOWERS, k=2)
    assert capsys.readouterr() == ("", "")
    screen, device = pty.openpty()
    with os.fdopen(device, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        client.kmeans(name).fit(b"x\n1\n2\n", k=2)
    drawn = read(screen)
    os.close(screen)
    assert f"{name} [" in drawn
    assert drawn.endswith("\r\x1b[K")
