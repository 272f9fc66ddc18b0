"""The rules that keep a server without keys to its own machine. They look at headers alone."""

import ipaddress
from collections.abc import Collection, Mapping
from functools import lru_cache

from recserve.errors import Forbidden

_FROM_OTHER_SITES = (b"cross-site", b"same-site")
_PROXY_HEADERS = frozenset((b"via", b"x-real-ip", b"x-client-ip", b"true-client-ip", b"cf-connecting-ip", b"cdn-loop"))
_PROXIED = (
    "This server has no key, so it refuses a request that shows a proxy, by a forwarding header or by HTTP/1.0. "
    "Set RECSERVE_API_KEYS."
)
_OTHER_SITE = "This server has no key, so other sites may not call it. See RECSERVE_CORS_ORIGINS."


@lru_cache(maxsize=256)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


def _host_name(header: str) -> str:
    return header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]


def check_source(headers: Mapping[bytes, bytes], http_version: str, origins: Collection[str]) -> None:
    """Keep others from reaching this server through a proxy, or through its user's browser."""
    # nginx adds no header by default, but speaks HTTP/1.0.
    if http_version == "1.0" or not _PROXY_HEADERS.isdisjoint(headers) or b"forwarded" in b" ".join(headers):
        raise Forbidden(_PROXIED)
    host = headers.get(b"host", b"localhost").decode("latin-1")
    if not is_loopback(_host_name(host)):
        raise Forbidden("This server has no key, so it answers to localhost alone. Set RECSERVE_API_KEYS.")
    if b"origin" in headers:
        origin = headers[b"origin"].decode("latin-1")
        if not (origin.partition("://")[2] == host or origin in origins or "*" in origins):
            raise Forbidden(_OTHER_SITE)


def check_not_embedded(headers: Mapping[bytes, bytes]) -> None:
    """An image, script or link on another site names no origin. It may lead only to pages that hold no data."""
    if b"origin" not in headers and headers.get(b"sec-fetch-site") in _FROM_OTHER_SITES:
        raise Forbidden(_OTHER_SITE)
