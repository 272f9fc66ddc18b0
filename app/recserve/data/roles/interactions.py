"""A table of who did what with which item."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recserve.data.cells.values import as_categories
from recserve.data.messages import counted, listed, quoted
from recserve.data.roles.columns import find_role, is_given
from recserve.data.roles.event_names import against
from recserve.data.roles.names import names_no_user
from recserve.data.roles.orders import continue_orders, encode_items, encode_users, users_among
from recserve.data.table.base import Table
from recserve.data.table.nested import item_rows
from recserve.data.vocabulary import Vocabulary
from recserve.errors import Invalid
from recserve.schemas.base import TableRequest

ROLES = ("user", "item", "rating", "weight", "timestamp", "event", "basket")
BY_POSITION = ("user", "item", "rating", "timestamp")
# No rating is this large, and every Unix time since 1970's first months is, as is a date written 20240131.
_SMALLEST_TIME = 1e7
_EXPORTED_AS_FLOAT = re.compile(r"\d+\.0|\d[.,]\d+[eE]\+\d+").fullmatch
_PLAIN = bytes(byte for byte in range(0x21, 0x7F) if not chr(byte).isupper())
_IDS_CHECKED = 200


@dataclass(frozen=True)
class Interactions:
    """One entry for each row that has an item; repeated pairs are not merged. Empty cells are NaN."""

    users: Vocabulary
    items: Vocabulary
    user: np.ndarray
    """-1 in a row without one, such as a guest's order."""
    item: np.ndarray
    rating: np.ndarray | None
    weight: np.ndarray | None
    time: np.ndarray | None
    columns: dict[str, str]
    notes: list[str]
    """The table's notes."""
    against: np.ndarray | None = None
    """int8: the `Against` of each row whose event speaks against its item, else 0. None if none does."""


def read_interactions(table: Table, request: TableRequest) -> Interactions:
    table = item_rows(table, request)
    columns = interaction_columns(table, request)

    def optional(role: str, read: Callable[[str], np.ndarray]) -> np.ndarray | None:
        try:
            return read(columns[role]) if role in columns else None
        except Invalid as error:
            if is_given(request, role):
                raise
            raise Invalid(f"{error.detail} If this column is no {role}, set `{role}_column` to null.") from None

    rating, weight = optional("rating", table.numbers), optional("weight", table.numbers)
    time = optional("timestamp", table.times)
    users, user = encode_users(table, columns["user"], is_given(request, "user"))
    items, item = encode_items(table, columns["item"])
    first_lines, negative = continue_orders(table, columns, user, time), None
    if "event" in columns:
        names, event = table.levels(columns["event"])
        if kinds := {at: kind.value for at, name in enumerate(names) if (kind := against(name))}:
            table.note(f"these events count against their item: {listed(sorted(names.gather(list(kinds))))}")
            by_name = np.zeros(len(names) + 1, np.int8)
            by_name[list(kinds)] = list(kinds.values())
            negative = by_name[event[first_lines] if len(first_lines) else event]
    if item.min() < 0:
        kept = item >= 0
        item = item[kept]
        users, user = users_among(users, user[kept])
        rating, weight, time, negative = (None if x is None else x[kept] for x in (rating, weight, time, negative))
    return Interactions(users, items, user, item, rating, weight, time, columns, list(table.notes), negative)


def id_notes(column: str, ids: Vocabulary) -> list[str]:
    """What looks wrong among all the distinct ids of a column."""
    return _damaged_ids(column, ids) + _look_alikes(column, ids)


def _damaged_ids(column: str, ids: Vocabulary) -> list[str]:
    """Ids are kept as written, even where the program that exported them has changed them."""
    for id in ids.take(range(min(len(ids), _IDS_CHECKED))):
        if _EXPORTED_AS_FLOAT(id):
            return [f"column {quoted(column)} has ids such as {quoted(id)}, kept as written: ask for them so"]
    return []


def _look_alikes(column: str, ids: Vocabulary) -> list[str]:
    """Typed addresses and names often differ by accident, but so do generated ids by design."""
    # Lower-case ASCII without spaces has one spelling.
    if not ids.utf8.tobytes().translate(None, _PLAIN):
        return []
    written = ids.series()
    folded = as_categories(written).str.to_lowercase()
    if len(again := (~folded.is_first_distinct() & folded.is_not_null()).arg_true()):
        first = written.filter(folded == folded[again[0]])[0]
        return [
            f"column {quoted(column)} has {counted(len(again), 'id')} like another but for case, spacing or the "
            f"form of an accent, such as {quoted(written[again[0]])} and {quoted(first)}: kept apart"
        ]
    return []


def interaction_columns(table: Table, request: TableRequest, *, needs_user: bool = True) -> dict[str, str]:
    """The column of each role that the table has. Without a header the order is user, item, rating, timestamp."""
    columns = {role: column for role in ROLES if (column := find_role(table, request, role)) is not None}
    if not table.named:
        _assign_by_position(table, request, columns)
    for role in ("user", "item") if needs_user else ("item",):
        if role not in columns:
            raise Invalid(_no_column(table, role))
    roles: dict[str, str] = {}
    for role, column in columns.items():
        if roles.setdefault(column, role) != role:
            raise Invalid(f"`{roles[column]}_column` and `{role}_column` are both {quoted(column)}. Give each its own.")
    return {role: columns[role] for role in ROLES if role in columns}


def check_guests(table: Table, request: TableRequest, columns: dict[str, str], user: np.ndarray) -> None:
    """Refuse rows that have no field for the user but one with no role, which may be the user's under another name."""
    if is_given(request, "user") and "user" not in columns:
        return
    unknown = [column for column in table.columns if column not in columns.values() and not names_no_user(column)]
    if "user" not in columns:
        if unknown:
            raise Invalid(f"{_no_column(table, 'user')} If all these events are guests', set `user_column` to null.")
    elif unknown and (has_field := table.present(columns["user"])) is not None:
        guest = (user < 0) & ~np.array(has_field)
        beside = columns["user"].rpartition(".")[0]
        for column in (column for column in unknown if column.rpartition(".")[0] == beside):
            # A field that users' rows have too is something else.
            if (present := table.present(column)) and guest[rows := np.flatnonzero(present)].all():
                raise Invalid(
                    f"{table.where(int(rows[0])).capitalize()} has no {quoted(columns['user'])}, but has "
                    f"{quoted(column)}. Correct that name or, if the event is a guest's, send the user as null."
                )


def _no_column(table: Table, role: str) -> str:
    return (
        f"No column is known to hold the {role}. Name one of {listed(table.columns)} in `{role}_column`, "
        "or set `header` to false if the first row is data."
    )


def _assign_by_position(table: Table, request: TableRequest, columns: dict[str, str]) -> None:
    free = [column for column in table.columns if column not in columns.values()]
    for role in ("user", "item"):
        if free and not is_given(request, role):
            columns[role] = free.pop(0)
    for column in free[:2]:
        role = "timestamp" if "rating" in columns or _holds_times(table, column) else "rating"
        if role not in columns and not is_given(request, role) and table.kind(column) != "empty":
            columns[role] = column
    if len(columns) > 2:
        table.note("no header: read " + ", ".join(f"column {name} as the {role}" for role, name in columns.items()))


def _holds_times(table: Table, column: str) -> bool:
    kind = table.kind(column)
    return kind == "time" or (kind == "number" and np.fmax.reduce(table.numbers(column)) >= _SMALLEST_TIME)
