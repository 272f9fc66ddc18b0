"""Holding out (user, item) pairs for validation. Merge repeated pairs first, so that none is on both sides."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array


def entry_rows(matrix: csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def keep_entries(matrix: csr_array, kept: np.ndarray) -> csr_array:
    """The matrix with only the stored entries where `kept` (bool[entries]) is true."""
    positions = np.flatnonzero(kept)
    indptr = np.searchsorted(positions, matrix.indptr).astype(matrix.indptr.dtype)
    return csr_array((matrix.data[positions], matrix.indices[positions], indptr), shape=matrix.shape)


def hold_out(
    user: np.ndarray, time: np.ndarray | None, seed: int, share: float = 0.2, most_users: int | None = None
) -> np.ndarray:
    """Which pairs to hold out (bool[pairs]): about `share` of each user's, the latest where there are times.

    Every user keeps at least one pair. Pairs without a time count as the oldest, and equal times fall at random.
    With `most_users`, pairs are held out only for a sample of that many users.
    """
    random = np.random.default_rng(seed)
    counts = np.bincount(user)
    # Rounding up or down at random holds out the same share of short and long histories.
    quota = np.minimum((counts * share + random.random(len(counts))).astype(np.int64), np.maximum(counts - 1, 0))
    sampled_users = np.flatnonzero(quota)
    if most_users is not None and len(sampled_users) > most_users:
        quota[random.permutation(sampled_users)[most_users:]] = 0
    pairs = random.permutation(np.flatnonzero((quota > 0)[user]))
    if time is not None:
        pairs = pairs[np.argsort(-time[pairs], kind="stable")]
    pairs = pairs[np.argsort(user[pairs], kind="stable")]
    pair_users, counts = user[pairs], counts * (quota > 0)
    place = np.arange(len(pairs)) - (np.cumsum(counts) - counts)[pair_users]
    held = np.zeros(len(user), bool)
    held[pairs[place < quota[pair_users]]] = True
    return held


@dataclass(frozen=True)
class Split:
    """Two matrices of one shape, users by items, that share no pair."""

    train: csr_array
    test: csr_array


def split_matrix(
    matrix: csr_array, time: np.ndarray | None, seed: int, share: float = 0.2, most_users: int | None = None
) -> Split:
    """`hold_out` for the stored entries of a matrix; `time` has a value for each."""
    held = hold_out(entry_rows(matrix), time, seed, share, most_users)
    return Split(keep_entries(matrix, ~held), keep_entries(matrix, held))
