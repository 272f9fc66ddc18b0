"""Uploads in xlsx, xls and ods."""

import zipfile

import fastexcel
import polars as pl

from recserve.data.cells.numerals import Notation, evident_mark
from recserve.data.cells.values import as_text
from recserve.data.formats.layout import find_layout
from recserve.data.formats.tidying import tidy
from recserve.data.limits import check_shape, no_rows
from recserve.data.messages import listed, quoted
from recserve.data.table import headers
from recserve.data.table.base import FrameTable, Table
from recserve.errors import Invalid, Unreadable
from recserve.schemas.base import TableRequest
from recserve.settings import Limits

_SAMPLE_ROWS = 100


def is_workbook(archive: zipfile.ZipFile) -> bool:
    names = archive.namelist()
    if "xl/workbook.bin" in names:
        raise Unreadable("The file is a binary workbook (xlsb). Save it as xlsx.")
    return {"mimetype", "content.xml"} <= set(names) or any(name.endswith("workbook.xml") for name in names)


def read_workbook(raw: bytes, request: TableRequest, limits: Limits) -> Table:
    """`raw` must have passed its check in `sheet_sizes`."""
    notes: list[str] = []
    try:
        frame = _read_sheet(fastexcel.read_excel(raw), request, notes)
    except (RuntimeError, ValueError, OSError, fastexcel.FastExcelError):
        raise Unreadable("The workbook is damaged, cut short or has a password. Save it again.") from None
    check_shape(limits, 0, frame.width)
    layout = find_layout([list(row) for row in frame.head(_SAMPLE_ROWS).fill_null("").rows()], request, notes)
    tidied = tidy(frame.slice(layout.start), layout.header, request, notes)
    check_shape(limits, *tidied.frame.shape)
    frame = pl.DataFrame([_as_numbers_if_stored_so(column) for column in tidied.frame.iter_columns()])
    typed_in = (cell for row in frame.select(pl.col(pl.String)).head(_SAMPLE_ROWS).rows() for cell in row if cell)
    notation = Notation(request.decimal, request.decimal or evident_mark(typed_in, None), request.day_first)
    return FrameTable(frame, tidied.named, notes, notation)


def _as_numbers_if_stored_so(text: pl.Series) -> pl.Series:
    """A number cell is spelled in the shortest way, so "007", "7.0" or "3.750" was typed in as text."""
    for dtype in (pl.Int64, pl.Float64):
        numbers = text.cast(dtype, strict=False)
        if as_text(numbers).eq_missing(text).all():
            return numbers
    return text


def _read_sheet(book: fastexcel.ExcelReader, request: TableRequest, notes: list[str]) -> pl.DataFrame:
    """The cells, as text, of the sheet that the request names, or else of the first that holds a table."""
    names = book.sheet_names
    if request.sheet is not None and request.sheet not in names:
        raise Invalid(f"sheet: the workbook has no sheet {quoted(request.sheet)}. Its sheets are {listed(names)}.")
    best = None
    for name in names if request.sheet is None else [request.sheet]:
        sheet = book.load_sheet(name, header_row=None, dtypes="string")
        # A cover sheet is hidden, or a few lines in one column.
        rank = (
            sheet.height > 0,
            sheet.visible == "visible",
            sheet.height > 1 and (sheet.width > 1 or sheet.height > 10),
        )
        if best is None or rank > best[0]:
            best = rank, sheet
        if all(rank):
            break
    if best is None or not best[1].height:
        raise no_rows()
    sheet = best[1]
    if len(names) > 1 and request.sheet is None:
        notes.append(f"read the sheet {quoted(sheet.name)} of {listed(names, 5)}; set `sheet` for another")
    numbers = book.load_sheet(sheet.name, header_row=None, dtypes="float").to_polars()
    columns = map(_with_all_digits, sheet.to_polars().get_columns(), numbers.get_columns())
    return pl.DataFrame(dict(zip(headers.numbered(sheet.width), columns, strict=True)))


def _with_all_digits(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """The library's text of a number stops at nine decimals."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return as_text(numbers).zip_with(rounded, text)
