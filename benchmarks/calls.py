"""A call of the service, described once, and the interfaces through which it can be sent.

An interface takes a call and gets ready what its user has at hand: a file, rows in memory or a frame. It returns the
function to time, or None if the call cannot be sent that way.
"""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import orjson
import polars as pl
from pydantic import BaseModel

from benchmarks.harness import Bench, answer, as_text
from recserve import Client

# Above these a JSON body or a URL would be refused, and a command would be too long for the system.
MOST_JSON_CELLS, MOST_QUERY_BYTES, MOST_ARGUMENT_BYTES = 8_000_000, 8000, 100_000

Send = Callable[[], Any]


@dataclass(frozen=True)
class Route:
    http: str | None
    """The method and the end of the path. A paged export has none: following its pages is the client's work."""
    words: str | None
    """The command, with {name} and {family}."""
    argument: tuple[str, ...] = ()
    """The fields that the command takes by position."""
    is_export: bool = False
    """The answer is a CSV file."""


ROUTES = {
    "fit": Route("PUT ", "fit {family} {name}"),
    "search": Route("POST /search", "search {name}", ("query",)),
    "search_batch": Route("POST /search/batch", None),
    "similar": Route("POST /similar", "similar {name}", ("id", "item")),
    "together": Route("POST /together", "together {name}", ("items",)),
    "why": Route("POST /why", "why {name}", ("user", "item")),
    "recommend_batch": Route("POST /recommend/batch", "recommend {name}"),
    "recommend_all": Route("POST /recommend/batch", "recommend {name} --all", is_export=True),
    "add_events": Route("POST /events", "events add {name}"),
    "add_items": Route("POST /items", "items add {name}"),
    "events": Route(None, "events list {name}", is_export=True),
    "factors": Route(None, "factors {name}", ("side",), is_export=True),
    **{action: Route(None, f"{action} {{name}}", is_export=True) for action in ("assignments", "terms")},
    **{action: Route(f"GET /{action}", f"{action} {{name}}") for action in ("centroids", "segments", "report")},
}


@dataclass(frozen=True)
class Model:
    bench: Bench
    family: str
    name: str

    @property
    def path(self) -> str:
        return f"/v1/{'recommenders' if self.family == 'recommender' else self.family}/{self.name}"

    def call(self, action: str, data: Path | None = None, /, **fields: Any) -> "Call":
        """`action` is the name of the client's method."""
        return Call(self, action, data, fields)

    def empty(self) -> None:
        """Start a recommender afresh, with no automatic fits."""
        self.bench.forget(self.name)
        self.bench.send("PUT", self.path, refit="manual")


@dataclass(frozen=True)
class Call:
    model: Model
    action: str
    data: Path | None
    fields: dict[str, Any]
    earlier: "Call | None" = None

    @property
    def route(self) -> Route:
        if self.action == "fit" and self.data is None:
            return replace(ROUTES["fit"], http="POST /fit")
        return ROUTES.get(self.action) or Route(f"POST /{self.action}", f"{self.action} {{name}}")

    @property
    def usual(self) -> str:
        """The interface that races the peers."""
        return next(interface for interface in INTERFACES if INTERFACES[interface](self))

    def after(self, earlier: "Call") -> "Call":
        return replace(self, earlier=earlier)

    def through(self, interface: str) -> Send | None:
        sends = [self.earlier.through(interface)] if self.earlier else []
        sends.append(INTERFACES[interface](self))
        return (lambda: [send() for send in sends][-1]) if all(sends) else None

    def __call__(self) -> Any:
        return self.through(self.usual)()


def plain(result: Any) -> Any:
    """The client's answer as the other interfaces give it."""
    return result.model_dump() if isinstance(result, BaseModel) else result


def _request(call: Call) -> tuple[str, str]:
    method, _, end = call.route.http.partition(" ")
    return method, call.model.path + end


def _export_file(call: Call) -> Path:
    return call.model.bench.scratch / "export.csv"


def _frame(file: Path) -> pl.DataFrame:
    return pl.read_parquet(file) if file.suffix == ".parquet" else pl.read_csv(file)


def by_body(call: Call) -> Send | None:
    fields, bench = as_text(call.fields), call.model.bench
    if call.data is None or sum(map(len, fields.values())) > MOST_QUERY_BYTES:
        return None

    def send() -> dict[str, Any]:
        headers = {"content-type": "application/octet-stream", "content-length": str(call.data.stat().st_size)}
        with call.data.open("rb") as file:
            chunks = iter(partial(file.read, 1 << 20), b"")
            return answer(bench.http.request(*_request(call), content=chunks, params=fields, headers=headers))

    return send


def by_form(call: Call) -> Send | None:
    return call.data and partial(call.model.bench.upload, *_request(call), call.data, **call.fields)


def by_json(call: Call) -> Send | None:
    if call.route.http is None:
        return None
    bench, fields, (method, path) = call.model.bench, call.fields, _request(call)
    if method == "GET":
        return partial(bench.get, path, **fields)
    if call.route.is_export:
        return partial(_download, call)
    if call.data:
        frame = _frame(call.data)
        if frame.height * frame.width > MOST_JSON_CELLS:
            return None
        is_matrix = all(kind.is_float() for kind in frame.dtypes)
        rows = {"data": frame.to_numpy(order="c"), "names": frame.columns} if is_matrix else {"data": frame.to_dicts()}
        fields = fields | rows
    return partial(bench.send, method, path, **fields)


def _download(call: Call) -> Path:
    request = call.model.bench.http.stream(*_request(call), json=call.fields, headers={"accept": "text/csv"})
    with request as response, _export_file(call).open("wb") as file:
        file.writelines(response.raise_for_status().iter_bytes())
    return _export_file(call)


@cache
def _client(url: str) -> Client:
    return Client(url, progress=False)


def by_client(call: Call) -> Send:
    model = getattr(_client(call.model.bench.server.url), call.model.family)(call.model.name)
    method = getattr(model, call.action)

    def export() -> Path:
        method.to_csv(_export_file(call), **call.fields)
        return _export_file(call)

    return export if call.route.is_export else partial(method, *[_frame(call.data)] if call.data else [], **call.fields)


def by_command(call: Call) -> Send | None:
    route, model, options = call.route, call.model, dict(call.fields)
    if route.words is None:
        return None
    words = [*route.words.format(family=model.family, name=model.name).split(), *filter(None, [call.data])]
    for given in (options.pop(name) for name in route.argument if name in call.fields):
        words += given if isinstance(given, list) else [given]
    for name, text in as_text(options).items():
        flag = name.replace("_", "-")
        words += {"true": [f"--{flag}"], "false": [f"--no-{flag}"]}.get(text, [f"--{flag}", text])
    if max(len(str(word)) for word in words) > MOST_ARGUMENT_BYTES:
        return None
    line = [sys.executable, "-m", "recserve", *map(str, words), "--url", model.bench.server.url]

    def run() -> Any:
        with _export_file(call).open("wb") as output:
            subprocess.run([*line, "--csv" if route.is_export else "--json"], check=True, stdout=output)
        return _export_file(call) if route.is_export else orjson.loads(_export_file(call).read_bytes())

    return run


INTERFACES = {
    "File as the body": by_body,
    "Form upload": by_form,
    "JSON": by_json,
    "Client": by_client,
    "Command": by_command,
}
