"""HTTP as it is on the wire: offers to upgrade, bodies in unusual places, and signs of a proxy."""

import json
import re
import socket

import httpx
import pytest

from tests.proxies import DEFAULT_CADDYFILE, Caddy, Nginx
from tests.servers import ok, refused

TABLE = b'{"data": [{"x": 1}, {"x": 2}, {"x": 3}]}'
FRAMINGS = {
    "length": b"Content-Length: %d\r\n\r\n%b" % (len(TABLE), TABLE),
    "chunked": b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(TABLE), TABLE),
}


def inspection(headers, framing):
    return b"POST /v1/tables/inspect HTTP/1.1\r\nHost: localhost\r\n%b\r\n%b" % (headers, FRAMINGS[framing])


def exchange(server, *pieces):
    """All that the server answers until it closes the connection."""
    with socket.create_connection(("127.0.0.1", server.http.base_url.port), timeout=60) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in pieces:
            connection.sendall(piece)
        return connection.makefile("rb").read()


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize("protocol", [b"h2c", b"websocket", b"TLS/1.3"])
@pytest.mark.parametrize("piece", [1, 10_000])
def test_an_offer_to_upgrade_is_declined_and_the_body_is_read(server, protocol, framing, piece):
    offer = b"Upgrade: %b\r\nConnection: Upgrade" % protocol
    sent = inspection(offer, framing) * 2 + inspection(offer + b", close", framing)
    answered = exchange(server, *(sent[at : at + piece] for at in range(0, len(sent), piece)))
    bodies = re.split(rb"(?s)HTTP/1.1 200 OK.*?\r\n\r\n", answered)[1:]
    assert [json.loads(body)["rows"] for body in bodies] == [3, 3, 3]


@pytest.mark.parametrize("start", [b"CONNECT localhost:1 HTTP/1.1", b"CONNECT /health HTTP/1.1", b"PRI * HTTP/2.0"])
def test_another_protocol_is_refused(server, start):
    assert exchange(server, start + b"\r\n\r\nSM\r\n\r\n").startswith(b"HTTP/1.1 400 ")


def test_the_body_of_a_get_is_read(http, name):
    shop = f"/v1/recommenders/{name}"
    ok(http.put(shop, json={"refit": "manual"}))
    ok(http.post(f"{shop}/events", json={"data": [{"user": "ann", "item": "tea"}, {"user": "bob", "item": "jam"}]}))
    for content in b'{"user": "ann"}', iter([b'{"user": "ann"}']):
        listed = ok(http.request("GET", f"{shop}/recommend", content=content))
        assert [entry["item"] for entry in listed["items"]] == ["jam"]
    refused(http.request("GET", f"{shop}/recommend", data={"user": "ann"}), 415)


@pytest.mark.parametrize(
    "header",
    [
        "Forwarded",
        "X-Forwarded-For",
        "X-Forwarded-Proto",
        "X-Forwarded-Prefix",
        "X-Original-Forwarded-For",
        "X-Real-IP",
        "Via",
    ],
)
def test_without_keys_a_sign_of_a_proxy_is_refused(http, header):
    assert "RECSERVE_API_KEYS" in refused(http.get("/v1/models", headers={header: "127.0.0.1"}), 403)


def test_without_keys_http_1_0_is_refused(server):
    assert exchange(server, b"GET /v1/models HTTP/1.0\r\n\r\n").startswith(b"HTTP/1.1 403 ")


@pytest.mark.system
@pytest.mark.parametrize("start", [Nginx, lambda server: Caddy(server, DEFAULT_CADDYFILE)], ids=["nginx", "caddy"])
def test_without_keys_a_proxy_with_its_defaults_is_refused(server, start):
    with start(server) as proxy:
        assert "shows a proxy" in refused(httpx.get(f"{proxy.url}/v1/models", trust_env=False), 403)
