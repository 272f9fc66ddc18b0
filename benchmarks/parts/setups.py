"""What each step beyond one process costs. The load generator, the database and the bucket share the same cores."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

import orjson

from benchmarks import memory
from benchmarks.calls import Model
from benchmarks.harness import Bench, Row, best_of, new_server
from benchmarks.inputs import interactions
from benchmarks.load import load
from benchmarks.parts.costs import ALS
from benchmarks.parts.events import post_all
from benchmarks.report import cost, figure, mebibytes
from tests import fits
from tests.servers import ok
from tests.services import S3, Postgres
from tests.setups import remote_store

SIZES = (200_000,)
SHOP, CONNECTIONS = "/v1/recommenders/shop", 16
WRITES = 15


class Setup:
    """Servers of one store. Writes go to the first unless they are spread over all, as load is."""

    def __init__(self, servers: Sequence[Bench], others: Sequence[int] = ()) -> None:
        self.servers, self.first, self.others = servers, servers[0], others
        events = interactions.generate(self.first.rows, items=self.first.rows // 10).select("user", "item")
        events.write_csv(file := self.first.scratch / "events.csv")
        self.users, self.item = events["user"].unique().head(1000).to_list(), str(events["item"][0])
        Model(self.first, "lfm", "factors").call("fit", file, **ALS)()
        Model(self.first, "recommender", "shop").call("fit", file, refit="manual")()
        self.rates = [self.rate(path) for path in ("/v1/lfm/factors", SHOP)]

    def on_each(self, work: Callable[[int, Bench], Any]) -> list[Any]:
        with ThreadPoolExecutor() as pool:
            return list(pool.map(work, range(len(self.servers)), self.servers))

    def rate(self, model: str) -> float:
        requests, share = [f"{model}/recommend?user={user}" for user in self.users], CONNECTIONS // len(self.servers)
        for server in self.servers:
            shown_after(lambda server=server: server.http.get(requests[0]).is_success)
        # The first round has every process load the model.
        rounds = [self.on_each(lambda _, server: load(server.port, requests, share, 1).per_second) for _ in range(4)]
        return median(map(sum, rounds[1:]))

    def events(self, prefix: str, count: int) -> dict[str, Any]:
        return {"data": [{"user": f"{prefix}-{at}", "item": self.item} for at in range(count)]}

    def event_rate(self, requests: int, size: int, connections: int) -> float:
        bodies, count = [orjson.dumps(self.events(f"{size}-{at}", size)) for at in range(requests)], len(self.servers)

        def post(at: int, server: Bench) -> None:
            post_all(server.port, f"{SHOP}/events", bodies[at::count], connections // count)

        return requests * size / best_of(1, partial(self.on_each, post))

    def add_event(self, prefix: str) -> None:
        self.first.send("POST", f"{SHOP}/events", **self.events(prefix, 1))

    def delays(self, write: Callable[[int], object], shows: Callable[[Bench, int], bool]) -> str:
        if len(self.servers) == 1:
            return ""
        seconds = []
        for turn in range(WRITES):
            if shows(self.servers[1], turn):
                raise RuntimeError("A write showed before it was made.")
            # Otherwise each write would come just after the other replica has looked.
            time.sleep(0.037 * turn % 0.25)
            write(turn)
            seconds.append(shown_after(partial(shows, self.servers[1], turn)))
        return f"{figure(1000 * median(seconds))}, {figure(1000 * max(seconds))}"

    def row(self, name: str) -> Row:
        def fit(mark: int) -> None:
            ok(fits.fit(self.first.http, "small", mark))

        def has_list(other: Bench, turn: int) -> bool:
            return other.get(f"{SHOP}/recommend", user=f"shown{turn}-0")["source"] != "popular"

        def milliseconds(work: Callable[[int], object]) -> str:
            return figure(1000 * median(best_of(1, partial(work, turn)) for turn in range(WRITES)))

        ours, others = (
            {process for pid in pids for process in memory.family(pid)}
            for pids in ([server.server.process.pid for server in self.servers], self.others)
        )
        return {
            "Set-up": name,
            "LFM `recommend`/s": figure(self.rates[0]),
            "Live `recommend`/s": figure(self.rates[1]),
            "PSS, MiB: recserve, the rest": ", ".join(mebibytes(memory.proportional(each)) for each in (ours, others)),
            "Events/s, one a request": figure(self.event_rate(self.first.rows // 100, 1, 64)),
            "Events/s, 1,000 a request": figure(self.event_rate(self.first.rows // 5000, 1000, 4)),
            "One event, ms": milliseconds(lambda turn: self.add_event(f"one{turn}")),
            "Small fit, ms": milliseconds(fit),
            "An event shows on the other, ms: median, most": self.delays(
                lambda turn: self.add_event(f"shown{turn}"), has_list
            ),
            "A fit does": self.delays(
                lambda turn: fit(100 + turn), lambda other, turn: fits.answering(other.http, "small")[1] == 100 + turn
            ),
        }


def shown_after(shows: Callable[[], bool]) -> float:
    started = time.perf_counter()
    while not shows():
        if time.perf_counter() - started > 30:
            raise TimeoutError("A write did not show within 30 s.")
        time.sleep(0.002)
    return time.perf_counter() - started


def workers(bench: Bench) -> Iterator[Row]:
    rates = []
    for count, name in (1, "One process"), (2, "Two workers"):
        with new_server(bench.scratch / f"models-{count}", workers=count) as server:
            setup = Setup([replace(bench, server=server)])
            rates.append(setup.rates)
            yield setup.row(name)
    for name, one, two in zip(("LFM", "live"), *rates, strict=True):
        yield cost(f"Two workers over one, {name} `recommend`", f"{two / one:.2f}×", "1.6×", two >= 1.6 * one)


def replicas(bench: Bench) -> Iterator[Row]:
    with Postgres() as postgres, S3() as s3:
        for count, name in (1, "One replica on PostgreSQL and S3"), (2, "Two replicas"):
            store = remote_store(postgres)
            with ExitStack() as stack:
                folders = (bench.scratch / f"cache-{count}-{at}" for at in range(count))
                servers = [stack.enter_context(new_server(at, environment=s3.environment, **store)) for at in folders]
                others = [postgres.process.pid, s3.process.pid]
                yield Setup([replace(bench, server=server) for server in servers], others).row(name)


GROUPS = (workers, replicas)
