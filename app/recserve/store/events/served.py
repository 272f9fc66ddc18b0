"""Counts of the lists that a recommender served. Each function runs in its caller's transaction.

`served_lists` has each user's counts by day, and is read only to change them. A report reads `served_totals`, where
users are added up in buckets by their hash, for each day and for longer spans of days. Buckets are independent groups
of users, so the variation between them measures that between users.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from sqlalchemy import (
    ColumnElement,
    Connection,
    Table,
    and_,
    bindparam,
    case,
    delete,
    func,
    insert,
    or_,
    select,
    tuple_,
)

from recserve.store.sql.tables import served_lists, served_totals, shown_items

BUCKETS = 256
ORIGIN_BITS = 0xFFFF
SPANS = (1, 8, 64)
"""In days. A span starts on a multiple of its length, so any period up to today is made of about a dozen."""

LISTS, LAST_SEEN, SEEN = range(3)
"""The rows of a total, which is int64[3, BUCKETS]: lists, users whose latest list is in the span, and users summed
over its days. For a period that ends today, `LAST_SEEN` adds up to its distinct users."""

_USERS_AT_ONCE = 500
_FORGOTTEN_AT_ONCE = 2000


class Arm(IntEnum):
    """A user's side of the holdout. These numbers are stored, and higher ones are the variants of experiments."""

    OUTSIDE = 0
    """There was no holdout, or no user."""
    PERSONAL = 1
    HOLDOUT = 2


class CountKey(NamedTuple):
    """A row of `served_lists`. A list in an experiment is counted twice: under its `Arm`, and under its variant."""

    person: int
    """The user's hash."""
    placement: int
    arm: int
    origin: int
    """The `ORIGIN_BITS` of the hash of the user who got the list. It gives the bucket, even after a merge."""
    day: int


Series = tuple[int, int]
"""A placement and an arm."""
Span = tuple[int, int]
"""Its length and its first day."""

_KEY_COLUMNS = [served_lists.c[name] for name in CountKey._fields]
# Built once, since every flush runs them.
_TOTAL, _SHOWN = (
    [column == bindparam(column.name) for column in table.primary_key] for table in (served_totals, shown_items)
)
_READ_TOTAL, _DELETE_TOTAL = select(served_totals.c.counts).where(*_TOTAL), delete(served_totals).where(*_TOTAL)
_READ_SHOWN, _DELETE_SHOWN = select(shown_items.c.bitmap).where(*_SHOWN), delete(shown_items).where(*_SHOWN)


def spans_holding(day: int) -> list[Span]:
    return [(length, day - day % length) for length in SPANS]


def spans_covering(first_day: int, last_day: int) -> Iterator[Span]:
    """The fewest that begin at `first_day`. The last may reach beyond `last_day`."""
    while first_day <= last_day:
        length = max(length for length in SPANS if first_day % length == 0)
        yield length, first_day
        first_day += length


def add_lists(connection: Connection, key: int, counts: Mapping[CountKey, int]) -> None:
    known = dict.fromkeys(_latest_rows(connection, key, counts), 0)
    _change_totals(connection, key, known, {**known, **counts})
    _add_rows(connection, key, counts)


def move_user(connection: Connection, key: int, user_hash: int, merged_into: int | None) -> None:
    """Give a user's counts to another, or with None delete them."""
    if not (theirs := _rows_of(connection, key, user_hash)):
        return
    connection.execute(
        delete(served_lists).where(served_lists.c.recommender == key, served_lists.c.person == user_hash)
    )
    if merged_into is None:
        _change_totals(connection, key, theirs, {})
        return
    others = _rows_of(connection, key, merged_into)
    moved = Counter({row._replace(person=merged_into): lists for row, lists in theirs.items()})
    _change_totals(connection, key, theirs + others, moved + others)
    _add_rows(connection, key, moved)


def add_shown(connection: Connection, key: int, day: int, placement: int, name: str, bitmap: int) -> None:
    for length, first_day in spans_holding(day):
        row = {"recommender": key, "span": length, "day": first_day, "placement": placement}
        stored = connection.scalar(_READ_SHOWN, row)
        before = int.from_bytes(stored or b"", "little")
        if stored is not None and (before | bitmap) == before:
            # The longer spans have all that this one has.
            return
        packed = (before | bitmap).to_bytes(((before | bitmap).bit_length() + 7) // 8, "little")
        connection.execute(_DELETE_SHOWN, row)
        connection.execute(insert(shown_items), row | {"name": name.encode(), "bitmap": packed})


def totals(connection: Connection, key: int, first_day: int, today: int) -> dict[Series, np.ndarray]:
    found: dict[Series, np.ndarray] = {}
    for row in connection.execute(select(served_totals).where(_within(served_totals, key, first_day, today))):
        found[row.placement, row.arm] = _unpacked(row.counts) + found.get((row.placement, row.arm), 0)
    return found


def daily_totals(connection: Connection, key: int, first_day: int) -> dict[int, dict[Series, np.ndarray]]:
    columns, found = served_totals.c, defaultdict[int, dict[Series, np.ndarray]](dict)
    query = select(served_totals).where(columns.recommender == key, columns.span == 1, columns.day >= first_day)
    for row in connection.execute(query.order_by(columns.day)):
        found[row.day][row.placement, row.arm] = _unpacked(row.counts)
    return found


def shown(connection: Connection, key: int, first_day: int, today: int) -> dict[str, int]:
    """For each placement's name, the items that it showed as the bits of a number."""
    found: dict[str, int] = {}
    for row in connection.execute(select(shown_items).where(_within(shown_items, key, first_day, today))):
        name = row.name.decode()
        found[name] = found.get(name, 0) | int.from_bytes(row.bitmap, "little")
    return found


def forget_before(connection: Connection, key: int, day: int) -> bool:
    """Delete some of the older counts, so that the transaction stays short. True if none is left."""
    for table in (served_totals, shown_items):
        connection.execute(delete(table).where(table.c.recommender == key, table.c.span.in_(SPANS), table.c.day < day))
    columns = served_lists.primary_key.columns
    old = select(*columns).where(served_lists.c.recommender == key, served_lists.c.day < day).limit(_FORGOTTEN_AT_ONCE)
    return connection.execute(delete(served_lists).where(tuple_(*columns).in_(old))).rowcount < _FORGOTTEN_AT_ONCE


def _within(table: Table, key: int, first_day: int, today: int) -> ColumnElement[bool]:
    days = defaultdict(list)
    for length, day in spans_covering(first_day, today):
        days[length].append(day)
    columns = table.c
    return or_(*(and_(columns.recommender == key, columns.span == span, columns.day.in_(days[span])) for span in days))


def _rows_of(connection: Connection, key: int, user_hash: int) -> Counter[CountKey]:
    theirs = served_lists.c.recommender == key, served_lists.c.person == user_hash
    rows = connection.execute(select(served_lists.c.lists, *_KEY_COLUMNS).where(*theirs))
    return Counter({CountKey(*row): lists for lists, *row in rows})


def _latest_rows(connection: Connection, key: int, counts: Mapping[CountKey, int]) -> Iterator[CountKey]:
    """The stored rows that decide which of these users are new: those of the same days, and the latest before."""
    users, columns = defaultdict[Series, list[int]](list), served_lists.c
    for row in counts:
        if row.arm != Arm.OUTSIDE:
            users[row.placement, row.arm].append(row.person)
    if not users:
        return
    period = case((columns.day >= min(row.day for row in counts), columns.day))
    query = select(*_KEY_COLUMNS[:-1], func.max(columns.day)).group_by(*_KEY_COLUMNS[:-1], period)
    for (placement, arm), people in users.items():
        in_series = query.where(columns.recommender == key, columns.placement == placement, columns.arm == arm)
        for first in range(0, len(people), _USERS_AT_ONCE):
            chosen = columns.person.in_(people[first : first + _USERS_AT_ONCE])
            yield from map(CountKey._make, connection.execute(in_series.where(chosen)))


def _add_rows(connection: Connection, key: int, counts: Mapping[CountKey, int]) -> None:
    # SQLAlchemy takes longer over each row's parameters than the database takes to store the row.
    names = ", ".join(("recommender", *CountKey._fields))
    marks = ", ".join(["?" if connection.dialect.paramstyle == "qmark" else "%s"] * len(served_lists.c))
    connection.exec_driver_sql(
        f"INSERT INTO served_lists ({names}, lists) VALUES ({marks}) "
        f"ON CONFLICT ({names}) DO UPDATE SET lists = served_lists.lists + excluded.lists",
        [(key, *row, lists) for row, lists in counts.items()],
    )


def _change_totals(
    connection: Connection, key: int, before: Mapping[CountKey, int], after: Mapping[CountKey, int]
) -> None:
    """Take some users' rows out of the totals as they were `before`, and put them in as they are `after`."""
    cells = _cells(after)
    cells.subtract(_cells(before))
    daily = defaultdict[tuple[int, int, int], np.ndarray](lambda: np.zeros((3, BUCKETS), np.int64))
    for (day, placement, arm, kind, bucket), change in cells.items():
        daily[day, placement, arm][kind, bucket] = change
    changes: dict[tuple[int, int, int, int], np.ndarray] = {}
    for (day, placement, arm), counts in daily.items():
        for span in spans_holding(day):
            changes[*span, placement, arm] = counts + changes.get((*span, placement, arm), 0)
    for (length, day, placement, arm), counts in changes.items():
        if counts.any():
            row = {"recommender": key, "span": length, "day": day, "placement": placement, "arm": arm}
            if stored := connection.scalar(_READ_TOTAL, row):
                counts += _unpacked(stored)
                connection.execute(_DELETE_TOTAL, row)
            if counts.any():
                packed = zlib.compress(counts.astype("<i8").tobytes(), 1)
                connection.execute(insert(served_totals), row | {"counts": packed})


def _cells(rows: Mapping[CountKey, int]) -> Counter[tuple[int, int, int, int, int]]:
    """What these rows add to the daily totals, by day, placement, arm, row of the total and bucket."""
    cells, days_of = Counter[tuple[int, int, int, int, int]](), defaultdict(set)
    for (person, placement, arm, origin, day), lists in rows.items():
        cells[day, placement, arm, LISTS, origin % BUCKETS] += lists
        if arm != Arm.OUTSIDE:
            # In a variant, a merged visitor stays a user of their own. Two ids of one person fall into a large variant
            # together more often than into a small one, so counting them once would inflate its value per user.
            days_of[person, placement, arm, origin if arm > Arm.HOLDOUT else 0].add(day)
    for (_, placement, arm, origin), days in days_of.items():
        cells[max(days), placement, arm, LAST_SEEN, origin % BUCKETS] += 1
        for day in days:
            cells[day, placement, arm, SEEN, origin % BUCKETS] += 1
    return cells


def _unpacked(counts: bytes) -> np.ndarray:
    return np.frombuffer(zlib.decompress(counts), "<i8").reshape(3, BUCKETS)
