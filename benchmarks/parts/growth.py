"""The time and memory of each fit at two sizes, ten times apart, on a server that has done nothing else."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from benchmarks import memory
from benchmarks.calls import Model
from benchmarks.harness import Bench, Row, best_of, new_server
from benchmarks.inputs import interactions, texts
from benchmarks.inputs.points import blobs
from benchmarks.parts.costs import ALS
from benchmarks.report import figure, marked, mebibytes

SIZES = (10**7,)
WARMING_ROWS = 2000


def typed_bytes(table: pl.DataFrame) -> int:
    """Four for each id or number, and a text's length in UTF-8."""
    return sum(each.str.len_bytes().sum() if each.dtype == pl.String else 4 * len(each) for each in table)


def _growth(after: float, before: float) -> str:
    return marked(f"{after / before:.1f}×", after <= 12 * before) if before else ""


def measure(
    bench: Bench, work: str, family: str, rows: int, make: Callable[[int], pl.DataFrame], **fields: Any
) -> Iterator[Row]:
    """`work` has a place for the number of rows."""
    with new_server(bench.scratch / "models") as server:
        model, file = Model(replace(bench, server=server), family, "grown"), bench.scratch / "table.parquet"
        make(min(WARMING_ROWS, rows)).write_parquet(file)
        (fit := model.call("fit", file, **fields))()
        processes, before = memory.family(server.process.pid), (0.0, 0)
        idle = memory.resident(processes)
        for size in rows // 10, rows:
            (table := make(size)).write_parquet(file)
            model.bench.forget(model.name)
            # What the smaller fit left behind counts against the larger.
            left, peak = memory.resident(processes) - idle, memory.Peak(processes)
            seconds, grown = best_of(1, fit), max(left + peak.growth(), 1)
            stored = max(each.stat().st_size for each in server.models.glob("artefacts/*"))
            share = grown / (typed_bytes(table) + stored)
            yield {
                "Fit": work.format(f"{size:,}"),
                "Seconds": figure(seconds),
                "Growth in time (goal 12×)": _growth(seconds, before[0]),
                "Peak MiB over idle": mebibytes(grown),
                "Growth in memory (12×)": _growth(grown, before[1]),
                "Typed data + model, MiB": f"{mebibytes(typed_bytes(table))} + {mebibytes(stored)}",
                "Peak over those (3×)": marked(f"{share:.1f}×", share <= 3),
            }
            before = seconds, grown


def _points(rows: int) -> pl.DataFrame:
    return pl.DataFrame(blobs(rows, 16, 32, 1), orient="row")


def _interactions(*columns: str) -> Callable[[int], pl.DataFrame]:
    return lambda rows: interactions.generate(rows).select(columns)


def knn(bench: Bench) -> Iterator[Row]:
    return measure(bench, "kNN, {} × 16", "knn", bench.rows, _points, k=10, metric="l2", scale="none")


def kmeans(bench: Bench) -> Iterator[Row]:
    return measure(bench, "k-means, {} × 16, k = 32", "kmeans", bench.rows, _points, k=32)


def tfidf(bench: Bench) -> Iterator[Row]:
    def make(rows: int) -> pl.DataFrame:
        return texts.generate(rows).select("text")

    return measure(bench, "TF-IDF, {} texts", "tfidf", bench.rows // 50, make, weighting="bm25")


def als(bench: Bench) -> Iterator[Row]:
    return measure(bench, "ALS, 64 factors, {} pairs", "lfm", bench.rows, _interactions("user", "item"), **ALS)


def ratings(bench: Bench) -> Iterator[Row]:
    make, given = _interactions("user", "item", "rating"), {"solver": "bayes", "factors": 8, "max_iter": 8}
    return measure(bench, "Bayes, 8 factors, 8 sweeps, {} ratings", "lfm", bench.rows, make, **given)


GROUPS = (knn, kmeans, tfidf, als, ratings)
