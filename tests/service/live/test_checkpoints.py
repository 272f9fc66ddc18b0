"""A checkpoint spares reading the log, and never changes what is read."""

import shutil
from contextlib import closing, contextmanager
from unittest.mock import patch

import pytest

from recserve.schemas.live.recommender_data import RecommenderEventQuery, RecommenderSelection
from recserve.service.core import Service
from recserve.service.live.events import log
from recserve.service.live.loading import checkpoints
from recserve.service.live.queries import lookups
from recserve.settings import Settings
from recserve.store.shared_state import SharedState
from tests.service.live.shops import holding, purchases
from tests.service.live.test_store import SECRET, add


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """With a checkpoint of two pages and a part, some of whose rows are deleted."""
    monkeypatch.setattr(checkpoints, "_FEWEST_EVENTS", 1)
    with running(tmp_path / "models") as service:
        add(service, [*purchases(600), {"user": SECRET, "item": "i1", "event_id": "1"}])
        service.recommenders.writer("shop").delete_events(RecommenderSelection(item="i2"))
    assert len(saved(tmp_path / "models")) == 2
    return tmp_path / "models"


@contextmanager
def running(folder, workers=0):
    with closing(Service(Settings(models=folder), SharedState(workers))) as service:
        yield service


def saved(folder):
    return sorted(folder.glob("checkpoints/*"))


def events(service, **selection):
    return lookups.events(service.recommenders.latest("shop"), RecommenderEventQuery(limit=9000, **selection))["events"]


def from_the_database(folder):
    shutil.rmtree(folder / "checkpoints")
    with running(folder) as service:
        return events(service), events(service, user="u1")


@pytest.mark.parametrize("workers", [0, 1])
def test_it_is_opened_with_the_events_that_came_later(folder, workers):
    with running(folder) as service:
        add(service, [*purchases(5), *purchases(5, start=10**9), {"user": "new", "item": "i1", "event_id": "1"}])
    with running(folder, workers) as service, patch.object(log, "unpack", wraps=log.unpack) as unpack:
        opened = events(service), events(service, user="u1")
    assert unpack.call_count == 2
    assert opened == from_the_database(folder)
    assert "new" not in {event["user"] for event in opened[0]}


@pytest.mark.parametrize("workers", [0, 1])
def test_it_outlasts_merges_but_not_the_erasure_of_a_merged_user(folder, workers):
    files = saved(folder)
    with running(folder) as service:
        first = events(service, user="u3")[0]
        add(service, [{key: first[key] for key in ("item", "timestamp", "basket")} | {"user": "twin"}])
        before = len(events(service))
        for visitor, account in (SECRET, "u1"), ("u1", "new"), ("u3", "twin"), ("u4", "u1"):
            assert service.recommenders.writer("shop").merge(visitor, account).moved
        expected = events(service), events(service, user="new"), events(service, user="u1")
        assert len(expected[0]) == before - 1
    with running(folder, workers) as service:
        assert (events(service), events(service, user="new"), events(service, user="u1")) == expected
        assert saved(folder) == files
        service.recommenders.writer("shop").erase(["new"])
        assert (holding(folder, SECRET), saved(folder)) == ([], [])


def test_an_erasure_deletes_it_even_while_it_is_written(folder):
    assert saved(folder)[0].name in holding(folder, SECRET)
    with running(folder, 1) as service:
        replica = service.recommenders.get("shop")
        earlier = replica.snapshot, replica.log.checkpoint()
        service.recommenders.writer("shop").erase([SECRET])
        assert (holding(folder, SECRET), saved(folder)) == ([], [])
        checkpoints.save(service.store, *earlier)
        assert saved(folder) == []
    assert (holding(folder, SECRET), len(saved(folder))) == ([], 2)


@pytest.mark.parametrize("part", [0, 1])
def test_a_damaged_one_is_passed_over(folder, part):
    content = bytearray(saved(folder)[part].read_bytes())
    content[len(content) // 2] ^= 1
    saved(folder)[part].write_bytes(content)
    with running(folder) as service:
        opened = events(service), events(service, user="u1")
        assert saved(folder) == []
    assert opened == from_the_database(folder)


def test_one_of_another_history_is_passed_over(folder, tmp_path):
    other = shutil.copytree(folder, tmp_path / "other")
    for each, start in (folder, 10**9), (other, 2 * 10**9):
        with running(each) as service:
            add(service, purchases(100, start=start))
    shutil.copytree(other / "checkpoints", folder / "checkpoints", dirs_exist_ok=True)
    with running(folder) as service:
        opened = events(service), events(service, user="u1")
    assert opened == from_the_database(folder)
