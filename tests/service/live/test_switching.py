"""When a process serves a version that has gone live."""

from contextlib import ExitStack, closing

from recserve.service.core import Service
from recserve.service.intake import Submission
from recserve.service.live import manager
from recserve.service.live.replica import Replica
from recserve.settings import Settings
from recserve.store.shared_state import SharedState
from tests.service.live.shops import purchases
from tests.service.live.test_store import add


def test_only_an_automatic_refit_is_loaded_in_the_background(tmp_path):
    memory, settings = SharedState(1).memory, Settings(models=tmp_path, warm=False, fit_niceness=0)
    with (
        closing(Service(settings, SharedState(1, 0, memory))) as first,
        closing(Service(settings, SharedState(1, 1, memory))) as second,
        ExitStack() as stack,
    ):
        first.runner.start()
        stack.callback(first.runner.stop, 0)
        add(first, purchases(5))

        def fit(**fields):
            submission = Submission(fields | {"force": True})
            first.jobs.submit("shop", "recommender", submission, detached=False).card.result(900)

        def served():
            replica = second.recommenders.get("shop")
            return replica.live.version.number, len(replica.snapshot.log)

        _, events = served()
        fit(automatic=True)
        add(first, [{"user": "new", "item": "new"}])
        assert served() == (0, events + 1)
        assert second.recommenders.awaiting_versions() == ["shop"]
        second.recommenders.switch_to_awaited("shop")
        assert served() == (1, events + 1)

        fit(automatic=True)
        assert served()[0] == 1
        fit()
        assert (served()[0], second.recommenders.awaiting_versions()) == (3, [])
        first.models.activate("shop", 2)
        assert served()[0] == 2


def test_a_lone_process_serves_a_refit_that_ended_while_it_read_the_log_afresh(tmp_path, monkeypatch):
    with closing(Service(Settings(models=tmp_path, warm=False, fit_niceness=0))) as service, ExitStack() as stack:
        service.runner.start()
        stack.callback(service.runner.stop, 0)
        add(service, purchases(5))

        def read_and_refit(*arguments):
            fresh, submission = Replica(*arguments), Submission({"automatic": True, "force": True})
            service.jobs.submit("shop", "recommender", submission, detached=False).card.result(900)
            return fresh

        monkeypatch.setattr(manager, "Replica", read_and_refit)
        service.recommenders.reopen("shop")
        assert service.recommenders.get("shop").live.version.number == 1
