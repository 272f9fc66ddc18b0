"""Blocks of events, and the logs that they are in. A function that takes a connection runs in its transaction.

A log's key is a recommender's. Each process also has a staging log, whose key is its negated `instance_id`.
There it stores a large change in small transactions before one more links the blocks to their recommender.
"""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, insert, select, update

from recserve.errors import Unavailable
from recserve.store.events.blocks import LAYOUT
from recserve.store.sql.database import Database, inserted_id
from recserve.store.sql.tables import event_blocks, event_log


class StoredBlock(NamedTuple):
    """The arguments of `Block.parse`."""

    layout: int
    payload: bytes
    start: int


END = 2**62
"""A position after all others."""

# Deleted pages are zeroed through the journal, and a transaction this small fits on a full disk.
_DELETED_AT_ONCE = 8
# SQLite before 3.32 takes 999 parameters in a statement.
_NAMED_AT_ONCE = 900
# A query takes as long to start as to give this many rows.
_STARTS_AT_ONCE = 64
# Built once, since every event is written through them.
_ADD_BLOCK = insert(event_blocks)
_LINK_BLOCK = insert(event_log)
_BLOCKS = (
    select(event_blocks.c.layout, event_blocks.c.payload, event_log.c.start)
    .join(event_blocks, event_blocks.c.id == event_log.c.block)
    .where(event_log.c.recommender == bindparam("key"))
    .order_by(event_log.c.start)
)
_EARLIER = event_log.alias()
_HOLDING = select(func.max(_EARLIER.c.start)).where(
    _EARLIER.c.recommender == bindparam("key"), _EARLIER.c.start <= bindparam("first")
)
_STARTS_FROM = (
    select(event_log.c.start)
    .where(
        event_log.c.recommender == bindparam("key"), event_log.c.start >= func.coalesce(_HOLDING.scalar_subquery(), 0)
    )
    .order_by(event_log.c.start)
    .limit(_STARTS_AT_ONCE)
)
_BLOCKS_FROM = _BLOCKS.where(
    event_log.c.start >= func.coalesce(_HOLDING.scalar_subquery(), 0), event_log.c.start < bindparam("end")
)


def append(connection: Connection, key: int, payloads: Iterable[tuple[int | None, bytes]]) -> list[int]:
    """Add blocks and return their ids. A staged one has no start yet, and its id stands in."""
    rows = []
    for start, payload in payloads:
        id = inserted_id(connection, _ADD_BLOCK, {"layout": LAYOUT, "payload": payload})
        rows.append({"recommender": key, "start": id if start is None else start, "block": id})
    if rows:
        connection.execute(_LINK_BLOCK, rows)
    return [row["block"] for row in rows]


def link_staged(connection: Connection, key: int, instance_id: int, blocks: Mapping[int, int]) -> None:
    """Move blocks that a process staged into a recommender's log, given each one's start and id."""
    staged = event_log.c.recommender == -instance_id, event_log.c.start == bindparam("id")
    move = update(event_log).where(*staged).values(recommender=key, start=bindparam("to"))
    rows = [{"id": id, "to": start} for start, id in blocks.items()]
    if rows and connection.execute(move, rows).rowcount != len(rows):
        raise Unavailable("The database was out of reach for too long during this request. Send it again.")


def unlink(connection: Connection, key: int, instance_id: int, chosen: Sequence[int]) -> list[int]:
    """Move the blocks with these starts into a process's staging log, to be discarded from there. Returns their ids."""
    of_log = event_log.c.recommender == key
    query = select(event_log.c.block).where(of_log)
    ids = [id for part in _in_parts(chosen) for id in connection.scalars(query.where(event_log.c.start.in_(part)))]
    move = update(event_log).where(of_log, event_log.c.start == bindparam("at"))
    connection.execute(move.values(recommender=-instance_id, start=event_log.c.block), [{"at": at} for at in chosen])
    return ids


def starts(connection: Connection, key: int, first: int = 0) -> list[int]:
    chosen = event_log.c.recommender == key, event_log.c.start >= first
    return list(connection.scalars(select(event_log.c.start).where(*chosen).order_by(event_log.c.start)))


def spans_holding(connection: Connection, key: int, positions: np.ndarray) -> list[tuple[int, int]]:
    """For each block that holds any of these ascending positions: its start, and that of the next or `END`."""
    spans = list[tuple[int, int]]()
    while len(positions):
        found = connection.scalars(_STARTS_FROM, {"key": key, "first": int(positions[0])}).all()
        bounds = [0, *found] if len(found) == _STARTS_AT_ONCE else [0, *found, END]
        within, positions = np.split(positions, [positions.searchsorted(bounds[-1])])
        spans += [(bounds[at - 1], bounds[at]) for at in np.unique(np.searchsorted(bounds, within, "right")).tolist()]
    return spans


def cut(connection: Connection, key: int, first: int, last: int) -> None:
    """Delete the blocks that start at `first`, at `last` or between them."""
    _delete(connection, event_log.c.recommender == key, event_log.c.start.between(first, last))


def read_from(connection: Connection, key: int, first: int, end: int = END) -> list[StoredBlock]:
    """In order, the blocks that hold the positions from `first` up to `end`."""
    return [StoredBlock(*row) for row in connection.execute(_BLOCKS_FROM, {"key": key, "first": first, "end": end})]


def discard(database: Database, key: int, chosen: Sequence[int]) -> None:
    """Delete the blocks with these starts, if they are still in that log."""
    if chosen:
        database.checkpoint_journal()
    for first in range(0, len(chosen), _DELETED_AT_ONCE):
        with database.write(urgent=True) as connection:
            some = event_log.c.start.in_(chosen[first : first + _DELETED_AT_ONCE])
            _delete(connection, event_log.c.recommender == key, some)
        database.checkpoint_journal()


def discard_all(database: Database, key: int) -> None:
    with database.read() as connection:
        chosen = starts(connection, key)
    discard(database, key, chosen)


class Staging:
    """This process's staging log. Any thread may call it, and its own lock guards the count of running imports."""

    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        self._imports, self._has_leftovers = 0, False

    @contextmanager
    def importing(self) -> Iterator[list[int]]:
        """The list is for the ids of the blocks that are staged and not yet linked. They are deleted at the end."""
        staged: list[int] = []
        with self._lock:
            self._imports += 1
        clean = False
        try:
            try:
                yield staged
                clean = True
            finally:
                with suppress(Exception):
                    discard(self._database, -self._database.instance_id, staged)
                    staged.clear()
        finally:
            with self._lock:
                self._imports -= 1
                self._has_leftovers |= bool(staged) or not clean

    def tidy(self) -> None:
        """Delete what an import could not, as in an outage. It may hold users who have been erased since."""
        with self._lock:
            if self._has_leftovers and not self._imports:
                discard_all(self._database, -self._database.instance_id)
                self._has_leftovers = False


def undo_abandoned_imports(database: Database) -> None:
    with database.read() as connection:
        keys = connection.scalars(select(event_log.c.recommender).where(event_log.c.recommender < 0).distinct()).all()
    for instance_id in database.dead_instances([-key for key in keys]) if keys else ():
        discard_all(database, -instance_id)


def _in_parts(starts: Sequence[int]) -> Iterator[Sequence[int]]:
    return (starts[first : first + _NAMED_AT_ONCE] for first in range(0, len(starts), _NAMED_AT_ONCE))


def _delete(connection: Connection, *chosen: ColumnElement[bool]) -> None:
    connection.execute(delete(event_blocks).where(event_blocks.c.id.in_(select(event_log.c.block).where(*chosen))))
    connection.execute(delete(event_log).where(*chosen))
