"""The compiled loops of a query. Values are float32, and item numbers int32."""

import numpy as np
from scipy.sparse import csr_array

from recserve.kernels.jit import exact_kernel, inline_kernel, kernel
from recserve.kernels.simd.internals import trailing_zeros
from recserve.kernels.simd.prefetch import LINE, prefetch

Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A CSR matrix as (indptr, indices, data)."""

MAGNITUDE = 0x7FFFFFFF
"""The bits of a float32 without its sign."""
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
def threshold(numbers: np.ndarray, allowed: np.ndarray, bits: int, count: int) -> np.int32:
    """A positive number that the `count` largest allowed int32 `numbers & bits` reach, and few others do.

    The numbers are dealt into 4 * `count` buckets, and it is about the `count`-th highest of the buckets' maxima. That
    takes one pass, which vectorizes where a heap would not.
    """
    maxima = np.zeros(-(-count // 16) * 64, np.int32)
    for start in range(0, len(numbers), len(maxima)):
        run, passes = numbers[start : start + len(maxima)], allowed[start:]
        for at in range(len(run)):
            maxima[at] = max(maxima[at], np.int32((run[at] & np.int32(bits)) * passes[at]))
    return np.maximum(_nth_largest(maxima, count, 17), np.int32(1))


@kernel
def reaching(numbers: np.ndarray, allowed: np.ndarray, bits: int, least: np.int32) -> np.ndarray:
    """int32: where the allowed int32 `numbers & bits` are at least `least`. It skips eight others at a time."""
    passes = np.zeros(-(-len(numbers) // 8) * 8, np.uint8)
    for at in range(len(numbers)):
        passes[at] = (np.int32(numbers[at] & np.int32(bits)) >= least) & allowed[at]
    words = passes.view(np.int64)
    filled, fill = np.empty(len(words) + 1, np.uint32), 0
    for at in range(len(words)):
        filled[np.uint64(fill)] = at
        fill += words[at] != 0
    found, count = np.empty(8 * fill, np.int32), 0
    for at in filled[:fill]:
        word = words[at]
        while word:
            found[np.uint64(count)] = 8 * at + (trailing_zeros(word) >> 3)
            word, count = word & (word - 1), count + 1
    return found[:count]


@kernel
def strongest(values: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` largest non-zero magnitudes, ascending, and of all that tie with the last."""
    # As integers, the bits of magnitudes order as the magnitudes do.
    bits, every = values.view(np.int32), np.ones(len(values), np.bool_)
    places, kept = reaching(bits, every, MAGNITUDE, threshold(bits, every, MAGNITUDE, count)), 0
    sizes = np.empty(len(places), np.int32)
    for at, place in enumerate(places):
        sizes[at] = bits[np.uint32(place)] & MAGNITUDE
    least = _nth_largest(sizes, count, 0)
    for at in range(len(places)):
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
    for at in range(len(items)):
        if items[at] < len(values):
            found[at] = values[np.uint32(items[at])]
    return found


@exact_kernel
def scaled(numbers: np.ndarray, factor: float, scales: np.ndarray, items: np.ndarray) -> np.ndarray:
    """numbers * factor * values_at(scales, items)."""
    found = values_at(scales, items)
    for at in range(len(found)):
        found[at] *= numbers[at] * np.float32(factor)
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
