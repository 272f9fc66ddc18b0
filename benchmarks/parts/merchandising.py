"""What the merchandising rules add to the server's processor time for a list."""

import json
from collections.abc import Iterator
from typing import Any

import polars as pl
import psutil

from benchmarks.calls import Model
from benchmarks.harness import Bench, Row
from benchmarks.inputs import interactions
from benchmarks.load import load
from benchmarks.report import figure, marked

SIZES = (200_000,)
USERS, TURNS, SECONDS = 500, 3, 1
RULES: dict[str, Any] = {
    "max_per": {"brand": 2},
    "pin": [{"item": "7", "position": 3, "from": "2020-01-01", "until": "2099-12-31"}],
    "promote": [{"filter": {"price": {"lt": 10}}, "slots": 2, "from": "2020-01-01"}],
    "explore": 0.1,
    "rotate": 0.3,
}


def lists(bench: Bench) -> Iterator[Row]:
    """A catalogue with 20 brands, and then the same with three variants of each product."""
    events, model = interactions.generate(bench.rows).drop("rating"), Model(bench, "recommender", "merchandised")
    items = interactions.catalogue(pl.Series(range(events["item"].to_numpy().max() + 500)))
    items = items.with_columns(brand=pl.format("brand-{}", pl.col("item") // 3 % 20), style=pl.col("item") // 3 + 1)
    model.empty()
    bench.send("PUT", model.path, schema={"style": "filter"})
    for action, table in ("add_items", items), ("add_events", events):
        table.write_parquet(file := bench.scratch / "table.parquet")
        model.call(action, file)()
    model.call("fit")()
    users, server = events["user"].unique().sort().head(USERS).to_list(), psutil.Process(bench.server.process.pid)

    def microseconds(options: dict[str, Any]) -> float:
        requests = [f"{model.path}/recommend {json.dumps({'user': user} | options)}" for user in users]
        before = sum(server.cpu_times()[:2])
        served = load(bench.port, requests, seconds=SECONDS).per_second * SECONDS
        return 1e6 * (sum(server.cpu_times()[:2]) - before) / served

    for catalogue, role in ("No variants", "filter"), ("Variants", "group"):
        bench.send("PUT", model.path, schema={"style": role})
        turns = [(microseconds({}), microseconds(RULES)) for _ in range(TURNS)]
        plain, ruled = map(min, zip(*turns, strict=True))
        yield {
            "Catalogue": f"{catalogue}, {len(items):,} items",
            "A plain list, µs": figure(plain),
            "With every rule, µs": figure(ruled),
            "Ratio (goal 1.5×)": marked(f"{ruled / plain:.2f}×", ruled <= 1.5 * plain),
        }


GROUPS = (lists,)
