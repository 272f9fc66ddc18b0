"""The latest deletions and merges in a recommender, for the processes that hold it in memory. No row names a user."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, delete, func, insert, or_, select, update

from recserve.store.sql import credentials
from recserve.store.sql.database import broadcast_erasure
from recserve.store.sql.tables import edits, recommenders

KEPT = 4000
ERASED_BITS = 0xFFFF
"""All that is kept of an erased user's hash. It identifies nobody, and tells a process when to ask for the rest."""


Span = tuple[int, int]
"""The positions from a first one up to an end."""


def joined_spans(spans: Iterable[Span]) -> list[Span]:
    """The same positions, as ascending spans that do not overlap."""
    joined: list[Span] = []
    for first, end in sorted(spans):
        if joined and first < joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((first, end))
    return joined


class Edit(NamedTuple):
    """A deletion or a merge. `user_hash` is stored in the column `person`."""

    number: int
    spans: Sequence[Span]
    """The parts of the log that were rewritten."""
    user_hash: int | None = None
    """Of the user who was merged; or the `ERASED_BITS` of the one who was erased."""
    merged_into: int | None = None
    """The hash of the user who gets their counts in the report."""


def add(connection: Connection, key: int, new: Sequence[Edit]) -> None:
    rows = [
        {"number": number, "spans": np.array(spans, "<i8").tobytes(), "person": user_hash, "merged_into": merged_into}
        for number, spans, user_hash, merged_into in new
    ]
    connection.execute(insert(edits).values(recommender=key), rows)
    connection.execute(delete(edits).where(edits.c.recommender == key, edits.c.number <= new[-1].number - KEPT))


def forget_user(connection: Connection, key: int, erasure: int, user_hash: int) -> None:
    """End the tokens of the user whom the edit numbered `erasure` erases, and tell all processes who it is.

    Each of their merges becomes an erasure too.
    """
    credentials.end_tokens(connection, key, user_hash)
    broadcast_erasure(connection, key + erasure, user_hash)
    theirs = or_(edits.c.person == user_hash, edits.c.merged_into == user_hash)
    merges = edits.c.recommender == key, edits.c.merged_into.is_not(None), theirs
    for number, visitor in connection.execute(select(edits.c.number, edits.c.person).where(*merges)):
        broadcast_erasure(connection, key + number, visitor)
    connection.execute(
        update(edits).where(*merges).values(person=edits.c.person.bitwise_and(ERASED_BITS), merged_into=None)
    )


def only_merged_since(connection: Connection, key: int) -> range:
    """The counts of edits after which there have been only merges, all of them still listed. Empty if it is deleted."""
    if (count := connection.scalar(select(recommenders.c.edits).where(recommenders.c.key == key))) is None:
        return range(0)
    deletions = edits.c.recommender == key, edits.c.merged_into.is_(None)
    last_deletion = connection.scalar(select(func.max(edits.c.number)).where(*deletions)) or 0
    return range(max(last_deletion, count - KEPT), count + 1)


def after(connection: Connection, key: int, number: int) -> list[Edit]:
    query = select(edits).where(edits.c.recommender == key, edits.c.number > number).order_by(edits.c.number)
    return [
        Edit(row.number, np.frombuffer(row.spans, "<i8").reshape(-1, 2).tolist(), row.person, row.merged_into)
        for row in connection.execute(query)
    ]
