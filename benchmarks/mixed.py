"""Everything that a running shop does, all at once. It fails on an error, a stall, or memory that keeps growing."""

import argparse
import heapq
import itertools
import sys
import tempfile
import time
from bisect import bisect
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import psutil

from benchmarks import machine, memory
from benchmarks.harness import Bench, answer, new_server
from benchmarks.inputs import shops
from benchmarks.report import Report, figure, marked, mebibytes

SHOP = "/v1/recommenders/shop"
LONGEST_STALL, ALLOWED_GROWTH = 0.25, 1.1
_REFITS, _ERASURES = "Refits", "Erasures"
# These count only by how they hold up the others. An erasure rewrites a block for each of a user's scattered events.
_SLOW = {_REFITS, _ERASURES}
_WAITS_LISTED = 20


def lists(http: httpx.Client, log: pl.DataFrame) -> Iterator[object]:
    for turn, (user, item) in enumerate(itertools.cycle(log.select("user", "item").rows())):
        rarer = {1: f"similar?item={item}", 4: f"together?items={item}", 7: "popular?n=10"}
        yield answer(http.get(f"{SHOP}/{rarer.get(turn % 10, f'recommend?user={user}')}{shops.FILTER}"))


def events(http: httpx.Client, log: pl.DataFrame) -> Iterator[object]:
    """Each visitor has ten clicks."""
    for turn, item in enumerate(itertools.cycle(log["item"])):
        yield answer(http.post(f"{SHOP}/events", json={"data": [{"user": f"visitor-{turn // 10}", "item": item}]}))


def merges(http: httpx.Client, log: pl.DataFrame) -> Iterator[object]:
    for turn, user in enumerate(itertools.cycle(log["user"])):
        yield answer(http.post(f"{SHOP}/users/merge", json={"from": f"visitor-{turn}", "into": user}))


def erasures(http: httpx.Client, log: pl.DataFrame) -> Iterator[object]:
    for user in itertools.cycle(log["user"].unique(maintain_order=True).reverse()):
        yield http.delete(f"{SHOP}/users", params={"user": user}).raise_for_status()


def exports(http: httpx.Client) -> Iterator[object]:
    """Each step is a page, of the events or of the items."""
    for route in itertools.cycle(["events", "catalogue"]):
        page = {"next": "0" if route == "catalogue" else ""}
        while page["next"] is not None:
            cursor = {"cursor": page["next"]} if page["next"] else {}
            yield (page := answer(http.get(f"{SHOP}/{route}", params={"limit": 1000} | cursor)))


def refits(http: httpx.Client) -> Iterator[object]:
    while True:
        yield answer(http.post(f"{SHOP}/fit", json={"force": True}))


def stock(bench: Bench) -> pl.DataFrame:
    """Make and fit the shop, and return its events."""
    log = shops.events(bench.rows)
    bench.send("PUT", SHOP, refit="manual")
    for route, table in ("items", shops.catalogue(np.arange(bench.rows))), ("events", log):
        table.write_csv(file := bench.scratch / f"{route}.csv")
        bench.upload("POST", f"{SHOP}/{route}", file)
    bench.send("POST", f"{SHOP}/fit")
    return log


def run(bench: Bench, log: pl.DataFrame, seconds: float, between_refits: float) -> bool:
    """Whether it met both goals."""
    sample, server = log.sample(min(len(log), 20_000), seed=0), psutil.Process(bench.server.process.pid)
    until, samples, report = time.monotonic() + seconds, [], Report()
    with httpx.Client(base_url=bench.http.base_url, timeout=None) as http, ThreadPoolExecutor(8) as pool:
        loads = {
            "Lists": (lists(http, sample), 50),
            "Events": (events(http, sample), 20),
            "Stock and price changes": (shops.stock_changes(http, SHOP, bench.rows), 20),
            "New items": (shops.new_items(http, SHOP, bench.rows), 2),
            "Merges": (merges(http, sample), 0.5),
            _ERASURES: (erasures(http, sample), 0.2),
            "Pages of exports": (exports(http), 1),
            _REFITS: (refits(http), 1 / between_refits),
        }
        work = {
            name: pool.submit(shops.Paced.run, *each, lambda: time.monotonic() > until) for name, each in loads.items()
        }
        while time.monotonic() < until and not any(each.done() for each in work.values()):
            samples.append((memory.resident([server]), memory.resident(server.children())))
            time.sleep(min(1, seconds / 20))
        until = 0
    results = {name: each.result() for name, each in work.items()}
    with report.section(f"{seconds:g} s of mixed load on {bench.rows:,} items and {len(log):,} events"):
        is_prompt, is_flat = _report_waits(report, results), _report_memory(report, np.array(samples))
    return is_prompt and is_flat


def _report_waits(report: Report, results: dict[str, shops.Paced]) -> bool:
    """Whether there was no stall. The longest waits are listed in order of time, so that one cause shows as a run."""
    waits = []
    for name, paced in results.items():
        p50, p99, longest = np.percentile(paced.seconds, [50, 99, 100])
        row = {"Requests": name, "Done": f"{len(paced.seconds):,} of {paced.due:,}"}
        stall = marked(figure(1000 * longest), name in _SLOW or longest <= LONGEST_STALL)
        report.add(row | {"p50, p99, ms": f"{figure(1000 * p50)}, {figure(1000 * p99)}", "Longest, ms": stall})
        if name not in _SLOW:
            waits += zip(paced.seconds, paced.starts, itertools.repeat(name))
    fits = list(zip(results[_REFITS].starts, results[_REFITS].seconds, strict=True))
    for wait, start, name in sorted(heapq.nlargest(_WAITS_LISTED, waits), key=lambda each: each[1]):
        began, lasted = fits[max(bisect(results[_REFITS].starts, start) - 1, 0)]
        report.add(
            {
                "The longest waits": name,
                "ms": marked(figure(1000 * wait), wait <= LONGEST_STALL),
                "Sent at, s": f"{start:.1f}",
                "The latest refit, s": f"{began:.1f} to {began + lasted:.1f}",
            }
        )
    return max(waits)[0] <= LONGEST_STALL


def _report_memory(report: Report, samples: np.ndarray) -> bool:
    """Whether the server's is flat. Each sample has its bytes, and those of the processes that fit."""
    server, fitters = (np.array_split(column, 10) for column in samples.T)
    is_flat = bool(np.median(server[-1]) <= ALLOWED_GROWTH * np.median(np.concatenate(server[3:6])))
    for name, parts, summary, is_met in (
        ("The server's median", server, np.median, is_flat),
        ("The server's peak", server, np.max, True),
        ("The least of the processes that fit", fitters, np.min, True),
        ("Their peak", fitters, np.max, True),
    ):
        tenths = ", ".join(mebibytes(summary(part)) for part in parts)
        report.add({"Memory": name, "MiB, by tenths of the run": marked(tenths, is_met)})
    return is_flat


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mixed", description=__doc__)
    parser.add_argument("--items", type=int, default=500_000, help="the size of the catalogue (default 500,000)")
    parser.add_argument("--seconds", type=float, default=1800, help="how long the load lasts (default 1,800)")
    parser.add_argument("--refit-every", type=float, default=300, metavar="SECONDS", help="(default 300)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, new_server(Path(folder, "models")) as server:
        bench = Bench(server, Path(folder), options.items, 1)
        is_met = run(bench, stock(bench), options.seconds, options.refit_every)
    print(f"\n{machine.describe(psutil.cpu_count())}")
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
