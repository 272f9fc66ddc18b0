"""EASE (Steck 2019), the strongest plain peer on small logs. It is solved over users, of whom there must be few."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from benchmarks.inputs import interactions

MOST_USERS = 3000
_PENALTIES = (30, 100, 200, 400, 800, 1600)


def tuned_ease_score(train: pl.DataFrame, relevant: Mapping[str, Sequence[str]]) -> float:
    """With the penalty that is best on a fifth of the training pairs."""
    inner, held = interactions.split_pairs(train, seed=1)
    validation = interactions.relevant_items(inner, held)
    return _score(train, relevant, max(_PENALTIES, key=lambda penalty: _score(inner, validation, penalty)))


def _score(train: pl.DataFrame, relevant: Mapping[str, Sequence[str]], penalty: float) -> float:
    """With P = (X'X + penalty)^-1, an unseen item scores -XP / diag(P). XP is (XX' + penalty)^-1 X."""
    (users, user), (items, item) = (
        np.unique(train[name].to_numpy().astype(str), return_inverse=True) for name in ("user", "item")
    )
    had = np.zeros((len(users), len(items)), np.float32)
    had[user, item] = 1
    product = np.linalg.inv(had @ had.T + penalty * np.eye(len(users), dtype=np.float32)) @ had
    losses = np.where(had, np.inf, product / (1 - (had * product).sum(axis=0)))
    return interactions.ndcg(dict(zip(users.tolist(), items[losses.argsort()[:, :10]].tolist(), strict=True)), relevant)
