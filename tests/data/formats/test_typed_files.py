import io
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest


@pytest.fixture(params=[pyarrow.parquet.write_table, pyarrow.feather.write_feather], ids=["parquet", "arrow"])
def read_column(request, read):
    def read_column(cells):
        file = io.BytesIO()
        request.param(pa.table({"name": ["tea"] * len(cells), "x": cells}), file)
        return read(file.getvalue())

    return read_column


@pytest.mark.parametrize("id", [uuid.UUID("0c66e487-b84b-4130-b8e0-685c454d0978"), uuid.UUID(int=1)], ids=str)
def test_a_uuid_has_its_hyphens(read_column, id):
    assert read_column(pa.array([id.bytes, None], pa.uuid())).values("x") == [str(id), None]


def test_sixteen_bytes_of_text_stay_text(read_column):
    assert read_column(pa.array([b"sixteen letters!"])).values("x") == ["sixteen letters!"]


@pytest.mark.parametrize("zone", ["+05:30", "-03:30"])
def test_a_zone_may_be_any_offset(read_column, zone):
    table = read_column(pa.array([1_700_000_000_000], pa.timestamp("ms", zone)))
    assert table.times("x").tolist() == [1_700_000_000]
    assert table.values("x") == ["2023-11-14T22:13:20+00:00"]


def test_a_decimal_too_wide_to_read_is_left_out_with_a_note(read_column):
    table = read_column(pa.array([Decimal("1.5")], pa.decimal256(76, 38)))
    assert table.columns == ("name",)
    assert table.values("name") == ["tea"]
    assert "left out 'x'" in table.notes[0]


def test_a_tensor_is_a_vector(read_column):
    storage = pa.array([[0.5, 2]], pa.list_(pa.float32(), 2))
    table = read_column(pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.float32(), [2]), storage))
    assert table.kind("x") == "vector"
    assert table.vectors("x").tolist() == [[0.5, 2]]
