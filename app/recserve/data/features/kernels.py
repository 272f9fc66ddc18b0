"""Kernels over a matrix[rows, columns] of features, in which NaN is an empty cell. Other arrays are [columns]."""

import numpy as np

from recserve.kernels.jit import kernel


@kernel
def column_sums(matrix: np.ndarray, pivot: np.ndarray) -> np.ndarray:
    """float64[5, columns]: the count, least and greatest value, and the sums of x - pivot and of its square."""
    width = matrix.shape[1]
    sums = np.zeros((5, width))
    count, low, high, first, second = sums[0], sums[1], sums[2], sums[3], sums[4]
    for column in range(width):
        low[column] = high[column] = pivot[column]
    for row in range(len(matrix)):
        for column in range(width):
            known = matrix[row, column] == matrix[row, column]
            value = matrix[row, column] if known else pivot[column]
            count[column] += known
            low[column], high[column] = min(low[column], value), max(high[column], value)
            first[column] += value - pivot[column]
            second[column] += (value - pivot[column]) ** 2
    return sums


@kernel
def fill_empty(matrix: np.ndarray, fill: np.ndarray, largest: float) -> int:
    """Fill empty cells in place, and return how many cells exceed `largest`."""
    beyond = 0
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            value = matrix[row, column]
            matrix[row, column] = value if value == value else fill[column]
            beyond += abs(value) > largest
    return beyond


@kernel
def rescale(matrix: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> None:
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            matrix[row, column] = (matrix[row, column] - centre[column]) / spread[column]
