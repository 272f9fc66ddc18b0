"""From the partitions of a fit's rows, in any order, to merged pairs in runs of users."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from recserve.data.cells import counted, quoted
from recserve.data.interactions import id_notes
from recserve.data.sources import Source
from recserve.data.table import Table
from recserve.data.vocabulary import Vocabulary
from recserve.errors import Invalid
from recserve.families.lfm.pairs import Pairs, merge_pairs, signed_weights
from recserve.families.lfm.reading import Read, read_part
from recserve.kernels.crew import HERE, Crew, Held, even_bounds
from recserve.kernels.progress import Progress
from recserve.schemas.lfm import LfmFit

_IF_EMPTY = {"rating": "counted as seen but not rated", "weight": "counted as 1", "timestamp": "counted as the oldest"}
# The users of one row in this many tell where to cut them all into runs of equal size.
_ROWS_A_PROBE = 251


@dataclass(frozen=True)
class Training:
    users: Vocabulary
    items: Vocabulary
    crew: Crew
    pairs: list[Held]
    """The `Pairs` of the users between each two `bounds`."""
    bounds: list[int]
    rows: int
    has_ratings: bool
    columns: dict[str, str]
    notes: list[str]


class _Tally(NamedTuple):
    """What is known of a partition without its rows."""

    users: Vocabulary
    items: Vocabulary
    guest_items: Vocabulary
    probed_users: list[str]
    counts: dict[str, int]
    """Of the rows, the guests' rows, the events against an item, and each role's empty cells."""
    columns: dict[str, str]
    notes: list[str]


class _Rows(NamedTuple):
    user: np.ndarray
    item: np.ndarray
    rating: np.ndarray | None
    weight: np.ndarray | None
    time: np.ndarray | None

    def take(self, rows: np.ndarray) -> "_Rows":
        return _Rows._make(None if cells is None else cells[rows] for cells in self)


class _Union:
    """The distinct ids of many vocabularies, in order of first appearance."""

    def __init__(self) -> None:
        self._parts: list[Vocabulary] = []

    def add(self, ids: Vocabulary) -> None:
        self._parts.append(ids)
        # Joining only once the new ids match the known ones in number keeps both time and memory linear.
        if sum(map(len, self._parts)) >= 2 * len(self._parts[0]):
            self.whole()

    def whole(self) -> Vocabulary:
        if len(self._parts) > 1:
            self._parts = [Vocabulary.of(pl.concat([part.series() for part in self._parts]))]
        return self._parts[0]


def read_training(data: Table | None, request: LfmFit, progress: Progress) -> Training:
    if (data is None) == (request.matrix is None):
        raise Invalid("Send either `data`, a table of users and items (or its `source`), or `matrix`, and not both.")
    crew, tables = (data.crew, data.partitions()) if isinstance(data, Source) else (HERE, [data])
    reads = crew.keep(read_part, [(table, request, at == 0) for at, table in enumerate(tables)])
    whole = _total(crew, reads, progress)
    columns, notes = _used_columns(whole)
    notes = data.notes + notes if isinstance(data, Source) else notes
    shape, roles = (len(whole.users), len(whole.items)), set(columns) | ({"rating"} if data is None else set())
    roles |= {"against"} if whole.counts["against"] else set()
    if len(reads) == 1:
        bounds = [0, shape[0]]
        pairs = crew.keep(_pairs_of_all, [(reads[0], roles, shape)])
    else:
        bounds = even_bounds(np.bincount(whole.users.find_once(whole.probed_users), minlength=shape[0]), len(reads))
        ids = crew.share((whole.users, whole.items))
        rows = crew.keep(_renumbered, [(read, ids, roles, bounds) for read in reads])
        del reads
        pairs = crew.regroup(rows, bounds, _cut, _pairs_of_run)
    count = whole.counts["rows"]
    return Training(whole.users, whole.items, crew, pairs, bounds, count, "rating" in roles, columns, notes)


def _tally(read: Read, probe: bool) -> _Tally:
    found = read.interactions
    values = {"rating": found.rating, "weight": found.weight, "timestamp": found.time}
    counts = {role: 0 if cells is None else int(np.isnan(cells).sum()) for role, cells in values.items()}
    counts |= {"rows": len(found.user), "guests": read.guests}
    counts["against"] = 0 if found.against is None else int(np.count_nonzero(found.against))
    probed = found.users.take(found.user[::_ROWS_A_PROBE]) if probe else []
    return _Tally(found.users, found.items, read.guest_items, probed, counts, found.columns, found.notes)


def _total(crew: Crew, reads: list[Held], progress: Progress) -> _Tally:
    users, items, guest_items = _Union(), _Union(), _Union()
    probed, counts, columns, notes = list[str](), Counter[str](), None, dict[str, None]()
    for tally in crew.ask(_tally, [(read, len(reads) > 1) for read in reads], progress):
        if (columns := columns or tally.columns) != tally.columns:
            raise Invalid("`source`: the columns have no names, and seem to differ between files. Give `names`.")
        users.add(tally.users)
        items.add(tally.items)
        guest_items.add(tally.guest_items)
        probed += tally.probed_users
        counts.update(tally.counts)
        notes |= dict.fromkeys(tally.notes)
    return _Tally(users.whole(), items.whole(), guest_items.whole(), probed, counts, columns or {}, list(notes))


def _used_columns(whole: _Tally) -> tuple[dict[str, str], list[str]]:
    """The column of each role that counts, and the notes on reading."""
    columns = {role: column for role, column in whole.columns.items() if role != "basket"}
    if not len(whole.users):
        raise Invalid(f"Column {quoted(columns['user'])} is empty. Name the column of users in `user_column`.")
    notes = list(whole.notes)
    if columns:
        notes += id_notes(columns["user"], whole.users) + id_notes(columns["item"], whole.items)
    if guests := whole.counts["guests"]:
        notes.append(f"left out {counted(guests, 'row')} with no user in column {quoted(columns['user'])}")
        if lost := int((whole.items.find_once(whole.guest_items.series()) < 0).sum()):
            notes[-1] += f", and {counted(lost, 'item')} found in no other row"
    for role, meaning in _IF_EMPTY.items():
        if (empty := whole.counts[role]) == whole.counts["rows"]:
            notes.append(f"column {quoted(columns.pop(role))} is empty, and is not used")
        elif empty:
            notes.append(f"{counted(empty, 'row')} without a {role}: {meaning}")
    if "event" in columns and not whole.counts["against"]:
        notes.append(f"column {quoted(columns.pop('event'))} is not used: every kind of event counts the same")
    return columns, notes


def _rows_of(read: Read, roles: set[str]) -> _Rows:
    found = read.interactions
    values = zip(_IF_EMPTY, (found.rating, found.weight, found.time), strict=True)
    rows = _Rows(found.user, found.item, *(cells if role in roles else None for role, cells in values))
    if "against" in roles:
        return rows._replace(weight=signed_weights(len(rows.user), rows.weight, found.against))
    return rows


def _merged(rows: _Rows, shape: tuple[int, int]) -> Pairs:
    return merge_pairs(rows.user, rows.item, shape, rows.rating, rows.weight, rows.time)


def _pairs_of_all(read: Read, roles: set[str], shape: tuple[int, int]) -> Pairs:
    return _merged(_rows_of(read, roles), shape)


def _renumbered(
    read: Read, ids: tuple[Vocabulary, Vocabulary], roles: set[str], bounds: list[int]
) -> tuple[_Rows, int]:
    """The rows with the whole fit's numbers for ids, grouped by their run of users; and the number of items."""
    rows, (users, items), found = _rows_of(read, roles), ids, read.interactions
    user, item = users.find_once(found.users.series()), items.find_once(found.items.series())
    run = np.searchsorted(bounds, user, side="right").astype(np.min_scalar_type(len(bounds)))[rows.user]
    rows = rows._replace(user=user[rows.user], item=item[rows.item])
    return rows.take(np.argsort(run, kind="stable")), len(items)


def _cut(grouped: tuple[_Rows, int], start: int, stop: int) -> tuple[_Rows, tuple[int, int]]:
    rows, items = grouped
    some = rows.take(np.arange(*np.searchsorted(rows.user, np.array([start, stop], np.int32))))
    return some._replace(user=some.user - np.int32(start)), (stop - start, items)


def _pairs_of_run(cuts: list[tuple[_Rows, tuple[int, int]]]) -> Pairs:
    columns = zip(*(rows for rows, _ in cuts), strict=True)
    return _merged(_Rows._make(None if cells[0] is None else np.concatenate(cells) for cells in columns), cuts[0][1])
