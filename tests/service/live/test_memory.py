"""Recommenders leave memory and come back, and nothing shows it."""

import weakref
from functools import partial
from unittest.mock import patch

import pytest

from recserve.data.table.json_rows import read_rows
from recserve.errors import DiskFull
from recserve.schemas.live.placements import RecommenderReportQuery
from recserve.schemas.live.recommender import RecommenderBatch, RecommenderPopular
from recserve.schemas.live.recommender_data import RecommenderEventQuery, RecommenderPut, RecommenderSelection
from recserve.service.core import Service
from recserve.service.live import lists, manager
from recserve.service.live.analytics.credits import Credits
from recserve.service.live.analytics.report import report
from recserve.service.live.events import block_writer
from recserve.service.live.events.tables import read_put
from recserve.service.live.queries import lookups
from recserve.settings import Settings
from recserve.store.events import logs
from tests.service.live.shops import purchases

ROOM = 1 << 20


@pytest.fixture
def service(tmp_path):
    service = Service(Settings(models=tmp_path, max_loaded_bytes=ROOM))
    yield service
    service.close()


def put(service, name, rows, **settings):
    request = RecommenderPut(data=rows, **settings)
    return service.recommenders.put(name, *read_put(read_rows(rows, request, service.settings), request, None))


def crowd_out(service):
    for at in range(10):
        put(service, f"other{at}", purchases())


def test_the_least_recently_used_is_freed_and_keeps_its_events_and_counts(service):
    put(service, "first", purchases())
    first = weakref.ref(service.recommenders.get("first"))
    answer = lists.popular(first().snapshot, RecommenderPopular())["items"]
    crowd_out(service)
    assert first() is None
    service.registry.evict()
    assert ROOM / 2 < service.registry.loaded_bytes() <= ROOM
    snapshot = service.recommenders.get("first").snapshot
    assert lists.popular(snapshot, RecommenderPopular())["items"] == answer
    service.recommenders.counts.flush_all()
    assert report(snapshot, Credits(), service.store.database, RecommenderReportQuery())["placements"][0]["lists"] == 2


def test_an_eviction_loses_no_write_while_a_request_still_has_the_old_replica(service):
    put(service, "first", purchases())
    in_use, writer = service.recommenders.get("first"), service.recommenders.writer("first")
    for user, left in (("u1", 312), ("u2", 304)):
        crowd_out(service)
        assert service.recommenders.peek("first") is None
        assert writer.delete_events(RecommenderSelection(user=user)).deleted == 8
        assert len(service.recommenders.latest("first").log) == left
    assert len(in_use.snapshot.log) == 320


def test_small_blocks_are_joined_however_often_it_is_opened(service, monkeypatch):
    monkeypatch.setattr(block_writer, "_COMPACT_AFTER", 5)
    for at in range(20):
        put(service, "shop", [{"user": at, "item": "tea"}])
        service.registry.drop("shop")
    snapshot = service.recommenders.get("shop").snapshot
    events = lookups.events(snapshot, RecommenderEventQuery())["events"]
    assert [event["user"] for event in events] == list(map(str, range(20)))
    with service.store.database.read() as connection:
        assert len(logs.starts(connection, snapshot.impressions.key)) < 10


def test_those_that_are_slow_to_open_are_opened_at_the_start(service, monkeypatch):
    monkeypatch.setattr(manager, "_SLOW_TO_OPEN", 100)
    for name, users in (("large", 40), ("small", 2)):
        put(service, name, purchases(users))
        service.registry.drop(name)
    service.recommenders.open_largest()
    assert [bool(service.recommenders.peek(name)) for name in ("large", "small")] == [True, False]


def test_a_stream_leaves_out_every_user_erased_since_it_began(service):
    put(service, "shop", purchases(60, 1))
    latest = partial(service.recommenders.latest, "shop")
    chunks = lists.recommend_batch(latest(), RecommenderBatch(n=1), latest)["results"]
    next(chunks)
    service.registry.drop("shop")
    for user in ("u55", "u56"):
        service.recommenders.writer("shop").erase([user])
    assert [result["user"] for result in next(chunks)] == [f"u{at}" for at in range(50, 60) if at not in (55, 56)]


def test_many_that_are_due_do_not_fill_the_queue(service, monkeypatch):
    monkeypatch.setattr("recserve.service.live.refits._SETTLING_SECONDS", 0)
    put(service, "manual", purchases(), refit="manual")
    crowd_out(service)
    started = []
    for _ in range(10):
        for _ in range(3):
            for name in service.refits.next_due():
                service.refits.start(name)
        (job,) = [job for job in service.jobs.recent() if job.state == "queued"]
        started.append(service.jobs.cancel(job.id).model)
    assert sorted(started) == [f"other{at}" for at in range(10)]


def test_a_failed_put_keeps_events_that_another_request_was_told_are_stored(service):
    change = put(service, "shop", purchases())
    put(service, "shop", purchases()[:5])
    service.recommenders.undo(change)
    assert len(service.recommenders.get("shop").snapshot.log) == 320


def test_a_put_that_cannot_be_undone_says_so_on_the_card(service):
    change = put(service, "shop", purchases())
    with patch("recserve.store.events.logs.cut", side_effect=DiskFull("The disk is full.")):
        service.recommenders.undo(change)
    (failure,) = service.models.card("shop").failures
    assert (failure.task, failure.code) == ("undo", DiskFull("").code)
