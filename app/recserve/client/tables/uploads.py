"""Whatever is given as `data`, as rows for a JSON body or as a file to upload."""

import io
import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

from recserve.client.tables.values import as_python, package_of, plain, to_json
from recserve.errors import Invalid

# Below this many cells JSON is as quick as a file, and Polars need not be imported.
LARGE_CELLS = 50_000
LARGE_ARRAY_CELLS = 1000
_COPY_BYTES = 1 << 20


@dataclass(frozen=True)
class Upload:
    """A file that can be read again from its start, so that the request can be retried."""

    file: IO[bytes]
    filename: str
    names: list[str] | None = None
    """The `names` that make the server read the file as it would read the same rows in JSON."""


def is_small(data: object) -> bool:
    if isinstance(data, list | tuple):
        width = len(data[0]) if data and isinstance(data[0], Mapping | list | tuple) else 1
        return len(data) * width < LARGE_CELLS
    return data is None or isinstance(data, Mapping)


def prepare(data: Any, has_header: bool = False) -> list[Any] | Upload:
    """The caller closes an upload's file."""
    if isinstance(data, str | os.PathLike):
        return _from_path(Path(data))
    if isinstance(data, bytes):
        return Upload(io.BytesIO(data), "data")
    if isinstance(data, Mapping):
        return [_one_row(data)]
    if package := package_of(data):
        data = _from_numeric(data, package, has_header)
    elif hasattr(data, "read"):
        return _copied(data)
    if isinstance(data, Upload):
        return data
    if not isinstance(data, Iterable):
        raise Invalid(f"`data` is of the type {type(data).__name__}. Give a path, a list, an array or a frame.")
    return _from_rows(data if isinstance(data, list) else list(data), has_header)


def _from_path(path: Path) -> Upload:
    try:
        file = path.expanduser().open("rb")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise Invalid(f"Cannot read the file {str(path)[:200]!r}: {reason}.", "no_file") from None
    if file.seekable():
        return Upload(file, path.name)
    with file:
        return _copied(file)


def _copied(source: IO[Any]) -> Upload:
    """A pipe can be read only once, and the length of a wrapped file, such as gzip's, is not known."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    while chunk := source.read(_COPY_BYTES):
        copy.write(chunk.encode() if isinstance(chunk, str) else chunk)
    copy.flush()
    return Upload(copy, Path(str(getattr(source, "name", ""))).name or "data")


def _one_row(row: Mapping[Any, Any]) -> dict[str, Any]:
    cells = plain(row)
    if cells and all(isinstance(cell, list) for cell in cells.values()):
        raise Invalid("`data` is a dict of lists, which may be columns or one row. Give a list of rows, or a frame.")
    return cells


def _from_numeric(data: Any, package: str, has_header: bool) -> Any:
    if package == "numpy":
        if data.dtype.names:
            columns = [as_python(data[name]) for name in data.dtype.names]
            return [dict(zip(data.dtype.names, row, strict=True)) for row in zip(*columns, strict=True)]
        is_numbers = data.dtype.kind in "biuf" and data.ndim <= 2 and not hasattr(data, "mask")
        if has_header or not is_numbers or data.size < LARGE_ARRAY_CELLS:
            return as_python(data)
        from recserve.client.tables.npy import NpyFile

        return Upload(cast(IO[bytes], NpyFile(data)), "data.npy")
    if hasattr(data, "dtype"):
        # A series is a list, unless its index names the rows.
        if not any(getattr(getattr(data, "index", None), "names", ())):
            return as_python(data)
        data = data.to_frame()
    from recserve.client.tables import arrow

    frame = arrow.from_pandas(data) if package == "pandas" else arrow.from_polars(data)
    return frame if isinstance(frame, list) else Upload(arrow.arrow(frame), "data.arrow")


def _from_rows(rows: list[Any], has_header: bool) -> list[Any] | Upload:
    if is_small(rows):
        return plain(rows)
    from recserve.client.tables import arrow

    if not has_header and (frame := arrow.from_rows(rows)) is not None:
        return Upload(arrow.arrow(frame), "data.arrow", frame.columns if isinstance(rows[0], dict) else None)
    return Upload(io.BytesIO(to_json(plain(rows))), "data.json")
