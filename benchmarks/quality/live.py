"""The recommender whose quality is measured."""

import time
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.harness import Bench
from benchmarks.inputs import interactions
from benchmarks.peers.als_peers import Lists

NAME = "bench-live"
MODEL = f"/v1/recommenders/{NAME}"
METRIC = "NDCG@10"


def fit_live(bench: Bench, events: pl.DataFrame, items: Path | None = None) -> float:
    """Start afresh from these events, and return the seconds of the fit."""
    bench.forget(NAME)
    bench.send("PUT", MODEL, refit="manual")
    if items:
        bench.upload("POST", f"{MODEL}/items", items)
    events.write_parquet(file := bench.scratch / "events.parquet")
    bench.upload("POST", f"{MODEL}/events", file)
    started = time.perf_counter()
    bench.send("POST", f"{MODEL}/fit")
    return time.perf_counter() - started


def recommended(bench: Bench, relevant: Lists, **options: Any) -> float:
    """The score of its lists for the users of `relevant`."""
    users, lists = list(relevant), Lists()
    for start in range(0, len(users), 1000):
        answer = bench.send("POST", f"{MODEL}/recommend/batch", users=users[start : start + 1000], **options)
        lists |= interactions.listed_items(answer)
    return interactions.ndcg(lists, relevant)
