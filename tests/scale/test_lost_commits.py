"""A commit can succeed while its answer is lost, an import can be cut off, and a writer can freeze."""

from contextlib import closing, contextmanager
from unittest.mock import patch

import psycopg
import pytest
from sqlalchemy import func, select

from recserve.errors import NotFound, Unavailable
from recserve.schemas.live.recommender_data import RecommenderSelection
from recserve.service.core import Service
from recserve.service.intake import Submission
from recserve.settings import Settings
from recserve.store.events import recommenders
from recserve.store.outage import Outage
from recserve.store.sql.tables import event_blocks
from recserve.store.store import Store
from tests.service.live.shops import purchases
from tests.service.live.test_store import add
from tests.setups import remote_store


@pytest.fixture
def service(tmp_path, postgres, s3, monkeypatch):
    for variable, value in s3.environment.items():
        monkeypatch.setenv(variable, value)
    with closing(Service(Settings(models=tmp_path, **remote_store(postgres)))) as opened:
        yield opened


@contextmanager
def answer_lost(service, of_commit=1):
    """That commit, counted from 1, is made and then reported as a broken connection."""
    dialect, commits = service.store.database._engine.dialect, []

    def commit(connection):
        connection.commit()
        commits.append(connection)
        if len(commits) == of_commit:
            raise psycopg.OperationalError("server closed the connection unexpectedly")

    with patch.object(dialect, "do_commit", commit), pytest.raises(Unavailable):
        yield


def blocks(service):
    with service.store.database.read() as connection:
        return connection.scalar(select(func.count()).select_from(event_blocks))


def test_the_process_that_made_it_finds_out(service):
    add(service, purchases())
    with answer_lost(service):
        service.recommenders.writer("shop").erase(["u1"])
    assert len(service.recommenders.get("shop").snapshot.log) == 312
    with answer_lost(service):
        service.delete("shop", purge=True)
    with pytest.raises(NotFound):
        service.recommenders.get("shop")


def test_a_fit_that_was_queued_after_all_is_not_queued_again(service):
    def submit():
        return service.jobs.submit("sizes", "kmeans", Submission(body=b"{}"), detached=True, key=b"once")

    with answer_lost(service):
        submit()
    assert [submit().id] == [job.id for job in service.jobs.unfinished()]


def test_an_import_that_was_stored_after_all_keeps_its_blocks(service):
    add(service, purchases(1))
    rows = purchases(40_000, 1, start=10**9)
    # Two commits store its 20 blocks ahead, and the third adds them to the log.
    with answer_lost(service, 3):
        add(service, rows)
    service.store.staging.tidy()
    assert (len(service.recommenders.get("shop").snapshot.log), blocks(service)) == (40_008, 21)


def test_an_erasure_clears_what_an_import_left_in_an_outage(service):
    add(service, purchases(1))
    with patch("recserve.store.events.logs.discard", side_effect=Outage("down")), answer_lost(service, 2):
        add(service, purchases(40_000, 1, start=10**9))
    assert blocks(service) == 21
    service.recommenders.writer("shop").erase(["u7"])
    assert blocks(service) == 1


def test_a_replica_that_freezes_in_a_write_loses_its_lock_and_that_write(service):
    frozen = Store.of(service.settings)
    add(service, purchases(1))

    def freeze_while_another_writes():
        with closing(frozen), frozen.database.write() as connection:
            recommenders.change(connection, "shop", paused=True)
            service.recommenders.writer("shop").delete_events(RecommenderSelection(user="u0"))

    with pytest.raises(Unavailable):
        freeze_while_another_writes()
    assert service.models.card("shop").state.items() >= {"events": 0, "refits_paused": False}.items()
