"""What order exports leave empty: a guest's user, the item of a fee, and the cells that further lines omit."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from recserve.data.cells.values import NO_CATEGORY, NOT_SET
from recserve.data.messages import counted, listed, quoted
from recserve.data.roles.names import may_lack_items, names_a_visitor, usual_roles, writes_guests_as_zero
from recserve.data.table.base import Table
from recserve.data.vocabulary import Vocabulary
from recserve.errors import Invalid

# Programs write these for an empty cell. The other words for one, such as `NA`, could be someone's initials.
_NULLS = ("NULL", "\\N", "(null)", "<NA>", "#N/A", NOT_SET)
_LONGEST_MISSING_WORD = max(map(len, NO_CATEGORY))


def encode_users(table: Table, column: str | None, is_named: bool) -> tuple[Vocabulary, np.ndarray]:
    """The distinct users, and each row's int32 index among them, or -1 for a guest.

    Analytics events have a visitor's id beside the account's. It stands in, unless the request named the column.
    """
    if column is None:
        return Vocabulary.numbered(0), np.full(table.rows, -1, np.int32)
    users, user = _encode_filled(table, column)
    if is_named or user.min() >= 0:
        return users, user
    others = [other for other in table.columns if other != column and names_a_visitor(other)]
    for other in sorted(others, key=lambda other: usual_roles(other).get("user", np.inf)):
        visitors, visitor = _encode_filled(table, other)
        if count := int(np.count_nonzero((user < 0) & (visitor >= 0))):
            table.note(f"took the user from column {quoted(other)} in {counted(count, 'row')} with no {quoted(column)}")
            users, user = Vocabulary.encode(_cells(users, user).fill_null(_cells(visitors, visitor)))
    return users, user


def _encode_filled(table: Table, column: str) -> tuple[Vocabulary, np.ndarray]:
    users, user = table.encode(column, may_be_empty=True)
    if words := _words_for_no_user(table, column, users):
        table.note(f"read {listed(words)} in column {quoted(column)} as no user")
        return Vocabulary.encode(_cells(users, user).replace(words, None))
    return users, user


def _words_for_no_user(table: Table, column: str, users: Vocabulary) -> list[str]:
    """Ids that the exporting program wrote for every guest. Kept, they would make all guests one user."""
    zero = ["0"] if writes_guests_as_zero(table.columns, column) and users.find_once(["0"])[0] >= 0 else []
    if table.typed or not len(users) or np.diff(users.offsets).min() > _LONGEST_MISSING_WORD:
        return zero
    ids = users.series()
    is_word = ids.str.strip_chars().is_in(list(NO_CATEGORY))
    if not is_word.any():
        return zero
    words, others = ids.filter(is_word).to_list(), ids.filter(~is_word)
    if len(others) and others.str.contains(r"^(?:0|[1-9]\d*)(?:\.0)?$").all():
        return zero + words
    return zero + [word for word in words if word in _NULLS or word.isspace()]


def encode_items(table: Table, column: str) -> tuple[Vocabulary, np.ndarray]:
    """The distinct items, and each row's int32 index among them, or -1 for a row that the caller is to leave out.

    Such a row may still open an order, so it stays until `continue_orders` has seen it.
    """
    if not may_lack_items(table.columns):
        return table.encode(column)
    items, item = table.encode(column, may_be_empty=True)
    if items.find_once([NOT_SET])[0] >= 0:
        items, item = Vocabulary.encode(_cells(items, item).replace(NOT_SET, None))
    if not len(items):
        raise Invalid(f"No row has an item in column {quoted(column)}. Name the column of items in `item_column`.")
    if len(lacking := np.flatnonzero(item < 0)):
        first = table.where(int(lacking[0]))
        table.note(f"left out {counted(len(lacking), 'row')} with no item in {quoted(column)}, the first being {first}")
    if parent := table.find("parent_item_id"):
        # Magento writes a chosen variant twice under one SKU: as the line, and below it as the line's child.
        is_child = table.levels(parent)[1][1:] >= 0
        if len(again := np.flatnonzero(is_child & (item[1:] == item[:-1]) & (item[1:] >= 0)) + 1):
            table.note(f"left out {counted(len(again), 'row')} repeating the line that {quoted(parent)} names")
            item[again] = -1
    return items, item


def users_among(users: Vocabulary, user: np.ndarray) -> tuple[Vocabulary, np.ndarray]:
    """Only the users that these rows have, and each row's index among them."""
    return Vocabulary.encode(_cells(users, user))


def _cells(ids: Vocabulary, codes: np.ndarray) -> pl.Series:
    return ids.series().gather(pl.Series(codes).replace(-1, None))


def continue_orders(table: Table, columns: Mapping[str, str], user: np.ndarray, time: np.ndarray | None) -> np.ndarray:
    """Give each line that continues the order above it that order's user and time, in place.

    Returns the first row of the order for each row, or an empty array if no row was changed.

    A line continues an order if it says nothing against that: its basket, user, time and event are each empty or the
    order's. So a guest's order is known by its own basket or time. An empty basket is only a sign of a further line
    in a table where every row with a user has one; without baskets, the same goes for an empty time.
    """
    unchanged = np.empty(0, np.int64)
    lacks_time = "basket" in columns and time is not None and bool(np.isnan(time).any())
    # A row of our own export, with its time of arrival, is whole.
    if table.rows == 1 or not (lacks_time or user.min() < 0) or "received_at" in columns:
        return unchanged
    # Where every row has a user, the caller need not have given equal users equal numbers.
    distinct = user if user.min() < 0 else table.encode(columns["user"], may_be_empty=True)[1]
    cells = {"user": _gaps_as_nan(distinct)} | ({} if time is None else {"timestamp": time})
    cells |= {role: _gaps_as_nan(table.levels(columns[role])[1]) for role in ("basket", "event") if role in columns}
    empty = {role: np.isnan(values) for role, values in cells.items()}
    marker = next((role for role in ("basket", "timestamp") if role in cells and not empty[role].all()), None)
    # Ratings come one at a time, so among them only a basket makes an order.
    if marker is None or (marker == "timestamp" and "rating" in columns):
        return unchanged

    rows = np.arange(table.rows)
    opens = ~empty[marker] if marker == "timestamp" else np.zeros(table.rows, bool)
    if (empty[marker] & ~empty["user"]).any():
        opens |= empty[marker]
    # An export has every field in every row. A JSON object without this one is an event of its own.
    if (has_field := table.present(columns[marker])) is not None:
        opens |= ~np.array(has_field)
    for role, values in cells.items():
        last_given = np.maximum.accumulate(np.where(empty[role], 0, rows))
        opens[1:] |= ~empty[role][1:] & (values[1:] != values[last_given[:-1]])
    first = np.maximum.accumulate(np.where(opens, rows, 0))
    agrees = np.logical_and.reduce([empty[role] | (values == values[first]) for role, values in cells.items()])
    gains = np.logical_or.reduce([gaps & ~gaps[first] for gaps in empty.values()])
    continues = agrees & gains & ~empty[marker][first]
    if not continues.any():
        return unchanged
    first = np.where(continues, first, rows)
    user[:] = user[first]
    if time is not None:
        time[:] = time[first]
    table.note(f"read {counted(int(continues.sum()), 'row')} as continuing the order above, with its user and time")
    return first


def _gaps_as_nan(codes: np.ndarray) -> np.ndarray:
    return np.where(codes < 0, np.nan, codes)
