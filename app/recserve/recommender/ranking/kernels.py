"""The compiled loops of a query. Values are float32, and item numbers int32."""

import numpy as np
from scipy.sparse import csr_array

from recserve.kernels.jit import exact_kernel, inline_kernel, kernel
from recserve.kernels.simd.prefetch import LINE, prefetch

Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A CSR matrix as (indptr, indices, data)."""

_RUN = 64
_MAGNITUDE = 0x7FFFFFFF
# The start of a row is prefetched this many rows ahead. The processor prefetches the rest of a long row by itself.
_ROWS_AHEAD, _ENTRIES_AHEAD = 2, 256


def csr_arrays(matrix: csr_array) -> Sparse:
    """A matrix in the form and the types that the kernels take."""
    return (
        np.require(matrix.indptr, np.int32, ["C", "W"]),
        np.require(matrix.indices, np.int32, ["C", "W"]),
        np.require(matrix.data, np.float32, ["C", "W"]),
    )


@inline_kernel
def _prefetch_row(columns: np.ndarray, values: np.ndarray, spans: np.ndarray, row: int, entries: int) -> None:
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
    # The first read of a row is the slowest, so all rows are prefetched while the sums are being zeroed.
    for at in range(count):
        _prefetch_row(columns, values, spans, at, _ENTRIES_AHEAD if at < _ROWS_AHEAD else 1)
    total = np.zeros(size, np.float32)
    for at in range(count):
        _prefetch_row(columns, values, spans, at + _ROWS_AHEAD, _ENTRIES_AHEAD)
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
    """matrix[rows, column], by binary search. The matrix must have sorted indices."""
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
def _nth_largest(numbers: np.ndarray, n: int, ignored_bits: int) -> np.int32:
    """The nth largest of non-negative int32 numbers, with its lowest bits cleared. It is 0 if there are fewer.

    This is a radix select, since counting vectorizes.
    """
    found = np.int32(0)
    for bit in range(30 if len(numbers) >= n else -1, ignored_bits - 1, -1):
        tried, reaching = np.int32(found | 1 << bit), np.int32(0)
        for at in range(len(numbers)):
            reaching = np.int32(reaching + (numbers[at] >= tried))
        found = tried if reaching >= n else found
    return found


@kernel
def strongest(values: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` largest non-zero magnitudes, ascending, and of all that tie with the last."""
    # Only a run whose maximum is among the highest can hold one. Magnitudes are compared by their bits, as integers.
    bits, peaks = values.view(np.int32), np.full((len(values) + _RUN - 1) // _RUN, _MAGNITUDE, np.int32)
    for run in range(len(values) // _RUN):
        peak = np.int32(0)
        for at in range(_RUN):
            peak = max(peak, np.int32(bits[np.uint64(run * _RUN + at)] & _MAGNITUDE))
        peaks[run] = peak
    least, room = np.maximum(_nth_largest(peaks[: len(values) // _RUN], count, 0), np.int32(1)), np.int64(0)
    for peak in peaks:
        room += _RUN * (peak >= least)
    places, sizes, found = np.empty(room, np.int32), np.empty(room, np.int32), np.uint64(0)
    for run in range(len(peaks)):
        if peaks[run] >= least:
            for place in range(np.uint64(run * _RUN), np.uint64(min(run * _RUN + _RUN, len(values)))):
                size = bits[place] & _MAGNITUDE
                places[found], sizes[found] = place, size
                found += np.uint64(size >= least)
    least, kept = _nth_largest(sizes[:found], count, 0), 0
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
def mark_best(values: np.ndarray, allowed: np.ndarray, count: int, marks: np.ndarray) -> None:
    """Set `marks` at the `count` highest positive values among the `allowed` items, and perhaps at some others.

    `allowed` and `marks` are bool[items], and `values` may be shorter. The items are dealt into 4 * `count` buckets,
    and all that reach the `count`-th highest of the buckets' maxima are marked, allowed or not. Both passes vectorize.
    """
    # Positive floats order as their bits do, and negative ones become negative integers.
    bits, maxima = values[: len(allowed)].view(np.int32), np.zeros(-(-count // 16) * 64, np.int32)
    for start in range(0, len(bits), len(maxima)):
        run, passes = bits[start : start + len(maxima)], allowed[start:]
        for at in range(len(run)):
            maxima[at] = max(maxima[at], np.int32(run[at] * passes[at]))
    least = np.maximum(_nth_largest(maxima, count, 17), np.int32(1))
    for at in range(len(bits)):
        marks[at] |= bits[at] >= least


@kernel
def mark_best_among(values: np.ndarray, items: np.ndarray, allowed: np.ndarray, count: int, marks: np.ndarray) -> None:
    """`mark_best` for values that are of these `items`."""
    passes, best = np.empty(len(items), np.bool_), np.zeros(len(items), np.bool_)
    for at in range(len(items)):
        passes[at] = allowed[np.uint32(items[at])]
    mark_best(values, passes, count, best)
    for at in marked(best, passes):
        marks[items[at]] = True


@kernel
def marked(marks: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """int32: where two boolean arrays are both true. It skips eight unmarked items at a time."""
    both, count = np.zeros(-(-len(marks) // 8) * 8, np.uint8), np.int32(0)
    for at in range(len(marks)):
        both[at] = marks[at] & allowed[at]
        count = np.int32(count + both[at])
    found, count = np.empty(count + 1, np.int32), np.int32(0)
    for word, eight in enumerate(both.view(np.uint64)):
        if eight:
            for at in range(8):
                found[np.uint32(count)] = 8 * word + at
                count = np.int32(count + both[np.uint64(8 * word + at)])
    return found[:count]


@kernel
def values_at(values: np.ndarray, items: np.ndarray) -> np.ndarray:
    """values[items], and 0 past the end."""
    found = np.zeros(len(items), np.float32)
    for at in range(len(items)):
        if items[at] < len(values):
            found[at] = values[np.uint32(items[at])]
    return found


@kernel
def quantized_dots(
    codes: np.ndarray, steps: np.ndarray, query: np.ndarray, query_step: float, items: np.ndarray
) -> np.ndarray:
    """float32[len(items)]: the dot product of a query with each item's vector, and 0 past the last vector.

    Item i's vector is codes[i] * steps[i], from int8[vectors, factors]. The query is int16[factors] * `query_step`.
    """
    dots = np.zeros(len(items), np.float32)
    for at in range(len(items)):
        prefetch(codes, items[min(at + 8, len(items) - 1)] * codes.shape[1])
        item = np.uint32(items[at])
        if item < len(codes):
            dot = np.int32(0)
            for factor in range(len(query)):
                dot = np.int32(dot + np.int32(codes[item, factor]) * np.int32(query[factor]))
            dots[at] = np.float32(dot) * np.float32(query_step) * steps[item]
    return dots


@exact_kernel
def add_curve(scores: np.ndarray, values: np.ndarray, curve: np.ndarray, length: float) -> None:
    """scores += a `Blend`'s curve at `values`, for a history of this length.

    `curve` is float32[3, 2]: the two bends, their weights for a short history, and those for a long one.
    """
    low, high = curve[0, 0], curve[0, 1]
    early = np.float32((1 - length) * curve[1, 0] + length * curve[2, 0])
    late = np.float32((1 - length) * curve[1, 1] + length * curve[2, 1])
    for at in range(len(scores)):
        near, far = abs(values[at]) + low, abs(values[at]) + high
        scores[at] += values[at] * (early * far + late * near) / (near * far)
