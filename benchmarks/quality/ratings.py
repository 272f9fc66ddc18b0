"""The error of predicted ratings on real sets."""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial

import polars as pl

from benchmarks.calls import Model
from benchmarks.harness import Bench, Score
from benchmarks.inputs.interactions import real_sets, split_pairs
from benchmarks.parts.ratings import MyFm, Svd, error, our_error


def _tuned_peer(train: pl.DataFrame) -> tuple[str, Callable[[pl.DataFrame], Svd | MyFm]]:
    """The peer and settings that do best on a validation part of `train`."""
    candidates: list[tuple[str, Callable[[pl.DataFrame], Svd | MyFm]]] = [
        ("Surprise SVD", partial(Svd.fit, n_factors=50, n_epochs=epochs, lr_all=0.01, reg_all=penalty))
        for epochs, penalty in itertools.product((20, 50), (0.1, 0.2))
    ]
    candidates.append(("myFM, who rated what", partial(MyFm.fit, rank=10, sweeps=150, who_rated_what=True)))
    fitting, validation = split_pairs(train, seed=1, share=0.1)
    return min(candidates, key=lambda candidate: error(candidate[1](fitting), validation))


def scores(bench: Bench) -> Iterator[Score]:
    model = Model(bench, "lfm", "ratings")
    for name, table in real_sets(bench.data, "ml-100k", "ml-latest-small", "movietweetings"):
        train, test = split_pairs(table)
        file = bench.scratch / "ratings.csv"
        train.write_csv(file)
        started = time.perf_counter()
        model.call("fit", file, task="rating")()
        seconds = time.perf_counter() - started
        peer, fit = _tuned_peer(train)
        untuned, tuned = ("Surprise SVD", error(Svd.fit(train), test)), (peer, error(fit(train), test))
        yield Score("Ratings", name, "RMSE", our_error(model, test), seconds, untuned, tuned)
