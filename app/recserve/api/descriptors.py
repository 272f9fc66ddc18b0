"""The limit on open files, which connections count against too."""

import errno
import resource
from contextlib import suppress

from recserve.errors import Unavailable

# macOS reports no hard limit, yet may refuse a soft one above the second of these.
_WANTED = (1 << 20, 10_240)


def raise_limit() -> None:
    """Raise the soft limit as far as the hard one allows. Child processes inherit it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _WANTED:
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        with suppress(ValueError, OSError):
            return resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))
    return None


def max_connections() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2


def max_requests() -> int:
    """Each request may open a file. That leaves a quarter of the limit for the database, the models and the fits."""
    return max_connections() // 2


def are_exhausted(failure: Exception) -> bool:
    return isinstance(failure, OSError) and failure.errno in (errno.EMFILE, errno.ENFILE)


def refusal() -> Unavailable:
    return Unavailable(
        "The server is at its limit of open files and connections (`ulimit -n`). Send the request again.", "busy"
    )
