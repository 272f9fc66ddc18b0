"""A signal gives every item a value, and can say how much of that value each item of the query is behind."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recserve.recommender.ranking.kernels import Sparse, dot_rows, read_column, sum_rows, sum_strongest_rows, values_at

_FOLLOWED = 40


class Signal(NamedTuple):
    key: str
    """Its name in explanations, then after any dot its variant."""
    values: np.ndarray
    """float32. Items past the end have 0."""
    shares: Callable[[int], tuple[np.ndarray, np.ndarray]] | None = None
    """For an item: the items of the query, and their parts of its value. Variants list the same items."""

    def at(self, items: np.ndarray) -> np.ndarray:
        return values_at(self.values, items.astype(np.int32, copy=False))

    def of(self, item: int) -> float:
        return self.values.item(item) if item < len(self.values) else 0.0


def follow(key: str, links: Sparse, items: np.ndarray, weights: np.ndarray, size: int) -> Signal:
    """weights @ links[items]."""
    return Signal(
        key, sum_rows(links, items, weights, size), lambda item: (items, weights * read_column(links, items, item))
    )


def follow_on(
    key: str, first: Sparse, reached: np.ndarray, second: Sparse, items: np.ndarray, weights: np.ndarray, size: int
) -> Signal:
    """reached @ second, where `reached` is weights @ first[items]. Only its strongest entries are followed."""
    middle, values = sum_strongest_rows(second, reached, _FOLLOWED, size)

    def shares(item: int) -> tuple[np.ndarray, np.ndarray]:
        onward = np.zeros(len(reached), np.float32)
        onward[middle] = read_column(second, middle, item)
        return items, weights * dot_rows(first, items, onward)

    return Signal(key, values, shares)
