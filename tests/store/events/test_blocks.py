"""The stored form of events."""

import numpy as np
import orjson
import pytest

from recserve.errors import Damaged
from recserve.recommender.state.events import FIELDS, TEXTS, Kind, blank_records
from recserve.schemas.live.recommender_data import RecommenderEvent
from recserve.store.events.blocks import LAYOUT, Block


def test_the_first_layout_of_a_block_still_opens():
    numbers = np.array([3, 8], "<i8").tobytes() + np.array([20, 10, 4.5, np.nan], "<f8").tobytes()
    codes = np.array([0, 1, -1, -1, -1, -1], "<i4").tobytes()
    texts = b'{"user":["ann"],"item":["jam","tea"],"event":[],"basket":[],"event_id":[],"recommendation_id":[]}'
    block = Block.parse(1, (b"\1\0\0\0" + numbers + codes).ljust(4096, b"\0") + texts)
    assert [block.column(name) for name in ("user", "item", "event")] == [["ann"], ["tea"], [None]]
    assert block.records[["position", "import_id", "received_at", "timestamp", "rating"]].tolist() == [
        (3, 8, 20, 10, 4.5)
    ]


def test_the_second_layout_is_read_by_its_column_names():
    header = b'{"events":2,"columns":{"item":"<i4","rating":"<f8","position":"<i8"}}'
    columns = [np.array([1, 0], "<i4"), np.array([4.5, 2], "<f8"), np.array([0, 3], "<i8")]
    numbers = len(header).to_bytes(4, "little") + header + b"".join(column.tobytes() for column in columns)
    block = Block.parse(2, numbers.ljust(4096, b"\0") + b'{"item":["jam","tea"]}', start=10)
    assert [block.column(name) for name in ("user", "item")] == [[None, None], ["tea", "jam"]]
    assert block.records[["position", "rating"]].tolist() == [(10, 4.5), (13, 2)]
    assert np.isnan(block.records["timestamp"]).all()


@pytest.mark.parametrize("size", [1, 40, 3000])
@pytest.mark.parametrize("seed", range(4))
def test_a_block_keeps_the_columns_in_use_and_no_id_in_its_first_page(size, seed):
    draw, records = np.random.default_rng(seed), blank_records(size)
    used = {"item", *(name for name in FIELDS if name != "position" and draw.random() < 0.5)}
    for name in used:
        records[name] = draw.integers(1, 9, size)
    records["position"] = 7 + np.arange(size)
    sent, read = Block(records, {name: [f"secret-{at}" for at in range(9)] for name in TEXTS}), []
    for start, payload in sent.split():
        header = orjson.loads(payload[4 : 4 + int.from_bytes(payload[:4], "little")])
        assert header["columns"].keys() | header["constants"].keys() == used
        assert payload.index(b"secret") >= 4096
        assert b"secret-0" not in payload
        read.append(Block.parse(LAYOUT, payload, start))
    for name, kind in FIELDS.items():
        if kind is Kind.TEXT:
            assert [text for block in read for text in block.column(name)] == sent.column(name)
        else:
            np.testing.assert_array_equal(np.concatenate([block.records[name] for block in read]), records[name])


def test_a_later_layout_is_refused():
    with pytest.raises(Damaged, match="later release"):
        Block.parse(LAYOUT + 1, b"")


def test_every_field_but_the_position_is_exported():
    assert RecommenderEvent.model_fields.keys() == FIELDS.keys() - {"position"}
