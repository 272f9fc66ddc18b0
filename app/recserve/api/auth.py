"""Keys, rate limits, and the rules for a server without keys. They look at headers alone, and never read a body."""

import hashlib
import hmac
import ipaddress
import time
from collections.abc import Iterator, Mapping, MutableSequence
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from itertools import count
from typing import Any

from recserve.errors import Forbidden, RateLimited, Unauthorized
from recserve.settings import Settings

_FROM_OTHER_SITES = (b"cross-site", b"same-site")
_PROXY_HEADERS = frozenset((b"via", b"x-real-ip", b"x-client-ip", b"true-client-ip", b"cf-connecting-ip", b"cdn-loop"))
_PROXIED = (
    "This server has no key, so it refuses a request that shows a proxy, by a forwarding header or by HTTP/1.0. "
    "Set RECSERVE_API_KEYS."
)
_OTHER_SITE = "This server has no key, so other sites may not call it. See RECSERVE_CORS_ORIGINS."


class Access(Enum):
    """What a route needs. A key in `RECSERVE_API_KEYS` has every level."""

    PUBLIC = "no key"
    LISTS = "a read key or a user token"
    READ = "a read key"
    EVENTS = "an event key"
    ADMIN = "an API key"


@lru_cache(maxsize=256)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


def _host_name(header: str) -> str:
    return header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]


@dataclass
class Caller:
    """A key, or everyone on a server without keys.

    Its rate limit is the generic cell rate algorithm: a token bucket for one second of requests, stored as a time.
    """

    levels: set[Access]
    rate: float
    full_at: MutableSequence[float] = field(default_factory=lambda: [0.0], repr=False)
    """When the bucket will be full again. Workers share it without a lock, so two requests may count as one."""

    def require(self, access: Access) -> None:
        if access not in self.levels and Access.ADMIN not in self.levels:
            raise Forbidden(f"This key may not do that. It needs {access.value}.")

    def take_token(self) -> None:
        now = time.monotonic()
        full_at = max(self.full_at[0], now)
        if full_at - now > max(1 - 1 / self.rate, 0):
            limit = Settings.variable("max_requests_per_second")
            raise RateLimited(f"This key is past {self.rate:g} requests a second ({limit}). Send the request again.")
        self.full_at[0] = full_at + 1 / self.rate


class Authenticator:
    """Owns the server's keys and their rate limits. Only the event loop calls it."""

    def __init__(self, settings: Settings, rate_limits: memoryview) -> None:
        """`rate_limits` is memory that the workers share, with a slot for each key's `Caller.full_at`."""
        self._origins = settings.cors_origins
        rate = settings.max_requests_per_second
        slots: Iterator[Any] = (rate_limits[at % len(rate_limits) :] for at in count())
        self._anyone = Caller({Access.ADMIN}, rate, next(slots))
        self._callers: dict[bytes, Caller] = {}
        scopes = {Access.ADMIN: settings.api_keys, Access.READ: settings.read_keys, Access.EVENTS: settings.event_keys}
        for level, keys in scopes.items():
            for key in keys:
                self._callers.setdefault(_digest(key.encode()), Caller(set(), rate, next(slots))).levels.add(level)
                if level is Access.READ:
                    self._callers[_digest(key.encode())].levels.add(Access.LISTS)

    def check_source(self, headers: Mapping[bytes, bytes], http_version: str) -> None:
        """Without keys, keep others from reaching this server through a proxy, or through its user's browser."""
        if self._callers:
            return
        # nginx adds no header by default, but speaks HTTP/1.0.
        if http_version == "1.0" or not _PROXY_HEADERS.isdisjoint(headers) or b"forwarded" in b" ".join(headers):
            raise Forbidden(_PROXIED)
        host, origin = headers.get(b"host", b"localhost").decode("latin-1"), headers.get(b"origin")
        if not is_loopback(_host_name(host)):
            raise Forbidden("This server has no key, so it answers to localhost alone. Set RECSERVE_API_KEYS.")
        if origin is not None and not self._allows(origin.decode("latin-1"), host):
            raise Forbidden(_OTHER_SITE)

    def authenticate(self, headers: Mapping[bytes, bytes], access: Access) -> Caller:
        if not self._callers and b"origin" not in headers and headers.get(b"sec-fetch-site") in _FROM_OTHER_SITES:
            # An image, script or link on another site names no origin. It may lead only to pages that hold no data.
            raise Forbidden(_OTHER_SITE)
        caller = self._identify(headers.get(b"authorization", b"")) if self._callers else self._anyone
        caller.require(access)
        caller.take_token()
        return caller

    def _allows(self, origin: str, host: str) -> bool:
        return origin.partition("://")[2] == host or origin in self._origins or "*" in self._origins

    def _identify(self, authorization: bytes) -> Caller:
        scheme, _, key = authorization.partition(b" ")
        # Digests have one length, and every one is compared, so the time taken says nothing about the keys.
        sent = _digest(key.strip())
        found = [caller for known, caller in self._callers.items() if hmac.compare_digest(known, sent)]
        if scheme.lower() != b"bearer" or not found:
            raise Unauthorized("This server needs a key that it knows, sent as `Authorization: Bearer KEY`.")
        return found[0]


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
