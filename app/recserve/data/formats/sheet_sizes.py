"""Refusing a workbook that would be too large in memory, before it is loaded.

A sheet is loaded as a full grid, so one cell in a far corner is as large as all the cells before it.
"""

import re
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from typing import IO
from xml.parsers import expat

import psutil

from recserve.data.limits import check_expanded
from recserve.errors import Unreadable
from recserve.settings import Limits

_CELL_BYTES = 32
_BLOCK = 1 << 22
_FILLED_XLSX_CELL = re.compile(rb"""r=["']([A-Z]{1,7})([0-9]{1,10})["'][^/>]{0,100}>""")
_LOAD_XLS = "import sys, fastexcel; fastexcel.read_excel(sys.stdin.buffer.read())"
_INTERPRETER_BYTES = 64 << 20
_SECONDS, _BYTES_A_SECOND = 10, 1 << 20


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
    """Loads all sheets once in a process that can be stopped.

    A few wrong bytes in this format make the library take all memory, loop for ever or end its process.
    """
    with tempfile.TemporaryFile() as file:
        file.write(raw)
        file.seek(0)
        with psutil.Popen([sys.executable, "-P", "-c", _LOAD_XLS], stdin=file, stderr=subprocess.DEVNULL) as child:
            deadline = time.monotonic() + _SECONDS + len(raw) / _BYTES_A_SECOND
            try:
                while child.poll() is None and time.monotonic() < deadline:
                    with suppress(psutil.NoSuchProcess):
                        check_expanded(limits, child.memory_info().rss - _INTERPRETER_BYTES)
                    time.sleep(0.005)
            finally:
                if child.poll() is None:
                    child.kill()
    if child.returncode:
        raise Unreadable("The file is a workbook that is damaged or has a password, or another Office document.")
