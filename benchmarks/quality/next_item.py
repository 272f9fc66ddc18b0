"""Next item: each user's last event is held out, and asked for after one fit on all the others."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from benchmarks.harness import Bench, Score
from benchmarks.inputs import interactions
from benchmarks.peers.als_peers import Lists
from benchmarks.quality import sasrec
from benchmarks.quality.counters import HALF_LIVES, Counters, Settings, settings_grid
from benchmarks.quality.live import METRIC, fit_live, recommended
from benchmarks.quality.recommender import unordered_peers

_VALIDATED_USERS = 2000


def scores(bench: Bench) -> Iterator[Score]:
    for name, table in interactions.real_sets(bench.data, "ml-100k", "ml-latest-small", "movietweetings", "beauty"):
        train, test = interactions.split_last(table.drop("rating", strict=False))
        seconds, relevant = fit_live(bench, train), interactions.relevant_items(train, test)
        untuned, tuned = unordered_peers(bench, train, relevant)
        peers = [tuned, ("live counters", _tuned_counters(train, relevant))]
        # On a CPU it takes minutes for the smallest set.
        if sasrec.PYTHON and name == "ml-100k":
            lists = sasrec.lists(bench, train, sasrec.sequences(train))
            peers.append((sasrec.NAME, interactions.ndcg(lists, relevant)))
        strongest = max(peers, key=lambda peer: peer[1])
        yield Score("next item", name, METRIC, recommended(bench, relevant), seconds, untuned, strongest)


def _tuned_counters(train: pl.DataFrame, relevant: Lists) -> float:
    """With the settings that are best on users' last training events."""
    inner, held = interactions.split_last(train)
    validation = list(interactions.relevant_items(inner, held).items())
    drawn = np.random.default_rng(0).permutation(len(validation))[:_VALIDATED_USERS]
    found = _counted(inner, dict(validation[at] for at in drawn), settings_grid(False))
    best = max(found, key=found.__getitem__)
    return _counted(train, relevant, [best])[best]


def _counted(train: pl.DataFrame, relevant: Lists, grid: list[Settings]) -> dict[Settings, float]:
    ids, items = np.unique(train["item"].to_numpy().astype(str), return_inverse=True)
    counters, lists = Counters(len(ids), HALF_LIVES), {settings: Lists() for settings in grid}
    counters.add(train["user"].cast(pl.String).to_list(), items.tolist())
    for user in relevant:
        for settings, best in zip(grid, counters.lists(user, False, grid), strict=True):
            lists[settings][user] = ids[best].tolist()
    return {settings: interactions.ndcg(own, relevant) for settings, own in lists.items()}
