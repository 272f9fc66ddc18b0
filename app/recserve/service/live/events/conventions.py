"""How earlier tables of events wrote dates and numbers, which settles what a later one leaves open.

A recommender may be fed by several programs, so only a table with the same columns counts as the same export.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from recserve.data.cells.numerals import Conventions
from recserve.data.messages import quoted
from recserve.data.table.base import Table
from recserve.data.table.digests import digest
from recserve.errors import Invalid

ExportConventions = dict[str, dict[str, list[Any]]]
"""For each digest of column names, every value that those tables showed for each field of `Conventions`."""

_MOST_EXPORTS = 50


class TableConventions(NamedTuple):
    """What one table showed."""

    columns: tuple[str, ...]
    conventions: Conventions

    @classmethod
    def of(cls, table: Table, columns: dict[str, str]) -> "TableConventions":
        numbers = [columns[role] for role in ("rating", "weight", "value") if role in columns]
        return cls(table.columns, table.conventions(numbers, [columns["timestamp"]] if "timestamp" in columns else []))


def read_as_earlier(
    table: Table, column: str, read: Callable[[str], np.ndarray], earlier: ExportConventions | None
) -> np.ndarray:
    """`read(column)`. What earlier tables agree on only ever replaces a refusal."""
    try:
        return read(column)
    except Invalid:
        if not earlier or not (seen := earlier.get(_key(table.columns))):
            raise
    table.assume(Conventions(**{field: values[0] for field, values in seen.items() if len(values) == 1}), [column])
    table.note(f"column {quoted(column)} fits two readings: read it as in earlier tables with these columns")
    return read(column)


def updated(earlier: ExportConventions, tables: Iterable[TableConventions]) -> ExportConventions:
    for columns, shown in tables:
        # ISO dates and decimal points are the usual case, and need no entry of their own.
        is_unusual = shown.day_first is not None or shown.decimal == ","
        if is_unusual or (earlier and _key(columns) in earlier):
            seen = earlier.get(key := _key(columns), {})
            values = {"decimal": shown.decimal, "grouped": shown.grouped or None, "day_first": shown.day_first}
            more = {name: sorted({*seen.get(name, ()), value}) for name, value in values.items() if value is not None}
            earlier = dict([*(earlier | {key: seen | more}).items()][-_MOST_EXPORTS:])
    return earlier


def _key(columns: tuple[str, ...]) -> str:
    return str(digest(columns))
