"""What a live recommender needs at each size, on a server that holds nothing else."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import psutil

from benchmarks import memory
from benchmarks.calls import Model
from benchmarks.harness import Bench, Row, best_of, new_server
from benchmarks.inputs import interactions
from benchmarks.load import load
from benchmarks.report import figure, marked, mebibytes
from tests import fits
from tests.servers import ok

SIZES = (10**5, 10**6)


def disk(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def recommender(bench: Bench) -> Iterator[Row]:
    events = interactions.generate(bench.rows).drop("rating")
    events.write_csv(file := bench.scratch / "events.csv")
    interactions.catalogue(events["item"]).write_csv(items := bench.scratch / "items.csv")
    users = events["user"].unique(maintain_order=True)
    with new_server(bench.scratch / "models") as server:
        bench = replace(bench, server=server)
        model = Model(bench, "recommender", "shop")
        # The process that fits is idle once it has answered.
        ok(fits.fit(server.http, "first", 0))
        model.empty()
        model.call("add_items", items)()
        peak = memory.Peak(memory.family(server.process.pid))
        row = {"Events": f"{len(events):,}", "Users, items": f"{len(users):,}, {events['item'].n_unique():,}"}
        row["Import, s"] = figure(best_of(1, model.call("add_events", file)))
        row["Import's peak, MiB"] = mebibytes(peak.growth())
        peak = memory.Peak(memory.family(server.process.pid))
        row["Fit, s"] = figure(seconds := best_of(1, model.call("fit")))
        row["Fit's peak, MiB"] = mebibytes(peak.growth())
        server.stop()
        row["Disk, MiB"] = mebibytes(disk(server.models))
        started = best_of(1, server.start)
        opened = best_of(1, model.call("recommend", user=str(users[0])))
        row["Start, first answer, s"] = f"{figure(started)}, {figure(opened)}"
        ok(fits.fit(server.http, "first", 0))
        requests = [f"{model.path}/recommend?user={user}" for user in users.head(5000)]
        row["`recommend` p50, p99, ms"] = load(bench.port, requests, connections=1).latency
        row["Server, MiB"] = mebibytes(memory.resident([psutil.Process(server.process.pid)]))
        growth = seconds / best_of(1, model.call("fit", effort=0, force=True))
        yield row | {"Fit, over one without the sequence model (goal 6×)": marked(f"{growth:.1f}×", growth <= 6)}


GROUPS = (recommender,)
