"""Making, revoking and verifying scoped keys and user tokens.

A token is a JWT. It is signed with a secret that belongs to its user, combined with the digest of the key that made it.
Erasing the user deletes the first and revoking the key deletes the second, so no list of ended tokens is needed.
"""

import hashlib
import hmac
import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import jwt
from pydantic import BaseModel, Field, ValidationError

from recserve.errors import Unauthorized
from recserve.schemas.credentials import CreatedKey, Key, NewKey, NewToken, Token
from recserve.schemas.models import NAME_PATTERN
from recserve.store.events import recommenders
from recserve.store.sql import credentials, queue
from recserve.store.sql.credentials import StoredKey
from recserve.store.store import Store

_ALGORITHM, _HEADER = "HS256", {"typ": "recserve+jwt"}
KEY_PREFIX = b"rsk_"
TOKEN_PREFIX = jwt.encode({}, bytes(32), _ALGORITHM, _HEADER).partition(".")[0].encode()

# A secret outlasts its tokens by this long, so that a user's next tokens need no write.
_SPARE_SECONDS = 3600
# Other replicas learn of a revocation by a notification, which takes a few milliseconds.
_NOTIFICATION_SECONDS = 0.1


class Claims(BaseModel):
    """What a token says."""

    sub: str
    """The user."""
    aud: str = Field(pattern=NAME_PATTERN)
    """The recommender's name."""
    exp: int
    sid: str = Field(pattern="^[0-7][0-9a-f]{15}$")
    """The id of the user's secret."""
    iss: str = Field(pattern="^[0-9a-f]*$")
    """The id of the scoped key that made it, or empty for a key from the settings."""


class VerifiedToken(NamedTuple):
    """A token's claims, and the key that made it: a stored one, or the digest of one from the settings."""

    claims: Claims
    issuer: StoredKey | bytes


def digest_of(key: bytes) -> bytes:
    """A made key is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(key).digest()


class Credentials:
    """The stored credentials. It holds no state, and any thread may call it."""

    def __init__(self, store: Store) -> None:
        self._database, self._has_replicas = store.database, store.remote

    def create_key(self, request: NewKey) -> CreatedKey:
        key = Key(id=secrets.token_hex(8), created_at=queue.now(), **request.model_dump())
        secret = KEY_PREFIX.decode() + secrets.token_urlsafe(32)
        with self._database.write() as connection:
            credentials.add_key(connection, key, digest_of(secret.encode()))
        return CreatedKey(key=secret, **key.model_dump())

    def keys(self) -> list[Key]:
        with self._database.read() as connection:
            return credentials.all_keys(connection)

    def revoke_key(self, id: str) -> None:
        with self._database.write(urgent=True) as connection:
            credentials.remove_key(connection, id)
        if self._has_replicas:
            time.sleep(_NOTIFICATION_SECONDS)

    def find_key(self, digest: bytes) -> StoredKey | None:
        with self._database.read() as connection:
            return credentials.key_by_digest(connection, digest)

    def create_token(self, name: str, request: NewToken, user_hash: int, key_id: str, key_digest: bytes) -> Token:
        """`key_id` and `key_digest` are those of the caller's key."""
        expires = int(time.time()) + 1 + request.seconds
        with self._database.read() as connection:
            secret = credentials.secret_of_user(connection, name, user_hash)
        if secret is None or secret.expires < expires:
            with self._database.write() as connection:
                key = recommenders.header(connection, name).key
                secret = credentials.keep_secret(connection, name, key, user_hash, expires + _SPARE_SECONDS)
        claims = Claims(sub=request.user, aud=name, exp=expires, sid=f"{secret.id:016x}", iss=key_id)
        token = jwt.encode(claims.model_dump(), _signing_key(secret.secret, key_digest), _ALGORITHM, _HEADER)
        return Token(token=token, expires_at=f"{datetime.fromtimestamp(expires, UTC):%Y-%m-%dT%H:%M:%SZ}")

    def verify_token(self, token: bytes, server_keys: Iterable[bytes]) -> VerifiedToken:
        """`server_keys` are the digests of the API keys in the settings. A token does not say which one made it."""
        try:
            claims = Claims.model_validate(jwt.decode(token, options={"verify_signature": False}))
        except (jwt.InvalidTokenError, ValidationError):
            raise token_ended() from None
        with self._database.read() as connection:
            secret = credentials.secret_by_id(connection, claims.aud, int(claims.sid, 16))
            stored = credentials.key_by_id(connection, claims.iss) if claims.iss else None
        if secret is None or (claims.iss and stored is None):
            raise token_ended()
        for digest in [stored.digest] if stored else server_keys:
            with suppress(jwt.InvalidTokenError):
                jwt.decode(token, _signing_key(secret.secret, digest), [_ALGORITHM], audience=claims.aud)
                return VerifiedToken(claims, stored or digest)
        raise token_ended()

    def remove_expired(self) -> None:
        now = int(time.time())
        with self._database.read() as connection:
            if not credentials.has_expired_secrets(connection, now):
                return
        with self._database.write(urgent=True) as connection:
            credentials.remove_expired_secrets(connection, now)


def token_ended() -> Unauthorized:
    return Unauthorized("This token has expired, was ended or is not valid. Get a new one.", "invalid_token")


def _signing_key(user_secret: bytes, key_digest: bytes) -> bytes:
    return hmac.digest(user_secret, key_digest, "sha256")
