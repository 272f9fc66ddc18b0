"""The loops of a query. A sparse matrix is the tuple (indptr, indices, data), with sorted indices."""

from typing import Any

import numpy as np

from recserve.kernels.jit import exact_kernel, inline_kernel, kernel
from recserve.kernels.simd.prefetch import LINE, prefetch

Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]
Curve = tuple[Any, Any, Any, Any]
"""Two bends and their weights, as float32."""

_RUN = 64
_MAGNITUDE = 0x7FFFFFFF
# The start of a row is asked for this many rows ahead. The processor foresees the rest of a long one.
_ROWS_AHEAD, _ENTRIES_AHEAD = 2, 256


@inline_kernel
def _ask_for(columns: np.ndarray, values: np.ndarray, spans: np.ndarray, row: int, entries: int) -> None:
    first, end = np.int64(spans[row, 0]), np.int64(spans[row, 1])
    for coming in range(first, min(end, first + entries), LINE):
        prefetch(columns, coming)
        prefetch(values, coming)


@kernel
def sum_rows(matrix: Sparse, rows: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """float32[size]: the weighted sum of these rows. A row that the matrix lacks is empty."""
    starts, columns, values = matrix
    spans, factors, count = np.zeros((len(rows) + _ROWS_AHEAD, 2), np.uint32), np.empty(len(rows), np.float32), 0
    for at, row in enumerate(rows):
        if weights[at] != 0 and row < len(starts) - 1:
            spans[count, 0], spans[count, 1], factors[count] = starts[row], starts[row + 1], weights[at]
            count += 1
    # Finding a row's page takes longest, so all are looked for at once, and while the sums are zeroed.
    for at in range(count):
        _ask_for(columns, values, spans, at, _ENTRIES_AHEAD if at < _ROWS_AHEAD else 1)
    total = np.zeros(size, np.float32)
    for at in range(count):
        _ask_for(columns, values, spans, at + _ROWS_AHEAD, _ENTRIES_AHEAD)
        factor = factors[at]
        for entry in range(spans[at, 0], spans[at, 1]):
            total[np.uint32(columns[entry])] += factor * values[entry]
    return total


@kernel
def dot_rows(matrix: Sparse, rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """The product of each of these rows with a dense vector."""
    starts, columns, values = matrix
    dots = np.zeros(len(rows), np.float32)
    for at in range(len(rows)):
        if rows[at] < len(starts) - 1:
            for entry in range(starts[rows[at]], starts[rows[at] + 1]):
                dots[at] += values[entry] * vector[columns[entry]]
    return dots


@kernel
def read_column(matrix: Sparse, rows: np.ndarray, column: int) -> np.ndarray:
    """matrix[rows, column]."""
    starts, columns, values = matrix
    found = np.zeros(len(rows), np.float32)
    for at in range(len(rows)):
        if rows[at] < len(starts) - 1:
            low, high = starts[rows[at]], starts[rows[at] + 1]
            while low < high:
                middle = low + (high - low) // 2
                if columns[middle] < column:
                    low = middle + 1
                else:
                    high = middle
            if low < starts[rows[at] + 1] and columns[low] == column:
                found[at] = values[low]
    return found


@kernel
def _nth_largest(numbers: np.ndarray, n: int) -> np.int32:
    """Of int32 numbers from 0, and 0 if they are fewer. It is found bit by bit, since counting vectorizes."""
    found = np.int32(0)
    for bit in range(30 if len(numbers) >= n else -1, -1, -1):
        tried, reaching = np.int32(found | 1 << bit), np.int32(0)
        for at in range(len(numbers)):
            reaching = np.int32(reaching + (numbers[at] >= tried))
        found = tried if reaching >= n else found
    return found


@kernel
def strongest(values: np.ndarray, count: int) -> np.ndarray:
    """Where the `count` largest magnitudes above 0 are. All that tie for the last place are kept."""
    # Only a run whose peak is among the highest can hold one of them. As integers, magnitudes compare in vectors.
    bits, peaks = values.view(np.int32), np.full((len(values) + _RUN - 1) // _RUN, _MAGNITUDE, np.int32)
    for run in range(len(values) // _RUN):
        peak = np.int32(0)
        for at in range(_RUN):
            peak = max(peak, np.int32(bits[np.uint64(run * _RUN + at)] & _MAGNITUDE))
        peaks[run] = peak
    least, room = np.maximum(_nth_largest(peaks[: len(values) // _RUN], count), np.int32(1)), np.int64(0)
    for peak in peaks:
        room += _RUN * (peak >= least)
    places, sizes, found = np.empty(room, np.int32), np.empty(room, np.int32), np.uint64(0)
    for run in range(len(peaks)):
        if peaks[run] >= least:
            for place in range(np.uint64(run * _RUN), np.uint64(min(run * _RUN + _RUN, len(values)))):
                size = bits[place] & _MAGNITUDE
                places[found], sizes[found] = place, size
                found += np.uint64(size >= least)
    least, kept = _nth_largest(sizes[:found], count), 0
    for at in range(np.int64(found)):
        places[kept] = places[at]
        kept += sizes[at] >= least
    return places[:kept]


@kernel
def sum_strongest_rows(matrix: Sparse, weights: np.ndarray, count: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows with the `count` strongest of all the weights, and their weighted sum."""
    rows = strongest(weights, count)
    return rows, sum_rows(matrix, rows, values_at(weights, rows), size)


@kernel
def values_at(values: np.ndarray, items: np.ndarray) -> np.ndarray:
    """values[items], and 0 past the end."""
    found = np.zeros(len(items), np.float32)
    for at, item in enumerate(items):
        if item < len(values):
            found[at] = values[item]
    return found


@exact_kernel
def scaled(values: np.ndarray, scales: np.ndarray, factor: float) -> np.ndarray:
    """values * scales * factor, in one pass."""
    products = np.empty(len(values), np.float32)
    for at in range(len(values)):
        products[at] = values[at] * scales[at] * np.float32(factor)
    return products


@exact_kernel
def curve_for(curves: np.ndarray, length: float) -> Curve:
    """The curve of `Blend` for a history of this length. The rows of `curves` are the bends, short and long."""
    early = np.float32((1 - length) * curves[1, 0] + length * curves[2, 0])
    late = np.float32((1 - length) * curves[1, 1] + length * curves[2, 1])
    return curves[0, 0], curves[0, 1], early, late


@exact_kernel
def curve_at(curve: Curve, value: Any) -> Any:
    low, high, early, late = curve
    near, far = abs(value) + low, abs(value) + high
    return value * (early * far + late * near) / (near * far)


@exact_kernel
def add_curve(scores: np.ndarray, values: np.ndarray, curves: np.ndarray, length: float) -> None:
    """scores += the curve at `values`, which may be shorter."""
    curve = curve_for(curves, length)
    if curve[2] != 0 or curve[3] != 0:
        for at in range(min(len(scores), len(values))):
            scores[at] += curve_at(curve, values[at])
