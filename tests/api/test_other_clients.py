"""The main routes from the HTTP clients that people have, directly and through the deployed Caddyfile."""

import json
import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest
import requests

from tests.proxies import DEPLOYED_CADDYFILE, Caddy
from tests.servers import PATIENCE, Server, needs
from tests.shop import FLOWERS

pytestmark = pytest.mark.system

CALLERS = Path(__file__).parent / "callers"
AUTHORIZATION = "Bearer secret"
# Over a mebibyte, so that curl asks before it sends, and the server spools it.
MANY_EVENTS = "user,item\n" + "".join(f"user-{row % 50:0>100},i{row % 7}\n" for row in range(11_000))


def run(folder, *line):
    needs(shutil.which(line[0]), line[0])
    environment = {"PATH": os.environ["PATH"]}
    return subprocess.check_output(line, cwd=folder, env=environment, text=True, timeout=PATIENCE).split()


def curl(folder, rows, options=(), chunked=False):
    for method, url, media, source, target in rows:
        line = ["curl", "-sS", *options, "-X", method, url, "-o", target, "-w", "%{http_code}"]
        line += ["-H", f"Authorization: {AUTHORIZATION}", "-H", f"Content-Type: {media}"]
        if source.stat().st_size:
            line += ["--data-binary", f"@{source}", *(["-H", "Transfer-Encoding: chunked"] if chunked else [])]
        yield from run(folder, *line)


def java(folder, rows, options=()):
    return run(folder, "java", "-XX:TieredStopAtLevel=1", CALLERS / "Caller.java", AUTHORIZATION, *options)


def node(folder, rows, options=()):
    return run(folder, "node", CALLERS / "caller.mjs", AUTHORIZATION, *options)


def python(folder, rows, chunked=False):
    with requests.Session() as session:
        session.trust_env = False
        for method, url, media, source, target in rows:
            body, headers = source.read_bytes(), {"authorization": AUTHORIZATION, "content-type": media}
            answer = session.request(method, url, data=iter([body]) if chunked and body else body, headers=headers)
            target.write_bytes(answer.content)
            yield answer.status_code


CLIENTS = {
    "curl": curl,
    "curl-http2": partial(curl, options=["--http2"]),
    "curl-chunked": partial(curl, chunked=True),
    "curl-http2-chunked": partial(curl, options=["--http2"], chunked=True),
    "java": java,
    "java-chunked": partial(java, options=["chunked"]),
    "node": node,
    "node-chunked": partial(node, options=["chunked"]),
    "requests": python,
    "requests-chunked": partial(python, chunked=True),
}


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("models"), api_keys="secret") as server:
        yield server


@pytest.fixture(scope="module", params=["direct", "caddy"])
def url(request, locked):
    if request.param == "direct":
        yield locked.url
    else:
        with Caddy(locked, DEPLOYED_CADDYFILE) as proxy:
            yield proxy.url


def send(client, folder, url, calls):
    """The status and JSON of each call's answer. A body that is a string goes as CSV."""
    rows = []
    for label, (method, path, body) in calls.items():
        media = "text/csv" if isinstance(body, str) else "application/json"
        (folder / label).write_text(body if isinstance(body, str) else json.dumps(body) if body else "")
        rows.append((method, url + path, media, folder / label, folder / f"{label}.answer"))
    (folder / "requests.tsv").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    statuses = dict(zip(calls, map(int, client(folder, rows)), strict=True))
    return statuses, {label: json.loads((folder / f"{label}.answer").read_text()) for label in calls}


@pytest.mark.parametrize("client", CLIENTS)
def test_every_body_arrives(client, url, tmp_path, name):
    shop, flowers = f"/v1/recommenders/{name}", f"/v1/knn/{name}-flowers"
    events = [{"user": user, "item": item} for user, item in [("ann", "tea"), ("bob", "tea"), ("bob", "jam")]]
    calls = {
        "fit": ("PUT", shop, {"data": events, "refit": "manual"}),
        "recommend": ("POST", f"{shop}/recommend", {"user": "ann"}),
        "everyone": ("POST", f"{shop}/recommend/batch", {"n": 1}),
        "items": ("POST", f"{shop}/items", "item,title\ntea,Thé vert\n"),
        "item": ("GET", f"{shop}/items?item=tea", None),
        "events": ("POST", f"{shop}/events", MANY_EVENTS),
        "delete": ("DELETE", f"{shop}/events", {"user": "bob"}),
        "knn": ("PUT", flowers, {"data": FLOWERS, "k": 1}),
        "predict": ("POST", f"{flowers}/predict", {"data": [{"petal": 5, "stem": 40}]}),
        "mistake": ("POST", f"{shop}/recommend", {"usr": "ann"}),
    }
    statuses, answers = send(CLIENTS[client], tmp_path, url, calls)
    assert statuses == dict.fromkeys(calls, 200) | {"fit": 201, "knn": 201, "mistake": 422}, answers
    assert answers["fit"]["state"]["events"] == 3
    assert [entry["item"] for entry in answers["recommend"]["items"]] == ["jam"]
    assert [entry["user"] for entry in answers["everyone"]["results"]] == ["ann", "bob"]
    assert answers["item"]["attributes"] == {"title": "Thé vert"}
    assert answers["events"]["accepted"] == 11_000
    assert answers["delete"]["deleted"] == 2
    assert answers["predict"]["predictions"] == ["tulip"]
