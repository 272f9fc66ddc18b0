"""From a request's `Authorization` header to its caller."""

import time
from collections.abc import Mapping
from functools import partial

from recserve.api.auth import keyless
from recserve.api.auth.callers import Access, Caller, RateLimit, TokenUser
from recserve.errors import Unauthorized
from recserve.schemas.credentials import Scope
from recserve.service.core import Service
from recserve.service.credentials import KEY_PREFIX, TOKEN_PREFIX, digest_of, token_ended
from recserve.settings import Settings
from recserve.store.shared_state import CREDENTIALS_TOPIC
from recserve.store.sql.credentials import MAX_KEYS, StoredKey

_LEVELS: dict[Scope, frozenset[Access]] = {
    "api": frozenset({Access.LISTS, Access.READ, Access.EVENTS, Access.ADMIN}),
    "read": frozenset({Access.LISTS, Access.READ}),
    "event": frozenset({Access.EVENTS}),
}
_TOKEN_LEVELS = frozenset({Access.LISTS, Access.EVENTS})
_MAX_CACHED = 50_000
# The slots of the rate limits: first those of the keys in the settings, then of scoped keys, then two for each user.
_FIRST_SCOPED_SLOT = 1024
_FIRST_USER_SLOT = _FIRST_SCOPED_SLOT + MAX_KEYS


class Authenticator:
    """Owns the keys of the settings, and a cache of the scoped keys and tokens that were verified against the store.

    The cache is emptied whenever any process revokes a key or ends a token. Only the event loop calls it.
    """

    def __init__(self, settings: Settings, service: Service) -> None:
        """`settings` are the service's, with any generated key."""
        self._settings, self._service, self._shared_state = settings, service, service.store.shared_state
        self._has_keys = settings.has_keys
        levels: dict[bytes, frozenset[Access]] = {}
        for keys, granted in (
            (settings.api_keys, frozenset(Access)),
            (settings.read_keys, _LEVELS["read"] | {Access.METRICS}),
            (settings.event_keys, _LEVELS["event"]),
        ):
            for digest in (digest_of(key.encode()) for key in keys):
                levels[digest] = levels.get(digest, frozenset()) | granted
        # Without keys, everyone is the caller with the empty digest.
        self._server_keys = {
            digest: Caller(granted, (self._key_limit(at % _FIRST_SCOPED_SLOT),), key_digest=digest)
            for at, (digest, granted) in enumerate((levels or {b"": frozenset(Access)}).items())
        }
        self._cached: dict[bytes, Caller] = {}
        self._seen_token = 0.0

    def check_source(self, headers: Mapping[bytes, bytes], http_version: str) -> None:
        if not self._has_keys:
            keyless.check_source(headers, http_version, self._settings.cors_origins)

    async def identify(self, headers: Mapping[bytes, bytes]) -> Caller:
        """A server without keys needs no credential, but holds a caller to a scoped key or token that they send."""
        scheme, _, credential = headers.get(b"authorization", b"").partition(b" ")
        credential = credential.strip() if scheme.lower() == b"bearer" else b""
        is_stored = credential.startswith((KEY_PREFIX, TOKEN_PREFIX))
        if not self._has_keys:
            keyless.check_not_embedded(headers)
            if not is_stored:
                return self._server_keys[b""]
        # Only digests are compared, so the time taken says nothing about the keys.
        digest = digest_of(credential)
        if caller := self._server_keys.get(digest):
            return caller
        if not is_stored:
            raise _unknown_key()
        if (token := self._shared_state.token(CREDENTIALS_TOPIC)) != self._seen_token:
            self._cached, self._seen_token = {}, token
        # If it is replaced during the look-up, the result is left in the old one.
        cached = self._cached
        if (caller := cached.get(digest)) is None:
            caller = await self._service.lookups.run(CREDENTIALS_TOPIC, partial(self._look_up, credential, digest))
            if len(cached) >= _MAX_CACHED:
                cached.clear()
            cached[digest] = caller
        if caller.expires <= time.time():
            raise token_ended()
        return caller

    def _look_up(self, credential: bytes, digest: bytes) -> Caller:
        """It runs on a thread, and changes nothing."""
        if credential.startswith(TOKEN_PREFIX):
            return self._token_caller(credential)
        if stored := self._service.credentials.find_key(digest):
            return self._scoped_caller(stored)
        raise _unknown_key()

    def _scoped_caller(self, stored: StoredKey) -> Caller:
        key = stored.key
        limit = self._key_limit(_FIRST_SCOPED_SLOT + stored.slot, key.max_requests_per_second)
        return Caller(_LEVELS[key.scope], (limit,), key.models, key.id, stored.digest)

    def _token_caller(self, token: bytes) -> Caller:
        issuers = [digest for digest, caller in self._server_keys.items() if Access.ADMIN in caller.levels]
        claims, issuer = self._service.credentials.verify_token(token, issuers)
        key = self._server_keys[issuer] if isinstance(issuer, bytes) else self._scoped_caller(issuer)
        # All tokens of a user share their limits. Two users seldom get the same slots.
        pairs = (len(self._shared_state.rate_limits) - _FIRST_USER_SLOT) // 2
        slot = _FIRST_USER_SLOT + 2 * (int(claims.sid, 16) % pairs)
        user = TokenUser(claims.sub, claims.sid, self._user_limit(slot + 1, "max_token_events_per_minute", "events"))
        limits = self._user_limit(slot, "max_token_requests_per_minute", "requests"), *key.rate_limits
        return Caller(_TOKEN_LEVELS, limits, claims.aud, user=user, expires=claims.exp)

    def _key_limit(self, slot: int, own_rate: float | None = None) -> RateLimit:
        rate = own_rate or self._settings.max_requests_per_second
        setting = "its `max_requests_per_second`" if own_rate else Settings.variable("max_requests_per_second")
        refusal = f"This key is past {rate:g} requests a second ({setting}). Send the request again."
        return RateLimit(rate, max(rate, 1), self._shared_state.rate_limits[slot:], refusal)

    def _user_limit(self, slot: int, setting: str, unit: str) -> RateLimit:
        most = getattr(self._settings, setting)
        refusal = f"This user is past {most:,} {unit} a minute ({Settings.variable(setting)}). Send fewer, or wait."
        return RateLimit(most / 60, most, self._shared_state.rate_limits[slot:], refusal)


def _unknown_key() -> Unauthorized:
    return Unauthorized("This server needs a key that it knows, sent as `Authorization: Bearer KEY`.")
