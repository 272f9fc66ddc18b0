"""What is on disk: after a crash, an erasure, a backup and a full disk."""

import asyncio
import itertools
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import Mock

import httpx
import numpy as np
import pytest
from sqlalchemy import event

from recserve.data.table.json_rows import read_rows
from recserve.errors import DiskFull, NotFound
from recserve.schemas.live.recommender_data import RecommenderEventQuery, RecommenderItems, RecommenderPut
from recserve.service.core import Service
from recserve.service.intake import Submission
from recserve.service.live.events.rewrite import Rewrite
from recserve.service.live.events.tables import read_put
from recserve.service.live.items.tables import read_items
from recserve.service.live.loading.stored import StoredState
from recserve.service.live.queries import lookups
from recserve.service.live.rebuilds import settle
from recserve.service.live.writer import Writer
from recserve.service.recommender_put import put_recommender
from recserve.settings import Settings
from recserve.store.backup import back_up, restore
from recserve.store.events import edits, logs, recommenders
from recserve.store.files.disk import explain
from tests.servers import Server, ok, refused, wait_for
from tests.service.live.shops import GOODS, Shop, holding, purchases

SECRET = "erase-me@example.com"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("live"), api_keys="admin", read_keys="read", event_keys="event") as server:
        yield server


def connect(server, name, key="admin"):
    return Shop(httpx.Client(base_url=server.url, headers={"authorization": f"Bearer {key}"}, timeout=900), name)


def test_keys(own):
    connect(own, "keys").put()
    reader, writer = connect(own, "keys", "read"), connect(own, "keys", "event")
    writer.add({"user": "ann", "item": "tea"})
    assert reader.items(user="bob") == ["tea"]
    assert len(reader.post("recommend/batch", users=["bob"])["results"]) == 1
    for route in ("GET /events", "GET /users?user=ann", "GET /report", "POST /recommend/batch", "POST /items"):
        for shop in (reader, writer):
            refused(shop.http.request(route.split()[0], shop.path + route.split()[1]), 403)
    refused(reader.send("events", data=[]), 403)
    refused(writer.send("popular"), 403)
    refused(writer.http.delete(f"{writer.path}/events?user=ann"), 403)


def test_a_crash_loses_no_acknowledged_event_and_revives_no_erased_user(own):
    shop, stream = connect(own, "shop").put(refit="manual"), connect(own, "stream").put(refit="manual")
    shop.post("items", data=GOODS)
    shop.put(data=purchases() + [event | {"user": SECRET} for event in purchases(1)])
    shop.add({"user": SECRET, "item": "i2", "basket": f"cart-of-{SECRET}", "event_id": f"{SECRET}:1"})
    shop.post("recommend", user=SECRET)
    assert holding(own.models, SECRET)
    job = shop.http.post(f"{shop.path}/fit", json={"force": True}, headers={"prefer": "respond-async"}).json()
    assert shop.delete("users", user=SECRET) is shop.delete("users", user=SECRET) is None
    assert holding(own.models, SECRET) == []
    wait_for(lambda: ok(shop.http.get(f"/v1/jobs/{job['id']}"))["state"] == "succeeded", 900)
    ok(shop.http.post(f"{shop.model}/activate", json={"version": 1}))
    assert shop.get("report")["placements"] == []
    shop.add({"user": "visitor", "item": "new"})
    shop.post("users/merge", **{"from": "visitor", "into": "u1"})
    lists, acknowledged, numbers, enough = shop.lists(), [], itertools.count(), threading.Event()

    def send():
        with suppress(httpx.TransportError):
            for number in numbers:
                stream.add(*({"user": number, "item": item} for item in "ab"))
                acknowledged.append(str(number))
                if len(acknowledged) > 400:
                    enough.set()

    with ThreadPoolExecutor(4) as pool:
        senders = [pool.submit(send) for _ in range(4)]
        enough.wait(120)
        own.stop(signal.SIGKILL)
    assert [sender.result() for sender in senders] == [None] * 4
    shop, stream = connect(own.start(), "shop"), connect(own, "stream")
    stored = [event["user"] for event in stream.log()]
    assert set(acknowledged) <= set(stored)
    assert stored[::2] == stored[1::2] == list(dict.fromkeys(stored))
    assert shop.lists() == lists
    assert SECRET not in str([lists, shop.log()])
    assert holding(own.models, SECRET) == []


@pytest.fixture
def service(tmp_path):
    service = Service(Settings(models=tmp_path / "models"))
    yield service
    service.close()


def add(service, rows):
    request = RecommenderPut(data=rows)
    service.recommenders.put("shop", *read_put(read_rows(rows, request, service.settings), request, None))
    return service.recommenders.get("shop")


def test_no_erased_id_stays_in_pages_that_were_split_and_joined(service):
    draw, users = random.Random(0), [f"person-{at:03}-" for at in range(40)]
    for _ in range(400):
        add(service, [{"user": draw.choice(users), "item": "tea"} for _ in range(draw.choice([1, 1, 1, 30]))])
    for user in users:
        assert holding(service.store.root, user)
        service.recommenders.writer("shop").erase([user])
        assert holding(service.store.root, user) == []


def test_writes_go_on_while_an_erasure_stages_its_blocks_and_none_is_lost(service, monkeypatch):
    rows = [{"user": user, "item": f"i{at}"} for at in range(100) for user in (SECRET, f"u{at}", f"v{at}")]
    for first in range(0, len(rows), 3):
        add(service, rows[first : first + 3])
    writer, stage = service.recommenders.writer("shop"), Rewrite.stage

    def write():
        writer.merge("u5", "u6")
        writer.merge("v70", SECRET)
        add(service, [{"user": SECRET, "item": "late"}, {"user": "u0", "item": "late"}])

    def stage_and_write(rewrite, *arguments):
        monkeypatch.undo()
        stage(rewrite, *arguments)
        assert len(rewrite.staged) == 99
        pool.submit(write).result(60)

    monkeypatch.setattr(Rewrite, "stage", stage_and_write)
    with ThreadPoolExecutor(1) as pool:
        writer.erase([SECRET])
    kept = [(row["user"], row["item"]) for row in rows if row["user"] not in (SECRET, "v70")] + [("u0", "late")]
    served = service.recommenders.get("shop").snapshot
    service.registry.drop("shop")
    for snapshot in served, service.recommenders.get("shop").snapshot:
        events = lookups.events(snapshot, RecommenderEventQuery(limit=1000))["events"]
        assert [(each["user"], each["item"]) for each in events] == [("u6" if u == "u5" else u, i) for u, i in kept]
    assert holding(service.store.root, SECRET) == []


def test_an_erasure_whose_commit_fails_leaves_no_staged_copy_of_the_events_of_others(service, monkeypatch):
    for at in range(40):
        add(service, [{"user": user, "item": f"i{at}"} for user in ("ann", SECRET)])
    writer = service.recommenders.writer("shop")
    # While an import runs, nothing else tidies the staging log.
    with service.store.staging.importing():
        monkeypatch.setattr(edits, "add", Mock(side_effect=DiskFull("The disk is full.")))
        with pytest.raises(DiskFull):
            writer.erase(["ann"])
        monkeypatch.undo()
        writer.erase([SECRET])
        assert holding(service.store.root, SECRET) == []
    assert len(service.recommenders.latest("shop").log) == 40


def test_a_failed_put_that_an_erasure_waits_for_is_undone(service, monkeypatch):
    def erase():
        with suppress(NotFound):
            service.recommenders.writer("shop").erase(["ann"])

    def refuse_items(*_):
        erasing.start()
        erasing.join(0.3)
        raise DiskFull("The disk is full.")

    async def put():
        with suppress(DiskFull):
            async with put_recommender(service, "shop", Submission({"items": [{"item": "tea"}]})):
                pass

    monkeypatch.setattr(Writer, "write_items", refuse_items)
    erasing = threading.Thread(target=erase, daemon=True)
    (putting := threading.Thread(target=asyncio.run, args=(put(),), daemon=True)).start()
    for thread in putting, erasing:
        thread.join(20)
        assert not thread.is_alive()
    assert service.recommenders.settings("shop") is None


def test_items_that_are_written_while_all_are_read_are_not_missed(service, monkeypatch):
    add(service, [{"user": "ann", "item": f"i{at}"} for at in range(4000)])
    scan = recommenders.scan_items

    def scan_and_write(*arguments):
        yield from scan(*arguments)
        service.recommenders.writer("shop").delete_item("i7")
        add(service, [{"user": "ann", "item": "late"}])

    monkeypatch.setattr(recommenders, "scan_items", scan_and_write)
    catalogue = StoredState.read(service.store, "shop").catalogue
    assert catalogue.ids == [*(f"i{at}" for at in range(4000)), "late"]
    assert np.flatnonzero(~catalogue.available).tolist() == [7]
    assert service.models.card("shop").state["items"] == 4000


def test_settling_leaves_the_content_that_a_new_version_is_drafted_on(service):
    def post(first, end):
        request = RecommenderItems(
            data=[{"item": at, "title": "a tin of loose green tea", "brand": f"b{at}"} for at in range(first, end)]
        )
        writer.write_items(read_items(read_rows(request.data, request, service.settings), request, {}))

    replica, writer = add(service, [{"user": "ann", "item": 0}]), service.recommenders.writer("shop")
    post(0, 6000)
    post(6000, 6001)
    with replica.drafting(None) as draft:
        replica.adopt(settle(replica))
        assert draft.with_items_of(replica.snapshot.engine) is not None
    replica.adopt(settle(replica))
    assert draft.with_items_of(replica.snapshot.engine) is None


def test_purging_leaves_no_id(service):
    add(service, [{"user": SECRET, "item": "tea"}])
    service.delete("shop", purge=True)
    assert holding(service.store.root, SECRET) == []


def test_a_backup_holds_events_and_items(service, tmp_path):
    stored = add(service, purchases()).snapshot
    assert back_up(service.settings, tmp_path / "backup.tar") == restore(
        tmp_path / "backup.tar", Settings(models=tmp_path / "new")
    )
    restored = Service(Settings(models=tmp_path / "new"))
    snapshot, rows = restored.recommenders.get("shop").snapshot, np.arange(320)
    assert len(snapshot.log) == len(stored.log) == 320
    assert (snapshot.log.take(rows).tobytes(), snapshot.catalogue.ids) == (
        stored.log.take(rows).tobytes(),
        stored.catalogue.ids,
    )
    restored.close()


@pytest.mark.parametrize("users", [2000, 40_000])
def test_a_full_disk_refuses_events_and_loses_none(service, users):
    shop, engine, rows = add(service, purchases()), service.store.database._engine, purchases(users, 1, start=10**9)

    def limit(connection, *_):
        connection.execute(f"PRAGMA max_page_count={150 if users > 2000 else 1}")

    event.listen(engine, "checkout", limit)
    with pytest.raises(Exception, match="full") as failure:
        add(service, rows)
    assert isinstance(explain(failure.value), DiskFull)
    assert len(shop.snapshot.log) == 320
    assert holding(service.store.root, f'"u{users - 1}"') == []
    event.remove(engine, "checkout", limit)
    engine.dispose()
    assert len(add(service, rows).snapshot.log) == 320 + users


def test_an_import_that_a_crash_cut_short_is_swept(service):
    with service.store.database.write() as connection:
        logs.append(connection, -service.store.database.instance_id, [(None, bytes(5000) + SECRET.encode())])
    service.close()
    Service(service.settings).close()
    assert holding(service.store.root, SECRET) == []
