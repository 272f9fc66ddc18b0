"""What a part of the benchmarks is given, and what it yields.

A part is a module with `SIZES`, its default sizes, and `GROUPS`, functions that take a `Bench` and yield a `Race` or a
`Row` for each result.
"""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
import orjson

from tests.servers import Server


def new_server(models: Path, **settings: Any) -> Server:
    """With the defaults that users get, which the tests' servers lack."""
    return Server(models, warm=True, fit_niceness=10, **settings)


@dataclass(frozen=True)
class Bench:
    server: Server
    scratch: Path
    rows: int
    """The size of generated inputs, in rows or interactions."""
    threads: int
    data: Path | None = None
    """The folder of downloaded data sets."""

    @property
    def http(self) -> httpx.Client:
        return self.server.http

    @property
    def port(self) -> int:
        return self.http.base_url.port

    def upload(self, method: str, path: str, file: Path, **fields: Any) -> dict[str, Any]:
        with file.open("rb") as stream:
            return answer(self.http.request(method, path, files={"data": stream}, data=as_text(fields)))

    def send(self, method: str, path: str, **fields: Any) -> dict[str, Any]:
        body = orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)
        return answer(self.http.request(method, path, content=body, headers={"content-type": "application/json"}))

    def get(self, path: str, **fields: Any) -> dict[str, Any]:
        return answer(self.http.get(path, params=fields))

    def forget(self, name: str) -> None:
        """Delete a model, if there is one."""
        self.http.delete(f"/v1/models/{name}", params={"purge": True})


def as_text(fields: dict[str, Any]) -> dict[str, str]:
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in fields.items()}


def answer(response: httpx.Response) -> dict[str, Any]:
    if response.is_error:
        raise RuntimeError(f"{response.request.url.path}: {response.text}")
    return orjson.loads(response.content)


@dataclass(frozen=True)
class Quality:
    name: str
    tolerance: float
    """The share by which two figures may differ and still count as equal."""
    lower_is_better: bool = False

    def merit(self, figure: float) -> float:
        return -figure if self.lower_is_better else figure

    def reaches(self, figure: float, goal: float) -> bool:
        return self.merit(figure) >= self.merit(goal) - self.tolerance * abs(goal)


NDCG = Quality("NDCG@10", 0.02)
RMSE = Quality("RMSE", 0.002, lower_is_better=True)
ACCURACY = Quality("accuracy", 0.005)
RECALL = Quality("recall", 0.005)
COMPLETE = Quality("share complete", 0)


@dataclass
class Record:
    """What the turns of one entrant came to."""

    quality: float
    memory: int
    """Bytes at the peak of the first turn, over those just before it."""
    seconds: list[float]
    kernel_seconds: list[float]
    tries: int = 0
    capped: bool = False
    """It was stopped before it reached our quality."""


@dataclass(frozen=True)
class Entrant:
    run: Callable[[], Any]
    """Timed: from the input file to a stored model or finished answers. Ours is mostly a `Call`."""
    judge: Callable[[Any], float]
    """Not timed: the quality of what `run` returned."""
    clock: Callable[[Any], float] | None = None
    """The seconds to count, if `run` measures them itself."""
    before: Callable[[], object] | None = None
    """Not timed, and called before each run."""
    searches: bool = False
    """`run` yields one result after another, and is stopped at the first that reaches our quality."""
    most_rows: float = float("inf")
    """Above this size it is far too slow to win, and is left out."""
    record: Record | None = None
    """Its first turn, if that was taken before the race."""


@dataclass(frozen=True)
class Race:
    work: str
    quality: Quality
    ours: Entrant
    peers: dict[str, Entrant] = field(default_factory=dict)
    goal: float = 2
    kernel: Callable[[], object] | None = None
    """Our kernel on arrays in this process. A peer marks its own with `kernel_alone`."""
    count: int = 0
    """The requests or events in a turn, if results are to be given as rates."""
    afterwards: Callable[[Any, float], "Row"] | None = None
    """Makes one more row from our last result and our seconds."""


Row = dict[str, str]
"""Cells by heading. Rows with the same headings make one table."""


@dataclass(frozen=True)
class Score:
    task: str
    data: str
    metric: str
    ours: float
    seconds: float
    """How long our fit took, with every parameter left to the service."""
    untuned: tuple[str, float]
    tuned: tuple[str, float]


class Stopwatch:
    """Adds up the time spent in its `with` blocks."""

    seconds = 0.0

    def __enter__(self) -> None:
        self._started = time.perf_counter()

    def __exit__(self, *failure: object) -> None:
        self.seconds += time.perf_counter() - self._started


kernel_alone = Stopwatch()


def best_of(repeats: int, work: Callable[[], object]) -> float:
    """The seconds of the quickest run."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)
