"""A recommender's saved placements. Each function runs in its caller's transaction."""

from sqlalchemy import Connection, delete, insert, select

from recserve.store.sql.tables import placements


def read(connection: Connection, key: int) -> dict[str, bytes]:
    """The JSON document of each, by name."""
    rows = connection.execute(select(placements.c.name, placements.c.document).where(placements.c.recommender == key))
    return {name.decode(): document for name, document in rows}


def write(connection: Connection, key: int, name: str, document: bytes) -> None:
    delete_one(connection, key, name)
    connection.execute(insert(placements).values(recommender=key, name=name.encode(), document=document))


def delete_one(connection: Connection, key: int, name: str) -> None:
    connection.execute(delete(placements).where(placements.c.recommender == key, placements.c.name == name.encode()))
