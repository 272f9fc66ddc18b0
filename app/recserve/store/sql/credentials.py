"""The rows of scoped keys, and of the secrets that sign user tokens. Each function runs in its caller's transaction."""

import secrets
import time
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from recserve.errors import Conflict, NotFound
from recserve.schemas.credentials import Key
from recserve.store.shared_state import CREDENTIALS_TOPIC
from recserve.store.sql.database import notify_on_commit
from recserve.store.sql.tables import recommenders, scoped_keys, token_secrets

MAX_KEYS = 10_000


class StoredKey(NamedTuple):
    """A row of `tables.scoped_keys`."""

    key: Key
    digest: bytes
    slot: int


class TokenSecret(NamedTuple):
    """A row of `tables.token_secrets`."""

    id: int
    secret: bytes
    expires: int


def add_key(connection: Connection, key: Key, digest: bytes) -> None:
    taken = set(connection.scalars(select(scoped_keys.c.slot)))
    if len(taken) >= MAX_KEYS:
        raise Conflict(f"There are {MAX_KEYS:,} keys already. Revoke one first.", "too_many_keys")
    # The slot of a key that was just revoked may still hold its use of the rate limit.
    slot = secrets.choice([slot for slot in range(MAX_KEYS) if slot not in taken])
    row = {"id": key.id, "digest": digest, "slot": slot, "created": time.time(), "description": key.model_dump()}
    connection.execute(insert(scoped_keys), row)


def all_keys(connection: Connection) -> list[Key]:
    rows = connection.scalars(select(scoped_keys.c.description).order_by(scoped_keys.c.created))
    return list(map(Key.model_validate, rows))


def key_by_digest(connection: Connection, digest: bytes) -> StoredKey | None:
    return _key(connection, scoped_keys.c.digest == digest)


def key_by_id(connection: Connection, id: str) -> StoredKey | None:
    return _key(connection, scoped_keys.c.id == id)


def _key(connection: Connection, condition: ColumnElement[bool]) -> StoredKey | None:
    row = connection.execute(select(scoped_keys).where(condition)).first()
    return StoredKey(Key.model_validate(row.description), row.digest, row.slot) if row else None


def remove_key(connection: Connection, id: str) -> None:
    if not connection.execute(delete(scoped_keys).where(scoped_keys.c.id == id)).rowcount:
        raise NotFound(f"There is no key with the id {id!r}. GET /v1/keys lists them.", "unknown_key")
    notify_on_commit(connection, CREDENTIALS_TOPIC)


def secret_by_id(connection: Connection, name: str, id: int) -> TokenSecret | None:
    return _secret(connection, name, token_secrets.c.id == id)


def secret_of_user(connection: Connection, name: str, user_hash: int) -> TokenSecret | None:
    return _secret(connection, name, token_secrets.c.person == user_hash)


def _secret(connection: Connection, name: str, condition: ColumnElement[bool]) -> TokenSecret | None:
    query = select(token_secrets.c.id, token_secrets.c.secret, token_secrets.c.expires).where(
        token_secrets.c.recommender == recommenders.c.key, recommenders.c.name == name, condition
    )
    row = connection.execute(query).first()
    return TokenSecret(*row) if row else None


def keep_secret(connection: Connection, name: str, key: int, user_hash: int, expires: int) -> TokenSecret:
    """A user's secret, made if they have none, and kept at least until `expires`. `key` is the recommender's."""
    if secret := secret_of_user(connection, name, user_hash):
        secret = secret._replace(expires=max(expires, secret.expires))
        connection.execute(update(token_secrets).where(token_secrets.c.id == secret.id).values(expires=secret.expires))
        return secret
    secret = TokenSecret(secrets.randbits(63), secrets.token_bytes(32), expires)
    connection.execute(insert(token_secrets).values(recommender=key, person=user_hash, **secret._asdict()))
    return secret


def end_tokens(connection: Connection, key: int, user_hash: int | None = None) -> None:
    """End the tokens of one user of a recommender, or those of all its users."""
    statement = delete(token_secrets).where(token_secrets.c.recommender == key)
    if user_hash is not None:
        statement = statement.where(token_secrets.c.person == user_hash)
    if connection.execute(statement).rowcount:
        notify_on_commit(connection, CREDENTIALS_TOPIC)


def has_expired_secrets(connection: Connection, now: int) -> bool:
    return connection.scalar(select(token_secrets.c.id).where(token_secrets.c.expires < now).limit(1)) is not None


def remove_expired_secrets(connection: Connection, now: int) -> None:
    connection.execute(delete(token_secrets).where(token_secrets.c.expires < now))
