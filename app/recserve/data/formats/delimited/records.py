"""Delimited text split record by record. Slower than Polars, but it knows each line and survives stray quotes."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from recserve.data.formats.decoding import line_at, wrong_encoding
from recserve.errors import Invalid

csv.field_size_limit(2**31 - 1)

UNIT_SEPARATOR = "\x1f"
"""Stands in for a delimiter of several bytes, and for that of a file with one column."""
_MOST_REREADS = 4


@dataclass(frozen=True)
class Dialect:
    """How a file separates, quotes and escapes its cells."""

    delimiter: str
    quote: str | None = '"'
    padded: bool = False
    """Whether spaces around cells only line them up."""
    escape: str | None = None


class Record(NamedTuple):
    """One row of the file, which may span several lines."""

    start: int
    """The offset of its first byte."""
    cells: list[str]
    repaired: bool
    """Whether its quotes did not pair up, and so were taken as part of the text."""


def records(data: bytes, dialect: Dialect, start: int = 0) -> Iterator[Record]:
    stream = io.BytesIO(data)
    stream.seek(start)
    reader = csv.reader(
        map(bytes.decode, stream),
        delimiter=dialect.delimiter,
        quotechar=dialect.quote,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape,
        skipinitialspace=dialect.padded,
        strict=True,
    )
    read_again = 0
    while (start := stream.tell()) < len(data):
        try:
            cells, repaired = next(reader), False
        except UnicodeDecodeError:
            raise wrong_encoding(data, stream.tell() - 1, "utf-8") from None
        except csv.Error:
            # Each open quote can run to the end of the file, so without a bound the work would be quadratic.
            read_again += stream.tell() - start
            if read_again > _MOST_REREADS * len(data):
                raise Invalid(f"Line {line_at(data, start)} opens a quote that never closes. Close it.") from None
            stream.seek(start)
            cells, repaired = _split(stream.readline(), dialect), True
        yield Record(start, [cell.strip() for cell in cells] if dialect.padded else cells, repaired)


def _split(line: bytes, dialect: Dialect) -> list[str]:
    cells = line.decode().rstrip("\r\n").split(dialect.delimiter)
    wrapped = [len(cell) > 1 and cell[0] == cell[-1] == dialect.quote for cell in cells]
    # Outer quotes are the writer's if they hold no others, or if it put them around other cells too.
    return [
        cell[1:-1] if is_wrapped and (cell.count(cell[0]) == 2 or sum(wrapped[:9]) > 1) else cell
        for cell, is_wrapped in zip(cells, wrapped, strict=True)
    ]
