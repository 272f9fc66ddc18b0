"""A generated shop with a large catalogue, and the writes that a running one sends."""

import itertools
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from urllib.parse import quote

import httpx
import numpy as np
import polars as pl

from benchmarks.harness import answer
from benchmarks.inputs import interactions

FILTER = "&filter=" + quote(json.dumps({"stock": {"gt": 0}}))
"""It drops a tenth of the items."""
_WORDS, _TITLE_WORDS, _BRANDS, _CATEGORIES = 30_000, 6, 3000, 50
_WITHOUT_EVENTS = 0.02


def catalogue(items: np.ndarray, seed: int = 0) -> pl.DataFrame:
    """A title, a brand, a category, a price and a stock for each integer id. A few words and brands are common."""
    random, count = np.random.default_rng(seed), len(items)

    def skewed(choices: int) -> pl.Expr:
        return pl.lit(pl.Series((5 * (1 + choices / 5) ** random.random(count) - 5).astype(np.int64)))

    def word(number: pl.Expr) -> pl.Expr:
        return (number + 1000).cast(pl.String).str.replace_many(list("0123456789"), list("bakotimuzr"))

    return pl.select(
        item=pl.Series(items),
        title=pl.concat_str([word(skewed(_WORDS)) for _ in range(_TITLE_WORDS)], separator=" "),
        brand="Maker" + word(skewed(_BRANDS)),
        category="Kind" + word(skewed(_CATEGORIES)),
        price=pl.Series(random.lognormal(3, 1, count).round(2)),
        stock=pl.Series(random.integers(0, 10, count)),
    )


def events(items: int, seed: int = 0) -> pl.DataFrame:
    """A skewed log in time order. A few items have no events, and most of the others have only one or two."""
    log = interactions.generate(max(3 * items, min(25 * items, 500_000)), seed, items=items).drop("rating")
    rare = np.setdiff1d(np.arange(int(items * (1 - _WITHOUT_EVENTS))), log["item"])
    others = log.sample(len(rare), seed=seed).with_columns(item=pl.Series(rare))
    return pl.concat([log, others]).sort("timestamp", maintain_order=True)


def stock_changes(http: httpx.Client, path: str, items: int, seed: int = 1) -> Iterator[object]:
    """Each step changes one item's stock or price."""
    random = np.random.default_rng(seed)
    for turn in itertools.count():
        change = {"stock": int(random.integers(10))} if turn % 2 else {"price": round(random.lognormal(3, 1), 2)}
        yield answer(http.post(f"{path}/items", json={"data": [{"item": int(random.integers(items))} | change]}))


def new_items(http: httpx.Client, path: str, first: int) -> Iterator[object]:
    """Each step adds one item."""
    for start in itertools.count(first, 1000):
        for row in catalogue(np.arange(start, start + 1000), start).to_dicts():
            yield answer(http.post(f"{path}/items", json={"data": [row]}))


@dataclass(frozen=True)
class Paced:
    """What came of steps that were due at a steady rate."""

    due: int
    seconds: list[float]
    """Of each step that was taken."""
    starts: list[float]
    """When each began, in seconds from the first."""

    @classmethod
    def run(cls, steps: Iterator[object], per_second: float, until: Callable[[], bool]) -> "Paced":
        """A step that is late is taken at once, so the rate holds if it can."""
        started, seconds, starts = time.perf_counter(), list[float](), list[float]()
        while not until():
            if (wait := started + len(seconds) / per_second - time.perf_counter()) > 0:
                time.sleep(min(wait, 0.1))
                continue
            sent = time.perf_counter()
            next(steps)
            seconds.append(time.perf_counter() - sent)
            starts.append(sent - started)
        return cls(max(int((time.perf_counter() - started) * per_second), len(seconds)), seconds, starts)
