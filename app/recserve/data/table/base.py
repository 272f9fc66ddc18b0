"""The base class of all tables, and the two that hold their cells in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from recserve.data.cells import kinds, times
from recserve.data.cells.lists import are_lists, as_list, number_lists
from recserve.data.cells.numerals import Conventions, Notation, parse_numbers
from recserve.data.cells.values import LARGEST_EXACT_FLOAT, UnclearCell, as_categories, as_text, plain
from recserve.data.factorizing import factorize
from recserve.data.messages import listed, quoted
from recserve.data.roles.names import simplified
from recserve.data.vocabulary import Vocabulary
from recserve.errors import Invalid
from recserve.kernels.pool import map_blocks
from recserve.schemas.tables import MAX_ID_LENGTH, Kind

# These widen as they are copied, which saves a float64 copy of the whole table.
WIDEN_EXACTLY = (pl.Float64, pl.Float32, pl.Int32, pl.Int64)


class Table:
    """Named columns whose cells are converted only when a caller asks for them as ids, numbers, times or the like.

    A subclass provides `_cells`, and may override other methods where it has a quicker way. Names that start with an
    underscore are for subclasses and for this package. Every array returned is writable and C-contiguous. A table
    belongs to one request, and has no lock.
    """

    typed = True
    """Whether text cells were sent as text. In a text file or a workbook they may stand for numbers or booleans."""

    def __init__(self, columns: tuple[str, ...], rows: int, named: bool, notes: list[str], notation: Notation) -> None:
        self.columns = columns
        self.rows = rows
        self.named = named
        """False when the source has no column names, so that they are "0", "1", ..."""
        self.notes = notes
        """What reading left out or assumed. Converting a column may add to it."""
        self.name_row: Callable[[int], str] = _row_number
        """A table that is part of another replaces this with the other's `where`."""
        self._notation = notation
        self._kinds: dict[str, Kind] = {}

    def _cells(self, column: str) -> pl.Series:
        """The column as it was sent."""
        raise NotImplementedError

    def _parsed(self, column: str) -> pl.Series:
        """The column as numbers if the source has those at hand, else as it was sent."""
        return self._cells(column)

    def _written(self, column: str) -> pl.Series | None:
        """The column if it is still text, so that reading numbers or times from it takes a notation."""
        cells = self._parsed(column)
        return cells if cells.dtype == pl.String else None

    def _nested_columns(self) -> Iterator[tuple[str, type]]:
        """The columns that hold only objects, with `dict`, and those that hold only lists of objects, with `list`."""
        return iter(())

    def _sample_texts(self, column: str, step: int) -> Iterable[object]:
        """Every `step`-th cell as text or None, or as something that `str` spells alike."""
        return as_text(self._parsed(column).gather_every(step)).to_list()

    def conventions(self, number_columns: Sequence[str], time_columns: Sequence[str]) -> Conventions:
        """How these columns, which have been read without a refusal, write their numbers and dates."""
        numbers = [text for column in number_columns if (text := self._written(column)) is not None]
        marked = [cell for text in numbers for mark in ".," for cell in _first_with(text, mark)]
        dates = [text for column in time_columns if (text := self._written(column)) is not None]
        orders = {times.day_order(text, self._notation) for text in dates} - {None}
        return Conventions.of(marked, self._notation, orders.pop() if len(orders) == 1 else None)

    def assume(self, fitted: Conventions, number_columns: Sequence[str]) -> None:
        """Read a query's numbers and dates as the fit did, wherever the request and the cells leave that open."""
        if fitted.day_first is not None:
            self._notation = replace(self._notation, likely_day_first=fitted.day_first)
        likely = self._notation.likely_decimal
        # A comma is never a default, so the table has proved it.
        if fitted.decimal in (None, likely) or likely == "," or self._notation.decimal:
            return
        columns = [self.values(column, kinds.SAMPLE_ROWS) for column in number_columns]
        # JSON's numbers in a column that also holds text are spelled with a point.
        if not any({str, float} <= set(map(type, cells)) for cells in columns):
            written = [cell for cells in columns for cell in cells if isinstance(cell, str)]
            self._notation = replace(self._notation, likely_decimal=fitted.likely_decimal(written, likely))

    def find(self, name: str) -> str | None:
        """The column of that name: exactly, or else the only one but for case, spacing and punctuation."""
        return name if name in self._positions else self._by_simple_name.get(simplified(name))

    def require(self, name: str, field: str) -> str:
        column = self.find(name)
        if column is None:
            raise Invalid(f"{field}: the table has no column {quoted(name)}. Its columns are {listed(self.columns)}.")
        return column

    def where(self, row: int) -> str:
        """A row as an error message should name it."""
        return self.name_row(row)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def kind(self, column: str) -> Kind:
        if column not in self._kinds:
            cells = self._parsed(column)
            kind = kinds.kind_of(column, cells, self._notation)
            # A spreadsheet saves a date that has lost its format as a count of days.
            if kind == "number" and not self.typed and times.names_a_date(column):
                kind = "time" if times.are_spreadsheet_days(cells) else kind
            self._kinds[column] = kind
        return self._kinds[column]

    def ids(self, column: str) -> pl.Series:
        """Text exactly as written. An empty cell is refused."""
        return self._filled_keys(column).cast(pl.String)

    def refuse_long_ids(self, column: str) -> None:
        advice = f"but an id or an event's name has at most {MAX_ID_LENGTH:,} characters. Shorten it, or send its hash."
        self._refuse_any(self.texts(column).str.len_chars() > MAX_ID_LENGTH, column, advice)

    def id_list(self, column: str) -> list[str]:
        return self.ids(column).to_list()

    def encode(self, column: str, may_be_empty: bool = False) -> tuple[Vocabulary, np.ndarray]:
        """The distinct ids, and each row's int32 index among them: -1 for an empty cell, if those are allowed."""
        return Vocabulary.encode(self._keys(column) if may_be_empty else self._filled_keys(column))

    def texts(self, column: str) -> pl.Series:
        return as_text(self._cells(column)).fill_null("")

    def categories(self, column: str) -> pl.Series:
        """Trimmed text; null where missing."""
        return as_categories(as_text(self._cells(column)))

    def levels(self, column: str) -> tuple[pl.Series, np.ndarray]:
        """The distinct `categories` in order of first appearance, and each row's int32 index among them, or -1."""
        written, codes = factorize(as_text(self._cells(column)))
        levels, merged = factorize(as_categories(written))
        return levels, codes if len(levels) == len(written) else np.append(merged, np.int32(-1))[codes]

    def numbers(self, column: str) -> np.ndarray:
        """float64[rows], NaN where missing."""
        numbers = self._floats(column).to_numpy(writable=True)
        self._refuse_infinity(numbers[:, None], [column])
        return numbers

    def amounts(self, column: str) -> list[float | None]:
        """Like `numbers`, for a column that may also hold words: None where a cell is no finite number."""
        with suppress(UnclearCell):
            return plain(parse_numbers(as_text(self._cells(column)), self._notation).to_list())
        return plain(self.numbers(column).tolist())

    def first_numbers(self, column: str, count: int) -> np.ndarray:
        return self.numbers(column)[:count]

    def matrix(self, columns: Sequence[str], narrow: bool = False) -> np.ndarray:
        """float64[rows, columns], NaN where missing.

        With `narrow`, columns that are all float32 stay so, and writing to them may change the table's own cells.
        """
        if not columns:
            return np.empty((self.rows, 0))
        matrix, first = None, 0
        for frame in self._numeric_frames(columns):
            if matrix is None:
                is_float32 = narrow and set(frame.dtypes) == {pl.Float32()}
                matrix = np.empty((self.rows, len(columns)), np.float32 if is_float32 else np.float64)
            self._fill_matrix(partial(_rows_of, frame), matrix[first : first + frame.height], columns, first)
            first += frame.height
        assert matrix is not None
        return matrix

    def vector_length(self, column: str) -> int:
        """The length of the first list in a column of the kind "vector"."""
        return int(number_lists(self._cells(column)).list.len().drop_nulls()[0])

    def vectors(self, column: str, narrow: bool = False) -> np.ndarray:
        """Like `matrix`, [rows, length] of a column of number lists; a row of NaN where the cell is missing."""
        cells = self._cells(column)
        lists = number_lists(cells)
        if lists.null_count() > cells.null_count():
            self._refuse_any(lists.is_null() & self.categories(column).is_not_null(), column, "not a list of numbers.")
        if cells.dtype == pl.String:
            advice = "which was printed with ... in place of some numbers. Export whole lists, as NumPy's tolist gives."
            self._refuse_any(cells.str.contains("...", literal=True), column, advice)
        lengths = lists.list.len().drop_nulls()
        if not lengths.max():
            raise Invalid(f"Column {quoted(column)} must hold lists of numbers, but is empty.")
        length = lengths.filter(lengths > 0)[0]
        advice = f"but the first list has {length} numbers. Give all the same length."
        self._refuse_any(lists.list.len() != length, column, advice)

        def block(start: int, stop: int) -> np.ndarray:
            return lists.slice(start, stop - start).list.to_array(length).to_numpy()

        is_float32 = narrow and lists.dtype == pl.List(pl.Float32)
        return self._fill_matrix(
            block, np.empty((self.rows, length), np.float32 if is_float32 else np.float64), [column] * length
        )

    def holds_lists(self, column: str) -> bool:
        """Whether the cells are lists, be they sent as such or written as text. A vector is one too."""
        cells = self._parsed(column)
        if cells.dtype != pl.String:
            return cells.dtype in (pl.List, pl.Array)
        rows = cells.is_not_null().arg_true().head(kinds.SAMPLE_ROWS).to_list()
        values = self.values(column, rows[-1] + 1) if rows else []
        return are_lists([values[row] for row in rows])

    def lists(self, column: str, count: int | None = None) -> list[list[Any] | None]:
        """The cells, or the first `count`, as flat lists. A lone value is a list of one, and a missing cell is None."""
        if self.kind(column) == "vector":
            return plain(number_lists(self._cells(column).slice(0, count)).to_list())
        values = self.values(column, count)
        parsed = {text: as_list(text) for text in {value for value in values if isinstance(value, str)}}
        return [parsed[value] if isinstance(value, str) else as_list(value) for value in values]

    def times(self, column: str) -> np.ndarray:
        """Unix seconds as float64[rows], NaN where missing."""
        cells = self._parsed(column)
        if cells.dtype in (pl.Date, pl.Datetime):
            return times.seconds_of(cells).to_numpy(writable=True)
        if cells.dtype.is_numeric() or kinds.are_numbers(as_text(cells), self._notation):
            return self._numeric_times(column)
        advice = "which is not a time. Use ISO 8601, as in 2024-01-31T09:30:00Z, or Unix seconds."
        parsed = self._convert(column, lambda text: times.parse_times(text, self._notation), advice)
        return parsed.to_numpy(writable=True)

    def labels(self, column: str) -> tuple[list[Any], np.ndarray]:
        """The distinct labels in the type they were sent in, and each row's int32 index among them (-1 if missing)."""
        cells = self._cells(column)
        if cells.dtype.is_float():
            self._refuse_any(cells.is_infinite(), column, "which is not finite.")
            cells = cells.fill_nan(None)
        is_typed = cells.dtype.is_numeric() or cells.dtype == pl.Boolean
        distinct, codes = factorize(cells) if is_typed else self.levels(column)
        return plain(distinct.to_list()), codes

    def starts_with_float(self, column: str) -> bool:
        """Whether the first cell was sent as a floating-point number."""
        cells = self._cells(column)
        return cells.dtype.is_float() and (not cells.has_nulls() or cells[0] is not None)

    def values(self, column: str, count: int | None = None) -> list[Any]:
        """The cells, or the first `count`, as values that JSON can hold. A text file's cells are text or None."""
        cells = self._cells(column).slice(0, count)
        return cells.to_list() if cells.dtype == pl.String or cells.dtype.is_integer() else plain(cells.to_list())

    def present(self, column: str) -> list[bool] | None:
        """Which rows have the cell at all, be it null; None if all do. Only JSON objects can leave one out."""
        return None

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.columns)}

    @cached_property
    def _by_simple_name(self) -> dict[str, str | None]:
        return by_simple_name(self.columns)

    def _numeric_frames(self, columns: Sequence[str]) -> Iterable[pl.DataFrame]:
        """The columns in types that widen exactly, in one or more runs of rows."""
        parsed = [self._parsed(column) for column in columns]
        numeric = [
            (cells if type(cells.dtype) in WIDEN_EXACTLY else self._floats(columns[place])).alias(str(place))
            for place, cells in enumerate(parsed)
        ]
        return [pl.DataFrame(numeric)]

    def _fill_matrix(
        self, block: Callable[[int, int], np.ndarray] | None, matrix: np.ndarray, columns: Sequence[str], first: int = 0
    ) -> np.ndarray:
        """Fill the matrix from `block(start, stop)` and refuse infinities, a cache-sized block of rows at a time.

        Without `block` it is full already, and only checked. `first` is the table's number for its first row.
        """

        def copy(start: int, stop: int) -> bool:
            if block:
                matrix[start:stop] = block(start, stop)
            return bool(np.isinf(matrix[start:stop]).any())

        if any(map_blocks(copy, len(matrix), max(2000, 250_000 // len(columns)))):
            self._refuse_infinity(matrix, columns, first)
        return matrix

    def _numeric_times(self, column: str) -> np.ndarray:
        seconds, reading = times.from_numbers(self.numbers(column))
        if reading:
            self.note(f"read the numbers in column {quoted(column)} as {reading}")
        return seconds

    def _keys(self, column: str) -> pl.Series:
        """Ids as integers or text; null where empty."""
        cells = self._cells(column)
        if cells.dtype.is_nested():
            self._refuse_any(cells.is_not_null(), column, "but an id is text or a number.")
        if cells.dtype.is_float():
            self._refuse_rounded(column, cells)
        keys = cells if cells.dtype.is_integer() else as_text(cells)
        if keys.dtype == pl.String and (keys.str.len_bytes() > MAX_ID_LENGTH).any():
            self.refuse_long_ids(column)
        return keys.replace("", None) if keys.dtype == pl.String and (keys == "").any() else keys

    def _filled_keys(self, column: str) -> pl.Series:
        keys = self._keys(column)
        if keys.has_nulls():
            empty = keys.is_null().arg_true()
            others = f" ({len(empty):,} rows have none)" if len(empty) > 1 else ""
            raise Invalid(
                f"Column {quoted(column)} is empty in {self.where(empty[0])}, which needs an id{others}. "
                "Fill it in, remove the row, or name another column for these ids."
            )
        return keys

    def _floats(self, column: str) -> pl.Series:
        cells = self._parsed(column)
        if cells.dtype == pl.Float64:
            return cells
        if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
            return cells.cast(pl.Float64)
        advice = "which is not a number. Correct it or leave it empty."
        return self._convert(column, lambda text: parse_numbers(text, self._notation), advice)

    def _convert(self, column: str, parse: Callable[[pl.Series], pl.Series], advice: str) -> pl.Series:
        try:
            parsed = parse(as_text(self._cells(column)))
        except UnclearCell as unclear:
            raise self._bad_cell(unclear.row, column, unclear.advice) from None
        self._refuse_any(parsed.is_null(), column, advice)
        return parsed

    def _refuse_any(self, bad: pl.Series, column: str, advice: str) -> None:
        if bad.any():
            raise self._bad_cell(bad.arg_true()[0], column, advice)

    def _refuse_rounded(self, column: str, floats: pl.Series) -> None:
        exact = 2**24 if floats.dtype == pl.Float32 else LARGEST_EXACT_FLOAT
        advice = "a number too large to have kept all its digits. Send such ids as text."
        self._refuse_any(floats.fill_nan(None).abs() > exact, column, advice)

    def _refuse_infinity(self, block: np.ndarray, columns: Sequence[str], first: int = 0) -> None:
        if (infinite := np.isinf(block)).any():
            row, place = divmod(int(infinite.argmax()), block.shape[1])
            raise self._bad_cell(first + row, columns[place], "which is not finite. Correct it or leave it empty.")

    def _bad_cell(self, row: int, column: str, advice: str) -> Invalid:
        value = self._cells(column).slice(row, 1).to_list()[0]
        return Invalid(f"Column {quoted(column)} has {quoted(value)} in {self.where(row)}, {advice}")


def by_simple_name(columns: Iterable[str]) -> dict[str, str | None]:
    """Each column by its `simplified` name, or None where several share it."""
    found: dict[str, str | None] = {}
    for column in columns:
        name = simplified(column)
        found[name] = None if name in found else column
    return found


def _row_number(row: int) -> str:
    return f"row {row + 1}"


def _first_with(text: pl.Series, mark: str) -> list[str]:
    return text.filter(text.str.contains(mark, literal=True)).head(kinds.SAMPLE_ROWS).to_list()


def _rows_of(frame: pl.DataFrame, start: int, stop: int) -> np.ndarray:
    return frame.slice(start, stop - start).to_numpy()


class FrameTable(Table):
    """A table held by Polars: most files are read into one."""

    def __init__(
        self, frame: pl.DataFrame, named: bool, notes: list[str], notation: Notation, typed: bool = False
    ) -> None:
        super().__init__(tuple(frame.columns), frame.height, named, notes, notation)
        self.typed = typed
        self._frame, self._series = frame, frame.to_dict()

    def _cells(self, column: str) -> pl.Series:
        return self._series[column]

    def _nested_columns(self) -> Iterator[tuple[str, type]]:
        for column, dtype in zip(self.columns, self._frame.dtypes, strict=True):
            if isinstance(dtype, pl.Struct):
                yield column, dict
            elif isinstance(dtype, pl.List) and dtype.inner == pl.Struct:
                yield column, list

    def _numeric_frames(self, columns: Sequence[str]) -> Iterable[pl.DataFrame]:
        if tuple(columns) == self.columns and all(type(dtype) in WIDEN_EXACTLY for dtype in self._frame.dtypes):
            return [self._frame]
        return super()._numeric_frames(columns)


class ArrayTable(Table):
    """A table held as one array[rows, columns], as from a .npy file. A fit can use that array without a copy."""

    def __init__(self, array: np.ndarray, columns: tuple[str, ...], named: bool) -> None:
        super().__init__(columns, len(array), named, [], Notation())
        self._array = array

    def _cells(self, column: str) -> pl.Series:
        return pl.Series(np.ascontiguousarray(self._array[:, self._positions[column]]), nan_to_null=True)

    def _written(self, column: str) -> None:
        return None

    def kind(self, column: str) -> Kind:
        first = self._array[0, self._positions[column]]
        return "number" if self._array.dtype != bool and first == first else super().kind(column)

    def matrix(self, columns: Sequence[str], narrow: bool = False) -> np.ndarray:
        if not columns:
            return super().matrix(columns)
        chosen = slice(None) if tuple(columns) == self.columns else [self._positions[name] for name in columns]
        is_float32 = narrow and self._array.dtype == np.float32
        if is_float32 and isinstance(chosen, slice) and self._array.flags.carray:
            return self._fill_matrix(None, self._array, columns)
        matrix = np.empty((self.rows, len(columns)), np.float32 if is_float32 else np.float64)
        return self._fill_matrix(lambda start, stop: self._array[start:stop, chosen], matrix, columns)
