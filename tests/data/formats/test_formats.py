import gzip
import io
import json
import zipfile
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

from recserve.data.formats.json_text import parse_json
from recserve.errors import Invalid, TooLarge, Unreadable
from recserve.settings import Limits

FRAME = pd.DataFrame({"user": [7.0, 8.0], "item": ["007", "NA"], "rating": [0.1234567890123, None]})


def saved(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def workbook(corner=(0, 0), **sheets):
    def write(file):
        with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yyyy"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for place, row in enumerate(rows):
                    sheet.write_row(corner[0] + place, corner[1], row)

    return saved(write)


SHEET = [["user", "item", "rating"], [7.0, "007", 0.1234567890123], [8, "NA", None]]
FORMATS = {
    "json": FRAME.to_json(orient="records", double_precision=15),
    "json by column": FRAME.to_json(double_precision=15),
    "json split": FRAME.to_json(orient="split", double_precision=15),
    "json wrapped, with NaN": json.dumps({"count": 2, "results": FRAME.to_dict("records")}, indent=2),
    "json lines": FRAME.to_json(orient="records", lines=True, double_precision=15) + "\n",
    "json lines, gzip": gzip.compress(FRAME.to_json(orient="records", lines=True, double_precision=15).encode()),
    "parquet": saved(FRAME.to_parquet),
    "parquet with an index": saved(FRAME.set_axis([4, 2]).rename_axis(None).iloc[[0, 1]].to_parquet),
    "arrow": saved(FRAME.astype({"item": "category"}).to_feather),
    "xlsx": workbook(data=SHEET),
    "xlsx with cover and title": workbook((2, 1), cover=[["Read me"]], data=[["All ratings"], [], *SHEET, ["Total"]]),
}


@pytest.mark.parametrize("content", FORMATS.values(), ids=FORMATS)
def test_each_format_is_known_by_its_content(read, content):
    table = read(content, "wrong.csv")
    assert table.columns == ("user", "item", "rating")
    assert table.ids("user").to_list() == ["7", "8"]
    assert table.ids("item").to_list() == ["007", "NA"]
    assert_array_equal(table.numbers("rating"), [0.1234567890123, np.nan])


def test_workbook_dates_sheets_and_numbers_typed_as_text(read):
    content = workbook(one=[["when", "mass"], [datetime(2024, 2, 1, 9, 30), "3.750"]], two=[["x"], [1e-12]])
    table = read(content)
    assert table.times("when")[0] == datetime(2024, 2, 1, 9, 30, tzinfo=UTC).timestamp()
    with pytest.raises(Invalid, match="`decimal`"):
        table.numbers("mass")
    assert read(content, decimal=",").numbers("mass")[0] == 3750
    assert read(content, sheet="two", decimal=",").numbers("x")[0] == 1e-12
    with pytest.raises(Invalid, match="'one', 'two'"):
        read(content, sheet="three")


def test_parquet_types(read):
    moment = datetime(2024, 2, 1, 9, 30, tzinfo=UTC)
    frame = pl.DataFrame(
        {"at": [moment], "price": [Decimal("70.00")], "tags": [["a", "b"]], "e": [[1.0, 2.0]], "more": [{"k": 1}]}
    ).with_columns(pl.col("at").dt.convert_time_zone("Asia/Tokyo"), pl.col("e").cast(pl.Array(pl.Float32, 2)))
    table = read(saved(frame.write_parquet))
    assert [table.kind(name) for name in table.columns] == ["time", "number", "text", "vector", "text"]
    assert table.times("at")[0] == moment.timestamp()
    assert (table.ids("price")[0], table.numbers("price")[0]) == ("70", 70)
    assert table.vectors("e").tolist() == [[1, 2]]
    assert table.texts("tags")[0] == "a, b"
    assert [table.values(name)[0] for name in table.columns] == [
        "2024-02-01T18:30:00+09:00", 70, ["a", "b"], [1, 2], {"k": 1},
    ]  # fmt: skip


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "f4", "f2", "i2"])
@pytest.mark.parametrize("order", "CF")
def test_npy(read, dtype, order):
    table = read(saved(lambda file: np.save(file, np.array([[1, 2, 3], [4, 5, 6]], dtype, order=order))))
    assert not table.named
    assert table.matrix(["2", "0"]).tolist() == [[3, 1], [6, 4]]
    assert table.matrix(table.columns).flags.c_contiguous
    assert table.ids("1").to_list() == ["2", "5"]


def test_npy_with_objects_is_never_unpickled(read):
    with pytest.raises(Invalid, match="must hold numbers"):
        read(saved(lambda file: np.save(file, np.array([{"a": 1}]))))


@pytest.mark.parametrize("name", ["parquet", "arrow", "xlsx", "json lines, gzip", "npy"])
def test_a_file_cut_short_is_unreadable(read, name):
    content = FORMATS.get(name) or saved(lambda file: np.save(file, np.ones((9, 9))))
    with pytest.raises(Unreadable):
        read(content[: len(content) // 2])


def test_json_rows_may_lack_keys_and_keep_their_lists(read):
    table = read([{"a": 1, "tags": ["x", "y"]}, {"b": 2.5, "a": 3}])
    assert_array_equal(table.matrix(["b", "a"]), [[np.nan, 1], [2.5, 3]])
    assert table.values("tags") == [["x", "y"], None]


def test_a_key_left_out_is_told_from_null(read):
    table = read([{"a": None, "b": None}, {"a": 1}])
    assert (table.present("a"), table.present("b")) == (None, [True, False])
    assert (table.typed, read(FORMATS["parquet"]).typed, read("a\n1\n").typed) == (True, True, False)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no rows"),
        ([{}], "rows are empty"),
        ([[1, 2], [3]], "row 2 has 1 value, but row 1 has 2"),
        ([{"a": 1}, None], "row 2 is a single value"),
        ([{f"k{row}": 1} for row in range(2000)], "share almost none"),
        ('{"a": 1}\n{"a": 2}\n{"a": }\n', "line 3"),
    ],
)
def test_rows_that_make_no_table(read, rows, message):
    with pytest.raises(Invalid, match=message):
        read(rows)


def test_json_depth_counts_brackets_outside_strings():
    limits = Limits(max_json_depth=3)
    shallow = [['[[[[ \\" [[[[ \\', [1]], [[2]], "]]]]"]
    assert parse_json(json.dumps(shallow).encode(), limits) == shallow
    for deep in (b'["]]]]", [[[1]]]]', b"[" * 3_000_000):
        with pytest.raises(TooLarge, match="RECSERVE_MAX_JSON_DEPTH"):
            parse_json(deep, limits)


@pytest.mark.parametrize("raw", [b"[NaN]", b"[1e999]", b'["\\ud800"]', b'["\xff"]', b""])
def test_malformed_json_is_refused(raw):
    with pytest.raises(Invalid, match="malformed"):
        parse_json(raw, Limits())


@pytest.mark.parametrize(
    "content", [*FORMATS.values(), "a,b,c\n1,2,3\n4,5,6\n", '"a",b,c\n1,2,3\n4,5,6', [[1] * 3] * 2]
)
@pytest.mark.parametrize(("limit", "most"), [("max_rows", 1), ("max_columns", 2)])
def test_every_format_keeps_the_limits_on_shape(read, content, limit, most):
    with pytest.raises(TooLarge, match=f"RECSERVE_{limit.upper()}"):
        read(content, limits={limit: most})


def far_corner(file):
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("Z100000", 1)


def padded_workbook(file):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", " " * 2_000_000)


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(b"1,2\n" * 500_000),
        saved(pl.DataFrame({"a": np.zeros(200_000)}).write_parquet),
        saved(pl.DataFrame({"a": ["x" * 10_000] * 200}).write_parquet),
        saved(far_corner),
        saved(padded_workbook),
        (",".join(f"c{place}" for place in range(1000)) + "\n" + "1," * 999 + "1" + "\n" * 1000),
        "[" + "[]," * 20_000 + "[]]",
    ],
    ids=["gzip", "parquet rows", "parquet text", "xlsx corner", "xlsx member", "short rows", "json"],
)
def test_a_small_file_that_expands_past_the_limit_is_refused(read, content):
    with pytest.raises(TooLarge, match="RECSERVE_MAX_EXPANDED_BYTES"):
        read(content, limits={"max_expanded_bytes": 1_000_000})
