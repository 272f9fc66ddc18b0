"""A replica that runs no fits, while no other process does either."""

from contextlib import closing

import pytest

from recserve.errors import Unavailable
from recserve.service.core import Service
from recserve.service.intake import Submission
from recserve.service.jobs import manager
from recserve.settings import Settings
from tests.fits import ASYNC, ended, fit
from tests.servers import Server, ok, wait_for
from tests.setups import remote_store


def test_it_shows_until_one_starts(tmp_path, postgres, s3):
    settings = remote_store(postgres) | {"environment": s3.environment}
    with Server(tmp_path / "replica", max_running_jobs=0, **settings) as replica:

        def failures():
            return [each["code"] for each in ok(replica.http.get("/v1/models/shop")).get("failures", ())]

        ok(replica.http.put("/v1/recommenders/shop", json={}))
        path = fit(replica.http, "knn", 1, headers=ASYNC).headers["location"]
        assert wait_for(failures) == ["no_worker"]
        with Server(tmp_path / "fitter", **settings):
            assert ended(replica.http, path)["state"] == "succeeded"
            wait_for(lambda: not failures())


def test_a_waiting_caller_is_given_up_first(tmp_path, postgres, s3, monkeypatch):
    for variable, value in s3.environment.items():
        monkeypatch.setenv(variable, value)
    with closing(Service(Settings(models=tmp_path, max_running_jobs=0, **remote_store(postgres)))) as service:
        waiting, detached = (service.jobs.submit("a", "knn", Submission(), detached=each) for each in (False, True))
        for limit, ticket in (("OUTAGE_SECONDS", waiting), ("_UNATTENDED_SECONDS", detached)):
            assert not ticket.card.done()
            monkeypatch.setattr(manager, limit, 0)
            service.jobs.check_for_workers()
            with pytest.raises(Unavailable, match="recserve worker"):
                ticket.card.result(0)
        assert not service.jobs.unfinished()
