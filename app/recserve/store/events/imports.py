"""Which tables a recommender's events came from, and how each was read. A row holds digests, and no cell."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select

from recserve.store.sql.tables import imports

_NAMED_AT_ONCE = 5000
# Built once, since every request of several events goes through them.
_ADD = insert(imports)
_OF_TABLE = select(imports.c.import_id, imports.c.roles).where(
    imports.c.recommender == bindparam("key"), imports.c.digest == bindparam("digest")
)


class Fingerprint(NamedTuple):
    """Tells whether a table was sent before, and whether it was then read in the same way."""

    digest: int
    """Of the table's cells, whatever its format and its columns' names and order."""
    roles: dict[str, int]
    """A digest of the values that were read for each role."""


def add(connection: Connection, key: int, import_id: int, fingerprint: Fingerprint) -> None:
    connection.execute(_ADD, {"recommender": key, "import_id": import_id} | fingerprint._asdict())


def of_table(connection: Connection, key: int, digest: int) -> dict[int, dict[str, int]]:
    """The roles with which each import read this table."""
    return {row.import_id: row.roles for row in connection.execute(_OF_TABLE, {"key": key, "digest": digest})}


def forget(connection: Connection, key: int, import_ids: Sequence[int]) -> None:
    for first in range(0, len(import_ids), _NAMED_AT_ONCE):
        some = imports.c.import_id.in_(import_ids[first : first + _NAMED_AT_ONCE])
        connection.execute(delete(imports).where(imports.c.recommender == key, some))
