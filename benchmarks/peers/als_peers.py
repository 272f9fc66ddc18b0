"""implicit and irspack, as their users would script them."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import polars as pl
import scipy.linalg  # noqa: F401  implicit calls this BLAS, which must be loaded before `_POOLS` looks for it.
from implicit.cpu.als import AlternatingLeastSquares
from irspack import IALSRecommender
from irspack.utils._util_cpp import retrieve_recommend_from_score_f32
from scipy.sparse import csr_matrix
from threadpoolctl import ThreadpoolController

from benchmarks.harness import Entrant, kernel_alone
from benchmarks.inputs import interactions

CONFIDENCE = 4.0
N = 10
Lists = dict[str, list[str]]
# Finding the libraries takes milliseconds, which a peer should not be charged.
_POOLS = ThreadpoolController()


@dataclass
class Peer:
    """What a peer's user must keep in order to recommend: the ids, who has what, and the library's model."""

    users: pl.Series
    items: pl.Series
    matrix: csr_matrix
    model: Any = None

    @classmethod
    def of(cls, table: pl.DataFrame) -> "Peer":
        (users, user), (items, item) = _numbered(table["user"]), _numbered(table["item"])
        values = np.ones(len(user), np.float32)
        if "weight" in table.columns:
            values = np.log2(1 + table["weight"] / table["weight"].median()).to_numpy().astype(np.float32)
        return cls(users, items, csr_matrix((values, (user, item)), shape=(len(users), len(items))))

    def top(self, rows: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(self.model, AlternatingLeastSquares):
            return self.model.recommend(rows, self.matrix[rows], N=N)
        found = []
        for start in range(0, len(rows), 256):
            scores = self.model.get_score_remove_seen(rows[start : start + 256])
            found += retrieve_recommend_from_score_f32(np.ascontiguousarray(scores, np.float32), [], N, threads)
        pairs = np.array(found)
        return pairs[..., 0].astype(np.int32), pairs[..., 1]

    def lists(self, users: list[str], threads: int) -> Lists:
        row_of = {user: row for row, user in enumerate(self.users.cast(pl.String))}
        items, _ = self.top(np.array([row_of[user] for user in users]), threads)
        return dict(zip(users, self.items.cast(pl.String).to_numpy()[items].tolist(), strict=True))


def _numbered(column: pl.Series) -> tuple[pl.Series, np.ndarray]:
    distinct = column.unique()
    return distinct, column.replace_strict(distinct, np.arange(len(distinct), dtype=np.int32)).to_numpy()


def fit_implicit(peer: Peer, threads: int, **options: Any) -> Peer:
    # implicit runs its own threads, and asks for a BLAS with one.
    with _POOLS.limit(limits=1, user_api="blas"), kernel_alone:
        peer.model = AlternatingLeastSquares(num_threads=threads, random_state=0, **options)
        peer.model.fit(peer.matrix, show_progress=False)
    return peer


def fitters(factors: int, regularization: float, threads: int, passes: int) -> dict[str, Callable[[Peer], Peer]]:
    """Both peers on the same loss: an unseen pair weighs 1, a seen one 1 + CONFIDENCE."""

    def fit_irspack(peer: Peer) -> Peer:
        options = {"alpha0": 1 / CONFIDENCE, "reg": regularization / CONFIDENCE, "nu": 0, "loss_type": "ORIGINAL"}
        with kernel_alone:
            peer.model = IALSRecommender(peer.matrix, factors, n_threads=threads, **options)
            # `learn` would do the same, and print a progress bar.
            peer.model.start_learning()
            for _ in range(passes):
                peer.model.run_epoch()
        return peer

    options = {"factors": factors, "regularization": regularization, "alpha": 1 + CONFIDENCE, "iterations": passes}
    return {"implicit": partial(fit_implicit, threads=threads, **options), "irspack": fit_irspack}


def stored(peer: Peer, beside: Path) -> Peer:
    joblib.dump(peer, beside.with_suffix(".joblib"))
    return peer


def judge(relevant: Lists, threads: int, peer: Peer) -> float:
    return interactions.ndcg(peer.lists(list(relevant), threads), relevant)


def implicit_score(train: pl.DataFrame, relevant: Lists, threads: int, options: dict[str, Any]) -> float:
    return judge(relevant, threads, fit_implicit(Peer.of(train), threads, **options))


def implicit_search(file: Path, relevant: Lists, threads: int) -> dict[str, Entrant]:
    """Short fits over a grid, from its likeliest corner."""

    def tries() -> Iterator[Peer]:
        peer = Peer.of(pl.read_csv(file))
        for factors, alpha, penalty in itertools.product((64, 32, 128), (5, 2, 15), (50, 20, 120)):
            options = {"factors": factors, "alpha": alpha, "regularization": penalty, "iterations": 8}
            yield stored(fit_implicit(peer, threads, **options), file)

    return {"implicit over a grid": Entrant(tries, partial(judge, relevant, threads), searches=True)}
