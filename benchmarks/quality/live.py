"""The recommender whose quality is measured."""

import time
from pathlib import Path

import polars as pl

from benchmarks.harness import Bench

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
