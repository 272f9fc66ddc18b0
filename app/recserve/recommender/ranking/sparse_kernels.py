"""The compiled loops of a query that visit some items only, so that they cost the same in a catalogue of any size.

Values are float32, and item numbers int32.
"""

import threading

import numpy as np

from recserve.kernels.jit import kernel
from recserve.kernels.simd.prefetch import prefetch
from recserve.recommender.ranking.kernels import _ENTRIES_AHEAD, MAGNITUDE, Sparse, _prefetch_row, reaching, threshold

_PREFETCHED_ROWS, _RUN = 256, 512
# A threshold is estimated from one entry in so many. A prime seldom lines up with the rows' length.
_SAMPLED = 7
_BLOOM = np.uint32(1 << 14)
_local = threading.local()


def scratch(size: int) -> np.ndarray:
    """This thread's float32 zeros, at least `size` of them. A kernel that writes there leaves zeros again."""
    zeros = getattr(_local, "zeros", None)
    if zeros is None or len(zeros) < size:
        zeros = _local.zeros = np.zeros(size + size // 4, np.float32)
    return zeros


@kernel
def collect(touched: np.ndarray, scratch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """These items with their values in `scratch`, which is left all zeros. An item that comes again has 0."""
    values = np.empty(len(touched), np.float32)
    for at, item in enumerate(touched):
        values[at] = scratch[np.uint32(item)]
        scratch[np.uint32(item)] = 0
    return touched, values


@kernel
def _spans(matrix: Sparse, rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, int]:
    """Where the entries of each row with a weight begin and end, with an empty row after them; and their number."""
    starts, columns, values = matrix
    spans, entries = np.zeros((len(rows) + 1, 2), np.uint32), 0
    for at, row in enumerate(rows):
        if weights[at] != 0 and row < len(starts) - 1:
            spans[at, 0], spans[at, 1] = starts[row], starts[row + 1]
            entries += starts[row + 1] - starts[row]
            _prefetch_row(columns, values, spans, at, 1)
    return spans, entries


@kernel
def sum_sparse_rows(
    matrix: Sparse, rows: np.ndarray, weights: np.ndarray, scratch: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values of the weighted sum of these rows, in no order, by Gustavson's sparse accumulator."""
    (_, columns, values), (spans, entries) = matrix, _spans(matrix, rows, weights)
    touched, count = np.empty(entries + 1, np.int32), 0
    for at in range(len(rows)):
        _prefetch_row(columns, values, spans, at + 1, _ENTRIES_AHEAD)
        weight = weights[at]
        # The next loop would stall on each sum that is not in the cache, as few of a large catalogue's are.
        for entry in range(spans[at, 0], spans[at, 1]):
            prefetch(scratch, np.int64(columns[entry]))
        for entry in range(spans[at, 0], spans[at, 1]):
            column = np.uint32(columns[entry])
            touched[np.uint64(count)] = column
            count += scratch[column] == 0
            scratch[column] += weight * values[entry]
    return collect(touched[:count], scratch)


@kernel
def sum_strong_entries(
    matrix: Sparse, rows: np.ndarray, weights: np.ndarray, most: int, scratch: np.ndarray
) -> tuple[tuple[np.ndarray, np.ndarray], bool]:
    """Like `sum_sparse_rows`, of only about the `most` weighted entries of largest magnitude; and whether that is all.

    Adding an entry is a random access, and takes many times longer than reading it. A column may be listed more than
    once, and its repeats have 0.
    """
    (_, columns, values), (spans, entries) = matrix, _spans(matrix, rows, weights)
    if entries <= most:
        return sum_sparse_rows(matrix, rows, weights, scratch), True
    items, products, count = np.empty(entries, np.int32), np.empty(entries, np.float32), 0
    for at in range(len(rows)):
        _prefetch_row(columns, values, spans, at + 1, _ENTRIES_AHEAD)
        own_columns, own_values = columns[spans[at, 0] : spans[at, 1]], values[spans[at, 0] : spans[at, 1]]
        to_items, to_products, weight = items[count:], products[count:], weights[at]
        for entry in range(len(own_columns)):
            to_items[entry], to_products[entry] = own_columns[entry], weight * own_values[entry]
        count += len(own_columns)
    bits, every = products.view(np.int32), np.ones(entries, np.bool_)
    least = threshold(bits[::_SAMPLED].copy(), every, MAGNITUDE, most // _SAMPLED + 1)
    places = reaching(bits, every, MAGNITUDE, least)
    touched = np.empty(len(places), np.int32)
    for at, place in enumerate(places):
        touched[at] = items[np.uint32(place)]
        prefetch(scratch, np.int64(touched[at]))
    for at, place in enumerate(places):
        scratch[np.uint32(touched[at])] += products[np.uint32(place)]
    return collect(touched, scratch), len(places) == entries


@kernel
def sum_rows_at(
    matrix: Sparse, rows: np.ndarray, weights: np.ndarray, items: np.ndarray, scratch: np.ndarray
) -> np.ndarray:
    """The weighted sum of these rows in the columns `items` alone."""
    (_, columns, values), spans = matrix, _spans(matrix, rows, weights)[0]
    # This Bloom filter stays in the nearest cache, and spares nearly all entries a visit to `scratch`.
    is_asked, places, sums = np.zeros(_BLOOM, np.bool_), scratch.view(np.uint32), np.zeros(len(items) + 1, np.float32)
    for at, item in enumerate(items):
        is_asked[np.uint32(item) % _BLOOM], places[np.uint32(item)] = True, at + 1
    hits = np.empty(_RUN + 1, np.uint32)
    for at in range(len(rows)):
        _prefetch_row(columns, values, spans, at + 1, _ENTRIES_AHEAD)
        for first in range(np.int64(spans[at, 0]), np.int64(spans[at, 1]), _RUN):
            count = 0
            for entry in range(np.uint32(first), np.uint32(min(first + _RUN, spans[at, 1]))):
                hits[np.uint64(count)] = entry
                count += is_asked[np.uint32(columns[entry]) % _BLOOM]
            for hit in range(count):
                sums[places[np.uint32(columns[hits[hit]])]] += weights[at] * values[hits[hit]]
    found = np.empty(len(items), np.float32)
    for at, item in enumerate(items):
        found[at] = sums[places[np.uint32(item)]]
    for item in items:
        places[np.uint32(item)] = 0
    return found


@kernel
def overlay(values: np.ndarray, items: np.ndarray, own_items: np.ndarray, own_values: np.ndarray) -> np.ndarray:
    """The `values` of `items`, overwritten for those that are among the ascending `own_items`."""
    for at, item in enumerate(items):
        if len(own_items) and item >= own_items[0]:
            place = min(np.searchsorted(own_items, item), len(own_items) - 1)
            values[at] = own_values[place] if own_items[place] == item else values[at]
    return values


@kernel
def gather_rows(settled: Sparse, recent_items: np.ndarray, recent: Sparse, items: np.ndarray) -> Sparse:
    """A row for each item: from `recent` for the ascending `recent_items`, else from `settled`, else an empty one."""
    starts, firsts = np.zeros(len(items) + 1, np.int32), np.zeros(len(items), np.int64)
    for at, item in enumerate(items):
        place, length = np.searchsorted(recent_items, item) if len(recent_items) else 0, 0
        if place < len(recent_items) and recent_items[place] == item:
            firsts[at], length = ~recent[0][place], recent[0][place + 1] - recent[0][place]
        elif item < len(settled[0]) - 1:
            firsts[at], length = settled[0][item], settled[0][item + 1] - settled[0][item]
        starts[at + 1] = starts[at] + length
    for first in firsts[:_PREFETCHED_ROWS]:
        prefetch(settled[1], max(first, 0))
        prefetch(settled[2], max(first, 0))
    columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    for at, first in enumerate(firsts):
        for step in range(starts[at + 1] - starts[at]):
            place = starts[at] + step
            if first >= 0:
                columns[place], values[place] = settled[1][first + step], settled[2][first + step]
            else:
                columns[place], values[place] = recent[1][~first + step], recent[2][~first + step]
    return starts, columns, values
