"""How long work waits for the database or the bucket, and what is logged meanwhile. The clock is the test's own."""

from contextlib import closing
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from recserve.service import failures
from recserve.service.core import Service
from recserve.service.intake import Submission
from recserve.service.jobs import manager, runner
from recserve.settings import Settings
from recserve.store.outage import Outage, Refused
from recserve.store.shared_state import SharedState


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1.0, monotonic=lambda: clock.now)
    for module in (failures, manager, runner):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.mark.parametrize(
    ("outage", "detached", "seconds"),
    [
        (Outage("down", "database_down"), False, 900),
        (Outage("down", "bucket_down"), True, 900),
        (Refused("no"), True, 10),
        (Outage("down", "bucket_down"), False, 0),
    ],
)
def test_a_running_fit_gives_up_at_its_limit(clock, outage, detached, seconds):
    def sleep(seconds):
        clock.now += seconds

    def step():
        raise outage

    attempt = SimpleNamespace(job=SimpleNamespace(detached=detached), cancelled=SimpleNamespace(wait=sleep))
    with pytest.raises(Outage):
        runner._retrying(attempt, step)
    assert seconds <= clock.now - 1 <= seconds + 1


def test_the_caller_of_a_queued_fit_is_told_after_fifteen_minutes(clock, tmp_path):
    with closing(Service(Settings(models=tmp_path))) as service:
        handle = service.jobs.submit("a", "knn", Submission(), detached=False)
        with patch.object(service.store.database, "read", side_effect=Outage("down", "database_down")):
            for clock.now in (899, 902):
                assert not handle.card.done()
                with pytest.raises(Outage):
                    service.jobs.poll()
        assert handle.card.exception(0).code == "database_down"


def test_each_outage_is_logged_with_one_traceback(clock, caplog):
    recorder = failures.Failures(SharedState())
    for clock.now in (*range(1, 200, 10), *range(500, 600, 10)):
        for task in ("counts", "jobs"):
            with recorder.recording(task):
                raise Outage("down", "database_down") from ConnectionRefusedError(clock.now)
    assert [record.exc_info[1].__cause__.args for record in caplog.records if record.exc_info] == [(1,), (500,)]
