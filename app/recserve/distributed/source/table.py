"""A request's `source`: one table in many Parquet files, read through an executor."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import polars as pl

from recserve.data.cells.numerals import Notation
from recserve.data.formats.typed_files import name_columns
from recserve.data.limits import check
from recserve.data.messages import listed, quoted
from recserve.data.table.base import Table
from recserve.data.table.lazy import HEAD_ROWS, LazyTable
from recserve.distributed.executor import Executor
from recserve.distributed.source.locations import File, list_files, permit
from recserve.distributed.source.parquet import FileRange, ParquetTable, join_cells, read_footer
from recserve.errors import Invalid
from recserve.kernels.progress import Progress
from recserve.schemas.base import SourceRequest
from recserve.settings import Settings

_FILES_PER_CALL = 32
# Rows with more numbers than this come in shorter partitions.
_USUAL_WIDTH = 8


class Source(ParquetTable, LazyTable):
    """The whole table. Fits work on its `partitions`. The usual methods of a table work too, but fetch a column."""

    def __init__(self, whole: ParquetTable, executor: Executor, size: int, card_data: dict[str, Any]) -> None:
        super().__init__(whole.ranges, whole.stored, whole.named, whole._notation)
        self.executor, self._size = executor, size
        self.card_data = card_data
        """The fields that it adds to the card's `data`."""
        self._last: tuple[str, pl.Series] | None = None

    def partitions(self, width: int = 1) -> list[ParquetTable]:
        """The rows in order, in partitions sized for work that turns each row into `width` numbers."""
        tables = list(self._split(max(1, self._size * _USUAL_WIDTH // max(width, _USUAL_WIDTH))))
        self.card_data["partitions"] = len(tables)
        return tables

    @cached_property
    def _head(self) -> Table:
        (head,) = self.executor.map(ParquetTable.with_cells, [(next(self._split(HEAD_ROWS)), self.columns)])
        return head

    def _cells(self, column: str) -> pl.Series:
        if self._last is None or self._last[0] != column:
            tables = list(self._split(self._size))
            parts = list(self.executor.map(ParquetTable._cells, [(table, column) for table in tables]))
            self._last = column, join_cells(parts, [table.ranges[0].file for table in tables])
        return self._last[1]

    def _split(self, size: int) -> Iterator[ParquetTable]:
        """The files, split and joined into tables of `size` rows."""
        batch, room = [], size
        for span in self.ranges:
            start = 0
            while start < span.stop:
                stop = min(span.stop, start + room)
                batch.append(FileRange(span.file, start, stop))
                start, room = stop, room - (stop - start)
                if not room or (stop == span.stop and span is self.ranges[-1]):
                    yield ParquetTable(batch, self.stored, self.named, self._notation)
                    batch, room = [], size


def open_source(request: SourceRequest, settings: Settings, executor: Executor, progress: Progress) -> Source:
    """List the files and read their footers. No rows are kept."""
    assert request.source is not None
    source = permit(request.source, settings.data_locations)
    (files,) = executor.map(list_files, [(source, settings.data_locations)], progress.part(0, 0.2))
    ranges, columns = _whole_files(files, executor, progress.part(0.2, 0.9))
    check(settings, "max_rows", sum(span.stop for span in ranges), "rows")
    check(settings, "max_columns", len(columns), "columns")
    ((stored, named, notes),) = executor.map(_names, [(ranges[0], columns, request)], progress.part(0.9, 1))
    whole = ParquetTable(ranges, stored, named, Notation(request.decimal, ".", request.day_first))
    opened = Source(whole, executor, settings.partition_rows, {"source": source, "files": len(files)})
    opened.notes += notes
    return opened


def _whole_files(files: list[File], executor: Executor, progress: Progress) -> tuple[list[FileRange], list[str]]:
    """A range for each file that has rows, and the columns that they all have."""
    calls = [(files[at : at + _FILES_PER_CALL],) for at in range(0, len(files), _FILES_PER_CALL)]
    footers = chain.from_iterable(executor.map(_footers, calls, progress))
    filled = [(FileRange(file, 0, rows), columns) for file, (rows, columns) in zip(files, footers, strict=True) if rows]
    if not filled:
        raise Invalid("`source`: the files have no rows.")
    first, columns = filled[0]
    for span, own in filled:
        if odd := set(own) ^ set(columns):
            both = f"{quoted(first.file.name)} and {quoted(span.file.name)}"
            raise Invalid(f"`source`: only one of {both} has {listed(sorted(odd))}. Give all files the same columns.")
    return [span for span, _ in filled], columns


def _footers(files: list[File]) -> list[tuple[int, list[str]]]:
    return list(map(read_footer, files))


def _names(span: FileRange, columns: Sequence[str], request: SourceRequest) -> tuple[dict[str, str], bool, list[str]]:
    return name_columns(FileRange(span.file, 0, min(span.stop, HEAD_ROWS)).read(columns), request)
