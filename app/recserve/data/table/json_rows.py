"""Tables from parsed JSON. Cells stay Python values, so that a small query never waits for Polars."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np
import orjson
import polars as pl

from recserve.data.cells.lists import are_lists
from recserve.data.cells.numerals import Notation
from recserve.data.cells.times import from_iso
from recserve.data.cells.values import BOOLEANS, LARGEST_EXACT_FLOAT, MISSING, spell
from recserve.data.limits import check_shape, no_rows
from recserve.data.messages import counted, quoted
from recserve.data.numbering import Numbering
from recserve.data.table import headers
from recserve.data.table.base import Table
from recserve.data.vocabulary import Vocabulary
from recserve.errors import Invalid
from recserve.schemas.base import TableRequest
from recserve.schemas.tables import MAX_ID_LENGTH, Kind
from recserve.settings import Limits

# Up to here, a Python loop is quicker than starting a Polars query.
_FEW_ROWS = 64
_DIGIT = re.compile(r"\d").search
_NUMBERS = {int, float, NoneType}
_NUMBERS_OR_BOOLEANS = _NUMBERS | {bool}
_TEXT = {str, NoneType}
_SHAPES: dict[type, str] = {dict: "an object", list: "a list"}
# Reading visits every cell of rows x columns, so objects that share hardly any keys would cost their count squared.
_MOST_CELLS_PER_VALUE = 100
_BLOCK_CELLS = 4096

Cells = tuple[list[Any], set[type]]
"""A column's values, and their types."""


def read_rows(rows: list[Any], request: TableRequest, limits: Limits) -> Table:
    """The table of a list of objects, of lists or of single values."""
    if not isinstance(rows, list):
        raise Invalid("data: a table is a list of objects, of number lists or of strings. Put the rows in a list.")
    if not rows:
        raise no_rows()
    shape = _shape(rows)
    if shape is None:
        rows = [[value] for value in rows]
    keys: Sequence[Any] = _keys(rows, limits) if shape is dict else range(_width(rows))
    if not keys:
        raise Invalid("data: the rows are empty. Give each at least one value.")
    check_shape(limits, len(rows), len(keys))
    columns = tuple(keys) if shape is dict else headers.numbered(len(keys))
    if request.header and shape is list:
        columns, rows = headers.distinct([spell(name) or "" for name in rows[0]], []), rows[1:]
        if not rows:
            raise no_rows()
    if request.names is not None:
        columns = headers.given(request.names, len(keys))
    named = shape is dict or request.names is not None or bool(request.header and shape is list)
    return JsonTable(rows, keys, columns, named, Notation(request.decimal, ".", request.day_first))


def _shape(rows: list[Any]) -> type | None:
    """dict, list, or None for single values."""
    types = set(map(type, rows))
    if types.isdisjoint(_SHAPES):
        return None
    if len(types) > 1:
        shapes = [_SHAPES.get(type(row), "a single value") for row in rows]
        odd = next(place for place, shape in enumerate(shapes) if shape != shapes[0])
        raise Invalid(f"data: row {odd + 1} is {shapes[odd]}, but row 1 is {shapes[0]}. Give all rows the same form.")
    return types.pop()


def _keys(rows: list[dict[str, Any]], limits: Limits) -> tuple[str, ...]:
    if len(rows) == 1:
        return tuple(rows[0])
    # Usually the first row has every key, which a set shows several times quicker than an ordered one.
    has_all = len(set().union(*rows)) == len(rows[0])
    keys = tuple(rows[0] if has_all else dict.fromkeys(chain.from_iterable(rows)))
    check_shape(limits, len(rows), len(keys))
    cells = len(rows) * len(keys)
    if cells > 10**6 and cells > _MOST_CELLS_PER_VALUE * sum(map(len, rows)):
        raise Invalid(f"data: the rows have {len(keys):,} different keys and share almost none. Use keys as columns.")
    return keys


def _width(rows: list[list[Any]]) -> int:
    width = len(rows[0])
    if len(set(map(len, rows))) > 1:
        odd = next(place for place, row in enumerate(rows) if len(row) != width)
        raise Invalid(
            f"data: row {odd + 1} has {counted(len(rows[odd]), 'value')}, but row 1 has {width}. "
            "Give all rows the same length, with null where a value is missing."
        )
    return width


def _transposed(rows: list[Any], keys: Sequence[Any]) -> list[Cells]:
    """All columns in one sweep, a block of rows at a time, since fetching a row costs more than reading it."""
    columns: list[Cells] = [([], set()) for _ in keys]
    step = max(_FEW_ROWS, _BLOCK_CELLS // len(keys))
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        for key, (values, types) in zip(keys, columns, strict=True):
            try:
                cells = [row[key] for row in block]
            except KeyError:
                cells = [row.get(key) for row in block]
            values += cells
            types.update(map(type, cells))
    return columns


class JsonTable(Table):
    """Rows of Python values, with the `keys` or positions of their cells.

    Each override is a short cut for cells of the expected type, and leaves the rest to `Table`. They are what keeps a
    query of one row well under a millisecond.
    """

    def __init__(
        self, rows: list[Any], keys: Sequence[Any], columns: tuple[str, ...], named: bool, notation: Notation
    ) -> None:
        super().__init__(columns, len(rows), named, [], notation)
        self._rows = rows
        self._row_keys = keys
        self._series: dict[str, pl.Series] = {}
        self._transposed_cells: dict[str, Cells] | None = None

    def _column(self, column: str) -> Cells:
        if self._transposed_cells is None:
            self._transposed_cells = dict(zip(self.columns, _transposed(self._rows, self._row_keys), strict=True))
        return self._transposed_cells[column]

    def values(self, column: str, count: int | None = None) -> list[Any]:
        return self._column(column)[0][:count]

    def starts_with_float(self, column: str) -> bool:
        return type(self._column(column)[0][0]) is float

    def present(self, column: str) -> list[bool] | None:
        if isinstance(self._row_keys, range):
            return None
        key = self._row_keys[self._positions[column]]
        present = [key in row for row in self._rows]
        return None if all(present) else present

    def kind(self, column: str) -> Kind:
        if column in self._kinds:
            return self._kinds[column]
        values, types = self._column(column)
        types = types - {NoneType}
        if types and types <= _NUMBERS:
            self._kinds[column] = "number"
        elif types == {bool}:
            self._kinds[column] = "boolean"
        elif self.rows <= _FEW_ROWS and all(map(_is_word, values)):
            self._kinds[column] = "text"
        return super().kind(column)

    def holds_lists(self, column: str) -> bool:
        values, types = self._column(column)
        if types <= _NUMBERS_OR_BOOLEANS:
            return False
        return are_lists(values) if types == {str} and self.rows <= _FEW_ROWS else super().holds_lists(column)

    def ids(self, column: str) -> pl.Series:
        few = self.rows <= _FEW_ROWS and self._plain_ids(column)
        return pl.Series(few, dtype=pl.String) if few else super().ids(column)

    def id_list(self, column: str) -> list[str]:
        return self._plain_ids(column) or super().id_list(column)

    def times(self, column: str) -> np.ndarray:
        values, types = self._column(column)
        if types <= _NUMBERS:
            return self._numeric_times(column)
        seconds = from_iso(values) if types == {str} and self.rows <= _FEW_ROWS else None
        return super().times(column) if seconds is None else seconds

    def encode(self, column: str, may_be_empty: bool = False) -> tuple[Vocabulary, np.ndarray]:
        few = self.rows <= _FEW_ROWS and self._plain_ids(column)
        if not few:
            return super().encode(column, may_be_empty)
        return Vocabulary.of(few), Numbering().add(few)

    def texts(self, column: str) -> pl.Series:
        cells = self._cells(column)
        return cells if cells.dtype == pl.String and not cells.has_nulls() else super().texts(column)

    def numbers(self, column: str) -> np.ndarray:
        values, types = self._column(column)
        if not types <= _NUMBERS_OR_BOOLEANS:
            return super().numbers(column)
        numbers = np.array(values, np.float64)
        if float in types and (NoneType in types or not math.isfinite(sum(values))):
            self._refuse_infinity(numbers[:, None], [column])
        return numbers

    def matrix(self, columns: Sequence[str], narrow: bool = False) -> np.ndarray:
        if self.rows > _FEW_ROWS and columns and self._transposed_cells:
            return super().matrix(columns, narrow)
        cells = self._row_by_row(columns)
        if not set(map(type, cells)) <= _NUMBERS_OR_BOOLEANS:
            return super().matrix(columns, narrow)
        matrix = np.array(cells, np.float64).reshape(self.rows, len(columns))
        # One sum is quicker than a look at each cell, and is finite when all of them are.
        if self.rows > _FEW_ROWS or None in cells or not math.isfinite(sum(cells)):
            self._refuse_infinity(matrix, columns)
        return matrix

    def labels(self, column: str) -> tuple[list[Any], np.ndarray]:
        """Mixed types are told apart by their text, and each label comes back as it was first sent."""
        values, types = self._column(column)
        self._refuse_nested(column, "a label")
        labels, codes = super().labels(column)
        if len(types - {NoneType}) > 1:
            found, first_rows = np.unique(codes, return_index=True)
            sent = [values[row] for row in first_rows[found >= 0]]
            labels = [label if isinstance(value, str) else value for label, value in zip(labels, sent, strict=True)]
        return labels, codes

    def _plain_ids(self, column: str) -> list[str] | None:
        """The ids, if all are whole numbers or text and none is empty or too long."""
        values, types = self._column(column)
        if types <= {str, int} and "" not in values:
            ids = list(map(str, values)) if int in types else values.copy()
            return ids if max(map(len, ids)) <= MAX_ID_LENGTH else None
        return None

    def _row_by_row(self, columns: Sequence[str]) -> list[Any]:
        if isinstance(self._row_keys, range) and tuple(columns) == self.columns:
            return self._rows[0] if self.rows == 1 else list(chain.from_iterable(self._rows))
        if len(columns) == 1:
            return self.values(columns[0])
        keys = [self._row_keys[self._positions[column]] for column in columns]
        try:
            return [row[key] for row in self._rows for key in keys]
        except KeyError:
            return [row.get(key) for row in self._rows for key in keys]

    def _cells(self, column: str) -> pl.Series:
        if column not in self._series:
            self._series[column] = to_series(*self._column(column))
        return self._series[column]

    def _nested_columns(self) -> Iterator[tuple[str, type]]:
        # A column that starts with a plain value is neither, so a flat table costs one look at its first row.
        for column, key in zip(self.columns, self._row_keys, strict=True):
            first = self._rows[0].get(key) if isinstance(key, str) else ""
            if first is None or type(first) is dict or (type(first) is list and type(next(iter(first), {})) is dict):
                cells = [cell for row in self._rows if (cell := row.get(key)) is not None and cell != []]
                if (types := set(map(type, cells))) == {dict}:
                    yield column, dict
                elif types == {list} and all(type(element) is dict for element in chain.from_iterable(cells)):
                    yield column, list

    def _sample_texts(self, column: str, step: int) -> Iterable[object]:
        values, types = self._column(column)
        return values[::step] if types <= {str, int} else map(spell, values[::step])

    def _written(self, column: str) -> pl.Series | None:
        return super()._written(column) if str in self._column(column)[1] else None

    def _keys(self, column: str) -> pl.Series:
        values, types = self._column(column)
        if self._cells(column).dtype == pl.String and not types <= _TEXT:
            self._refuse_nested(column, "an id")
            self._refuse_rounded(column, pl.Series([v if type(v) is float else None for v in values], dtype=pl.Float64))
        return super()._keys(column)

    def _refuse_nested(self, column: str, what: str) -> None:
        values, types = self._column(column)
        if not types.isdisjoint(_SHAPES):
            row = next(row for row, value in enumerate(values) if type(value) in _SHAPES)
            raise Invalid(
                f"Column {quoted(column)} has {_SHAPES[type(values[row])]} in {self.where(row)}, "
                f"but {what} is text or a number."
            )


def _is_word(value: Any) -> bool:
    """Whether a value is text that can be nothing else."""
    if type(value) is not str or _DIGIT(value):
        return False
    return value.strip() not in MISSING and value.strip().lower() not in BOOLEANS


def to_series(values: list[Any], types: set[type] | None = None) -> pl.Series:
    """The values in the one type that holds them all without loss, which for a mixture is text."""
    types = (types or set(map(type, values))) - {NoneType}
    if types <= {str}:
        return pl.Series(values, dtype=pl.String)
    if types == {bool}:
        return pl.Series(values, dtype=pl.Boolean)
    if types == {int}:
        with suppress(TypeError, OverflowError):
            return pl.Series(values, dtype=pl.Int64)
    elif types == {float} or (
        types <= _NUMBERS and not any(type(v) is int and abs(v) > LARGEST_EXACT_FLOAT for v in values)
    ):
        return pl.Series(values, dtype=pl.Float64)
    elif list in types and set(map(type, chain.from_iterable(v for v in values if type(v) is list))) <= _NUMBERS:
        if types == {list}:
            return pl.Series(values, dtype=pl.List(pl.Float64), strict=False)
        values = [orjson.dumps(value).decode() if type(value) is list else value for value in values]
    return pl.Series(list(map(spell, values)), dtype=pl.String)
