"""The compiled loops that learn links between items."""

import numpy as np

from recserve.kernels.jit import kernel
from recserve.kernels.simd.prefetch import prefetch
from recserve.recommender.ranking.kernels import Sparse
from recserve.recommender.state.kernels.history import time_decay

_SWEEPS = 12
LAST_COLUMN = 2**31 - 1


@kernel
def _thin(keys: np.ndarray, count: int, least: int, most: int) -> int:
    """Keep the largest of the first `count` distinct keys, from `least` to `most` of them, and return how many.

    It bisects for a threshold, since counting vectorizes and a heap of hundreds does not.
    """
    low, high = -1, keys[:count].max() if count else 0
    while count > most:
        middle, above = low + (high - low) // 2, 0
        for at in range(count):
            above += keys[at] > middle
        if above < least:
            high = middle
            continue
        low, kept = middle, 0
        if above <= most or 2 * above < count:
            for key in keys[:count]:
                keys[np.uint64(kept)] = key
                kept += key > middle
            count = kept
    return count


@kernel
def strongest_products(
    left: Sparse, right: Sparse, excluded: Sparse, scale: np.ndarray, start: int, best: np.ndarray
) -> None:
    """Write the entries of row `start + r` of left @ right with the largest value * scale[column] to best[r].

    This is Gustavson's sparse product with a top-k on each row. `scale` is float32[columns], and `best` is
    int64[rows, 2k]. At least k entries are written, if there are so many, in any order. Each sorts as its score does:
    it holds the bits of that float32, and then `LAST_COLUMN` - column. The entries of `excluded` score 0.
    """
    (left_starts, left_columns, left_values), (right_starts, right_columns, right_values) = left, right
    sums, touched = np.zeros(len(scale), np.float32), np.empty(len(scale) + 1, np.uint32)
    keys = np.empty(len(scale), np.int64)
    for row in range(start, start + len(best)):
        count, last = 0, left_starts[row + 1] - 1
        for at in range(left_starts[row], last + 1):
            prefetch(right_starts, left_columns[min(at + 8, last)])
            coming = right_starts[left_columns[min(at + 4, last)]]
            prefetch(right_columns, coming)
            prefetch(right_values, coming)
            middle, factor = left_columns[at], left_values[at]
            for other in range(np.uint64(right_starts[middle]), np.uint64(right_starts[middle + 1])):
                column = np.uint32(right_columns[other])
                touched[np.uint64(count)], before = column, sums[column]
                count += before == 0
                # The floor keeps a touched sum from being 0, and so from being listed twice.
                sums[column] = before + max(factor * right_values[other], np.float32(1e-30))
        for column in excluded[1][excluded[0][row] : excluded[0][row + 1]]:
            sums[column] = 0
        for at in range(count):
            found = touched[at]
            bits = np.float32(sums[found] * scale[found]).view(np.int32)
            keys[at], sums[found] = np.int64(bits) << 32 | LAST_COLUMN - np.int64(found), 0
        for at in range(_thin(keys, count, best.shape[1] // 2, best.shape[1])):
            best[row - start, at] = keys[at]


@kernel
def solve_links(
    gram_items: np.ndarray, gram_values: np.ndarray, diagonal: np.ndarray, items: np.ndarray, values: np.ndarray
) -> None:
    """Turn each row of `values` from c into the b >= 0 that minimizes b'Gb - 2c'b, by coordinate descent.

    `items` and `values` are [targets, width], and G is restricted to a row's `items`, which -1 ends. G has `diagonal`,
    float32[all items]. Its other entries are `gram_values` at the columns `gram_items`, both [all items, depth].
    """
    width = items.shape[1]
    place = np.full(len(diagonal), width, np.int32)
    # The extra column swallows the entries of items that are no candidates, which spares a branch.
    gram, weights = np.empty((width, width + 1), np.float32), np.empty(width, np.float32)
    for row in range(len(items)):
        size = 0
        while size < width and items[row, size] >= 0:
            place[items[row, size]], weights[size] = size, 0
            size += 1
        for a in range(size):
            item = items[row, a]
            for b in range(size):
                gram[a, b] = 0
            for at in range(gram_items.shape[1]):
                if gram_items[item, at] < 0:
                    break
                gram[a, np.uint32(place[np.uint32(gram_items[item, at])])] = gram_values[item, at]
            gram[a, a] = diagonal[item]
            for b in range(a):
                gram[a, b] = gram[b, a] = max(gram[a, b], gram[b, a])
        slack = values[row]
        for _ in range(_SWEEPS):
            for a in range(size):
                step = max(slack[a] / gram[a, a], -weights[a])
                if step != 0:
                    weights[a] += step
                    for b in range(size):
                        slack[b] -= step * gram[a, b]
        for a in range(size):
            values[row, a], place[items[row, a]] = weights[a], width


@kernel
def fill_windows(
    user: np.ndarray, item: np.ndarray, time: np.ndarray, gap: float, decay: float, first: int, step: int, out: Sparse
) -> None:
    """Give each event a row that holds the same user's events `first`, `first + step`, and so on from it.

    The nth of them weighs decay^n, and less the further off in time it is. `out` has equal room for each row.
    """
    starts, columns, values = out
    size = 0
    for event in range(len(user)):
        weight = 1.0
        for n in range(len(columns) // len(user)):
            other = event + first + n * step
            if not 0 <= other < len(user) or user[other] != user[event]:
                break
            at = starts[event]
            while at < size and columns[at] != item[other]:
                at += 1
            if at == size:
                columns[at], values[at] = item[other], weight * time_decay(abs(time[other] - time[event]) / gap)
                size += 1
            weight *= decay
        starts[event + 1] = size
