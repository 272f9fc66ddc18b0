from datetime import UTC, datetime

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from recserve.errors import Invalid

NAN = np.nan


def column(read, values, **fields):
    return read([{"x": value} for value in values], **fields)


def test_ids_are_exactly_as_written(read):
    items = ["007", "7", "7.0", "NA", "null", "a/b", "9007199254740993"]
    assert read("user,item\n" + "".join(f"1,{item}\n" for item in items)).ids("item").to_list() == items


@pytest.mark.parametrize("repeats", [1, 100])
def test_a_json_number_is_the_id_of_its_digits(read, repeats):
    table = column(read, [7, "7", 7.0, "007", 2**53 + 1, 2**64 - 1, 1.5] * repeats)
    assert table.ids("x").to_list()[:7] == ["7", "7", "7", "007", "9007199254740993", str(2**64 - 1), "1.5"]
    assert table.encode("x")[1].tolist() == [0, 0, 0, 1, 2, 3, 4] * repeats


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (None, "empty in row 3"),
        ("", "empty in row 3"),
        ([1], "list in row 3"),
        ({}, "object in row 3"),
        (1e20, "as text"),
    ],
)
@pytest.mark.parametrize("good", ["a", 1])
def test_what_cannot_be_an_id_is_refused_by_row(read, good, bad, message):
    with pytest.raises(Invalid, match=message):
        column(read, [good, good, bad]).ids("x")


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1.234,5", "0,25", "1.000"], [1234.5, 0.25, 1000]),
        (["1 234,5", "1\u00a0000"], [1234.5, 1000]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["$1,200.50", "-$3", "4 €", "(5)", "−6", "7-"], [1200.5, -3, 4, -5, -6, -7]),
        (["12.3%", " 1e3 ", "７.５"], [0.123, 1000, 7.5]),
        (["NA", "n/a", "", "?", "-", "NaN", None, "#DIV/0!", 1], [NAN] * 8 + [1]),
        ([True, "no", 2], [1, 0, 2]),
    ],
)
def test_numbers_as_people_write_them(read, written, expected):
    assert_array_equal(column(read, written).numbers("x"), expected)


def test_a_mark_that_could_be_either_needs_evidence_or_the_field(read):
    with pytest.raises(Invalid, match=r"'1.234' in row 2.*`decimal`"):
        read("a;b\n1;5\n2;1.234\n").numbers("b")
    assert read("a;b\n1;1.234\n", decimal=",").numbers("b")[0] == 1234
    assert read("a;b\n1;1.234\n", decimal=".").numbers("b")[0] == 1.234
    assert read("a;b\n0,5;1.234\n").numbers("b")[0] == 1234
    assert read("a;b\n0.5;1.234\n").numbers("b")[0] == 1.234
    assert read('a,b\n1.234,"1,234"\n').matrix(["a", "b"]).tolist() == [[1.234, 1234]]


@pytest.mark.parametrize("bad", ["abc", "inf", "1e999", "1.2.3", "10²"])
@pytest.mark.parametrize("before", [2, 3000])
def test_a_bad_number_is_refused_with_row_column_and_value(read, bad, before):
    table = read("a,b\n" + "1,2.5\n" * before + f"1,{bad}\n")
    assert table.kind("b") == "number"
    with pytest.raises(Invalid, match=f"Column 'b' has '{bad}' in row {before + 1}"):
        table.matrix(["a", "b"])


def test_json_and_csv_give_the_same_bits(read):
    array = np.random.default_rng(0).standard_normal((300, 5)) * 10.0 ** np.arange(-12, 13, 6)
    array[:, 2] += 1_700_000_000
    text = "\n".join(",".join(map(repr, row)) for row in array.tolist())
    for table in (read(array.tolist()), read(text), read(text.replace(",", ";").replace(".", ","))):
        matrix = table.matrix(table.columns)
        assert_array_equal(matrix, array)
        assert matrix.flags.c_contiguous
        assert matrix.flags.writeable
        assert table.numbers("1").flags.writeable


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, 2.5, None], "number"),
        (["1", "NA", 2], "number"),
        ([True, False], "boolean"),
        (["Yes", "no", ""], "boolean"),
        (["01", "1"], "text"),
        (["1", "2", "3", "other"], "text"),
        (["Dream, North", "+"], "text"),
        (["1.2.3", "1.10.4"], "text"),
        (["2024-01-31", "NA"], "time"),
        (["01/02/2024"], "time"),
        ([None, "NA"], "empty"),
        ([None] * 500 + ["1.5"], "number"),
        ([[1, 2.5], None], "vector"),
        (["[1, 2.5]", "[3,4]"], "vector"),
        ([["a"], ["b", "c"]], "text"),
        ([[1], [2, 3]], "text"),
    ],
)
def test_kinds(read, values, kind):
    assert column(read, values).kind("x") == kind


@pytest.mark.parametrize("repeats", [1, 100])
def test_categories_are_the_same_for_few_rows_and_many(read, repeats):
    table = column(read, [" a ", "NA", None, "-", "None", "cafe\u0301", "b\u00a0c", 7, True] * repeats)
    assert table.categories("x").to_list()[:9] == ["a", None, None, "-", "None", "café", "b c", "7", "true"]


@pytest.mark.parametrize("sent", [[True, False], ["01", "1"], [3, 1], [1.5, 2.0], ["b", 2], [1, True]])
def test_labels_come_back_as_sent(read, sent):
    labels, codes = column(read, [*sent, None, sent[0]]).labels("x")
    assert [(label, type(label)) for label in labels] == [(label, type(label)) for label in sent]
    assert codes.tolist() == [0, 1, -1, 0]


def test_labels_of_a_text_file_are_text(read):
    assert read("x,y\n1,01\n2,1\n3,NA\n").labels("y")[0] == ["01", "1"]
    assert read("x,y\n1,2\n2,1.0\n").labels("y")[0] == ["2", "1.0"]


def test_vectors(read):
    assert_array_equal(column(read, [[1, 2.5], None, [3, 4]]).vectors("x"), [[1, 2.5], [NAN, NAN], [3, 4]])
    assert read('id,e\n1,"[1,2.5]"\n').vectors("e").tolist() == [[1, 2.5]]
    with pytest.raises(Invalid, match="row 2, but the first list has 2"):
        column(read, [[1, 2.5], [3]]).vectors("x")
    faulty = column(read, [[1, 2.5], [3, None], "failed"])
    assert faulty.kind("x") == "vector"
    with pytest.raises(Invalid, match="'failed' in row 3"):
        faulty.vectors("x")


MOMENT = datetime(2024, 3, 25, 14, 30, tzinfo=UTC).timestamp()
MIDNIGHT = datetime(2024, 3, 25, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        *[
            (spelling, MOMENT)
            for spelling in [
                "2024-03-25T14:30:00Z",
                "2024-03-25 14:30:00",
                "2024-03-25 14:30",
                "2024-03-25T20:00:00.000+05:30",
                "2024-03-25 09:30:00 -0500",
                "2024-03-25 14:30:00+00",
                "2024-03-25 14:30:00 UTC",
                "2024/3/25 15:30 CET",
                "3/25/2024 2:30 PM",
                "25/03/24 14:30",
                "25.03.2024, 14:30:00",
                "Mon, 25 Mar 2024 14:30:00 GMT",
                "Mon Mar 25 14:30:00 +0000 2024",
                "March 25th, 2024 at 2:30pm",
                int(MOMENT),
                str(int(MOMENT) * 1000),
                int(MOMENT) * 10**9,
                45376 + 14.5 / 24,
                20240325143000,
            ]
        ],
        *[(spelling, MIDNIGHT) for spelling in ["2024-03-25", "25-Mar-24", "2024年3月25日", 45376, "20240325"]],
        ("3/25/2024 12:00 AM", MIDNIGHT),
        (100, 100),
    ],
)
def test_times_as_people_write_them(read, written, expected):
    assert_array_equal(column(read, [written, None]).times("x"), [expected, NAN])


def test_day_or_month_first_needs_evidence_or_the_field(read):
    february, january = (datetime(2024, *day, tzinfo=UTC).timestamp() for day in ((2, 1), (1, 2)))
    with pytest.raises(Invalid, match=r"'01/02/2024' in row 3.*`day_first`"):
        column(read, ["03/03/2024", "03/03/2024", "01/02/2024"]).times("x")
    assert column(read, ["01/02/2024"], day_first=True).times("x")[0] == february
    assert column(read, ["01/02/2024"], day_first=False).times("x")[0] == january
    assert column(read, ["01/02/2024", "13/02/2024"]).times("x")[0] == february
    assert column(read, ["01/02/2024", "02/13/2024"]).times("x")[0] == january


@pytest.mark.parametrize("bad", ["soon", "2024-02-30", "2024-01-31 25:00", "2024-01-31 10:00 IST", "inf"])
def test_a_bad_time_is_refused_by_row(read, bad):
    with pytest.raises(Invalid, match="in row 2, which is not a time"):
        column(read, ["2024-01-31", bad]).times("x")


def test_columns_are_found_by_name_in_any_case_or_spacing(read):
    table = read([{"Sepal Length": 1, "a b": 2, "A_B": 3}])
    assert [table.find(name) for name in ("sepal_length", "a b", "ab", "c")] == ["Sepal Length", "a b", None, None]
    with pytest.raises(Invalid, match=r"target_column: .* no column 'c'.*'Sepal Length'"):
        table.require("c", "target_column")
