"""Answers as CSV or Arrow. A route gives a `Layout`, which turns its answer into columns."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from recserve.api.response.encoding import dumps
from recserve.data.table.json_rows import to_series

Columns = dict[str, Sequence[Any]]
Layout = Callable[[dict[str, Any]], Columns]
"""Gives an answer's columns. One named `ROW` holds the input row of each line; without it, line i is row i."""

ROW = "row"

# A spreadsheet would run such text as a formula, unless it is a number.
_FORMULA = r"^(?:[\t\r]|[\s\x1c-\x1f]*[=+\-@＝＋－＠])"
_NUMBER = r"^[+-]?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?$"


def aligned(**keys: str) -> Layout:
    """For parallel lists: `aligned(prediction="predictions")`. Lists that the answer lacks are left out."""
    return lambda answer: {column: answer[key] for column, key in keys.items() if answer.get(key) is not None}


def listed(key: str, *fields: str) -> Layout:
    """For a list of objects: a line each, with these fields."""
    return lambda answer: {field: [entry.get(field) for entry in answer[key]] for field in fields}


def ranked(lists: Sequence[Sequence[dict[str, Any]]], *fields: str) -> Columns:
    """For a ranking per row: a line for each entry, with its `ROW` and its rank from 1."""
    return {
        ROW: [row for row, entries in enumerate(lists) for _ in entries],
        "rank": [rank for entries in lists for rank in range(1, len(entries) + 1)],
    } | {field: [entry.get(field) for entries in lists for entry in entries] for field in fields}


def beside(inputs: Columns, columns: Columns) -> Columns:
    """Put input columns in front of an answer's. One whose name is taken is renamed `input_NAME`."""
    if ROW in columns:
        inputs = {name: [cells[row] for row in columns[ROW]] for name, cells in inputs.items()}
    named: Columns = {}
    for given, cells in inputs.items():
        name = given
        while name in columns or name in named or (name != given and name in inputs):
            name = f"input_{name}"
        named[name] = cells
    return named | columns


def _csv_column(cells: Sequence[Any]) -> pl.Series:
    if isinstance(cells, np.ndarray) and cells.ndim == 1 and cells.dtype.kind in "iuf":
        return pl.Series(cells, nan_to_null=True)
    kinds = set(map(type, cells)) - {NoneType}
    if kinds == {float} or kinds == {int}:
        return pl.Series(cells, dtype=pl.Float64 if float in kinds else pl.Int128)
    if kinds - {str}:
        cells = [cell if cell is None or isinstance(cell, str) else dumps(cell).decode() for cell in cells]
    text = pl.Series(cells, dtype=pl.String)
    risky = text.str.contains(_FORMULA)
    return ("'" + text).zip_with(risky & ~text.str.contains(_NUMBER), text) if risky.any() else text


def _csv_lines(columns: Iterable[Sequence[Any]]) -> str:
    frame = pl.DataFrame({str(at): _csv_column(cells) for at, cells in enumerate(columns)})
    return frame.write_csv(include_header=False, line_terminator="\r\n")


def _csv_text(columns: Columns, header: bool) -> str:
    names = _csv_lines([name] for name in columns) if header else ""
    return names + _csv_lines(columns.values())


def csv_file(columns: Columns) -> bytes:
    text = _csv_text(columns, header=True)
    # Excel needs the byte-order mark to read UTF-8, and simple parsers trip on it, so ASCII goes without.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def csv_chunks(batches: Iterable[Columns]) -> Iterator[bytes]:
    """A stream always has the byte-order mark, since any later batch may need it."""
    for at, columns in enumerate(batches):
        yield _csv_text(columns, header=at == 0).encode("utf-8-sig" if at == 0 else "utf-8")


def _arrow_column(cells: Sequence[Any]) -> Any:
    if isinstance(cells, np.ndarray):
        return cells
    if not cells:
        return pl.Series([], dtype=pl.Null)
    return to_series([dumps(cell).decode() if isinstance(cell, list | dict) else cell for cell in cells])


def arrow_file(columns: Columns) -> bytes:
    series = {name: _arrow_column(cells) for name, cells in columns.items()}
    file = io.BytesIO()
    # Not all of Arrow's libraries read its newest layout of text.
    pl.DataFrame(series).write_ipc(file, compat_level=pl.CompatLevel.oldest())
    return file.getvalue()
