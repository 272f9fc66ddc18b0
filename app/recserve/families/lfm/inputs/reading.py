"""A fit's table or `matrix` as interactions, one for each row."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from recserve.data.factorizing import factorize
from recserve.data.messages import counted, listed, quoted
from recserve.data.roles.columns import is_given, note_unused_fields
from recserve.data.roles.interactions import BY_POSITION, Interactions, read_interactions
from recserve.data.roles.names import names_a_key
from recserve.data.table.base import Table
from recserve.data.table.nested import item_rows
from recserve.data.vocabulary import Vocabulary
from recserve.errors import Invalid
from recserve.schemas.base import TableRequest
from recserve.schemas.lfm import LARGEST_RATING, LfmFit


@dataclass(frozen=True)
class ParsedRows:
    """The interactions of users, and what was left out: the rows of guests, which have no user."""

    interactions: Interactions
    guests: int = 0
    guest_items: Vocabulary = field(default_factory=lambda: Vocabulary.numbered(0))
    """The items that only guests have."""


def parse_rows(table: Table | None, request: LfmFit, note_unused_numbers: bool = True) -> ParsedRows:
    """`note_unused_numbers` reads the other columns, to point out any that may hold ratings."""
    if (table is None) == (request.matrix is None):
        raise Invalid("Send either `data`, a table of users and items (or its `source`), or `matrix`, and not both.")
    return ParsedRows(_from_matrix(request)) if table is None else _from_table(table, request, note_unused_numbers)


def _from_table(table: Table, request: LfmFit, note_unused_numbers: bool) -> ParsedRows:
    is_grid = table.typed and not table.named and len(table.columns) > len(BY_POSITION)
    if is_grid and not is_given(request, "user"):
        raise Invalid(
            f"data: the rows have {len(table.columns)} values and no names, but only {', '.join(BY_POSITION)} are "
            "known by their place. If each row is one user's ratings, send them as `matrix`; else give `names`."
        )
    table = item_rows(table, request)
    note_unused_fields(table, request, ("user", "item", "rating", "weight", "timestamp", "event"))
    read = read_interactions(table, request)
    if read.rating is not None:
        _check_ratings(table, read)
    elif note_unused_numbers and read.weight is None and not any(is_given(request, r) for r in ("rating", "weight")):
        read = replace(read, notes=read.notes + _unused_numbers(table, read))
    return _without_guests(read)


def _unused_numbers(table: Table, read: Interactions) -> list[str]:
    """Ratings under an unusual name would all count as likes."""
    others = [column for column in table.columns if column not in read.columns.values() and not names_a_key(column)]
    numbers = [column for column in others if table.kind(column) in ("number", "boolean")]
    advice = "name one in `rating_column` or `weight_column` if it says how much a user liked an item"
    return [f"every row counts the same, and {listed(numbers, 5)} went unused: {advice}"] if numbers else []


def _without_guests(read: Interactions) -> ParsedRows:
    """A row without a user links its item to no other, and such rows are not one person's history."""
    kept = read.user >= 0
    if kept.all():
        return ParsedRows(read)
    places, item = factorize(pl.Series(read.item[kept]))
    ids = read.items.series()
    items = Vocabulary.of(ids.gather(places))
    others = Vocabulary.of(ids.gather(np.delete(np.arange(len(ids)), places)))
    values = {name: getattr(read, name) for name in ("rating", "weight", "time", "against")}
    values = {name: cells[kept] for name, cells in values.items() if cells is not None}
    rest = replace(read, items=items, user=read.user[kept], item=item, **values)
    return ParsedRows(rest, int((~kept).sum()), others)


def _check_ratings(table: Table, read: Interactions) -> None:
    assert read.rating is not None
    if len(rows := np.flatnonzero((read.rating > LARGEST_RATING) | (read.rating < -LARGEST_RATING))):
        raise Invalid(
            f"The rating {read.rating[rows[0]]:g} in {table.where(int(rows[0]))} of column "
            f"{quoted(read.columns['rating'])} is too large. Ratings must lie within ±{LARGEST_RATING:g}."
        )


def _from_matrix(request: LfmFit) -> Interactions:
    if about_tables := sorted(request.model_fields_set & TableRequest.model_fields.keys() - {"data"}):
        raise Invalid(f"`{about_tables[0]}` describes a table, and does not apply to `matrix`. Leave it out.")
    cells = np.nan_to_num(_cells(request.matrix), copy=False)
    user, item = (np.ascontiguousarray(side, np.int32) for side in np.nonzero(cells))
    if not len(user):
        raise Invalid("`matrix` holds no rating: 0 and null mean unrated. To rate an item 0, send `data` instead.")
    users, items = map(Vocabulary.numbered, cells.shape)
    return Interactions(users, items, user, item, cells[user, item], None, None, {}, [])


def _cells(matrix: Any) -> np.ndarray:
    if not isinstance(matrix, list) or not matrix:
        raise Invalid("`matrix` must be a list with a list of numbers for each user.")
    for row, cells in enumerate(matrix):
        if not isinstance(cells, list):
            raise Invalid(f"`matrix[{row}]` must be a list of numbers, one for each item.")
        if len(cells) != len(matrix[0]):
            raise Invalid(
                f"`matrix[{row}]` has {counted(len(cells), 'number')}, and `matrix[0]` has {len(matrix[0])}. "
                "Make all rows as long, with 0 or null for an unrated item."
            )
        for column, cell in enumerate(cells):
            if cell is not None and (type(cell) not in (int, float) or abs(cell) > LARGEST_RATING):
                raise Invalid(
                    f"`matrix[{row}][{column}]` is {quoted(cell)}. Send a number within ±{LARGEST_RATING:g}, or null."
                )
    return np.array(matrix, np.float64)
