"""Uploads that carry their own types: Parquet, Arrow IPC and NumPy's .npy."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tokenize import TokenError

import numpy as np
import polars as pl

from recserve.data.cells.numerals import Notation
from recserve.data.formats.decoding import opened
from recserve.data.formats.tidying import drop_row_numbers
from recserve.data.limits import check_expanded, check_shape, no_rows
from recserve.data.messages import listed
from recserve.data.table import headers
from recserve.data.table.base import WIDEN_EXACTLY, ArrayTable, FrameTable, Table
from recserve.data.table.lazy import HEAD_ROWS, LazyTable
from recserve.errors import Invalid, Unreadable
from recserve.schemas.base import TableRequest
from recserve.settings import Limits

_BATCH_CELLS = 1 << 21
# In a shorter file, reading the first rows twice would cost too much of the time.
_FEWEST_LAZY_ROWS = 500_000
_TEXT = pl.selectors.string(include_categorical=True)
_MOST_DECIMAL_DIGITS = 38

# Otherwise Polars refuses a whole file for a zone that has no name, such as +05:30. `simplify` makes those UTC.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def read_columnar(source: Path | bytes, is_parquet: bool, request: TableRequest, limits: Limits, lazy: bool) -> Table:
    """With `lazy`, the cells of a long file of numbers stay in it, so it must outlast the table."""
    name = "Parquet" if is_parquet else "Arrow"
    with _decoding(name):
        scan = pl.scan_parquet(source, glob=False) if is_parquet else pl.scan_ipc(source, glob=False)
        too_wide = [column for column, dtype in scan.collect_schema().items() if _is_too_wide(dtype)]
        scan = scan.drop(pl.selectors.by_name(too_wide)) if too_wide else scan
        schema, rows = scan.collect_schema(), scan.select(pl.len()).collect().item()
        if not rows or not schema:
            raise no_rows()
        check_shape(limits, rows, len(schema))
        if lazy and not too_wide and rows >= _FEWEST_LAZY_ROWS and all(dtype.is_numeric() for dtype in schema.dtypes()):
            head = _table(scan.head(HEAD_ROWS).collect(), request)
            # It takes all rows to be sure that a column holds only their numbers.
            if len(head.columns) == len(schema):
                return _LazyNumericFile(scan, rows, head, name)
        frame = _collect(scan, rows, limits)
        table = _table(frame, request)
    if too_wide:
        table.note(
            f"left out {listed(too_wide)}: export decimals of over {_MOST_DECIMAL_DIGITS} digits as floats or text"
        )
    return table


def _is_too_wide(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Decimal) and (dtype.precision or 0) > _MOST_DECIMAL_DIGITS


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        # The library's message would name the server's own path.
        raise Unreadable(f"The {name} file is damaged or cut short, or has types that cannot be read.") from None


def _table(frame: pl.DataFrame, request: TableRequest) -> Table:
    stored, named, notes = name_columns(frame, request)
    frame = frame[list(stored.values())]
    frame.columns = list(stored)
    for place, dtype in enumerate(frame.dtypes):
        if not dtype.is_numeric():
            frame.replace_column(place, simplify(frame.to_series(place)))
    return FrameTable(frame, named, notes, Notation(request.decimal, ".", request.day_first), typed=True)


class _LazyNumericFile(LazyTable):
    """Decodes what is asked for and keeps none of it, so a fit never holds the file beside its own arrays."""

    def __init__(self, scan: pl.LazyFrame, rows: int, head: Table, name: str) -> None:
        super().__init__(head.columns, rows, head.named, head.notes, head._notation)
        self._scan, self._first_rows, self._name = scan, head, name

    @property
    def _head(self) -> Table:
        return self._first_rows

    def numbers(self, column: str) -> np.ndarray:
        return self.matrix([column]).ravel()

    def _cells(self, column: str) -> pl.Series:
        with _decoding(self._name):
            cells = self._scan.select(pl.nth(self._positions[column])).collect(engine="in-memory").to_series()
            _check_rows(len(cells), self.rows)
        return cells

    def _keys(self, column: str) -> pl.Series:
        """Integers are gathered outside Polars, whose allocator would keep the column's memory for a second or two."""
        if self._head._cells(column).dtype != pl.Int64:
            return super()._keys(column)
        keys, first = np.empty(self.rows, np.int64), 0
        for (cells,) in map(pl.DataFrame.get_columns, self._numeric_frames([column])):
            if cells.has_nulls():
                return super()._keys(column)
            keys[first : first + len(cells)] = cells.to_numpy()
            first += len(cells)
        return pl.Series(keys)

    def _numeric_frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        scan = self._scan.select(pl.nth(self._positions[name]).alias(str(at)) for at, name in enumerate(columns))
        scan, rows = scan.with_columns(pl.exclude(WIDEN_EXACTLY).cast(pl.Float64)), 0
        with _decoding(self._name):
            for batch in scan.collect_batches(chunk_size=_batch_rows(len(columns))):
                if (rows := rows + batch.height) > self.rows:
                    break
                yield batch
            _check_rows(rows, self.rows)


def name_columns(frame: pl.DataFrame, request: TableRequest) -> tuple[dict[str, str], bool, list[str]]:
    """The frame's name for each column of its table, whether the table has real names, and notes."""
    notes: list[str] = []
    kept = {name: name for name in frame.columns}
    if request.names is None or len(request.names) != frame.width:
        drop_row_numbers(frame, kept, notes)
    names = tuple(kept) if request.names is None else headers.given(request.names, len(kept))
    named = request.names is not None or names != headers.numbered(len(names))
    return dict(zip(names, kept, strict=True)), named, notes


def _collect(scan: pl.LazyFrame, rows: int, limits: Limits) -> pl.DataFrame:
    """The file's rows. Its metadata gives the shape; the size of text and lists only shows batch by batch."""
    schema = scan.collect_schema()
    if all(dtype.is_numeric() or dtype.is_temporal() for dtype in schema.dtypes()):
        return scan.collect(engine="in-memory")
    batches, size = [], 0
    for batch in scan.collect_batches(chunk_size=_batch_rows(len(schema))):
        # Repeats of one string share their bytes for now, but not once they are tokenized or sent back.
        text = sum(column.cast(pl.String).str.len_bytes().cast(pl.Int64).sum() for column in batch.select(_TEXT))
        size += int(max(batch.estimated_size(), text))
        check_expanded(limits, size)
        batches.append(batch)
    _check_rows(sum(map(len, batches)), rows)
    return pl.concat(batches)


def _batch_rows(width: int) -> int:
    return min(1 << 16, max(256, _BATCH_CELLS // width))


def _check_rows(found: int, stated: int) -> None:
    if found != stated:
        raise pl.exceptions.ComputeError("the rows differ from the metadata")


def simplify(column: pl.Series) -> pl.Series:
    """A column in one of the types that a table converts from."""
    if isinstance(column.dtype, pl.BaseExtension):
        column = column.ext.storage()
    if isinstance(column.dtype, pl.Datetime) and (column.dtype.time_zone or "").startswith(("+", "-")):
        return column.to_physical().cast(pl.Datetime(column.dtype.time_unit, "UTC"))
    if column.dtype in (pl.Categorical, pl.Enum, pl.Time):
        return column.cast(pl.String)
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    return _binary_as_text(column) if column.dtype == pl.Binary else column


def _binary_as_text(column: pl.Series) -> pl.Series:
    """Polars gives a UUID as plain bytes, so any 16 bytes that are not text are taken for one."""
    are_16_bytes = (column.bin.size() == 16).all()
    with suppress(pl.exceptions.PolarsError):
        text = column.cast(pl.String)
        if not (are_16_bytes and text.str.contains(r"[\x00-\x08]").any()):
            return text
    digits = column.bin.encode("hex")
    return digits.str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-") if are_16_bytes else digits


def read_array(source: Path | bytes, request: TableRequest, limits: Limits) -> Table:
    """An array of numbers with one or two dimensions. Its header is checked first, and nothing is ever unpickled."""
    with opened(source) as file:
        try:
            formats = np.lib.format
            is_old = formats.read_magic(file) == (1, 0)
            shape, by_column, dtype = (formats.read_array_header_1_0 if is_old else formats.read_array_header_2_0)(file)
            if dtype.kind not in "biuf" or len(shape) not in (1, 2):
                raise Invalid("The .npy file must hold numbers, in rows and columns. Send other tables as Parquet.")
            if min(shape) < 1:
                raise no_rows()
            rows, width = (*shape, 1)[:2]
            check_shape(limits, rows, width)
            if isinstance(source, bytes):
                cells = np.frombuffer(source, dtype, rows * width, file.tell())
            else:
                # What is written to the array stays out of the file.
                cells = np.asarray(np.memmap(file, dtype, "c", file.tell(), rows * width))
            array = cells.reshape((rows, width), order="F" if by_column else "C")
        except (ValueError, EOFError, SyntaxError, TokenError):
            raise Unreadable("The .npy file is damaged or cut short. Send it again.") from None
    if not dtype.isnative or dtype.itemsize > 8:
        array = array.astype(np.float64 if dtype.kind == "f" else dtype.newbyteorder())
    names = headers.numbered(width) if request.names is None else headers.given(request.names, width)
    return ArrayTable(array, names, request.names is not None)
