"""Exact neighbours among rows with text, through an inverted index of the terms."""

import numpy as np
from scipy.sparse import csr_array

from recserve.families.knn.exact.distances import COSINE, L1, L2, METRICS, sort_neighbours
from recserve.families.knn.space import NO_GROUPS, Neighbours, Points, Space
from recserve.kernels.jit import kernel
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import SILENT, Progress
from recserve.kernels.topk import clear, offer_run

_BLOCK_WORK = 4_000_000


class SparseIndex:
    """Owns the text as postings, and the transformed dense features by column. Any thread may search."""

    def __init__(self, points: Points, space: Space, metric: str, groups: np.ndarray = NO_GROUPS) -> None:
        assert points.text is not None
        self._space, self._metric, self._groups = space, METRICS[metric], groups
        self._postings = _arrays(points.text.T.tocsr())
        dense, self._norms = self._transform(points)
        self._columns = np.ascontiguousarray(dense.T)

    def search(
        self, queries: Points, k: int, excluded: np.ndarray = NO_GROUPS, progress: Progress = SILENT
    ) -> Neighbours:
        assert queries.text is not None
        found, (dense, norms) = Neighbours.empty(len(queries), k), self._transform(queries)
        starts, terms, values = _arrays(queries.text)
        index = self._postings, self._columns, self._norms, self._groups
        text_factor = float(self._space.text_weight ** (1 if self._metric == L1 else 2))

        def run(start: int, stop: int) -> None:
            part = slice(start, stop)
            block = (starts[start : stop + 1], terms, values), dense[part], norms[part], excluded[part]
            _nearest(index, block, self._metric, text_factor, found.distances[part], found.rows[part])

        map_blocks(run, len(queries), max(1, _BLOCK_WORK // (self._columns.size + 4 * len(self._norms))), progress)
        return found

    def _transform(self, points: Points) -> tuple[np.ndarray, np.ndarray]:
        """The transformed dense features, and float64[rows] of norms.

        A norm is the sum of the row's text weights for L1, that of their squares for L2, and 1 / its whole length for
        cosine.
        """
        assert points.text is not None
        dense = (points.dense - self._space.centre) * self._space.weights
        values = (points.text.data.astype(np.float64) * self._space.text_weight) ** (1 if self._metric == L1 else 2)
        entry_rows = np.repeat(np.arange(len(points)), np.diff(points.text.indptr))
        norms = np.bincount(entry_rows, values, len(points)).astype(np.float64, copy=False)
        if self._metric == COSINE:
            lengths = np.sqrt(norms + np.sum(dense**2, axis=1))
            norms = np.divide(1, lengths, out=np.zeros(len(points)), where=lengths > 0)
        return dense, norms


def _arrays(matrix: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A CSR matrix as (starts, indices, values), in the types that the kernels are compiled for."""
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data


@kernel
def _text_overlap(postings: tuple, texts: tuple, query: int, is_l1: bool, factor: float, overlaps: np.ndarray) -> None:
    """Fill overlaps[rows] with factor * the sum over terms of x * q, or for L1 of min(x, q), a term at a time.

    `postings` is the `_arrays` of [terms, rows], and `texts` those of [queries, terms].
    """
    (starts, rows, values), (query_starts, terms, query_values) = postings, texts
    for row in range(len(overlaps)):
        overlaps[row] = 0
    for entry in range(query_starts[query], query_starts[query + 1]):
        term, value = terms[entry], np.float64(query_values[entry])
        for at in range(np.uint64(starts[term]), np.uint64(starts[term + 1])):
            overlaps[np.uint32(rows[at])] += factor * (min(value, values[at]) if is_l1 else value * values[at])


@kernel
def _nearest(
    index: tuple, queries: tuple, metric: int, factor: float, distances: np.ndarray, found: np.ndarray
) -> None:
    """Brute force: fill distances[queries, k] and found[queries, k].

    The texts' L1 distance and their squared L2 distance are both norm(x) + norm(q) - 2 * `_text_overlap`. The dense
    features, columns[features, rows] and dense[queries, features], then add their part.
    """
    (postings, columns, norms, groups), (texts, dense, query_norms, excluded) = index, queries
    totals = np.empty(len(norms))
    for query in range(len(found)):
        _text_overlap(postings, texts, query, metric == L1, factor, totals)
        norm = query_norms[query]
        if metric != COSINE:
            for row in range(len(totals)):
                totals[row] = _zero_if_tiny(norms[row] + norm - 2 * totals[row], norm)
        for at in range(len(columns)):
            value = dense[query, at]
            for row in range(len(totals)):
                gap = columns[at, row] - value
                totals[row] += abs(gap) if metric == L1 else gap * gap if metric == L2 else columns[at, row] * value
        for row in range(len(totals)):
            totals[row] = -(
                _zero_if_tiny(1 - totals[row] * norms[row] * norm, 1.0) if metric == COSINE else totals[row]
            )
        for row in range(len(groups)):
            totals[row] = -np.inf if groups[row] == excluded[query] else totals[row]
        clear(distances[query], found[query])
        offer_run(distances[query], found[query], totals, 0)
    sort_neighbours(distances, found, metric)


@kernel
def _zero_if_tiny(difference: float, norm: float) -> float:
    """Equal texts are at distance 0, whatever order their sums were taken in."""
    return difference if difference > 1e-13 * norm else 0.0
