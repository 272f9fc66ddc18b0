"""The users or the items of a fit in progress, as alternating least squares and Gibbs sampling both see them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recserve.families.lfm.rating import kernels
from recserve.families.lfm.rating.inputs import Ratings
from recserve.kernels.pool import Result, map_blocks
from recserve.kernels.progress import Progress

BLOCK_WORK = 50_000
ROW_WORK = 20
"""What a row costs beyond its ratings, counted in ratings."""


@dataclass(frozen=True)
class Groups:
    """Ratings by user or by item: row r holds the entries from `starts[r]` to `starts[r + 1]`.

    For each entry, `other` is the row on the other side, and `target` the standardized rating.
    """

    starts: np.ndarray
    other: np.ndarray
    target: np.ndarray
    counts: np.ndarray
    edges: np.ndarray
    """The rows at which blocks of about equal work begin."""

    @classmethod
    def of(cls, key: np.ndarray, rows: int, other: np.ndarray, target: np.ndarray) -> "Groups":
        starts = kernels.group_starts(key, rows)
        # Merged pairs come in order of user, and then need no copy.
        if (key[1:] < key[:-1]).any():
            other, target = kernels.grouped(other, key, starts), kernels.grouped(target, key, starts)
        work = starts + ROW_WORK * np.arange(rows + 1)
        # A power of two divides evenly among the usual numbers of cores.
        blocks = 1 << int(work[-1] // BLOCK_WORK).bit_length()
        edges = np.unique(np.searchsorted(work, np.linspace(0, work[-1], blocks + 1)))
        return cls(starts, other, target, np.diff(starts), edges)


def group_both_ways(ratings: Ratings) -> list[Groups]:
    """Standardized ratings by user and by item, each with an empty last row for the unknown one."""
    ways = (ratings.user, ratings.users + 1, ratings.item), (ratings.item, ratings.items + 1, ratings.user)
    return on_both_sides(lambda way: Groups.of(*ways[way], ratings.rating), len(ratings))


def on_both_sides(work: Callable[[int], Result], ratings: int) -> list[Result]:
    """`work(0)` and `work(1)`, in parallel if there are enough ratings to be worth a thread."""
    return map_blocks(lambda side, _: work(side), 2, 1) if ratings > BLOCK_WORK // 2 else [work(0), work(1)]


@dataclass
class Side:
    """The vectors of all users or all items, with their ratings, prior and weights."""

    groups: Groups
    vectors: np.ndarray
    """(rows, 1 + factors)"""
    expected: np.ndarray
    precision: np.ndarray
    """Coordinate k of row r has the prior N(expected[r, k], 1 / precision[k])."""
    weights: np.ndarray
    """A rating's precision is the product of its user's weight and its item's."""
    first: int
    """0, or 1 to leave the biases at zero."""

    def update(
        self, other: "Side", progress: Progress, noise: Callable[[int, int], np.ndarray], relaxation: float = 1.0
    ) -> np.ndarray:
        """Update every vector against `other`, and return each row's sum of squared errors, weighted by `other`.

        `noise(block, rows)` gives the random part of a block's steps.
        """
        groups = self.groups
        squares = np.empty(len(self.vectors), np.float32)

        def work(block: int, _: int) -> None:
            start, stop = groups.edges[block : block + 2]
            rows = slice(start, stop)
            kernels.update_vectors(
                groups.starts[start : stop + 1],
                groups.other,
                groups.target,
                other.vectors,
                other.weights,
                self.vectors[rows],
                self.weights[rows],
                self.expected[rows],
                self.precision,
                noise(block, stop - start),
                relaxation,
                self.first,
                squares[rows],
            )

        map_blocks(work, len(groups.edges) - 1, 1, progress)
        return squares


def random_vectors(rng: np.random.Generator, rows: int, factors: int, deviation: float) -> np.ndarray:
    vectors = rng.standard_normal((rows, 1 + factors), np.float32) * np.float32(deviation)
    vectors[:, 0] = 0
    return vectors
