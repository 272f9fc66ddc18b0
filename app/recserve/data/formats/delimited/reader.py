"""CSV and its kin.

Polars reads a regular file, parsing columns of plain numbers as it goes; their text is read again only if a caller
wants it. A file that Polars refuses, or whose separators do not add up, is read record by record instead.
"""

import re
import weakref
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import polars as pl

from recserve.data.cells.numerals import Conventions, Notation, evident_mark, marks_that_fit
from recserve.data.cells.values import MISSING
from recserve.data.formats.decoding import line_at
from recserve.data.formats.delimited.body import Body, count_bytes, read_irregular, read_regular
from recserve.data.formats.delimited.dialects import find_dialect, sample
from recserve.data.formats.delimited.records import Dialect, Record, records
from recserve.data.formats.delimited.sequences import are_sequences, read_sequences
from recserve.data.formats.layout import commonest, filled_width, find_layout
from recserve.data.formats.tidying import Tidied, tidy
from recserve.data.limits import check, check_shape
from recserve.data.roles.names import KEY_ROLES, names_a_key
from recserve.data.table.base import FrameTable, Table
from recserve.schemas.base import TableRequest
from recserve.settings import Limits

_PLAIN_NUMBER = re.compile(r"-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?)(?:[eE][-+]?[0-9]+)?").fullmatch
_SMALL_FILE = 1 << 20


class _TableWithNumbers(FrameTable):
    """A table in which some columns are numbers, whose text is still in the file."""

    def __init__(self, tidied: Tidied, notes: list[str], notation: Notation, body: Body) -> None:
        super().__init__(tidied.frame, tidied.named, notes, notation)
        self._tidied = tidied
        self._body = body
        self._text = {name: cells for name, cells in self._series.items() if cells.dtype == pl.String}
        self._rereads = 0

    def assume(self, fitted: Conventions, number_columns: Sequence[str]) -> None:
        super().assume(fitted, number_columns)
        if self._notation.likely_decimal == ",":
            # They were parsed with a decimal point.
            self._series |= {name: self._cells(name) for name in number_columns}
            self._frame = pl.DataFrame(self._series)

    def _parsed(self, column: str) -> pl.Series:
        return self._series[column]

    def _keys(self, column: str) -> pl.Series:
        parsed = self._series[column]
        return parsed if parsed.dtype == pl.Int64 else super()._keys(column)

    def _cells(self, column: str) -> pl.Series:
        if self._series[column].dtype == pl.Int64:
            return self._series[column].cast(pl.String)
        if column not in self._text:
            # One pass for each of many columns would be quadratic, so after a few the next takes all the rest.
            self._rereads += 1
            wanted = [column] if self._rereads <= 3 else [name for name in self.columns if name not in self._text]
            frame = self._body.scan({}).select(self._tidied.sources[name] for name in wanted).collect()
            frame = frame if self._tidied.rows is None else frame.filter(self._tidied.rows)
            self._text.update(zip(wanted, frame.get_columns(), strict=True))
        return self._text[column]


def read_delimited(
    text: bytes, path: Path | None, plain_text: bool, request: TableRequest, limits: Limits, notes: list[str]
) -> Table:
    """The table in UTF-8 `text`. `path` is a file with the very same bytes, if there is one."""
    data, dialect = find_dialect(text, request, plain_text)
    first_records = sample(data, dialect)
    check(limits, "max_columns", max((len(record.cells) for record in first_records), default=0), "columns")
    if dialect.delimiter == " " and are_sequences(first_records):
        return read_sequences(data, request, limits, notes)
    layout = find_layout([record.cells for record in first_records], request, notes, plain_text)
    start = _offset(data, dialect, first_records, layout.start)
    rows = [record.cells for record in first_records[layout.start :] if filled_width(record.cells)]
    header = _fit_header(layout.header, rows, dialect)
    width = len(header) if header else commonest(map(len, rows))
    if dialect.quote and dialect.quote.encode() not in data:
        dialect = replace(dialect, quote=None)
    lines = count_bytes(data, "\n", start) + (not data.endswith(b"\n"))
    # A quoted cell may span lines, so with quotes the count of rows has to wait.
    check_shape(limits, min(lines, limits.max_rows) if dialect.quote else lines, width)

    notation = _notation(rows, dialect, request)
    body = Body(data, dialect, line_at(data, start) - 1, width)
    numeric, integers = _numeric_columns(rows, header, width, request)
    frame = read_regular(data, start, body, numeric if notation.likely_decimal == "." else {}, integers)
    if frame is None:
        frame = read_irregular(data, start, body, limits, notes)
    tidied = tidy(frame, header, request, notes)
    check_shape(limits, *tidied.frame.shape)
    if set(frame.dtypes) == {pl.String}:
        return FrameTable(tidied.frame, tidied.named, notes, notation)
    if path is None or data is not text or len(data) < _SMALL_FILE:
        return _TableWithNumbers(tidied, notes, notation, body)
    # An open file costs no memory, and stays readable if the upload is deleted.
    file = path.open("rb")
    table = _TableWithNumbers(tidied, notes, notation, replace(body, source=file))
    weakref.finalize(table, file.close)
    return table


def _offset(data: bytes, dialect: Dialect, first_records: list[Record], index: int) -> int:
    if index < len(first_records):
        return first_records[index].start
    following = islice(records(data, dialect, first_records[-1].start), 1, 2)
    return next((record.start for record in following), len(data))


def _fit_header(header: list[str] | None, rows: list[list[str]], dialect: Dialect) -> list[str] | None:
    """The header with a name for each cell of a row."""
    if not header or not rows:
        return header
    if dialect.delimiter in " \t" and all(filled_width(row) == len(header) + 1 for row in rows):
        # R leaves out the name above its row names.
        return ["", *header]
    usual = commonest(map(len, rows))
    if usual > len(header) and commonest(map(filled_width, rows)) <= len(header):
        return header + [""] * (usual - len(header))
    return header


def _notation(rows: list[list[str]], dialect: Dialect, request: TableRequest) -> Notation:
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    default = None if dialect.delimiter == ";" else "."
    marked = (cell for row in rows for cell in row if "." in cell or "," in cell)
    cells = list(islice(marked, 500))
    if dialect.delimiter != "," and any("," in cell and marks_that_fit(cell) for cell in cells):
        default = None
    return Notation(request.decimal, request.decimal or evident_mark(cells, default), request.day_first)


def _numeric_columns(
    rows: list[list[str]], header: list[str] | None, width: int, request: TableRequest
) -> tuple[dict[str, str | None], list[str]]:
    """The columns that start with plain numbers: amounts, each with its word for a missing one, and likely ids."""
    names = request.names if request.names and len(request.names) == width else header
    keys = {getattr(request, f"{role}_column") for role in KEY_ROLES}
    numeric: dict[str, str | None] = {}
    integers = []
    for place in range(width):
        cells = {row[place] for row in rows if place < len(row)} - {""}
        numbers, words = cells - MISSING, cells & MISSING
        if names:
            is_key = names[place] in keys or names_a_key(names[place])
        else:
            is_key = place < 2 and width <= 4 and all(map(str.isdigit, numbers))
        if not numbers or not all(map(_PLAIN_NUMBER, numbers)):
            continue
        if is_key and all(map(str.isdigit, cells)):
            integers.append(str(place))
        elif not is_key and len(words) <= 1:
            numeric[str(place)] = words.pop() if words else None
    return numeric, integers
