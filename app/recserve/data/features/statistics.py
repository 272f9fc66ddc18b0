"""What scaling and filling need to know of each feature."""

from dataclasses import dataclass

import numpy as np

from recserve.data.features.loops import column_sums
from recserve.data.features.tall import Tall
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import SILENT, Progress

BLOCK_CELLS = 1 << 20
_SAMPLE_ROWS = 2000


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


def describe(matrix: np.ndarray | Tall, progress: Progress = SILENT) -> tuple[Statistics, np.ndarray]:
    """The statistics of each column, and how many of its cells are NaN."""
    lower, median, upper = _quartiles(matrix)
    # Sums are taken around the median, so that the variance of Unix timestamps does not cancel.
    blocks = [block for part in Tall.of(matrix).ask(_block_sums, median, progress=progress) for block in part]
    counts, lows, highs, firsts, seconds = np.stack(blocks, axis=1)
    count = counts.sum(axis=0)
    with np.errstate(all="ignore"):
        shift, square = firsts.sum(axis=0) / np.maximum(count, 1), seconds.sum(axis=0) / np.maximum(count, 1)
        deviation = np.sqrt(np.maximum(square - shift**2, 0))
        statistics = Statistics(median, median + shift, deviation, lows.min(axis=0), highs.max(axis=0), upper - lower)
    return statistics, len(matrix) - count.astype(np.int64)


def _block_sums(matrix: np.ndarray, pivot: np.ndarray) -> list[np.ndarray]:
    return map_blocks(lambda start, stop: column_sums(matrix[start:stop], pivot), len(matrix), block_rows(matrix))


def _known(matrix: np.ndarray, column: int) -> np.ndarray:
    return matrix[~np.isnan(matrix[:, column]), column]


def _quartiles(matrix: np.ndarray | Tall) -> np.ndarray:
    """float64[3, columns], each one of the column's own values; 0 for a column without any."""
    is_long = len(matrix) > _SAMPLE_ROWS
    sample = matrix[np.random.default_rng(0).integers(len(matrix), size=_SAMPLE_ROWS)] if is_long else matrix[:]
    ordered = sample.T.copy()
    ordered.sort(axis=1)
    last = np.maximum(np.count_nonzero(ordered == ordered, axis=1) - 1, 0)
    places = np.rint(np.outer(last, (0.25, 0.5, 0.75))).astype(np.intp)
    quartiles = np.take_along_axis(ordered, places, axis=1)
    for column in np.flatnonzero(np.isnan(quartiles[:, 1])):
        known = np.concatenate(list(Tall.of(matrix).ask(_known, column)))
        quartiles[column] = np.quantile(known, (0.25, 0.5, 0.75), method="nearest") if len(known) else 0
    return np.ascontiguousarray(quartiles.T, np.float64)
