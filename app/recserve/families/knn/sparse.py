"""Exact neighbours among rows with text, through an inverted index of the terms."""

import numpy as np
from scipy.sparse import csr_array

from recserve.families.knn.measuring import COSINE, L1, L2, METRICS, finish
from recserve.families.knn.space import NO_GROUPS, Neighbours, Points, Space
from recserve.kernels.jit import kernel
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import SILENT, Progress
from recserve.kernels.topk import clear, offer_run

_BLOCK_WORK = 4_000_000


class SparseIndex:
    def __init__(self, points: Points, space: Space, metric: str, groups: np.ndarray = NO_GROUPS) -> None:
        assert points.text is not None
        self._space, self._metric, self._groups = space, METRICS[metric], groups
        self._postings = _arrays(points.text.T.tocsr())
        dense, self._sizes = self._place(points)
        self._columns = np.ascontiguousarray(dense.T)

    def search(self, queries: Points, k: int, own: np.ndarray = NO_GROUPS, progress: Progress = SILENT) -> Neighbours:
        assert queries.text is not None
        found, (dense, sizes) = Neighbours.empty(len(queries), k), self._place(queries)
        starts, terms, values = _arrays(queries.text)
        index = self._postings, self._columns, self._sizes, self._groups
        text_factor = float(self._space.text_weight ** (1 if self._metric == L1 else 2))

        def run(start: int, stop: int) -> None:
            part = slice(start, stop)
            asked = (starts[start : stop + 1], terms, values), dense[part], sizes[part], own[part]
            _nearest(index, asked, self._metric, text_factor, found.distances[part], found.rows[part])

        map_blocks(run, len(queries), max(1, _BLOCK_WORK // (self._columns.size + 4 * len(self._sizes))), progress)
        return found

    def _place(self, points: Points) -> tuple[np.ndarray, np.ndarray]:
        """The dense part, and each row's size: the sum of its text (L1), of its squares (L2), or 1 / its length."""
        assert points.text is not None
        dense = (points.dense - self._space.centre) * self._space.weights
        values = (points.text.data.astype(np.float64) * self._space.text_weight) ** (1 if self._metric == L1 else 2)
        owners = np.repeat(np.arange(len(points)), np.diff(points.text.indptr))
        sizes = np.bincount(owners, values, len(points)).astype(np.float64, copy=False)
        if self._metric == COSINE:
            lengths = np.sqrt(sizes + np.sum(dense**2, axis=1))
            sizes = np.divide(1, lengths, out=np.zeros(len(points)), where=lengths > 0)
        return dense, sizes


def _arrays(matrix: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data


@kernel
def _share_terms(postings: tuple, texts: tuple, query: int, least: bool, factor: float, shared: np.ndarray) -> None:
    """For each row, factor * the sum over terms of x * q, or of min(x, q)."""
    (starts, rows, values), (query_starts, terms, query_values) = postings, texts
    for row in range(len(shared)):
        shared[row] = 0
    for entry in range(query_starts[query], query_starts[query + 1]):
        term, value = terms[entry], np.float64(query_values[entry])
        for at in range(np.uint64(starts[term]), np.uint64(starts[term + 1])):
            shared[np.uint32(rows[at])] += factor * (min(value, values[at]) if least else value * values[at])


@kernel
def _nearest(index: tuple, asked: tuple, metric: int, factor: float, distances: np.ndarray, found: np.ndarray) -> None:
    """With s what `_share_terms` gives, the text's L1 distance and its squared L2 distance are both sizes - 2s."""
    (postings, columns, sizes, groups), (texts, dense, query_sizes, own) = index, asked
    totals = np.empty(len(sizes))
    for query in range(len(found)):
        _share_terms(postings, texts, query, metric == L1, factor, totals)
        size = query_sizes[query]
        if metric != COSINE:
            for row in range(len(totals)):
                totals[row] = _rounded_off(sizes[row] + size - 2 * totals[row], size)
        for at in range(len(columns)):
            value = dense[query, at]
            for row in range(len(totals)):
                gap = columns[at, row] - value
                totals[row] += abs(gap) if metric == L1 else gap * gap if metric == L2 else columns[at, row] * value
        for row in range(len(totals)):
            totals[row] = -(_rounded_off(1 - totals[row] * sizes[row] * size, 1.0) if metric == COSINE else totals[row])
        for row in range(len(groups)):
            totals[row] = -np.inf if groups[row] == own[query] else totals[row]
        clear(distances[query], found[query])
        offer_run(distances[query], found[query], totals, 0)
    finish(distances, found, metric)


@kernel
def _rounded_off(difference: float, size: float) -> float:
    """Equal texts are at distance 0, whatever order their sums were taken in."""
    return difference if difference > 1e-13 * size else 0.0
