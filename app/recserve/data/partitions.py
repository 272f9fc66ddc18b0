"""A fit's rows as a list of tables, which a crew reads where it works. An upload is a list of one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from recserve.data.cells import listed, quoted
from recserve.data.limits import check
from recserve.data.locations import File, list_files, permit
from recserve.data.numerals import Notation
from recserve.data.parquet_runs import Run, RunsTable, read_footer
from recserve.data.table import Table
from recserve.data.typed_files import name_columns
from recserve.errors import Invalid
from recserve.kernels.crew import HERE, Crew
from recserve.kernels.progress import Progress
from recserve.schemas.base import SourceRequest
from recserve.settings import Limits

_FILES_A_CALL = 32
_HEAD_ROWS = 1000


@dataclass(frozen=True)
class Partitions:
    tables: Sequence[Table]
    """They have the same columns, and their rows follow each other."""
    crew: Crew = HERE
    facts: dict[str, Any] = field(default_factory=dict)
    """What the card says of a source."""
    notes: list[str] = field(default_factory=list)


def open_source(
    request: SourceRequest, allowed: Sequence[str], size: int, limits: Limits, crew: Crew, progress: Progress
) -> Partitions:
    """The request's `source` in partitions of `size` rows. Only the crew touches the files."""
    assert request.source is not None
    source = permit(request.source, allowed)
    (files,) = crew.ask(list_files, [(source, allowed)], progress.part(0, 0.2))
    calls = [(files[at : at + _FILES_A_CALL],) for at in range(0, len(files), _FILES_A_CALL)]
    footers = chain.from_iterable(crew.ask(_footers, calls, progress.part(0.2, 0.9)))
    filled = [(Run(file, 0, rows), columns) for file, (rows, columns) in zip(files, footers, strict=True) if rows]
    if not filled:
        raise Invalid("`source`: the files have no rows.")
    (first, columns), runs = filled[0], [run for run, _ in filled]
    for run, own in filled:
        if odd := set(own) ^ set(columns):
            both = f"{quoted(first.file.name)} and {quoted(run.file.name)}"
            raise Invalid(f"`source`: only one of {both} has {listed(sorted(odd))}. Give all files the same columns.")
    check(limits, "max_rows", sum(run.stop for run in runs), "rows")
    check(limits, "max_columns", len(columns), "columns")
    ((stored, named, notes),) = crew.ask(_names, [(first, columns, request)], progress.part(0.9, 1))
    notation = Notation(request.decimal, ".", request.day_first)
    tables = [RunsTable(some, stored, named, notation) for some in _regrouped(runs, size)]
    return Partitions(tables, crew, {"source": source, "files": len(files), "partitions": len(tables)}, notes)


def _footers(files: list[File]) -> list[tuple[int, list[str]]]:
    return list(map(read_footer, files))


def _names(run: Run, columns: list[str], request: SourceRequest) -> tuple[dict[str, str], bool, list[str]]:
    return name_columns(Run(run.file, 0, min(run.stop, _HEAD_ROWS)).read(columns), request)


def _regrouped(runs: list[Run], size: int) -> Iterator[list[Run]]:
    """Whole files, cut and joined into lists of `size` rows."""
    some, room = [], size
    for run in runs:
        start = 0
        while start < run.stop:
            stop = min(run.stop, start + room)
            some.append(Run(run.file, start, stop))
            start, room = stop, room - (stop - start)
            if not room:
                yield some
                some, room = [], size
    if some:
        yield some
