"""The compiled loops of a query by content. A profile is int32 terms with their float32 strengths."""

import numpy as np

from recserve.kernels.jit import exact_kernel, kernel
from recserve.kernels.simd.prefetch import LINE, prefetch
from recserve.recommender.ranking.kernels import Sparse, strongest
from recserve.recommender.ranking.sparse_kernels import collect, gather_rows, overlay, sum_sparse_rows

Pairs = tuple[np.ndarray, np.ndarray]

# A search reads at most so many postings for each that it may use, however few items pass.
_MOST_SKIPPED = 16
_AHEAD = 12


@exact_kernel
def _row_products(matrix: Sparse, rows: np.ndarray, profile: Pairs, scratch: np.ndarray) -> np.ndarray:
    """The product of each of these rows with a profile. A row that the matrix lacks is empty."""
    (starts, columns, values), (terms, strengths) = matrix, profile
    for at, term in enumerate(terms):
        scratch[np.uint32(term)] += strengths[at]
    spans, found = np.zeros((len(rows) + _AHEAD, 2), np.uint32), np.empty(len(rows), np.float32)
    for at, row in enumerate(rows):
        if row < len(starts) - 1:
            spans[at, 0], spans[at, 1] = starts[np.uint32(row)], starts[np.uint32(row + 1)]
    for at in range(len(rows)):
        prefetch(columns, np.int64(spans[at + _AHEAD, 0]))
        prefetch(values, np.int64(spans[at + _AHEAD, 0]))
        product = np.float32(0)
        for entry in range(spans[at, 0], spans[at, 1]):
            product += scratch[np.uint32(columns[entry])] * values[entry]
        found[at] = product
    for term in terms:
        scratch[np.uint32(term)] = 0
    return found


@kernel
def profile(
    settled: Sparse,
    recent_items: np.ndarray,
    recent: Sparse,
    items: np.ndarray,
    weights: np.ndarray,
    width: int,
    scratch: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `width` strongest terms of the weighted sum of these items' rows, and its products with all recent rows."""
    rows = gather_rows(settled, recent_items, recent, items)
    terms, sums = sum_sparse_rows(rows, np.arange(len(items), dtype=np.int32), weights, scratch)
    kept = strongest(sums, width)
    terms, sums = terms[kept], sums[kept]
    return terms, sums, _row_products(recent, np.arange(len(recent_items), dtype=np.int32), (terms, sums), scratch)


@kernel
def products(
    settled: Sparse,
    recent_items: np.ndarray,
    recent_products: np.ndarray,
    profile: Pairs,
    items: np.ndarray,
    scratch: np.ndarray,
) -> np.ndarray:
    """The product of each of these items' rows with a profile."""
    return overlay(_row_products(settled, items, profile, scratch), items, recent_items, recent_products)


@kernel
def cosines(
    settled: np.ndarray, recent_items: np.ndarray, recent: np.ndarray, direction: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """The product of a vector with each item's dense row, recent or else settled. It is -1 for none, or all zeros."""
    found = np.full(len(items), -1, np.float32)
    for at, item in enumerate(items):
        for column in range(0, len(direction), LINE):
            prefetch(settled, np.int64(items[min(at + 2, len(items) - 1)]) * len(direction) + column)
        place = np.searchsorted(recent_items, item)
        is_recent = place < len(recent_items) and recent_items[place] == item
        if is_recent or item < len(settled):
            row, dot, squares = recent[place] if is_recent else settled[item], np.float32(0), np.float32(0)
            for column in range(len(direction)):
                dot += row[column] * direction[column]
                squares += row[column] * row[column]
            found[at] = dot if squares else -1
    return found


@kernel
def _ascending(numbers: np.ndarray) -> np.ndarray:
    """A stable argsort of a few int32 numbers, by counting the smaller ones, which vectorizes."""
    order = np.empty(len(numbers), np.int32)
    for at, number in enumerate(numbers):
        rank = np.int32(0)
        for other in range(len(numbers)):
            rank = np.int32(rank + (numbers[other] < number + (other < at)))
        order[rank] = at
    return order


@kernel
def search(
    postings: Sparse, profile: Pairs, recent: Pairs, mask: np.ndarray, first: int, budget: int, scratch: np.ndarray
) -> Pairs:
    """Items from `first` on that `mask` allows, with estimates of their products. Recent items have their own.

    This is term-at-a-time search of impact-ordered postings. The rarest terms come first, and each may use a share of
    the remaining `budget` in proportion to its strength. The estimates are exact if the budget is enough for all.
    """
    (starts, items, values), (terms, strengths), (recent_items, recent_products) = postings, profile, recent
    lengths, total = np.zeros(len(terms), np.int32), 0.0
    for at, term in enumerate(terms):
        if term < len(starts) - 1 and strengths[at] > 0:
            lengths[at] = starts[term + 1] - starts[term]
            total += strengths[at]
            prefetch(items, starts[term])
            prefetch(values, starts[term])
    touched, count = np.empty(budget + len(terms) + len(recent_items) + 1, np.int32), 0
    for at in _ascending(lengths)[len(terms) - np.count_nonzero(lengths) :]:
        strength, start = strengths[at], starts[terms[at]]
        share, used = int(budget * strength / max(total, strength)), 0
        for entry in range(np.uint32(start), np.uint32(start + min(lengths[at], _MOST_SKIPPED * share))):
            item = np.uint32(items[entry])
            # Where only the latest items are wanted, nearly all postings end here, before any random read.
            if item < first:
                continue
            passes = mask[item]
            touched[np.uint64(count)] = item
            count += passes & (scratch[item] == 0)
            scratch[item] += passes * strength * values[entry]
            used += passes
            if used >= share:
                break
        budget, total = budget - used, total - float(strength)
    for at, recent_item in enumerate(recent_items):
        if recent_item >= first:
            touched[count] = recent_item
            count += scratch[recent_item] == 0
            scratch[recent_item] = recent_products[at]
    return collect(touched[:count], scratch)
