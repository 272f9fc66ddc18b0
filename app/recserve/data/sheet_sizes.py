"""Refusing a workbook that would be too large in memory, before it is loaded.

A sheet is loaded as a full grid, so one cell in a far corner is as large as all the cells before it.
"""

import io
import re
import struct
import zipfile
from collections.abc import Iterator
from typing import IO
from xml.parsers import expat

import olefile

from recserve.data.decoding import FORMATS
from recserve.data.limits import check_expanded
from recserve.errors import Unreadable
from recserve.settings import Limits

_CELL_BYTES = 32
_BLOCK = 1 << 22
_FILLED_XLSX_CELL = re.compile(rb"""r=["']([A-Z]{1,7})([0-9]{1,10})["'][^/>]{0,100}>""")
# Record types of [MS-XLS]. A cell's record starts with its row and column.
_END, _SHEET, _DIMENSIONS, _RUN_OF_NUMBERS = 0x0A, 0x85, 0x200, 0xBD
_XLS_CELLS = {0x06, 0xD6, 0x203, 0x204, 0x205, 0x27E, 0xFD, _RUN_OF_NUMBERS}


def check_zipped(archive: zipfile.ZipFile, limits: Limits) -> None:
    """For xlsx and ods."""
    members = archive.infolist()
    check_expanded(limits, sum(member.file_size for member in members))
    for member in members:
        with archive.open(member) as part:
            _check_xlsx_part(part, limits)
        if member.filename == "content.xml":
            with archive.open(member) as part:
                _OdsSize(limits).check(part)


def _check_xlsx_part(part: IO[bytes], limits: Limits) -> None:
    last_row, last_column, tail = 0, 0, b""
    while block := part.read(_BLOCK):
        cells = _FILLED_XLSX_CELL.findall(tail + block)
        columns, rows = zip(*cells, strict=True) if cells else ((), ())
        last_row = max(last_row, 0, *map(int, set(rows)))
        last_column = max(last_column, 0, *map(_column_number, set(columns)))
        check_expanded(limits, last_row * last_column * _CELL_BYTES)
        tail = block[-200:]


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


class _OdsSize:
    """Adds up all sheets of an ods file, in which one attribute can repeat a row, a cell or a space without bound."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._size = self._grid = self._width = self._row = self._column = 0
        self._row_repeats = self._cell_repeats = 1

    def check(self, content: IO[bytes]) -> None:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.CharacterDataHandler = lambda text: self._add_text(len(text))
        try:
            parser.ParseFile(content)
        except (expat.ExpatError, LookupError) as error:
            raise ValueError(error) from None

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "table:table":
            self._size += self._grid
            self._grid = self._width = self._row = 0
        elif tag == "table:table-row":
            self._row_repeats, self._cell_repeats = max(1, int(attributes.get("table:number-rows-repeated", 1))), 1
            self._row, self._column = self._row + self._row_repeats, 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            self._cell_repeats = max(1, int(attributes.get("table:number-columns-repeated", 1)))
            self._column += self._cell_repeats
            if values := [value for name, value in attributes.items() if name.startswith(("office:", "table:formula"))]:
                self._width = max(self._width, self._column)
                self._grid = self._row * self._width * _CELL_BYTES
                self._add_text(sum(map(len, values)))
        elif tag == "text:s":
            self._add_text(max(1, int(attributes.get("text:c", 1))))

    def _add_text(self, length: int) -> None:
        self._size += length * self._row_repeats * self._cell_repeats
        check_expanded(self._limits, self._size + self._grid)


def check_xls(raw: bytes, limits: Limits) -> None:
    """All sheets of an xls file are loaded at once."""
    try:
        with olefile.OleFileIO(io.BytesIO(raw)) as container:
            name = next(filter(container.exists, ("Workbook", "Book")), None)
            if name is None:
                raise Unreadable(f"The file is a workbook with a password, or another Office document. {FORMATS}")
            if container.get_size(name) > len(raw):
                raise ValueError("a stream is longer than its file")
            stream = container.openstream(name).read()
        size = 0
        for kind, body in _records(stream, 0):
            if kind == _SHEET:
                size += _xls_sheet_size(stream, int.from_bytes(body[:4], "little"))
                check_expanded(limits, size)
    except (OSError, ValueError, IndexError, OverflowError, RecursionError, struct.error):
        raise Unreadable("The workbook is damaged or cut short. Save it again.") from None


def _xls_sheet_size(stream: bytes, start: int) -> int:
    rows = columns = records = 0
    for kind, body in _records(stream, start):
        records += 1
        if kind in _XLS_CELLS:
            row, column = struct.unpack_from("<HH", body)
            column += (len(body) - 12) // 6 if kind == _RUN_OF_NUMBERS else 0
            rows, columns = max(rows, row + 1), max(columns, column + 1)
        elif kind == _DIMENSIONS:
            first_row, height, first_column, width = struct.unpack_from("<IIHH" if len(body) == 14 else "<HHHH", body)
            if height and width and (first_row >= height or first_column >= width):
                raise ValueError("the sheet ends before it starts")
            rows, columns = max(rows, height), max(columns, width)
    return (rows * columns + records) * _CELL_BYTES


def _records(stream: bytes, offset: int) -> Iterator[tuple[int, bytes]]:
    """The type and body of each record, up to the end of the sheet or of the workbook's own part."""
    while offset + 4 <= len(stream):
        kind, length = struct.unpack_from("<HH", stream, offset)
        if kind == _END:
            return
        yield kind, stream[offset + 4 : offset + 4 + length]
        offset += 4 + length
