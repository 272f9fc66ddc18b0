"""Replay: one fit on the first nine tenths of a log, and then lists for its users while the rest arrives in order."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.harness import Bench, Score
from benchmarks.inputs import interactions
from benchmarks.quality import sasrec
from benchmarks.quality.counters import HALF_LIVES, Counters, Settings, settings_grid
from benchmarks.quality.live import METRIC, MODEL, fit_live

Lists = dict[str, list[str]]

MOMENTS = 3000
_ALL_TIME = Settings(np.inf, 0, 0)


class Moment(NamedTuple):
    known: int
    """How many of the log's events came before it."""
    user: str
    chosen: list[str]


def scores(bench: Bench) -> Iterator[Score]:
    for name, table in interactions.real_sets(bench.data, "ml-100k", "movietweetings", "online-retail", "ml-1m-liked"):
        log = table.drop("rating", strict=False).sort("timestamp", "user", maintain_order=True)
        start, moments = split_time(log)
        seconds, ours = fit_live(bench, log[:start]), _served(bench, log, start, moments)

        grid_scores = _counted(log[:start], split_time(log[:start])[1], settings_grid("basket" in log))
        popular, tuned = _counted(log, moments, [_ALL_TIME, max(grid_scores, key=grid_scores.__getitem__)]).values()
        yield Score("replay", name, METRIC, ours, seconds, ("popularity", popular), ("live counters", tuned))
        # On a CPU it takes minutes for the smallest set.
        if sasrec.PYTHON and name == "ml-100k":
            peer = sasrec.NAME, by_sasrec(bench, log, start, moments)
            yield Score("replay", name, METRIC, ours, seconds, ("live counters", tuned), peer)


def split_time(log: pl.DataFrame) -> tuple[int, list[Moment]]:
    """Where the last tenth of a log in time order starts, and a sample of the moments in it at which a user acts.

    Items that nobody has had yet are not asked for.
    """
    times, time = log["timestamp"].to_numpy(), pl.col("timestamp")
    start = int(times.searchsorted(times[len(log) * 9 // 10]))
    later = log.filter(time > time.min().over("item"), time >= times[start])
    acts = later.group_by("timestamp", "user", maintain_order=True).agg(pl.col("item").unique(maintain_order=True))
    drawn = acts[np.sort(np.random.default_rng(0).permutation(len(acts))[:MOMENTS])]
    return start, [Moment(int(times.searchsorted(at)), user, items) for at, user, items in drawn.iter_rows()]


def ndcg(lists: Lists, moments: list[Moment]) -> float:
    """`lists` are keyed by the moments' places, as text."""
    return interactions.ndcg(lists, {str(at): moment.chosen for at, moment in enumerate(moments)})


def _served(bench: Bench, log: pl.DataFrame, sent: int, moments: list[Moment]) -> float:
    """In a log with baskets, users may buy an item again."""
    lists, seen = Lists(), "include" if "basket" in log else "exclude"
    for at, (known, user, _) in enumerate(moments):
        if known > sent:
            bench.send("POST", f"{MODEL}/events", data=log[sent:known].to_dicts())
        answer, sent = bench.send("POST", f"{MODEL}/recommend", user=user, seen=seen), known
        lists[str(at)] = [entry["item"] for entry in answer["items"]]
    return ndcg(lists, moments)


def by_sasrec(bench: Bench, log: pl.DataFrame, start: int, moments: list[Moment]) -> float:
    """It reads each history as it was at that moment. A user of whom it knows nothing gets the popular items."""
    histories = {
        str(at): log[:known].filter(pl.col("user") == user)["item"].cast(pl.String).to_list()
        for at, (known, user, _) in enumerate(moments)
    }
    popular = log[:start].group_by("item").len().sort("len", "item", descending=True)["item"].cast(pl.String)[:10]
    lists = sasrec.lists(bench, log[:start], histories)
    return ndcg({at: own or popular.to_list() for at, own in lists.items()}, moments)


def _counted(log: pl.DataFrame, moments: list[Moment], grid: list[Settings]) -> dict[Settings, float]:
    ids, items = np.unique(log["item"].to_numpy().astype(str), return_inverse=True)
    counters, users, sent = Counters(len(ids), (*HALF_LIVES, np.inf)), log["user"].to_list(), 0
    lists = {settings: Lists() for settings in grid}
    for at, (known, user, _) in enumerate(moments):
        counters.add(users[sent:known], items[sent:known].tolist())
        for settings, best in zip(grid, counters.lists(user, "basket" in log, grid), strict=True):
            lists[settings][str(at)] = ids[best].tolist()
        sent = known
    return {settings: ndcg(own, moments) for settings, own in lists.items()}
