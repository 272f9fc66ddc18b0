"""Counts of the lists that a recommender served. Each function runs in its caller's transaction."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, delete, func, insert, select, update

from recserve.store.sql.tables import served_lists, shown_items

CountKey = tuple[int, int, int]
"""A placement, an arm of the experiment, and a user's hash. The hash is in the column `person`."""


def add_lists(connection: Connection, key: int, counts: Mapping[tuple[int, int, int, int], int]) -> None:
    """Each count is keyed by its day and then its `CountKey`."""
    rows = [
        {"recommender": key, "day": day, "placement": placement, "arm": arm, "person": user_hash, "lists": lists}
        for (day, placement, arm, user_hash), lists in counts.items()
    ]
    if rows:
        connection.execute(insert(served_lists), rows)


def add_shown(connection: Connection, key: int, day: int, placement: int, name: str, bitmap: int) -> None:
    row = {"recommender": key, "day": day, "placement": placement}
    chosen = [shown_items.c[column] == value for column, value in row.items()]
    bitmap |= int.from_bytes(connection.scalar(select(shown_items.c.bitmap).where(*chosen)) or b"", "little")
    connection.execute(delete(shown_items).where(*chosen))
    packed = bitmap.to_bytes((bitmap.bit_length() + 7) // 8, "little")
    connection.execute(insert(shown_items).values(name=name.encode(), bitmap=packed, **row))


def lists_since(connection: Connection, key: int, day: int) -> dict[CountKey, int]:
    columns = served_lists.c.placement, served_lists.c.arm, served_lists.c.person
    query = select(*columns, func.sum(served_lists.c.lists)).group_by(*columns)
    rows: Any = connection.execute(query.where(served_lists.c.recommender == key, served_lists.c.day >= day))
    return {(placement, arm, user_hash): int(lists) for placement, arm, user_hash, lists in rows}


def shown_since(connection: Connection, key: int, day: int) -> dict[str, int]:
    """For each placement's name, the items that it showed as the bits of a number."""
    shown: dict[str, int] = {}
    for row in connection.execute(
        select(shown_items).where(shown_items.c.recommender == key, shown_items.c.day >= day)
    ):
        name = row.name.decode()
        shown[name] = shown.get(name, 0) | int.from_bytes(row.bitmap, "little")
    return shown


def move_user(connection: Connection, key: int, user_hash: int, merged_into: int | None) -> None:
    """Give a user's counts to another, or with None delete them."""
    theirs = served_lists.c.recommender == key, served_lists.c.person == user_hash
    change = delete(served_lists) if merged_into is None else update(served_lists).values(person=merged_into)
    connection.execute(change.where(*theirs))


def forget_before(connection: Connection, key: int, day: int) -> None:
    for table in (served_lists, shown_items):
        connection.execute(delete(table).where(table.c.recommender == key, table.c.day < day))
