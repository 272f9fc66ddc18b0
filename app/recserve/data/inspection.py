"""How a table is read, for a user to check before fitting."""

from contextlib import suppress
from typing import Any

from recserve.data.roles.columns import find_role, is_given
from recserve.data.roles.interactions import interaction_columns
from recserve.data.roles.names import ROLES, candidates, usual_roles
from recserve.data.roles.orders import encode_users
from recserve.data.table.base import Table
from recserve.data.table.nested import item_rows
from recserve.errors import Invalid
from recserve.schemas.base import TableRequest

_SAMPLE_ROWS = 5
_KEY_ROLES = ("item", "id")
_MOST_INTERACTION_COLUMNS = 4


def inspect(table: Table, request: TableRequest) -> dict[str, Any]:
    """The fields of a `TableReport`. What a fit would refuse is a note here, so that the rest can be seen."""
    problems: list[str] = []
    # Events are shown as they would be stored, with a row for each of their items.
    if "user" in candidates(table.columns) or request.user_column:
        try:
            table = item_rows(table, request)
        except Invalid as error:
            problems.append(error.detail)
    roles = _roles(table, request, problems)
    for column in table.columns:
        try:
            _convert(table, column, roles.get(column))
        except Invalid as error:
            problems.append(error.detail)
    first_cells = [_first_cells(table, column) for column in table.columns]
    return {
        "rows": table.rows,
        "columns": [{"name": name, "type": table.kind(name), "role": roles.get(name)} for name in table.columns],
        "sample": [dict(zip(table.columns, row, strict=True)) for row in zip(*first_cells, strict=True)],
        "notes": table.notes + problems,
    }


def _first_cells(table: Table, column: str) -> list[Any]:
    is_written_list = not table.typed and (table.kind(column) == "vector" or table.holds_lists(column))
    return (table.lists if is_written_list else table.values)(column, _SAMPLE_ROWS)


def _roles(table: Table, request: TableRequest, problems: list[str]) -> dict[str, str]:
    roles = {column: "text" for column in table.columns if "text" in usual_roles(column)}
    if "text_columns" in request.model_fields_set:
        roles = {table.require(name, "text_columns"): "text" for name in request.text_columns or []}
    roles |= {table.require(name, "feature_columns"): "feature" for name in request.feature_columns or []}
    for role in ROLES:
        try:
            if (column := find_role(table, request, role)) is not None:
                roles[column] = role
        except Invalid as error:
            if is_given(request, role):
                raise
            problems.append(error.detail)
    if not table.named and len(table.columns) <= _MOST_INTERACTION_COLUMNS and _starts_with_ids(table):
        with suppress(Invalid):
            roles |= {column: role for role, column in interaction_columns(table, request).items()}
    return roles


def _starts_with_ids(table: Table) -> bool:
    """Whether the first two columns could be users and items: no fractions, and numbers or times beside them."""
    if any(table.kind(column) not in ("number", "time") for column in table.columns[2:]):
        return False
    return not any(table.texts(column).str.contains(r"^-?\d*[.,]\d+$").any() for column in table.columns[:2])


def _convert(table: Table, column: str, role: str | None) -> None:
    """Reads a column as a fit would."""
    if role == "user":
        encode_users(table, column, is_named=True)
    elif role in _KEY_ROLES:
        table.ids(column)
    elif role == "timestamp" or table.kind(column) == "time":
        table.times(column)
    elif role == "rating" or table.kind(column) == "number":
        table.numbers(column)
    elif table.kind(column) == "vector":
        table.vectors(column)
