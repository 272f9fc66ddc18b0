"""What a fit knows about its rows as a whole, and the rows merged into pairs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recserve.data.messages import counted, quoted
from recserve.data.roles.interactions import id_notes
from recserve.data.table.base import Table
from recserve.data.vocabulary import Vocabulary
from recserve.errors import Invalid
from recserve.families.lfm.inputs.pairs import Pairs, merge_pairs, signed_weights
from recserve.families.lfm.inputs.reading import ParsedRows, parse_rows
from recserve.schemas.lfm import LfmFit

_IF_EMPTY = {"rating": "counted as seen but not rated", "weight": "counted as 1", "timestamp": "counted as the oldest"}


def read_training(table: Table | None, request: LfmFit) -> tuple["TrainingInfo", Pairs]:
    parsed = parse_rows(table, request)
    info = TrainingInfo.of(RowSummary.of(parsed), is_matrix=table is None)
    return info, Rows.of(parsed, info.roles).merged(info.shape)


class RowSummary(NamedTuple):
    """The ids and counts of some rows. Those of several sets of rows can be added up."""

    users: Vocabulary
    items: Vocabulary
    guest_items: Vocabulary
    counts: dict[str, int]
    """Of the `rows`, the rows of `guests`, the events `against` an item, and each role's empty cells."""
    columns: dict[str, str]
    notes: list[str]

    @classmethod
    def of(cls, parsed: ParsedRows) -> "RowSummary":
        found = parsed.interactions
        values = zip(_IF_EMPTY, (found.rating, found.weight, found.time), strict=True)
        counts = {role: 0 if cells is None else int(np.isnan(cells).sum()) for role, cells in values}
        counts |= {"rows": len(found.user), "guests": parsed.guests}
        counts["against"] = 0 if found.against is None else int(np.count_nonzero(found.against))
        return cls(found.users, found.items, parsed.guest_items, counts, found.columns, found.notes)


@dataclass(frozen=True)
class TrainingInfo:
    """A fit's ids, the columns that it uses, and its notes on reading them."""

    users: Vocabulary
    items: Vocabulary
    rows: int
    columns: dict[str, str]
    """The column of each role that is used."""
    roles: frozenset[str]
    """Those roles, with `rating` for a matrix, and `against` if any event counts against its item."""
    notes: list[str]

    @classmethod
    def of(cls, summary: RowSummary, is_matrix: bool = False) -> "TrainingInfo":
        columns, notes = _used_columns(summary)
        roles = frozenset([*columns, *["rating"] * is_matrix, *["against"] * bool(summary.counts["against"])])
        return cls(summary.users, summary.items, summary.counts["rows"], columns, roles, notes)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    @property
    def has_ratings(self) -> bool:
        return "rating" in self.roles


class Rows(NamedTuple):
    """The columns from which pairs are merged. Those of roles that are not used are None."""

    user: np.ndarray
    item: np.ndarray
    rating: np.ndarray | None
    weight: np.ndarray | None
    time: np.ndarray | None

    @classmethod
    def of(cls, parsed: ParsedRows, roles: frozenset[str]) -> "Rows":
        found = parsed.interactions
        values = zip(_IF_EMPTY, (found.rating, found.weight, found.time), strict=True)
        rows = cls(found.user, found.item, *(cells if role in roles else None for role, cells in values))
        if "against" in roles:
            return rows._replace(weight=signed_weights(len(rows.user), rows.weight, found.against))
        return rows

    def merged(self, shape: tuple[int, int]) -> Pairs:
        return merge_pairs(self.user, self.item, shape, self.rating, self.weight, self.time)


def _used_columns(summary: RowSummary) -> tuple[dict[str, str], list[str]]:
    """The column of each role that is used, and the notes on reading."""
    columns = {role: column for role, column in summary.columns.items() if role != "basket"}
    if not len(summary.users):
        raise Invalid(f"Column {quoted(columns['user'])} is empty. Name the column of users in `user_column`.")
    notes = list(summary.notes)
    if columns:
        notes += id_notes(columns["user"], summary.users) + id_notes(columns["item"], summary.items)
    if guests := summary.counts["guests"]:
        notes.append(f"left out {counted(guests, 'row')} with no user in column {quoted(columns['user'])}")
        if lost := int((summary.items.find_once(summary.guest_items.series()) < 0).sum()):
            notes[-1] += f", and {counted(lost, 'item')} found in no other row"
    for role, meaning in _IF_EMPTY.items():
        if (empty := summary.counts[role]) == summary.counts["rows"]:
            notes.append(f"column {quoted(columns.pop(role))} is empty, and is not used")
        elif empty:
            notes.append(f"{counted(empty, 'row')} without a {role}: {meaning}")
    if "event" in columns and not summary.counts["against"]:
        notes.append(f"column {quoted(columns.pop('event'))} is not used: every kind of event counts the same")
    return columns, notes
