"""What a large event log costs: in memory, at a restart, in a fit, and when one user is erased or merged.

`--rows 1e8` has a million items. It needs 20 GB of memory and 15 GB of disk.
"""

import itertools
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import median

import numpy as np
import polars as pl
import psutil

from benchmarks import memory
from benchmarks.calls import Model
from benchmarks.harness import Bench, Row, best_of, new_server
from benchmarks.inputs import interactions
from benchmarks.load import load
from benchmarks.report import figure, marked, mebibytes
from tests.servers import wait_for

SIZES = (2 * 10**6,)
_FILE_ROWS = 5 * 10**6
_EVENTS_OF_A_USER, _EDITED_USERS = 50, 10
_GIB = 1 << 30


def fill(model: Model, rows: int, items: int) -> None:
    """Events in time order, a file at a time. Item i has the popularity rank i, and users' activity is skewed."""
    model.empty()
    random, users, file = (
        np.random.default_rng(0),
        max(rows // _EVENTS_OF_A_USER, 100),
        model.bench.scratch / "log.parquet",
    )
    activity = random.lognormal(0, 1, users).cumsum()
    for first in range(0, rows, _FILE_ROWS):
        size = min(_FILE_ROWS, rows - first)
        rank = (100 * (1 + items / 100) ** random.random(size) - 100).astype(np.int64)
        columns = {"user": activity.searchsorted(random.random(size) * activity[-1]), "item": rank}
        table = pl.DataFrame(columns | {"timestamp": 1_600_000_000 + (first + np.arange(size)) * 30_000_000 // rows})
        table.write_parquet(file)
        model.bench.upload("POST", f"{model.path}/events", file)


def _resident(bench: Bench) -> int:
    return memory.resident([psutil.Process(bench.server.process.pid)])


def event_bytes(bench: Bench) -> Iterator[Row]:
    """The growth of a restarted server from a log of a tenth the size, with the same items."""
    with new_server(bench.scratch / "bytes") as server:
        bench, found = replace(bench, server=server), []
        for rows in bench.rows // 10, bench.rows:
            fill(model := Model(bench, "recommender", "shop"), rows, 20_000)
            server.stop()
            server.start()
            bench.get(f"{model.path}/popular")
            found.append(np.array([rows, _resident(bench), memory.loaded(bench.server)]))
    events, used, estimated = found[1] - found[0]
    yield {
        "Events": f"{bench.rows:,}",
        "Bytes an event (goal 40)": marked(figure(used / events), used <= 40 * events),
        "Estimate over use (0.8 to 1.2)": marked(f"{estimated / used:.2f}", 0.8 <= estimated / used <= 1.2),
    }


def edits(bench: Bench) -> Iterator[Row]:
    """The median of ten users, the same in both logs but for chance. A small recommender is queried meanwhile."""
    fill(other := Model(bench, "recommender", "other"), 5000, 1000)
    requests, model, seconds = (
        [f"{other.path}/recommend?user={user}" for user in range(100)],
        Model(bench, "recommender", "shop"),
        {},
    )
    for rows in min(200_000, bench.rows // 10), bench.rows:
        fill(model, rows, 20_000)
        users = itertools.count()
        works: dict[str, Callable[[], object]] = {
            "Erase": lambda users=users: bench.http.delete(
                f"{model.path}/users", params={"user": next(users)}
            ).raise_for_status(),
            "Merge": lambda users=users: bench.send(
                "POST", f"{model.path}/users/merge", **{"from": next(users), "into": next(users)}
            ),
        }
        for name, work in works.items():
            seconds[name, rows == bench.rows] = median(best_of(1, work) for _ in range(_EDITED_USERS))
    idle = load(bench.port, requests, connections=1)
    for name, work in works.items():
        with ThreadPoolExecutor(1) as pool:
            busy = pool.submit(load, bench.port, requests, connections=1)
            while not busy.done():
                work()
        growth, slowing = seconds[name, True] / seconds[name, False], busy.result().p99 / idle.p99
        yield {
            "One user": f"{name}, {bench.rows:,} events",
            "ms": figure(1000 * seconds[name, True]),
            "Over a small log (goal 3×)": marked(f"{growth:.1f}×", growth <= 3),
            "Another's p99 over idle (2×)": marked(f"{slowing:.1f}×", slowing <= 2),
        }
    for each in model, other:
        bench.forget(each.name)


def restart(bench: Bench) -> Iterator[Row]:
    """A fitted recommender with an item for every hundred events. A restart lasts until its first answer."""
    items = max(bench.rows // 100, 100)
    with new_server(bench.scratch / "restart", max_fit_memory=12 * _GIB) as server:
        # The largest fit takes longer than a test would wait.
        bench, server.http.timeout = replace(bench, server=server), None
        fill(model := Model(bench, "recommender", "shop"), bench.rows, items)
        interactions.catalogue(pl.int_range(items, eager=True)).write_parquet(file := bench.scratch / "items.parquet")
        bench.upload("POST", f"{model.path}/items", file)
        peak = memory.Peak(memory.family(server.process.pid))
        fitting, grown = best_of(1, model.call("fit")), peak.growth()

        def start() -> None:
            server.start()
            bench.get(f"{model.path}/recommend", user=1)

        server.stop()
        stopped, served = best_of(1, start), _resident(bench)
        bench.http.delete(f"{model.path}/users", params={"user": 2}).raise_for_status()
        server.stop(signal.SIGKILL)
        yield {
            "Events, items": f"{bench.rows:,}, {items:,}",
            "Served in, MiB (goal 6 GiB)": marked(mebibytes(served), served <= 6 * _GIB),
            "Fit, s": figure(fitting),
            "Fit's peak, MiB (12 GiB)": marked(mebibytes(grown), grown <= 12 * _GIB),
            "Restart, s (30)": marked(figure(stopped), stopped <= 30),
            "Without a checkpoint, s": figure(best_of(1, start)),
        }


def refits(bench: Bench) -> Iterator[Row]:
    """Tenants of 500 events that all become due at once, against the same fits asked for one after another."""
    tenants = [Model(bench, "recommender", f"tenant{at}") for at in range(max(min(bench.rows // 50_000, 300), 2))]
    for tenant in tenants:
        fill(tenant, 500, 100)
    started = time.perf_counter()
    for tenant in tenants:
        bench.send("PUT", tenant.path, refit="auto")
    for tenant in tenants:
        wait_for(lambda tenant=tenant: bench.get(f"/v1/models/{tenant.name}")["version"], 3600)
    automatic = time.perf_counter() - started
    asked = sum(best_of(1, tenant.call("fit")) for tenant in tenants)
    yield {"Tenants": f"{len(tenants)}", "All refitted, s": figure(automatic), "Fitted one by one, s": figure(asked)}
    for tenant in tenants:
        bench.forget(tenant.name)


GROUPS = (event_bytes, edits, restart, refits)
