"""A request's `source`: one table in many Parquet files, which only a crew reads."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import polars as pl

from recserve.data.cells import listed, quoted
from recserve.data.lazy import HEAD_ROWS, LazyTable
from recserve.data.limits import check
from recserve.data.locations import File, list_files, permit
from recserve.data.numerals import Notation
from recserve.data.parquet_runs import Run, RunsTable, join_cells, read_footer
from recserve.data.table import Table
from recserve.data.typed_files import name_columns
from recserve.errors import Invalid
from recserve.kernels.crew import Crew
from recserve.kernels.progress import Progress
from recserve.schemas.base import SourceRequest
from recserve.settings import Settings

_FILES_A_CALL = 32
# Rows with more numbers than this come in shorter partitions.
_USUAL_WIDTH = 8


class Source(RunsTable, LazyTable):
    """Work on its `partitions`. It can also be asked like any table, but that brings the column here."""

    def __init__(self, whole: RunsTable, crew: Crew, size: int, facts: dict[str, Any]) -> None:
        super().__init__(whole.runs, whole.stored, whole.named, whole._notation)
        self.crew, self._size = crew, size
        self.facts = facts
        """What the card says of it."""
        self._last: tuple[str, pl.Series] | None = None

    def partitions(self, width: int = 1) -> list[RunsTable]:
        """Its rows in order, cut for work that makes `width` numbers of each."""
        tables = list(self._cut(max(1, self._size * _USUAL_WIDTH // max(width, _USUAL_WIDTH))))
        self.facts["partitions"] = len(tables)
        return tables

    @cached_property
    def _head(self) -> Table:
        (head,) = self.crew.ask(RunsTable.with_cells, [(next(self._cut(HEAD_ROWS)), self.columns)])
        return head

    def _cells(self, column: str) -> pl.Series:
        if self._last is None or self._last[0] != column:
            tables = list(self._cut(self._size))
            parts = list(self.crew.ask(RunsTable._cells, [(table, column) for table in tables]))
            self._last = column, join_cells(parts, [table.runs[0].file for table in tables])
        return self._last[1]

    def _cut(self, size: int) -> Iterator[RunsTable]:
        """Whole files, cut and joined into tables of `size` rows."""
        some, room = [], size
        for run in self.runs:
            start = 0
            while start < run.stop:
                stop = min(run.stop, start + room)
                some.append(Run(run.file, start, stop))
                start, room = stop, room - (stop - start)
                if not room or (stop == run.stop and run is self.runs[-1]):
                    yield RunsTable(some, self.stored, self.named, self._notation)
                    some, room = [], size


def open_source(request: SourceRequest, settings: Settings, crew: Crew, progress: Progress) -> Source:
    assert request.source is not None
    source = permit(request.source, settings.data_locations)
    (files,) = crew.ask(list_files, [(source, settings.data_locations)], progress.part(0, 0.2))
    runs, columns = _whole_files(files, crew, progress.part(0.2, 0.9))
    check(settings, "max_rows", sum(run.stop for run in runs), "rows")
    check(settings, "max_columns", len(columns), "columns")
    ((stored, named, notes),) = crew.ask(_names, [(runs[0], columns, request)], progress.part(0.9, 1))
    whole = RunsTable(runs, stored, named, Notation(request.decimal, ".", request.day_first))
    opened = Source(whole, crew, settings.partition_rows, {"source": source, "files": len(files)})
    opened.notes += notes
    return opened


def _whole_files(files: list[File], crew: Crew, progress: Progress) -> tuple[list[Run], list[str]]:
    """A run for each file that has rows, and the columns that they all have."""
    calls = [(files[at : at + _FILES_A_CALL],) for at in range(0, len(files), _FILES_A_CALL)]
    footers = chain.from_iterable(crew.ask(_footers, calls, progress))
    filled = [(Run(file, 0, rows), columns) for file, (rows, columns) in zip(files, footers, strict=True) if rows]
    if not filled:
        raise Invalid("`source`: the files have no rows.")
    first, columns = filled[0]
    for run, own in filled:
        if odd := set(own) ^ set(columns):
            both = f"{quoted(first.file.name)} and {quoted(run.file.name)}"
            raise Invalid(f"`source`: only one of {both} has {listed(sorted(odd))}. Give all files the same columns.")
    return [run for run, _ in filled], columns


def _footers(files: list[File]) -> list[tuple[int, list[str]]]:
    return list(map(read_footer, files))


def _names(run: Run, columns: Sequence[str], request: SourceRequest) -> tuple[dict[str, str], bool, list[str]]:
    return name_columns(Run(run.file, 0, min(run.stop, HEAD_ROWS)).read(columns), request)
