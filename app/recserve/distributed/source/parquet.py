"""Ranges of rows in Parquet files, as a table that reads a column only when it is asked for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl

from recserve.data.cells.numerals import Notation
from recserve.data.cells.values import as_text
from recserve.data.formats.typed_files import simplify
from recserve.data.messages import quoted
from recserve.data.table.base import FrameTable, Table
from recserve.distributed.source.locations import File, filesystem, reading, stamp
from recserve.errors import Conflict, Invalid, needing

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class FileRange:
    """The rows of a file from `start` to `stop`."""

    file: File
    start: int
    stop: int

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        with reading(self.file.name), _opened(self.file) as parquet:
            stored = set(parquet.schema_arrow.names)
            cells = self._stored(parquet, [name for name in columns if name in stored]) if stored & {*columns} else {}
        for name in set(columns) - stored:
            cells[name] = pl.repeat(
                _folder_values(self.file)[name], self.stop - self.start, dtype=pl.String, eager=True
            )
        return pl.DataFrame({name: simplify(cells[name]) for name in columns})

    def _stored(self, parquet: Any, columns: list[str]) -> dict[str, pl.Series]:
        sizes = [parquet.metadata.row_group(at).num_rows for at in range(parquet.num_row_groups)]
        bounds = np.cumsum([0, *sizes])
        groups = np.flatnonzero((bounds[:-1] < self.stop) & (bounds[1:] > self.start)).tolist()
        frames, at = [], int(bounds[groups[0]])
        # In batches, since one row group may be larger than a worker's memory.
        for batch in parquet.iter_batches(row_groups=groups, columns=columns, use_threads=False):
            if at + len(batch) > self.start:
                frames.append(pl.DataFrame(batch[max(self.start - at, 0) : self.stop - at]))
            if (at := at + len(batch)) >= self.stop:
                break
        return pl.concat(frames).to_dict()


def read_footer(file: File) -> tuple[int, list[str]]:
    """A file's number of rows, and its columns."""
    with reading(file.name), _opened(file) as parquet:
        names = parquet.schema_arrow.names
        return parquet.metadata.num_rows, names + [name for name in _folder_values(file) if name not in names]


def _folder_values(file: File) -> dict[str, str | None]:
    """The columns that a writer has put in the names of folders, as in `country=FR/part-0.parquet`."""
    pairs = (folder.partition("=") for folder in file.name.split("/")[:-1] if "=" in folder)
    return {unquote(name): None if value == _NO_VALUE else unquote(value) for name, _, value in pairs}


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    with needing("dask", "`source`"):
        from pyarrow.parquet import ParquetFile

    system = filesystem(file.path)
    if stamp(system.info(file.path)) != file.stamp:
        raise Conflict(f"The file {quoted(file.name)} of `source` changed during the fit. Send the fit again.")
    with system.open(file.path, cache_type="none") as stream:
        yield ParquetFile(stream, pre_buffer=False, buffer_size=1 << 22)


class ParquetTable(Table):
    """One partition of a source. It keeps no cells, so it is cheap to send to a worker."""

    def __init__(self, ranges: list[FileRange], stored: dict[str, str], named: bool, notation: Notation) -> None:
        """`stored` has each column's name in the files."""
        super().__init__(tuple(stored), sum(span.stop - span.start for span in ranges), named, [], notation)
        self.ranges, self.stored = ranges, stored

    def where(self, row: int) -> str:
        for span in self.ranges:
            if row < span.stop - span.start:
                break
            row -= span.stop - span.start
        return f"row {span.start + row + 1} of {quoted(span.file.name)}"

    def with_cells(self, columns: Sequence[str]) -> Table:
        """These columns, read in one go and kept."""
        frames = [span.read([self.stored[name] for name in columns]) for span in self.ranges]
        files = [span.file for span in self.ranges]
        joined = {name: join_cells([frame[self.stored[name]] for frame in frames], files) for name in columns}
        loaded = FrameTable(pl.DataFrame(joined), self.named, self.notes, self._notation, typed=True)
        loaded.name_row = self.where
        return loaded

    def times(self, column: str) -> np.ndarray:
        # Parsing times asks for the cells twice, so read them once.
        return self.with_cells([column]).times(column)

    def _cells(self, column: str) -> pl.Series:
        return self.with_cells([column])._cells(column)


def join_cells(parts: list[pl.Series], files: list[File]) -> pl.Series:
    """One column from its parts in these files. Numbers may differ in type, and may stand beside text."""
    kinds = {_kind(part.dtype) for part in parts} - {"Null"}
    if kinds == {"number", "String"}:
        return pl.concat(map(as_text, parts))
    if len(kinds) <= 1:
        with suppress(pl.exceptions.PolarsError):
            return pl.concat([part.to_frame() for part in parts], how="vertical_relaxed").to_series()
    names = {str(part.dtype): file.name for part, file in zip(parts, files, strict=True)}
    found = " and ".join(f"{dtype} in {quoted(name)}" for dtype, name in names.items())
    raise Invalid(f"`source`: column {quoted(parts[0].name)} has the types {found}. Give it one type in all files.")


def _kind(dtype: pl.DataType) -> str:
    return "number" if dtype.is_numeric() else dtype.base_type().__name__
