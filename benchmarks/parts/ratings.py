"""Predicted ratings beside Surprise's SVD and myFM: the time to reach their error."""

import contextlib
import io
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import myfm
import numpy as np
import polars as pl
import surprise
from scipy import sparse

from benchmarks import racing
from benchmarks.calls import Model
from benchmarks.choosing import cost_of_choosing
from benchmarks.harness import RMSE, Bench, Entrant, Race
from benchmarks.inputs.interactions import generate, split_pairs
from recserve.evaluation.rows import rmse

SIZES = (10**4, 10**6)
MOST_TEST_ROWS = 100_000
ITERATIONS = (3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256)
SGD = {"solver": "sgd", "factors": 16, "learning_rate": 0.02, "regularization": 0.04}
BAYES = {"solver": "bayes", "factors": 8}
# Both peers learn these ratings far sooner with larger steps or starts than their defaults.
QUICK_SVD = {"n_factors": 16, "n_epochs": 10, "lr_all": 0.04, "reg_all": 0.04}


def _numbered(table: pl.DataFrame, ids: dict[str, pl.Series]) -> list[np.ndarray]:
    """The rows' users and items as positions in `ids`, with -1 for one that is not there."""
    return [
        table[side].replace_strict(known, np.arange(len(known)), default=-1).to_numpy() for side, known in ids.items()
    ]


@dataclass
class Svd:
    """What Surprise needs to predict. Its own `dump` also writes the training set, which is far slower."""

    ids: dict[str, pl.Series]
    mean: float
    scale: tuple[float, float]
    arrays: list[np.ndarray]

    @classmethod
    def fit(cls, table: pl.DataFrame, **settings: Any) -> "Svd":
        scale = table["rating"].min(), table["rating"].max()
        rows = table.select("user", "item", pl.col("rating").cast(pl.Float64), time=None).rows()
        trainset = surprise.Dataset(surprise.Reader(rating_scale=scale)).construct_trainset(rows)
        svd = surprise.SVD(random_state=0, **settings).fit(trainset)
        ids = {side: table[side].unique(maintain_order=True) for side in ("user", "item")}
        return cls(ids, trainset.global_mean, scale, [np.asarray(array) for array in (svd.bu, svd.bi, svd.pu, svd.qi)])

    def predict(self, table: pl.DataFrame) -> np.ndarray:
        user, item = _numbered(table, self.ids)
        bu, bi, pu, qi = (np.concatenate([array, np.zeros_like(array[:1])]) for array in self.arrays)
        return np.clip(self.mean + bu[user] + bi[item] + np.einsum("rk,rk->r", pu[user], qi[item]), *self.scale)


@dataclass
class MyFm:
    ids: dict[str, pl.Series]
    scale: tuple[float, float]
    features: list[sparse.csr_matrix]
    """For users and for items: a row for each, and an empty last one."""
    machine: myfm.MyFMRegressor

    @classmethod
    def fit(
        cls, table: pl.DataFrame, rank: int, sweeps: int, deviation: float = 0.1, who_rated_what: bool = False
    ) -> "MyFm":
        ids = {side: table[side].unique(maintain_order=True) for side in ("user", "item")}
        user, item = _numbered(table, ids)
        groups = []
        for own, other in (user, item), (item, user):
            rows = own.max() + 1
            groups.append([sparse.eye(rows + 1, rows, format="csr")])
            if who_rated_what:
                shares = np.bincount(own)[own] ** -0.5
                groups[-1].append(sparse.csr_matrix((shares, (own, other)), shape=(rows + 1, other.max() + 1)))
        features = [sparse.hstack(parts, format="csr") for parts in groups]
        machine = myfm.MyFMRegressor(rank=rank, init_stdev=deviation)
        model = cls(ids, (table["rating"].min(), table["rating"].max()), features, machine)
        # It draws a progress bar whatever the callback.
        with contextlib.redirect_stderr(io.StringIO()):
            machine.fit(
                None,
                table["rating"].cast(pl.Float64).to_numpy(),
                X_rel=model._blocks(user, item),
                n_iter=sweeps,
                n_kept_samples=sweeps * 3 // 4,
                group_shapes=[part.shape[1] for parts in groups for part in parts],
                callback=lambda *state: (False, None),
            )
        return model

    def _blocks(self, *sides: np.ndarray) -> list[myfm.RelationBlock]:
        pairs = zip(sides, self.features, strict=True)
        return [myfm.RelationBlock(rows % features.shape[0], features) for rows, features in pairs]

    def predict(self, table: pl.DataFrame) -> np.ndarray:
        return np.clip(self.machine.predict(None, X_rel=self._blocks(*_numbered(table, self.ids))), *self.scale)


def error(model: Svd | MyFm, test: pl.DataFrame) -> float:
    return rmse(model.predict(test), test["rating"].to_numpy())


def _pairs(bench: Bench, test: pl.DataFrame) -> Path:
    test.select("user", "item").write_csv(file := bench.scratch / "rating-pairs.csv")
    return file


def our_error(model: Model, test: pl.DataFrame) -> float:
    return _answer_error(test, model.call("predict", _pairs(model.bench, test))())


def _answer_error(test: pl.DataFrame, answer: dict[str, Any]) -> float:
    return rmse(np.array(answer["ratings"]), test["rating"].to_numpy())


def _ratings(bench: Bench, rows: int) -> tuple[Model, Path, pl.DataFrame]:
    train, test = split_pairs(generate(rows).drop("timestamp"), share=min(0.2, MOST_TEST_ROWS / rows))
    train.write_csv(file := bench.scratch / "ratings.csv")
    return Model(bench, "lfm", "ratings"), file, test


def _stored(fit: Callable[[pl.DataFrame], Svd | MyFm], file: Path) -> Svd | MyFm:
    model = fit(pl.read_csv(file))
    file.with_suffix(".pickle").write_bytes(pickle.dumps(model))
    return model


def given(bench: Bench) -> Iterator[Race]:
    """We get the fewest iterations that reach the peer's error or, if none do, the most."""
    model, file, test = _ratings(bench, bench.rows)
    for name, fit, settings, goal in (
        ("Surprise SVD", partial(Svd.fit, **QUICK_SVD), SGD, 5),
        ("myFM", partial(MyFm.fit, rank=8, sweeps=30, deviation=0.5), BAYES, 3),
    ):
        peer = Entrant(partial(_stored, fit, file), partial(error, test=test))
        peer = replace(peer, record=racing.first_turn(bench, peer))
        for iterations in ITERATIONS:
            (call := model.call("fit", file, task="rating", max_iter=iterations, **settings))()
            if our_error(model, test) <= peer.record.quality:
                break
        ours = Entrant(call, lambda card: our_error(model, test))
        # Both were set to the same error, so ours being a little lower must not count against the peer.
        quality = replace(RMSE, tolerance=1) if our_error(model, test) <= peer.record.quality else RMSE
        yield Race(f"Ratings, time to the RMSE of {name}", quality, ours, {name: peer}, goal)
    predict = Entrant(model.call("predict", _pairs(bench, test)), partial(_answer_error, test))
    yield Race(f"LFM `predict`, {len(test):,} pairs", RMSE, predict)


def chosen(bench: Bench) -> Iterator[Race]:
    model, file, test = _ratings(bench, max(bench.rows // 5, 10**4))
    fit, work = model.call("fit", file, task="rating"), f"{max(bench.rows // 5, 10**4):,} ratings"
    longer = (partial(MyFm.fit, rank=8, sweeps=sweeps, deviation=0.5) for sweeps in (30, 100, 300))
    peer = Entrant(lambda: (_stored(each, file) for each in longer), partial(error, test=test), searches=True)
    yield Race(
        f"Fit on {work}, parameters chosen",
        RMSE,
        Entrant(fit, lambda card: our_error(model, test)),
        {"myFM with ever more sweeps": peer},
        afterwards=partial(cost_of_choosing, work, fit),
    )


GROUPS = (given, chosen)
