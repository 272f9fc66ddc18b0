"""The latest deletions and merges in a recommender, for the processes that hold it in memory. No row names a user."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, delete, insert, or_, select, update

from recserve.store.sql.database import broadcast_erasure
from recserve.store.sql.tables import edits

KEPT = 1000
ERASED_BITS = 0xFFFF
"""All that is kept of an erased person's hash. It identifies nobody, and tells a process when to ask for the rest."""


class Edit(NamedTuple):
    number: int
    spans: Sequence[Sequence[int]]
    """The first position and the end of each stretch of the log that was rewritten."""
    person: int | None = None
    heir: int | None = None
    """Who gets the person's counts in the report. With none, `person` holds only `ERASED_BITS`."""


def add(connection: Connection, key: int, edit: Edit) -> None:
    spans = np.array(edit.spans, "<i8").tobytes()
    connection.execute(insert(edits).values(edit._asdict() | {"recommender": key, "spans": spans}))
    connection.execute(delete(edits).where(edits.c.recommender == key, edits.c.number <= edit.number - KEPT))


def forget_person(connection: Connection, key: int, erasure: int, person: int) -> None:
    """Tell all processes whom the edit numbered `erasure` erases. Each of their merges becomes an erasure too."""
    broadcast_erasure(connection, key + erasure, person)
    theirs = or_(edits.c.person == person, edits.c.heir == person)
    merges = edits.c.recommender == key, edits.c.heir.is_not(None), theirs
    for number, visitor in connection.execute(select(edits.c.number, edits.c.person).where(*merges)):
        broadcast_erasure(connection, key + number, visitor)
    connection.execute(update(edits).where(*merges).values(person=edits.c.person.bitwise_and(ERASED_BITS), heir=None))


def after(connection: Connection, key: int, number: int) -> list[Edit]:
    query = select(edits).where(edits.c.recommender == key, edits.c.number > number).order_by(edits.c.number)
    return [
        Edit(row.number, np.frombuffer(row.spans, "<i8").reshape(-1, 2).tolist(), row.person, row.heir)
        for row in connection.execute(query)
    ]
