"""Calls that have no peer. They are timed through each interface, and judged by whether the answer is whole."""

import polars as pl

from benchmarks.calls import Call
from benchmarks.harness import COMPLETE, Entrant, Race


def listing(work: str, call: Call, field: str, entries: int = 10) -> Race:
    return Race(work, COMPLETE, Entrant(call, lambda answer: min(len(answer[field]) / entries, 1)))


def export(work: str, call: Call, entries: int) -> Race:
    ours = Entrant(call, lambda file: pl.scan_csv(file, infer_schema=False).select(pl.len()).collect().item() / entries)
    return Race(f"Export of {entries:,} {work} as CSV", COMPLETE, ours)
