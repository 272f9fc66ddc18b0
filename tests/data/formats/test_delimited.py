import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recserve.errors import Invalid, RecserveError, Unreadable

HEADER = "user,item,rating\n"
BODY = "ann,tea,4.5\nbob,café,3\nann,007,1\n"
ROWS = [["ann", "tea", "4.5"], ["bob", "café", "3"], ["ann", "007", "1"]]
CLEAN = HEADER + BODY

SAVED = {
    "clean": (CLEAN, None),
    "tabs": (CLEAN.replace(",", "\t"), None),
    "pipes": (CLEAN.replace(",", "|"), None),
    "double colons": (CLEAN.replace(",", "::"), None),
    "aligned": ("  user  item   rating\n  ann   tea    4.5\n  bob   café     3 \n  ann   007      1\n", None),
    "spaces after commas": (CLEAN.replace(",", ", "), None),
    "spaces before quotes": ('user, item, rating\nann, "tea", 4.5\nbob, "café", 3\nann, "007", 1\n', None),
    "single quotes": ("'user','item','rating'\n'ann','tea',4.5\n'bob','café',3\n'ann','007',1\n", None),
    "crlf": (CLEAN.replace("\n", "\r\n"), None),
    "crlf twice": (CLEAN.replace("\n", "\r\r\n"), None),
    "cr": (CLEAN.replace("\n", "\r"), None),
    "no last line end": (CLEAN.rstrip(), None),
    "bom": (CLEAN.encode("utf-8-sig"), None),
    "gzip": (gzip.compress(CLEAN.encode()), None),
    "sep line": ("sep=;\n" + CLEAN.replace(",", ";"), None),
    "code fence": (f"```csv\n{CLEAN}```\n", None),
    "commented header": ("# " + CLEAN, None),
    "many comments": ("# a remark, on a line\n" * 300 + CLEAN, "300 title rows"),
    "comments and spaces": ("# by a script\n# " + CLEAN.replace(",", " "), "1 title row"),
    "markdown": (
        "".join(f"| {row.replace(',', ' | ')} |\n" for row in [HEADER[:-1], "--,--,--", *BODY.split()]),
        "ruled",
    ),
    "utf-16": (CLEAN.encode("utf-16"), "utf-16"),
    "windows-1252": (CLEAN.encode("cp1252"), "cp1252"),
    "titles": ("Ratings, all shops\nExported:,2024-01-31\n\n" + CLEAN, "2 title rows"),
    "padded title": ("Ratings,,\n,,\n" + CLEAN, "1 title row"),
    "blank rows": (HEADER + "\n" + BODY.replace("3\n", "3\n,,\n  \n") + "\n", "4 blank rows"),
    "trailing separator": (CLEAN.replace("\n", ",\n"), "1 empty column"),
    "trailing separator below the header": (HEADER + BODY.replace("\n", ",\n"), "1 empty column"),
    "units": (HEADER + ",,(stars)\n" + BODY, "row of units"),
    "total": (CLEAN + "Total,,8.5\n", "'Total 8.5'"),
    "footer": (CLEAN + "\nConfidential\nAcme shop\n", "2 rows of totals or remarks"),
    "psql": (" user | item | rating\n------+------+---\n" + BODY.replace(",", " | ") + "(3 rows)\n", "ruled line"),
    "joined files": (CLEAN.replace("bob", HEADER + "bob"), "1 repeated header"),
    "comment": (CLEAN.replace("bob", "# checked\nbob"), "1 comment"),
    "pandas index": ("," + HEADER + "0,ann,tea,4.5\n1,bob,café,3\n2,ann,007,1\n", "row numbers"),
    "R row names": (
        '"user" "item" "rating"\n"1" "ann" "tea" 4.5\n"2" "bob" "café" 3\n"3" "ann" "007" 1\n',
        "row numbers",
    ),
}


@pytest.mark.parametrize(("content", "note"), SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("filename", ["data.csv", "data.txt", ""])
def test_a_file_as_people_save_it_gives_the_clean_table(read, cells, content, note, filename):
    table = read(content, filename)
    assert table.columns == ("user", "item", "rating")
    assert cells(table) == ROWS
    assert table.numbers("rating").tolist() == [4.5, 3, 1]
    assert note in " ".join(table.notes) if note else table.notes == []


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Müller,crème brûlée €,3\n", "cp1252"),
        ("it’s,£5,3\n", "cp1252"),
        ("溜仓加币溜仓加币溜仓加币,👩\u200d🔬 ✅,1\n", "utf-8"),
    ],
)
def test_the_encoding_is_found_from_a_few_letters_far_down(read, cells, text, encoding):
    table = read((HEADER + "ann,tea,1\n" * 30_000 + text).encode(encoding))
    assert table.values("item")[-1] == text.splitlines()[-1].split(",")[1]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("张三,绿茶,5\n李四,咖啡,4\n", "gbk"), ("Иван,зелёный чай,5\n", "cp1251"), ("田中,コーヒー,5\n", "cp932")],
)
def test_other_alphabets_are_found_in_a_short_file(read, text, encoding):
    assert read((HEADER + text).encode(encoding)).values("item")[-1] == text.split(",")[-2]


def test_a_given_encoding_is_obeyed_or_refused(read):
    assert read("user,item\nИван,чай\n".encode("cp1251"), encoding="cp1251").values("item") == ["чай"]
    with pytest.raises(Invalid, match="Line 3 is not 'utf-8'"):
        read(CLEAN.encode("cp1252"), encoding="utf-8")
    with pytest.raises(Invalid, match="not known"):
        read(CLEAN, encoding="rot13")


def test_a_byte_that_is_not_in_the_given_encoding_is_refused_by_line(read):
    with pytest.raises(Invalid, match="Line 40002 "):
        read((HEADER + "ann,café,1\n" * 40_000).encode() + b"bob,caf\xe9,1\n", encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "columns", "rows"),
    [
        ("1,2,3\n4,5,6\n", None, 2),
        ("0,1,2\n1,2,3\n1,3,4\n2,1,5\n", None, 4),
        ("T,2,8\nI,5,12\n", None, 2),
        ("u1,i1\nu2,i2\n", None, 2),
        ("ann,tea\nbob,tea\n", None, 2),
        ("17,85123A,6\n17,71053,6\n18,22752,2\n", None, 3),
        ("5.1,NA,a\n4.9,3.0,b\n", None, 2),
        ("1,5;2,5\n3,5;4,5\n", None, 2),
        ("0,1\n0.5,1.5\n2.5,3.5\n4.5,5.5\n", None, 3),
        ("x,y\n1,2\n", ("x", "y"), 1),
        ("x y\n1 2\n3 4\n", ("x", "y"), 2),
        ("User ID,Item\nann,tea\n", ("User ID", "Item"), 1),
        ("colour,shape\nred,round\nblue,flat\n", ("colour", "shape"), 2),
        ("country,2019,2020\nFrance,1,2\nSpain,3,4\n", ("country", "2019", "2020"), 2),
        ("a,a,,a\n1,2,3,4\n", ("a", "a (2)", "column 3", "a (3)"), 1),
        ("height\n1,5\n2,25\n", ("height",), 2),
        ("name\niPhone 12\nPixel 7\n", ("name",), 2),
    ],
)
def test_the_header_is_told_from_data(read, content, columns, rows):
    table = read(content)
    assert (table.columns if table.named else None, table.rows) == (columns, rows)


def test_header_and_names_are_obeyed(read, cells):
    assert cells(read("a,b\n1,2\n", header=False)) == [["a", "b"], ["1", "2"]]
    assert read("1,2\n3,4\n", header=True).columns == ("1", "2")
    assert cells(read("a,b\n1,2\n", names=["x", "y"])) == [["1", "2"]]
    assert read("ann tea\nbob milk\n", names=["user", "item"]).values("item") == ["tea", "milk"]
    assert read("a~~b\n1~~2\n", delimiter="~~").columns == ("a", "b")
    with pytest.raises(Invalid, match="3 names for 2 columns"):
        read("1,2\n3,4\n", names=["x", "y", "z"])


@pytest.mark.parametrize(
    "lines",
    [
        ["The cat sat on my bed", "The girl tune on my brain"],
        ["Well, that was quick.", "Tea, I think, is better than coffee", "No comma here"],
        ["First of all, it works well", "On the other hand, it is slow"],
        ['"Hello," she said', 'A 5" disk; and more', "[1] A reference"],
        ["我爱猫,也爱狗", "今天天气很好", "茶,咖啡,牛奶"],
        ["Only one line, with a comma in it"],
    ],
)
def test_each_line_of_prose_is_one_text(read, lines):
    table = read("\n".join(lines) + "\n", "docs.txt")
    assert table.columns == ("0",)
    assert table.texts("0").to_list() == lines


def test_one_column_of_quoted_texts(read):
    assert read('text\n"One, two"\n"Three\nfour"\nFive\n').values("text") == ["One, two", "Three\nfour", "Five"]


def test_quotes_that_do_not_pair_are_text(read):
    names = ['"Weird" Name', "Someone 5'9\"", "Plain", 'The "K"', '"Open']
    table = read("id\tname\n" + "".join(f"{id}\t{name}\n" for id, name in enumerate(names)))
    assert table.values("name") == names
    assert "unpaired quotes as text in 2 rows, the first on line 2" in table.notes[0]


def test_quotes_inside_a_cell_are_not_lost(read):
    assert read('id,name\n1,"Rock" and "Roll"\n').values("name") == ['"Rock" and "Roll"']


def test_quotes_escaped_by_a_backslash(read):
    assert read('id,text\n1,"a \\"b\\", c"\n').values("text") == ['a "b", c']


@pytest.mark.parametrize("before", [1, 5000])
def test_a_ragged_row_is_noted_or_refused_by_line(read, before):
    start = HEADER + "ann,tea,1\n" * before
    table = read(start + "bob,tea\nann,milk,2\n")
    assert table.rows == before + 2
    assert table.notes == [f"took the last cells as empty in 1 row, the first on line {before + 2}"]
    with pytest.raises(Invalid, match=f"Line {before + 2} has 4 cells"):
        read(start + "bob,tea,green,2\nann,milk,2\n")


def test_data_that_resembles_a_footer_stays(read):
    assert read(CLEAN + "carl,,\n").rows == 4
    assert read("id,text\n1,a b\n2,Total recall\n").rows == 2
    assert read("id,text\n1,a b\n2,total\n").rows == 2
    assert read("text,label\nFine,1\nCreated by a genius,1\n").rows == 2
    assert read("x,y\n1,2\nNA,NA\n3,4\n").rows == 3


def test_lists_of_many_lengths_need_names(read, cells):
    content = "1 7 8 9\n2 7\n3 8 9\n"
    with pytest.raises(Invalid, match="set `names`"):
        read(content, "sequences.txt")
    pairs = [["1", "7"], ["1", "8"], ["1", "9"], ["2", "7"], ["3", "8"], ["3", "9"]]
    assert cells(read(content, names=["user", "item"])) == pairs


@pytest.mark.parametrize("late", ["7", "007", "+7", "-7", "7.0", "1e3", "NA", "7 ", "9" * 25])
def test_ids_far_below_plain_numbers_stay_as_written(read, late):
    table = read("user,item\n" + "7,0\n" * 20_000 + f"{late},1\n\n")
    assert list(table.encode("user")[0]) == list(dict.fromkeys(["7", late]))
    assert table.labels("item")[0] == ["0", "1"]


def test_a_large_file_keeps_the_text_of_its_numbers_after_it_is_deleted(read):
    table = read("a,b,c,d,e\n" + "1.50,2,3,4,5\n" * 100_000 + "\n007,2,3,4,5.0\n")
    assert table.matrix(table.columns)[-1].tolist() == [7, 2, 3, 4, 5]
    assert [table.ids(name)[-1] for name in table.columns] == ["007", "2", "3", "4", "5.0"]
    assert table.ids("a")[0] == "1.50"


@pytest.mark.parametrize(
    "content", [b"%PDF-1.7\n", b"\x89PNG\r\n", b"\x80\x04\x95", b"<html>\n<p>", bytes(64), b"\x1f\x8b\x08"]
)
def test_other_formats_are_unreadable(read, content):
    with pytest.raises(Unreadable):
        read(content)


@pytest.mark.parametrize("content", ["", "\n\n", HEADER, HEADER + ",,\n", "[]"])
def test_a_table_needs_rows(read, content):
    with pytest.raises(Invalid, match="no rows"):
        read(content)


words = st.text("abcé猫 ,;|\t\"\n'07", max_size=8).map(lambda text: f"w{text}w")
numbers = st.floats(-1e9, 1e9, allow_nan=False) | st.integers(-(10**6), 10**6)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    rows=st.lists(st.tuples(words, numbers, words, st.none() | numbers), min_size=1, max_size=12),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title=st.sampled_from(["", "Monthly report\n\n"]),
    mark=st.sampled_from(".,"),
    packed=st.booleans(),
)
def test_any_table_in_any_dialect_reads_back(read, rows, delimiter, quoting, line_end, encoding, title, mark, packed):
    def written(number):
        return "" if number is None else repr(number).replace(".", mark)

    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=line_end)
    writer.writerow(["name", "x", "remark", "y"])
    writer.writerows((name, written(x), remark, written(y)) for name, x, remark, y in rows)
    content = (title + text.getvalue()).encode(encoding)
    table = read(gzip.compress(content) if packed else content, decimal=mark)
    names, xs, remarks, ys = zip(*rows, strict=True)
    assert table.columns == ("name", "x", "remark", "y")
    assert (table.values("name"), table.values("remark")) == (list(names), list(remarks))
    np.testing.assert_array_equal(table.matrix(["x", "y"]), np.array([xs, ys], float).T)


PIECES = [*",,,;\t|  \n\n\n\"'\r\\#[]{}:.-", "::", "1", "2.5", "ann", "user", "NA", "Total", "é", "\0", "01/02/2024"]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30), st.sampled_from(["a.csv", "a.txt", "a.json"]))
def test_any_text_is_a_whole_table_or_a_refusal(read, pieces, filename):
    try:
        table = read("".join(pieces), filename)
    except RecserveError:
        return
    assert table.rows > 0
    assert {len(table.texts(column)) for column in table.columns} == {table.rows}
    assert all(table.kind(column) for column in table.columns)


@pytest.mark.parametrize(("last", "rows"), [(" ", 3), ("\u00a0", 4)])
def test_a_last_row_of_spaces_is_read(read, last, rows):
    assert read(f"user,item\nann,tea\nbo,jam\ncy,rye\n,{last}\n").rows == rows


def test_dashes_under_the_header_are_units_only_above_numbers(read):
    table = read("user,item,rating\n,,-\nann,tea,1\nbo,jam,2\ncy,rye,3\n")
    assert (table.rows, table.notes) == (3, ["left out a row of units below the header: '-'"])
    assert read("size,label\n,-\n1,+\n2,-\n3,+\n").rows == 4
