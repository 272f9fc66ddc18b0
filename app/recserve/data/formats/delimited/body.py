"""Reading the rows of a delimited file: by Polars if it is regular, and otherwise record by record."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import BinaryIO

import numpy as np
import polars as pl

from recserve.data.formats.decoding import line_at
from recserve.data.formats.delimited.records import Dialect, records
from recserve.data.formats.layout import filled_width
from recserve.data.limits import check
from recserve.data.messages import counted, quoted
from recserve.data.table import headers
from recserve.errors import Invalid
from recserve.settings import Limits

_BATCH_CELLS = 1 << 15
_BLOCK = 1 << 20


@dataclass(frozen=True)
class Body:
    """The rows of a file, below any header."""

    source: bytes | BinaryIO
    dialect: Dialect
    skipped_lines: int
    width: int

    def scan(self, numeric: dict[str, str | None]) -> pl.LazyFrame:
        """Columns "0", "1", ... as text, but those in `numeric` as numbers, each with its word for a missing one."""
        if not isinstance(self.source, bytes):
            self.source.seek(0)
        return pl.scan_csv(
            self.source,
            has_header=False,
            separator=self.dialect.delimiter,
            quote_char=self.dialect.quote,
            skip_lines=self.skipped_lines,
            schema={name: pl.Float64 if name in numeric else pl.String for name in headers.numbered(self.width)},
            null_values={name: word for name, word in numeric.items() if word} or None,
            truncate_ragged_lines=False,
        )

    def read(self, numeric: dict[str, str | None], integers: list[str]) -> pl.DataFrame:
        """Like `scan`. The ids in `integers` become Int64, in half the memory of text, if that loses nothing."""
        frame = (
            self.scan(numeric).with_columns(_plain_integers(pl.col(name)).alias(name) for name in integers).collect()
        )
        if mixed := [name for name in integers if (frame[name] < 0).any()]:
            frame = frame.with_columns(self.scan({}).select(mixed).collect())
        return frame


def _plain_integers(text: pl.Expr) -> pl.Expr:
    """Int64 where the text is the one way to write a count, unlike "007" or "+7"; -1 for any other text."""
    # Signs, spaces and zeros all sort before "1".
    is_plain = (text >= "1") | (text == "0")
    return pl.when(is_plain).then(text.cast(pl.Int64, strict=False).fill_null(-1)).when(text.is_not_null()).then(-1)


def read_regular(
    data: bytes, start: int, body: Body, numeric: dict[str, str | None], integers: list[str]
) -> pl.DataFrame | None:
    """The rows as Polars reads them, or None unless each has all its cells."""
    dialect = body.dialect
    if start == len(data) or (
        dialect.quote and (dialect.escape or dialect.padded or _has_stray_quote(data, start, dialect))
    ):
        return None
    for typed in [numeric, {}] if numeric and not body.dialect.padded else [{}]:
        with suppress(pl.exceptions.PolarsError):
            frame = body.read(typed, [] if dialect.padded else integers)
            if not frame.to_series(-1).has_nulls():
                break
            blank = frame.select(pl.all_horizontal(pl.all().is_null()).sum()).item()
            if blank and any(typed.values()):
                # A row of nothing but NA is data, and a blank row is not; only the text tells them apart.
                continue
            if _separators_add_up(data, start, body, frame, blank):
                break
            return None
    else:
        return None
    return frame.select(pl.all().str.strip_chars().replace("", None)) if body.dialect.padded else frame


def _separators_add_up(data: bytes, start: int, body: Body, frame: pl.DataFrame, blank: int) -> bool:
    """Polars fills a short row in silence. A blank row has either no separators or all of them."""
    separators = count_bytes(data, body.dialect.delimiter, start)
    if body.dialect.quote:
        inside = pl.col(pl.String).str.count_matches(body.dialect.delimiter, literal=True).cast(pl.Int64).sum()
        separators -= sum(column.item() for column in frame.select(inside))
    return separators in (frame.height * (body.width - 1), (frame.height - blank) * (body.width - 1))


def count_bytes(data: bytes, character: str, start: int) -> int:
    codes = np.frombuffer(data, np.uint8)
    blocks = (codes[at : at + _BLOCK] for at in range(start, len(data), _BLOCK))
    return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)


def _has_stray_quote(data: bytes, start: int, dialect: Dialect) -> bool:
    """Whether a quote has plain text on both sides. Polars would drop those of "a" or "b" in silence."""
    codes = np.frombuffer(data, np.uint8)
    is_plain = np.ones(256, bool)
    is_plain[list(f"{dialect.delimiter}{dialect.quote}\r\n".encode())] = False
    for at in range(start, len(data), _BLOCK):
        block = codes[at : at + _BLOCK + 2]
        before = np.flatnonzero(block[1:-1] == ord(dialect.quote or "\0"))
        if (is_plain[block[before]] & is_plain[block[before + 2]]).any():
            return True
    return False


def read_irregular(data: bytes, start: int, body: Body, limits: Limits, notes: list[str]) -> pl.DataFrame:
    """The rows as text, with short ones padded and unpaired quotes repaired. Each repair gets a note."""
    schema = dict.fromkeys(headers.numbered(body.width), pl.String)
    rows = _whole_rows(data, start, body, limits, notes)
    frames = [pl.DataFrame(schema=schema)]
    while batch := list(islice(rows, max(256, _BATCH_CELLS // body.width))):
        cells = pl.Series(list(chain.from_iterable(batch)), dtype=pl.String).replace("", None)
        frames.append(pl.DataFrame({name: cells.gather_every(body.width, int(name)) for name in schema}))
    return pl.concat(frames)


def _whole_rows(data: bytes, start: int, body: Body, limits: Limits, notes: list[str]) -> Iterator[list[str]]:
    """Each record, with as many cells as the table has columns."""
    width = body.width
    short: list[int] = []
    repaired: list[int] = []
    for offset, cells, was_repaired in records(data, body.dialect, start):
        if was_repaired:
            repaired.append(offset)
        if len(cells) > width:
            check(limits, "max_columns", len(cells), "columns")
            cells = _cut(cells, width, data, offset)
        elif len(cells) < width and filled_width(cells) > 1:
            short.append(offset)
        yield cells if len(cells) == width else cells + [""] * (width - len(cells))
    for offsets, what in ((short, "took the last cells as empty in"), (repaired, "kept unpaired quotes as text in")):
        if offsets:
            notes.append(f"{what} {counted(len(offsets), 'row')}, the first on line {line_at(data, offsets[0])}")


def _cut(cells: list[str], width: int, data: bytes, offset: int) -> list[str]:
    """A row without its surplus cells, which must be empty or part of a comment."""
    if cells[0].startswith("# "):
        return [" ".join(cells)]
    if filled_width(cells) > width:
        raise Invalid(
            f"Line {line_at(data, offset)} has {len(cells):,} cells, but the table has {counted(width, 'column')}; "
            f"the first extra is {quoted(next(cell for cell in cells[width:] if cell.strip()))}. Put quotes around a "
            "cell that holds the separator, or set `delimiter` (to \\n for one text on each line)."
        )
    return cells[:width]
