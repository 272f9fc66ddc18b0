"""Ranking with latent factors on real interactions."""

import itertools
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl

from benchmarks.harness import Bench, Score
from benchmarks.inputs import interactions
from benchmarks.peers.als_peers import implicit_score

MODEL = "/v1/lfm/benchmark"


def scores(bench: Bench) -> Iterator[Score]:
    for name, table in interactions.real_sets(bench.data, "ml-100k", "ml-latest-small", "movietweetings", "lastfm"):
        train, test = interactions.split_pairs(table.drop("rating", "timestamp", strict=False))
        file, relevant = bench.scratch / "train.csv", interactions.relevant_items(train, test)
        train.write_csv(file)
        started = time.perf_counter()
        bench.upload("PUT", MODEL, file)
        seconds = time.perf_counter() - started
        lists = interactions.listed_items(bench.send("POST", f"{MODEL}/recommend/batch", users=list(relevant)))
        ours = interactions.ndcg(lists, relevant)
        untuned = implicit_score(train, relevant, bench.threads, {})
        tuned = implicit_score(train, relevant, bench.threads, tune_implicit(train, bench.threads))
        yield Score("ranking", name, "NDCG@10", ours, seconds, ("implicit ALS", untuned), ("implicit ALS", tuned))


def tune_implicit(train: pl.DataFrame, threads: int) -> dict[str, Any]:
    """A grid over confidence and regularization, and then over factors, on a fifth of the training pairs."""
    inner, held = interactions.split_pairs(train, seed=1)
    score = partial(implicit_score, inner, interactions.relevant_items(inner, held), threads)
    grid = itertools.product((1, 3, 10, 30), (3, 10, 30, 100, 300))
    best = max(({"factors": 32, "iterations": 8, "alpha": a, "regularization": r} for a, r in grid), key=score)
    return max((best | {"factors": factors} for factors in (16, 32, 64, 128)), key=score)
