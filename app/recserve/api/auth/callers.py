"""The levels of access, and the callers who have them."""

import math
import time
from collections.abc import MutableSequence
from dataclasses import dataclass, field
from enum import StrEnum

from recserve.errors import Forbidden, RateLimited


class Access(StrEnum):
    """What a route needs."""

    PUBLIC = "no key"
    LISTS = "a read key or a user token"
    READ = "a read key"
    EVENTS = "an event key or a user token"
    METRICS = "a key from RECSERVE_READ_KEYS or RECSERVE_API_KEYS"
    ADMIN = "an API key"
    SERVER = "a key from RECSERVE_API_KEYS"


@dataclass(frozen=True)
class RateLimit:
    """The generic cell rate algorithm: a token bucket that is stored as the time at which it will be full again.

    That time is `full_at[0]`. Workers share it without a lock, so two requests may count as one.
    """

    per_second: float
    burst: float
    full_at: MutableSequence[float] = field(repr=False)
    refusal: str

    def take(self, count: int = 1) -> None:
        now = time.monotonic()
        full_at = max(self.full_at[0], now)
        if (full_at - now) * self.per_second > self.burst - count:
            raise RateLimited(self.refusal)
        self.full_at[0] = full_at + count / self.per_second


@dataclass(frozen=True)
class TokenUser:
    """The user whose token a caller sent."""

    id: str
    namespace: str
    """A random text that stays the same while the user has any token."""
    event_limit: RateLimit


@dataclass(frozen=True)
class Caller:
    """A key, a user token, or everyone on a server without keys."""

    levels: frozenset[Access]
    rate_limits: tuple[RateLimit, ...] = ()
    models: str | None = None
    """A name, or a prefix and `*`. None for a key from the settings."""
    key_id: str = ""
    """Empty unless it is a scoped key."""
    key_digest: bytes = field(default=b"", repr=False)
    user: TokenUser | None = None
    expires: float = math.inf

    def require(self, access: Access) -> None:
        if access not in self.levels:
            raise Forbidden(f"This {'token' if self.user else 'key'} may not do that. It needs {access.value}.")

    def sees(self, name: str) -> bool:
        """Whether a model of this name exists for this caller."""
        models = self.models
        return models is None or name == models or (models[-1] == "*" and name.startswith(models[:-1]))
