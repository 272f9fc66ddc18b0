"""Tables as Arrow files. Imported only when one is sent, since it loads NumPy and Polars.

Cells that no one type holds exactly, such as labels that mix numbers and text, stay rows and travel as JSON.
"""

import io
from collections.abc import Sequence
from operator import itemgetter
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from recserve.errors import Invalid

_TYPES: dict[type, type[pl.DataType]] = {str: pl.String, int: pl.Int64, float: pl.Float64, bool: pl.Boolean}


def arrow(frame: pl.DataFrame) -> io.BytesIO:
    file = io.BytesIO()
    frame.write_ipc(file, compression="lz4")
    return file


def from_polars(frame: Any) -> pl.DataFrame | list[Any]:
    frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
    return frame.to_dicts() if pl.Object in frame.dtypes else frame


def from_pandas(frame: Any) -> pl.DataFrame | list[Any]:
    """Needs no pyarrow, unlike Polars' own conversion. An index is sent if it has a name that no column has."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    names = list(map(str, frame.columns))
    if twice := [name for name, repeated in zip(names, frame.columns.duplicated(), strict=True) if repeated]:
        raise Invalid(f"The frame has two columns named {twice[0]!r}. Rename one.")
    columns = [column for _, column in frame.items()]
    if (typed := _frame(names, list(map(_pandas_column, columns)))) is not None:
        return typed
    rows = zip(*map(_objects, columns), strict=True)
    is_numbered = names == list(map(str, range(len(names))))
    return list(rows) if is_numbered else [dict(zip(names, row, strict=True)) for row in rows]


def from_rows(rows: list[Any]) -> pl.DataFrame | None:
    shapes = set(map(type, rows))
    if shapes <= {*_TYPES, NoneType}:
        return _frame(["0"], [_column(rows)])
    if shapes not in ({dict}, {list}, {tuple}) or len(set(map(len, rows))) > 1:
        return None
    keys = list(rows[0] if shapes == {dict} else range(len(rows[0])))
    try:
        return _frame(list(map(str, keys)), [_column(list(map(itemgetter(key), rows))) for key in keys])
    except KeyError:
        # A key that is left out is not the same as a null.
        return None


def _frame(names: Sequence[str], columns: Sequence[pl.Series | None]) -> pl.DataFrame | None:
    if any(column is None for column in columns):
        return None
    return pl.DataFrame(dict(zip(names, columns, strict=True)))


def _column(cells: list[Any]) -> pl.Series | None:
    types = set(map(type, cells)) - {NoneType} or {str}
    if types == {np.ndarray} and len({getattr(cell, "shape", None) for cell in cells}) == 1:
        vectors = np.stack(cells)
        return pl.Series(vectors) if vectors.ndim == 2 and vectors.dtype.kind in "iuf" else None
    if len(types) > 1 or (dtype := _TYPES.get(types.pop())) is None:
        return None
    try:
        column = pl.Series(cells, dtype=dtype)
    except (TypeError, OverflowError, UnicodeError):
        return None
    return column.fill_nan(None) if dtype is pl.Float64 else column


def _pandas_column(column: Any) -> pl.Series | None:
    dtype = column.dtype
    if getattr(dtype, "storage", None) == "pyarrow":
        return pl.Series(pl.from_pandas(column))
    if dtype.kind in "Mm":
        # A time in a zone becomes the same instant in UTC.
        return pl.Series(column.to_numpy(f"{dtype.kind}8[us]"))
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    return _column(_objects(column))


def _objects(column: Any) -> list[Any]:
    return column.astype(object).where(column.notna(), None).tolist()
