"""A long file of numbers that is decoded on demand gives what it gives when decoded at once."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from recserve.data.formats import typed_files
from recserve.data.formats.reading import read_file
from recserve.data.table.lazy import HEAD_ROWS, LazyTable
from recserve.errors import Invalid, Unreadable
from recserve.schemas.base import TableRequest
from recserve.settings import Limits

ROWS = 3 * HEAD_ROWS + 7
ROW = pl.int_range(ROWS, eager=True)
FRAME = pl.DataFrame(
    {
        "time": 1_700_000_000 + ROW,
        "*": (ROW / 7).cast(pl.Float32),
        "^gaps$": (ROW / 3).cast(pl.Float32).set(ROW % 1000 == 999, None),
        "late": ROW.cast(pl.Int32).set(ROW < 2 * HEAD_ROWS, None),
        "small": (ROW % 5).cast(pl.UInt8),
        "price": (ROW / 4).cast(pl.Decimal(12, 2)),
        "empty": pl.Series([None] * ROWS, dtype=pl.Float64),
    }
)


@pytest.fixture(params=["write_parquet", "write_ipc"])
def saved(request, tmp_path, monkeypatch):
    monkeypatch.setattr(typed_files, "_FEWEST_LAZY_ROWS", ROWS)
    monkeypatch.setattr(typed_files, "_BATCH_CELLS", HEAD_ROWS)

    def save(frame):
        getattr(frame, request.param)(tmp_path / "upload")
        return tmp_path / "upload"

    return save


def opened(source, lazy=True, **fields):
    return read_file(source, "data", TableRequest(**fields), Limits(), lazy)


@pytest.mark.parametrize("held", [False, True])
def test_cells_are_the_same(saved, held):
    file = saved(FRAME)
    table, whole = opened(file.read_bytes() if held else file), opened(file, lazy=False)
    assert isinstance(table, LazyTable)
    assert not isinstance(whole, LazyTable)
    assert (table.columns, table.rows) == (whole.columns, ROWS)
    for name in table.columns:
        assert (table.kind(name), table.values(name)) == (whole.kind(name), whole.values(name))
        assert_array_equal(table.numbers(name), whole.numbers(name), strict=True)
    for names in table.columns, ["^gaps$", "*"], ["*", "time"], ["small", "late"]:
        assert_array_equal(table.matrix(names, narrow=True), whole.matrix(names, narrow=True), strict=True)
    assert_array_equal(table.times("time"), 1_700_000_000 + np.arange(ROWS))


def test_ids_are_the_same_even_with_a_late_gap(saved):
    long = 2**60 + ROW % 900
    file = saved(pl.DataFrame({"long": long, "gap": long.set(ROW == ROWS - 1, None), "short": ROW % 7}))
    for name in "long", "gap", "short":
        (ids, codes), (all_ids, all_codes) = (opened(file, lazy).encode(name, True) for lazy in (True, False))
        assert list(ids) == list(all_ids)
        assert_array_equal(codes, all_codes)


def test_given_names_replace_those_of_the_file(saved):
    table = opened(saved(pl.DataFrame({"a": ROW, "b": -ROW})), names=["b", "a"])
    assert table.matrix(["a", "b"])[-1].tolist() == [1 - ROWS, ROWS - 1]


def test_a_bad_cell_is_named_by_its_row_in_the_file(saved):
    table = opened(saved(pl.DataFrame({"x": ROW, "y": (ROW / 1).scatter(ROWS - 2, np.inf)})))
    with pytest.raises(Invalid, match=f"'y' has .* in row {ROWS - 1}, which is not finite"):
        table.matrix(["x", "y"])


def test_a_nameless_column_is_judged_by_all_its_rows(saved):
    table = opened(saved(pl.DataFrame({"__index_level_0__": ROW.clone().scatter(ROWS - 1, -1), "x": ROW})))
    assert len(table.columns) == 2


def test_damage_that_shows_only_later_is_refused(saved):
    file = saved(FRAME)
    table = opened(file)
    file.write_bytes(file.read_bytes()[:1000])
    for read in table.numbers, table.encode:
        with pytest.raises(Unreadable, match="damaged or cut short"):
            read("time")
