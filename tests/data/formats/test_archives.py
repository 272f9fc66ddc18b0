"""Zip archives, and the workbook formats besides xlsx."""

import gzip
import io
import zipfile
from datetime import UTC, datetime

import pytest
import xlwt

from recserve.errors import TooLarge, Unreadable

CSV = "user,item,rating,date\n7,007,0.1234567890123,2026-03-02 10:00:00\n"
NAMES = ["user", "item", "rating", "date"]


def zipped(members, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def xls(corner=None):
    book, file = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("data")
    for place, (name, value) in enumerate(
        zip(NAMES, [7, "007", 0.1234567890123, datetime(2026, 3, 2, 10)], strict=True)
    ):
        sheet.write(0, place, name)
        sheet.write(1, place, value, xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm" if name == "date" else "General"))
    if corner:
        sheet.write(*corner, 1)
    book.save(file)
    return file.getvalue()


def text_cell(text):
    return f'<table:table-cell office:value-type="string"><text:p>{text}</text:p></table:table-cell>'


def ods_row(cells, repeats=1):
    # LibreOffice pads each row, and each sheet, to its full size.
    padding = '<table:table-cell table:number-columns-repeated="1020"/>'
    return f'<table:table-row table:number-rows-repeated="{repeats}">{cells}{padding}</table:table-row>'


def ods(more=""):
    values = (
        f'<table:table-cell office:value-type="float" office:value="7"/>{text_cell("007")}'
        '<table:table-cell office:value-type="float" office:value="0.1234567890123"/>'
        '<table:table-cell office:value-type="date" office:date-value="2026-03-02T10:00:00"/>'
    )
    rows = ods_row("".join(map(text_cell, NAMES))) + ods_row(values) + more + ods_row("", 1_000_000)
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    content = (
        f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="data">{rows}'
        "</table:table></office:spreadsheet></office:body></office:document-content>"
    )
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "content.xml": content, "META-INF/manifest.xml": "<manifest/>"})


FILES = {
    "zip": zipped({"ratings.csv": CSV}),
    "zip from macOS": zipped({"a/": "", "a/r.csv": CSV, "a/.DS_Store": "x", "__MACOSX/a/._r.csv": "x"}),
    "zip with a readme": zipped({"README.txt": "Ratings", "r.csv.gz": gzip.compress(CSV.encode())}),
    "xls": xls(),
    "ods": ods(),
    "ods in a zip": zipped({"r.ods": ods()}),
}


@pytest.mark.parametrize("name", FILES)
def test_the_table_is_read(read, name):
    table = read(FILES[name], "", limits={"max_expanded_bytes": 1_000_000})
    assert list(table.columns) == NAMES
    assert (table.id_list("user"), table.id_list("item")) == (["7"], ["007"])
    assert table.numbers("rating").tolist() == [0.1234567890123]
    assert table.times("date").tolist() == [datetime(2026, 3, 2, 10, tzinfo=UTC).timestamp()]


@pytest.mark.parametrize("name", FILES)
def test_a_file_cut_short_is_unreadable(read, name):
    with pytest.raises(Unreadable):
        read(FILES[name][: len(FILES[name]) // 2])


def test_an_xls_file_whose_sectors_form_a_loop_is_refused(read):
    content = bytearray(FILES["xls"])
    table, directory = (int.from_bytes(content[at : at + 4], "little") for at in (76, 48))
    entry = 512 * (table + 1) + 4 * directory
    content[entry : entry + 4] = directory.to_bytes(4, "little")
    with pytest.raises((TooLarge, Unreadable)):
        read(bytes(content), limits={"max_expanded_bytes": 1_000_000})


REFUSED = {
    "several files: 'a.csv', 'b.csv'": zipped({"a.csv": CSV, "b.csv": CSV}),
    "no file": zipped({}),
    "inside an archive": zipped({"a.zip": FILES["zip"]}),
    "Deflate": zipped({"a.csv": CSV}, zipfile.ZIP_BZIP2),
    "xlsb": zipped({"xl/workbook.bin": ""}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_another_archive_is_refused_with_the_cause(read, cause):
    with pytest.raises(Unreadable, match=cause):
        read(REFUSED[cause])


LARGE = {
    "zip": zipped({"a.csv": "x" * 2_000_000}),
    "xls corner": xls((60_000, 200)),
    "ods rows": ods(ods_row(text_cell("x"), 100_000)),
    "ods corner": ods(ods_row("", 100_000) + ods_row(text_cell("x"))),
    "ods text": ods(ods_row(text_cell("x" * 10_000), 200)),
    "ods spaces": ods(ods_row(text_cell('<text:s text:c="2000000"/>'))),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_small_file_that_expands_past_the_limit_is_refused(read, name):
    with pytest.raises(TooLarge, match="RECSERVE_MAX_EXPANDED_BYTES"):
        read(LARGE[name], limits={"max_expanded_bytes": 1_000_000})
