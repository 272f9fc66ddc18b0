"""What scaling and filling need to know of each feature."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recserve.data.features.kernels import column_sums
from recserve.kernels.pool import map_blocks

BLOCK_CELLS = 1 << 20
_SAMPLE_ROWS, _SORTED_COLUMNS = 2000, 64


@dataclass(frozen=True, eq=False)
class Statistics:
    """Each is float64[features], over the cells that are not empty. Quantiles are those of a sample."""

    median: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    low: np.ndarray
    high: np.ndarray
    interquartile: np.ndarray

    def take(self, features: np.ndarray) -> "Statistics":
        return Statistics(*(values[features] for values in vars(self).values()))


def block_rows(matrix: np.ndarray) -> int:
    return max(1, BLOCK_CELLS // max(1, matrix.shape[1]))


def describe(matrix: np.ndarray) -> tuple[Statistics, np.ndarray]:
    """The statistics of each column, and how many of its cells are NaN."""
    quartiles = sample_quartiles(matrix[sample_rows(len(matrix))], lambda column: known_values(matrix, column))
    return combine_sums(block_sums(matrix, quartiles[1]), quartiles, len(matrix))


def combine_sums(blocks: list[np.ndarray], quartiles: np.ndarray, rows: int) -> tuple[Statistics, np.ndarray]:
    """What `describe` returns, from the `block_sums` of all rows."""
    lower, median, upper = quartiles
    counts, lows, highs, firsts, seconds = np.stack(blocks, axis=1)
    count = counts.sum(axis=0)
    with np.errstate(all="ignore"):
        shift, square = firsts.sum(axis=0) / np.maximum(count, 1), seconds.sum(axis=0) / np.maximum(count, 1)
        deviation = np.sqrt(np.maximum(square - shift**2, 0))
        statistics = Statistics(median, median + shift, deviation, lows.min(axis=0), highs.max(axis=0), upper - lower)
    return statistics, rows - count.astype(np.int64)


def block_sums(matrix: np.ndarray, median: np.ndarray) -> list[np.ndarray]:
    """The sums of each block of rows, around the median so that the variance of Unix times does not cancel."""
    return map_blocks(lambda start, stop: column_sums(matrix[start:stop], median), len(matrix), block_rows(matrix))


def known_values(matrix: np.ndarray, column: int) -> np.ndarray:
    return matrix[~np.isnan(matrix[:, column]), column]


def sample_rows(rows: int) -> np.ndarray:
    """The rows from which quartiles are estimated."""
    return np.random.default_rng(0).integers(rows, size=_SAMPLE_ROWS) if rows > _SAMPLE_ROWS else np.arange(rows)


def sample_quartiles(sample: np.ndarray, all_known: Callable[[int], np.ndarray]) -> np.ndarray:
    """float64[3, columns], each one of the column's own values; 0 for a column without any.

    `all_known(column)` gives the values of a column that is empty in the sample.
    """
    quartiles = np.empty((sample.shape[1], 3), sample.dtype)

    def find(start: int, stop: int) -> None:
        ordered = sample[:, start:stop].T.copy()
        ordered.sort(axis=1)
        last = np.maximum(np.count_nonzero(ordered == ordered, axis=1) - 1, 0)
        places = np.rint(np.outer(last, (0.25, 0.5, 0.75))).astype(np.intp)
        quartiles[start:stop] = np.take_along_axis(ordered, places, axis=1)

    map_blocks(find, len(quartiles), _SORTED_COLUMNS)
    for column in np.flatnonzero(np.isnan(quartiles[:, 1])):
        known = all_known(int(column))
        quartiles[column] = np.quantile(known, (0.25, 0.5, 0.75), method="nearest") if len(known) else 0
    return np.ascontiguousarray(quartiles.T, np.float64)
