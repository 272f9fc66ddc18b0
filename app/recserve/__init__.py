"""Fit and serve kNN, k-means, TF-IDF and latent-factor models over HTTP."""

from typing import TYPE_CHECKING

from recserve.errors import (
    AlreadyExists,
    Cancelled,
    Conflict,
    Damaged,
    DiskFull,
    Forbidden,
    Invalid,
    NotFound,
    RateLimited,
    RecserveError,
    TooLarge,
    Unauthorized,
    Unavailable,
    Unreadable,
)

__all__ = [
    "AlreadyExists",
    "AsyncClient",
    "Cancelled",
    "Client",
    "Conflict",
    "Damaged",
    "DiskFull",
    "Forbidden",
    "Invalid",
    "NotFound",
    "RateLimited",
    "RecserveError",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "Unreachable",
    "Unreadable",
]

if TYPE_CHECKING:
    from recserve.client import AsyncClient, Client, Unreachable
else:

    def __getattr__(name: str) -> object:
        # The client is imported on first use, so that the server and `recserve --help` do not wait for it.
        if name not in __all__:
            raise AttributeError(f"module 'recserve' has no attribute {name!r}")
        from recserve import client

        return getattr(client, name)

    def __dir__() -> list[str]:
        return __all__
