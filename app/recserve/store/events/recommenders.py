"""A recommender's row and its items. A function that takes a connection runs in its caller's transaction."""

import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any

import orjson
from sqlalchemy import Connection, Row, bindparam, case, delete, func, insert, select, union, update

from recserve.recommender.state.catalogue import Item, Status
from recserve.store.events import logs
from recserve.store.sql import credentials
from recserve.store.sql.database import Database, notify_on_commit
from recserve.store.sql.model_versions import unknown_model
from recserve.store.sql.tables import (
    IS_REMOVED,
    edits,
    event_log,
    imports,
    items,
    models,
    placements,
    recommenders,
    served_lists,
    served_totals,
    shown_items,
)

Header = Row[*tuple[Any, ...]]
"""A recommender's own row: its settings, its revision and its counts."""
ItemRow = tuple[int, int, bytes, int, bytes, int]

_ITEMS_AT_ONCE = 2000
# Built once, since every event is written through them.
_NAMED = recommenders.c.name == bindparam("of")
_HEADER = select(recommenders, models.c.live_version).join(models).where(_NAMED)
_CHANGE = update(recommenders).where(_NAMED)
_SEEN = ("key", "revision", "edits")
_ADVANCE = _CHANGE.where(*(recommenders.c[name] == bindparam(f"seen_{name}") for name in _SEEN)).values(
    changed_at=case(
        (recommenders.c.revision > recommenders.c.fitted_revision, recommenders.c.changed_at), else_=bindparam("now")
    )
)
_ITEMS = select(*items.c["number", "id", "attributes", "status"]).where(items.c.recommender == bindparam("key"))
_ITEMS_FROM = _ITEMS.where(items.c.number >= bindparam("first")).order_by(items.c.number).limit(_ITEMS_AT_ONCE)


def log_topic(name: str) -> str:
    """Notified of a change to the events alone, which a process need not know of to accept more."""
    return f"{name}/log"


def create(connection: Connection, name: str, settings: dict[str, Any]) -> None:
    fresh = {"separators": {}, "roles": {}, "events": 0, "revision": 0, "fitted_revision": 0, "paused": False}
    connection.execute(insert(recommenders).values(name=name, key=secrets.randbits(47), settings=settings, **fresh))


def find(connection: Connection, name: str) -> Header | None:
    """Its row, with the number of its `live_version`."""
    return connection.execute(_HEADER, {"of": name}).first()


def header(connection: Connection, name: str) -> Header:
    if found := find(connection, name):
        return found
    raise unknown_model(name)


def sizes(connection: Connection) -> dict[str, int]:
    """Each one's events and items together."""
    last = select(func.max(items.c.number)).where(items.c.recommender == recommenders.c.key).scalar_subquery()
    query = select(recommenders.c.name, recommenders.c.events + func.coalesce(last + 1, 0))
    return dict(connection.execute(query).all())


def awaiting_fit(connection: Connection, fewest: int, share: float) -> list[Header]:
    """Those that are not paused, and have changed this often, and by this share of their events, since a fit."""
    row = recommenders.c
    changes = row.revision - row.fitted_revision
    changed = changes >= fewest, changes >= row.events * share, row.events > 0, ~row.paused
    return list(connection.execute(select(recommenders).where(*changed)))


def with_expired_events(connection: Connection) -> list[str]:
    return list(connection.scalars(select(recommenders.c.name).where(recommenders.c.expires_at <= time.time())))


def change(connection: Connection, name: str, **values: Any) -> None:
    connection.execute(_CHANGE, values | {"of": name})


def advance(connection: Connection, name: str, seen: tuple[int, int, int], **values: Any) -> bool:
    """`change`, if its key, revision and count of edits are still those that were `seen`."""
    notify_on_commit(connection, name if values.keys() & {"settings", "separators", "conventions"} else log_topic(name))
    expected = {f"seen_{column}": value for column, value in zip(_SEEN, seen, strict=True)}
    return connection.execute(_ADVANCE, values | expected | {"of": name, "now": time.time()}).rowcount > 0


def remove(connection: Connection, name: str) -> None:
    """Its events and items stay until `sweep`."""
    credentials.end_tokens(connection, header(connection, name).key)
    connection.execute(delete(recommenders).where(recommenders.c.name == name))


def pack_items(key: int, changed: Mapping[int, Item], revision: int) -> list[ItemRow]:
    """Rows for `write_items`. Make them before the transaction, which every other recommender waits for."""
    # orjson sets aside kilobytes for each result, and a copy does not keep them.
    return [
        (key, number, id.encode(), int(status), bytes(memoryview(orjson.dumps(attributes))), revision)
        for number, (id, attributes, status) in changed.items()
    ]


def write_items(connection: Connection, rows: list[ItemRow]) -> None:
    """Replace or add items by number."""
    # SQLAlchemy takes longer over each row's parameters than the database takes to store the row.
    marks = ", ".join(["?" if connection.dialect.paramstyle == "qmark" else "%s"] * len(items.c))
    connection.exec_driver_sql(
        f"INSERT INTO items ({', '.join(items.c.keys())}) VALUES ({marks}) ON CONFLICT (recommender, number) "
        "DO UPDATE SET status = excluded.status, attributes = excluded.attributes, revision = excluded.revision",
        rows,
    )


def read_items(connection: Connection, key: int, after: int) -> dict[int, Item]:
    """Those that changed `after` a revision, in order of number."""
    rows = connection.execute(_ITEMS.where(items.c.revision > after), {"key": key}).all()
    return _unpacked(sorted(rows, key=lambda row: row[0]))


def scan_items(database: Database, key: int) -> Iterator[dict[int, Item]]:
    """All, in parts and in order of number. `read_items` then gives those that changed meanwhile.

    Each part has a transaction of its own, since an erasure has to wait for every reader that began before it.
    """
    for first in count(0, _ITEMS_AT_ONCE):
        with database.read() as connection:
            rows = connection.execute(_ITEMS_FROM, {"key": key, "first": first}).all()
        yield _unpacked(rows)
        if len(rows) < _ITEMS_AT_ONCE:
            return


def _unpacked(rows: Iterable[Row[int, bytes, bytes, int]]) -> dict[int, Item]:
    statuses = list(Status)
    return {number: Item(id.decode(), orjson.loads(values), statuses[status]) for number, id, values, status in rows}


def count_items(connection: Connection, key: int) -> int:
    """Numbers have no gaps, so only the removed ones are counted, which have an index."""
    last = connection.scalar(select(func.max(items.c.number)).where(items.c.recommender == key))
    removed = connection.scalar(select(func.count()).where(items.c.recommender == key, IS_REMOVED))
    return 0 if last is None else last + 1 - (removed or 0)


def sweep(database: Database, key: int) -> None:
    """Delete what a removed recommender left."""
    with database.write(urgent=True) as connection:
        last = connection.scalar(select(func.max(items.c.number)).where(items.c.recommender == key))
        for table in (edits, imports, placements, served_lists, served_totals, shown_items):
            connection.execute(delete(table).where(table.c.recommender == key))
    logs.discard_all(database, key)
    for first in reversed(range(0, (last or 0) + 1, _ITEMS_AT_ONCE)):
        with database.write(urgent=True) as connection:
            connection.execute(delete(items).where(items.c.recommender == key, items.c.number >= first))
        database.checkpoint_journal()


def finish_deletions(database: Database) -> None:
    """Of recommenders whose `sweep` a crash cut short."""
    tables = items, event_log, edits, imports, placements, shown_items
    owners = union(*(select(table.c.recommender) for table in tables))
    with database.read() as connection:
        keys = set(connection.scalars(owners)) - set(connection.scalars(select(recommenders.c.key)))
    for key in keys:
        if key >= 0:
            sweep(database, key)
