"""Sparse links between items. Their time and memory grow with the number of items, not with its square."""

import numpy as np
from scipy.sparse import csr_array, eye_array

from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import SILENT, Progress
from recserve.recommender.ranking.kernels import csr_arrays
from recserve.recommender.training.link_kernels import LAST_COLUMN, solve_links, strongest_products

PENALTY = 50.0
_BLOCK = 256
_LINKS, _GRAM_ENTRIES = 3_000_000, 12_000_000

Padded = tuple[np.ndarray, np.ndarray]
"""Columns and values, both (rows, width). Column -1 pads a short row."""


def regress(sources: csr_array, targets: csr_array, progress: Progress = SILENT) -> csr_array:
    """The B[source, target] >= 0 that minimizes |Y - XB|^2 + the sum of (PENALTY + |X[:, s]|^2) B[s, t]^2.

    X is `sources` and Y `targets`, both (rows, items) and not negative. No item is linked to itself. With Y = X this
    is EASE (Steck 2019), made sparse and non-negative as in SLIM (Ning and Karypis 2011): each target is regressed
    only on the sources that would explain most of it alone, using only the larger entries of X'X.
    """
    items = sources.shape[1]
    squares = np.bincount(sources.indices, sources.data**2, items)
    diagonal = (PENALTY + 2 * squares).astype(np.float32)
    width = _row_width(_LINKS, squares, 100)
    depth = max(_row_width(_GRAM_ENTRIES, squares, 512), width)
    progress.need(8 * items * (depth + 3 * width), "the links between items")
    gram = _strongest(sources, sources, diagonal**-0.5, depth, progress.part(0, 0.4))
    if targets is sources:
        linked, weights = (half[:, :width].copy() for half in gram)
    else:
        linked, weights = _strongest(targets, sources, diagonal**-0.5, width, progress.part(0.4, 0.7))

    def solve(start: int, stop: int) -> None:
        solve_links(*gram, diagonal, linked[start:stop], weights[start:stop])

    map_blocks(solve, items, _BLOCK, progress.part(0.7, 1))
    return _unpadded((linked, weights), items).T.tocsr()


def associate(sources: csr_array, targets: csr_array, progress: Progress = SILENT) -> csr_array:
    """The larger entries of C = X'Y, as C[s, t] / (C[s, :] + 10) / (C[:, t] + 10)^(1/4), where slices are summed.

    That is a target's share of a source's co-occurrences, with popular targets held back.
    """
    rows, columns = sources.T @ targets.sum(axis=1) + 10, targets.T @ sources.sum(axis=1) + 10
    scale, width = (columns**-0.25).astype(np.float32), _row_width(_LINKS, rows - 10, 200)
    progress.need(24 * len(rows) * width, "the links between items")
    linked, weights = _strongest(sources, targets, scale, width, progress)
    weights *= scale[linked]
    weights /= rows[:, None]
    return _unpadded((linked, weights), len(columns)).sorted_indices()


def lift(sources: csr_array, targets: csr_array, excluded: csr_array, progress: Progress = SILENT) -> csr_array:
    """log((C + 3) / (E + 3)) where C = X'Y most clearly exceeds the E its margins predict, but not at `excluded`."""
    rows, columns = sources.T @ targets.sum(axis=1), targets.T @ sources.sum(axis=1)
    scale = (np.maximum(columns, 0) + 10 * np.median(columns[columns > 0])).astype(np.float32) ** -0.5
    linked, counts = _strongest(sources, targets, scale, _row_width(_LINKS, rows, 400), progress, excluded)
    expected = rows[:, None] * columns[linked] / columns.sum()
    return _unpadded((linked, np.log((counts + 3) / (expected + 3), dtype=np.float32)), len(columns)).sorted_indices()


def _row_width(entries: int, totals: np.ndarray, most: int) -> int:
    """How many entries each row may keep, so that the rows with a non-zero total have about `entries` in all."""
    return min(max(entries // max(int(np.count_nonzero(totals)), 1), 40), most)


def _strongest(
    left: csr_array,
    right: csr_array,
    scale: np.ndarray,
    width: int,
    progress: Progress,
    excluded: csr_array | None = None,
) -> Padded:
    """Of each row of left' @ right, the entries with the largest value * scale[column], best first."""
    shape = (left.shape[1], width)
    items, values = np.empty(shape, np.int32), np.empty(shape, np.float32)
    excluded = eye_array(len(items), format="csr") if excluded is None else excluded
    matrices = csr_arrays(left.T.tocsr()), csr_arrays(right), csr_arrays(excluded)

    def multiply(start: int, stop: int) -> None:
        keys = np.zeros((stop - start, 2 * width), np.int64)
        strongest_products(*matrices, scale, start, keys)
        keys.sort(axis=1)
        best = keys[:, : width - 1 : -1]
        scores = (best >> 32).astype(np.int32).view(np.float32)
        items[start:stop] = np.where(scores > 0, LAST_COLUMN - best.astype(np.int32), -1)
        values[start:stop] = scores / scale.take(items[start:stop])

    map_blocks(multiply, len(items), _BLOCK, progress)
    return items, values


def _unpadded(padded: Padded, columns: int) -> csr_array:
    linked, weights = padded
    kept = weights > 0
    starts = np.append(0, np.cumsum(kept.sum(axis=1))).astype(np.int32)
    return csr_array((weights[kept], linked[kept], starts), shape=(len(linked), columns))
