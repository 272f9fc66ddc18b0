"""The log in memory, against plain lists."""

import gc
import pickle
import random

import numpy as np
import pytest

from recserve.recommender.state.events import FIELDS, TEXTS, blank_records
from recserve.schemas.live.recommender_data import RecommenderSettings
from recserve.service.live.events.log import EventLog
from recserve.service.live.events.memory.packing import PAGE_ROWS
from recserve.service.live.events.memory.pages import Pages
from recserve.service.live.events.memory.texts import Texts, TextTable
from recserve.store.events.blocks import LAYOUT, Block

SETTINGS = RecommenderSettings()
ODD_IDS = ["", '"', "\\", '\\"', '"item":[', "],", "é\0\n😀", "x" * 3000]


def column_like(kind, draw, size):
    """One of the shapes that have an encoding of their own."""
    if kind == "f":
        scale = draw.choice([1, 10, 100, 1e6, np.pi])
        values = draw.integers(-5, draw.choice([3, 10**9]), size) / scale
        values[:3] = draw.choice([1, -0.0, 1e38, 5e-324], 3) if draw.random() < 0.3 else values[:3]
    else:
        values = draw.integers(0, draw.choice([1, 3, np.iinfo(kind).max]), size, endpoint=True)
    values = values[np.arange(size) // draw.choice([1, 1, 10, 1000, size])]
    values[draw.random(size) < draw.choice([0, 0, 0.5, 1])] = {"f": np.nan, "i4": -1, "i8": 0}[kind]
    return values


@pytest.mark.parametrize("seed", range(20))
def test_pages_give_back_every_bit(seed):
    draw, size = np.random.default_rng(seed), 2 * PAGE_ROWS + 100
    records, rows = blank_records(size), np.arange(size, dtype=np.int32)
    for name in FIELDS:
        records[name] = column_like(records[name].dtype.str[1:].replace("f8", "f"), draw, size)
    records["position"] = draw.integers(1, draw.choice([2, 3, 10**9]), size).cumsum()
    pages, cut = Pages(), draw.integers(size)
    pages = pages.appended(0, records[:cut], rows[:cut]).appended(cut, records[cut:], rows[cut:])
    some = np.flatnonzero(draw.random(size) < 0.1).astype(np.int32)
    for each in pages, pickle.loads(pickle.dumps(pages)):
        assert each.take(rows).tobytes() == records.tobytes()
        assert all(each.column(name, some).tobytes() == records[name][some].tobytes() for name in FIELDS)


def block_of(users, first=0):
    records = blank_records(len(users))
    records["position"], records["item"] = first + np.arange(len(users)), 0
    records["user"] = records["basket"] = np.arange(len(users))
    return Block(
        records, dict.fromkeys(TEXTS, ()) | {"user": users, "basket": [f"of {u}" for u in users], "item": ["a"]}
    )


def contents(snapshot, users):
    rows = snapshot.rows_between(0, 2**62)
    block = snapshot.block(snapshot.take(rows), ["a"])
    assert len(snapshot) == len(rows) == snapshot.count_between(0, 2**62)
    events = list(zip(block.records["position"].tolist(), block.column("user"), block.column("basket"), strict=True))
    for user in users:
        assert snapshot.column("position", snapshot.rows_of(user)).tolist() == [
            at for at, by, _ in events if by == user
        ]
    return events


@pytest.mark.parametrize("seed", range(3))
def test_every_snapshot_keeps_its_events_through_appends_merges_and_deletions(seed):
    draw, users = random.Random(seed), [*ODD_IDS, *map(str, range(12))]
    log, plain, history, position = EventLog(), [], [], 0
    for _ in range(40):
        before, user, other = log.snapshot(SETTINGS), *draw.sample(users, 2)
        rows, step = before.rows_of(user), draw.choice(["append", "append", "merge", "erase", "delete"])
        if step == "append":
            new = draw.choices(users, k=draw.choice([1, 50, 1500]))
            log.append(log.stage(block_of(new, position), np.zeros(1, np.int32)), 1)
            plain, position = plain + [(at, by, f"of {by}") for at, by in enumerate(new, position)], position + len(new)
        elif step == "merge" and len(rows):
            log.reassign(rows, log.texts["user"].add([other])[0].repeat(len(rows)))
            plain = [(at, other if by == user else by, basket) for at, by, basket in plain]
        else:
            rows = rows if step == "erase" else rows[::2].copy()
            gone = set(before.column("position", rows).tolist())
            log.delete(rows)
            plain = [event for event in plain if event[0] not in gone]
        log.wipe_unused()
        history.append((log.snapshot(SETTINGS), plain))
    assert log.end > PAGE_ROWS
    for snapshot, events in history:
        assert contents(snapshot, users) == events


def test_a_wiped_text_goes_with_the_last_snapshot_that_could_read_it():
    log = EventLog()
    log.append(log.stage(block_of(["ann", "secret-bob"]), np.zeros(1, np.int32)), 1)
    log.stage(block_of(["secret-never-stored"]), np.zeros(1, np.int32))
    old = log.snapshot(SETTINGS)
    log.delete(old.rows_of("secret-bob"))
    log.wipe_unused()
    assert contents(old, ["secret-bob"])[1] == (1, "secret-bob", "of secret-bob")
    del old
    assert b"secret" not in pickle.dumps(log)
    assert not any("secret" in str(vars(each)) for each in gc.get_objects() if type(each) is Texts)


def test_stored_blocks_load_with_any_ids():
    log, block = EventLog(), block_of(ODD_IDS * 300)
    log.load([(LAYOUT, payload, start) for start, payload in block.split()], ["a"])
    assert [user for _, user, _ in contents(log.snapshot(SETTINGS), ODD_IDS)] == ODD_IDS * 300


def test_texts_are_numbered_in_order_of_first_appearance():
    draw, texts, plain = random.Random(0), Texts(TextTable()), {}
    for size in [0, 1, 5, 3000, 1, 20_000]:
        new = [str(draw.randrange(10_000)) for _ in range(size)]
        assert texts.add(new).tolist() == [*(plain.setdefault(text, len(plain)) for text in new), -1]
    assert texts.take(np.arange(len(texts))) == list(plain)
    assert [texts.get(text) for text in (*plain, "other")] == [*plain.values(), -1]
