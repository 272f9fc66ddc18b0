"""Every way a request can fail. The server raises these and the client raises them again."""

from collections.abc import Iterator
from contextlib import contextmanager


class RecserveError(Exception):
    """`detail` says what was wrong, where, and what to do; `code` is stable, for programs."""

    code = "internal"

    def __init__(self, detail: str, code: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code


class Invalid(RecserveError):
    """The request was read, but its content cannot be used."""

    code = "invalid"


class Unreadable(RecserveError):
    """The body or file is in no format that the service reads."""

    code = "unreadable"


class TooLarge(RecserveError):
    """The request is past one of the server's limits."""

    code = "too_large"


class NotFound(RecserveError):
    """No such model, version, job or id."""

    code = "not_found"


class Conflict(RecserveError):
    """The request contradicts what is stored."""

    code = "conflict"


class Cancelled(Conflict):
    """The work was cancelled before it finished."""

    code = "cancelled"


class AlreadyExists(Conflict):
    """The request was only for a new model, and its name is in use."""

    code = "already_exists"


class Unauthorized(RecserveError):
    """The key is missing or unknown."""

    code = "unauthorized"


class Forbidden(RecserveError):
    """The key, host or origin may not do this."""

    code = "forbidden"


class RateLimited(RecserveError):
    """This key sent too many requests; the same one will work shortly."""

    code = "rate_limited"


class Unavailable(RecserveError):
    """The server is starting, stopping or full of work; the same request will work later."""

    code = "unavailable"


class Damaged(RecserveError):
    """A stored model is missing or no longer matches its checksum."""

    code = "damaged"


class DiskFull(RecserveError):
    """There is no room to store the result."""

    code = "disk_full"


@contextmanager
def needing(extra: str, what: str) -> Iterator[None]:
    """Around the import of a library that only an extra installs."""
    try:
        yield
    except ImportError:
        raise Conflict(f'{what} needs more on the server: pip install ".[{extra}]"', "missing_extra") from None
