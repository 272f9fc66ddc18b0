"""Reading the target of a fit or an evaluation, from a column or from `labels`."""

from contextlib import suppress
from typing import Any

import numpy as np

from recserve.data.cells.values import BOOLEANS, spell
from recserve.data.features.encoder import LARGEST
from recserve.data.messages import counted, listed, quoted
from recserve.data.roles.columns import find_role
from recserve.data.table.base import Table
from recserve.data.table.json_rows import read_rows
from recserve.errors import Invalid
from recserve.families.knn.targets import ClassTarget, NumericTarget, Target
from recserve.schemas.base import TableRequest
from recserve.schemas.knn import KnnEvaluate, KnnFit
from recserve.settings import Limits

_MOST_WHOLE_CLASSES = 20
_SAMPLE_ROWS = 1000

TargetSource = tuple[Table, str]
"""A table and its column of targets. `labels` is read as a table of one column."""


def read_target(table: Table, request: KnnFit, column: str | None) -> tuple[Target | None, np.ndarray]:
    """The target of the rows that have one, and those rows. For a search it is None, with every row."""
    source = _source(table, request, column)
    if request.task == "search" or (source is None and request.task is None):
        return None, np.arange(table.rows)
    if source is None:
        raise _no_target(table)
    target: Target
    if (request.task or _likely_task(*source)) == "classification":
        target = ClassTarget(*source[0].labels(source[1]))
        known = target.codes >= 0
    else:
        target = NumericTarget(_numeric_values(*source))
        known = ~np.isnan(target.values)
    rows = _labelled(known, source)
    if len(rows) < table.rows:
        table.note(f"left out {counted(table.rows - len(rows), 'row')} without a target")
    return target.take(rows), rows


def read_actual(
    table: Table, request: KnnEvaluate, target: Target, fitted: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """The right answers in the model's terms, -1 for a class it has not seen, and the rows that have one.

    `fitted` is the table's column that stands for the model's target, if there is one.
    """
    column = None if request.target_column else fitted
    if column is None and (request.labels is None or request.target_column):
        column = find_role(table, request, "target")
    source = _source(table, request, column)
    if source is None:
        raise _no_target(table)
    if isinstance(target, NumericTarget):
        values = _numeric_values(*source)
        rows = _labelled(~np.isnan(values), source)
        return values[rows], rows
    labels, codes = source[0].labels(source[1])
    rows = _labelled(codes >= 0, source)
    return _match(labels, target.labels)[codes[rows]], rows


def _source(table: Table, request: KnnFit | KnnEvaluate, column: str | None) -> TargetSource | None:
    if request.labels is None:
        return None if column is None else (table, column)
    if request.target_column is not None:
        raise Invalid("`labels` and `target_column` both give the target. Send one of them.")
    if len(request.labels) != table.rows:
        given, rows = counted(len(request.labels), "label"), counted(table.rows, "row")
        raise Invalid(f"labels: {given} for {rows}. Give one for each row.")
    return read_rows(request.labels, TableRequest(names=["labels"]), Limits(max_rows=table.rows)), "labels"


def _no_target(table: Table) -> Invalid:
    return Invalid(f"There is no target. Send `labels`, or name one of {listed(table.columns)} in `target_column`.")


def _labelled(known: np.ndarray, source: TargetSource) -> np.ndarray:
    if not known.any():
        raise Invalid(f"The target {quoted(source[1])} is empty in every row. Fill it in.")
    return np.flatnonzero(known)


def _likely_task(table: Table, column: str) -> str:
    if table.kind(column) != "number":
        return "classification"
    values = table.numbers(column)
    distinct = np.unique(values[~np.isnan(values)])
    few, whole = len(distinct) <= _MOST_WHOLE_CLASSES, bool(np.all(distinct % 1 == 0))
    # Numbers sent as strings are names, unless they are plainly measurements.
    strings = table.typed and all(isinstance(value, str | None) for value in table.values(column, _SAMPLE_ROWS))
    return "classification" if ((few or whole) if strings else (few and whole)) else "regression"


def _numeric_values(table: Table, column: str) -> np.ndarray:
    values = table.numbers(column)
    if (beyond := np.abs(values) > LARGEST).any():
        row = int(beyond.argmax())
        raise Invalid(
            f"The target {quoted(column)} is {values[row]:g} in {table.where(row)}, but must be within ±{LARGEST:g}."
        )
    return values


def _match(labels: list[Any], fitted: list[Any]) -> np.ndarray:
    """Each label's place among the fitted ones. A file's "1.0" or "True" is the 1 or true that JSON sent."""
    by_text = {spell(label): code for code, label in enumerate(fitted)}
    by_normalized = {_normalized(label): code for code, label in reversed(list(enumerate(fitted)))}
    return np.array(
        [by_text.get(spell(label), by_normalized.get(_normalized(label), -1)) for label in labels], np.int32
    )


def _normalized(label: Any) -> Any:
    text = spell(label) or ""
    if text.lower() in BOOLEANS:
        return text.lower()
    with suppress(ValueError):
        return spell(float(text)) if "." in text else text
    return text
