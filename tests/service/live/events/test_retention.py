"""Erasing many users, and `keep_days`."""

import time
from contextlib import closing

import numpy as np
import pytest

from recserve.data.table.json_rows import read_rows
from recserve.schemas.live import recommender_data as kept
from recserve.service.core import Service
from recserve.service.live import manager
from recserve.service.live.events import retention
from recserve.service.live.events.tables import read_put
from recserve.service.live.loading.engines import build_engine
from recserve.service.live.queries import lookups
from recserve.settings import Settings
from recserve.store.shared_state import SharedState
from tests.servers import refused, wait_for
from tests.service.live.shops import holding, purchases

DAY = 86_400


def ago(days):
    return int(time.time() - days * DAY)


def test_many_users_are_erased_at_once(shop, server):
    shop.add(*purchases(5), *(event | {"user": f"leaver-{event['user']}"} for event in purchases(3)))
    assert shop.post("users/erase", users=["leaver-u0", "leaver-u1", "leaver-u2", "leaver-u0", 7]) is None
    assert {event["user"] for event in shop.log()} == {f"u{at}" for at in range(5)}
    assert holding(server.models, "leaver-u") == []
    for users in [], list(range(1001)):
        assert "users" in refused(shop.send("users/erase", users=users), 422)


def test_old_events_go_by_themselves_and_leave_no_trace(shop, server):
    old = {"user": "long-gone", "item": "tea", "timestamp": ago(31)}
    shop.add(old, {"user": "ann", "item": "jam", "timestamp": ago(29)}, {"user": "bob", "item": "jam"})
    assert "without `data`" in refused(shop.http.put(shop.path, json={"keep_days": 30, "data": [old]}), 422)
    shop.put(keep_days=30)
    wait_for(lambda: [event["user"] for event in shop.log()] == ["ann", "bob"])
    shop.add(old | {"timestamp": ago(30) + 2}, old | {"timestamp": ago(-900), "received_at": ago(40)})
    wait_for(lambda: len(shop.log()) == 2 and not holding(server.models, "long-gone"))
    assert shop.items("popular") == ["jam"]
    assert "keep_days" in refused(shop.http.put(shop.path, json={"keep_days": 0}), 422)


@pytest.fixture
def workers(tmp_path):
    memory = SharedState(1).memory
    with (
        closing(Service(Settings(models=tmp_path), SharedState(1, 0, memory))) as first,
        closing(Service(Settings(models=tmp_path), SharedState(1, 1, memory))) as second,
    ):
        yield first, second


def put(service, rows, **settings):
    request = kept.RecommenderPut(data=rows, **settings)
    service.recommenders.put("shop", *read_put(read_rows(rows, request, service.settings), request, None))


def stored(service):
    events = lookups.events(service.recommenders.latest("shop"), kept.RecommenderEventQuery(limit=10_000))["events"]
    return [(event["user"], event["item"]) for event in events]


@pytest.mark.parametrize("guests", [0, 0.2])
def test_every_worker_follows_an_expiry_in_steps_and_counts_as_if_opened_afresh(workers, guests, monkeypatch):
    monkeypatch.setattr(retention, "_DELETED_AT_ONCE", 300)
    monkeypatch.setattr(manager, "_WORTH_REOPENING", 10)
    draw, (first, second) = np.random.default_rng(0), workers
    rows = [
        {"user": None if draw.random() < guests else f"u{draw.integers(40)}", "item": f"i{draw.integers(9)}"}
        | {"timestamp": ago(days + 0.5) - at, "event": str(draw.choice(["view", "buy"]))}
        for at, days in enumerate(draw.integers(30, size=5000).tolist())
    ]
    put(first, rows, keep_days=10, event_weights={"view": 1, "buy": 4})
    assert len(stored(second)) == 5000
    wait_for(first.recommenders.with_expired_events)
    for _ in range(20):
        first.recommenders.expire("shop")
    left = [(row["user"], row["item"]) for row in rows if row["timestamp"] > ago(10)]
    assert first.recommenders.with_expired_events() == []
    for service in workers:
        snapshot = service.recommenders.latest("shop")
        afresh = build_engine(None, snapshot.log, snapshot.catalogue).state.timeline
        assert stored(service) == left
        assert np.array_equal(snapshot.engine.state.timeline.counts_within(5), afresh.counts_within(5))
    assert second.recommenders.mostly_deleted() == ["shop"]
    second.recommenders.reopen("shop")
    assert (second.recommenders.mostly_deleted(), stored(second)) == ([], left)
