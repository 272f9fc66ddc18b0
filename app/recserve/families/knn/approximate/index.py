"""Approximate neighbours: usearch's HNSW graphs (Malkov and Yashunin, 2018) propose candidates for exact reranking.

A graph that threads build together depends on their timing. So the rows are split into shards, by their number and the
seed alone, each shard's graph is built on one thread, and a query searches them all.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from recserve.errors import needing
from recserve.families.knn.exact.distances import Geometry, nearest_among, transform_rows
from recserve.families.knn.exact.index import mixed_rows, space_after_mixing
from recserve.families.knn.space import Neighbours, Points, Space
from recserve.kernels.pool import map_blocks, thread_count

# Coordinates are clamped to this, so that float16 holds them.
_FARTHEST = 60_000.0
BYTE_LEVELS = 127
_BLOCK_CANDIDATES, _FEWEST_IN_BLOCK = 1 << 15, 4
SEARCH_SETTINGS = {"expansion_search": 1, "enable_key_lookups": False}
"""usearch looks at the larger of `expansion_search` and the number of candidates asked for, so the latter decides."""


def usearch_index() -> Any:
    """usearch's class of indexes."""
    with needing("approximate", "`index: approximate`"):
        from usearch.index import Index
    return Index


@dataclass(frozen=True, eq=False)
class VectorFormat:
    """The graphs hold (transformed row - middle) / unit, and measure L2, which for rows of length 1 ranks as cosine."""

    middle: np.ndarray
    unit: float
    in_bytes: bool = False
    """Whether that is rounded to int8."""

    def normalized(self, rows: np.ndarray, geometry: Geometry) -> np.ndarray:
        transformed = np.empty(rows.shape)
        transform_rows(rows, geometry, transformed)
        return (transformed - self.middle) / self.unit

    def vectors(self, rows: np.ndarray, geometry: Geometry) -> np.ndarray:
        normalized = self.normalized(rows, geometry)
        if self.in_bytes:
            return np.rint(normalized).clip(-BYTE_LEVELS, BYTE_LEVELS).astype(np.int8)
        return normalized.clip(-_FARTHEST, _FARTHEST).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Graph:
    """The approximate index as a model stores it."""

    shards: tuple[np.ndarray, ...]
    """uint8: each is a saved usearch index, whose keys are row numbers."""
    frame: VectorFormat
    breadth: float
    """A query takes this many candidates from each shard for every neighbour that it asks for."""
    least_k: int
    """The k that `breadth` was chosen for. A smaller one takes as many candidates."""

    def __post_init__(self) -> None:
        # A server without the library must refuse to load the model, rather than make it live and fail each query.
        usearch_index()

    def candidates(self, k: int) -> int:
        return round(self.breadth * max(k, self.least_k))


class ShardSearch:
    """Gets candidates from open shards and reranks them. Rows and queries are `mixed_rows` already."""

    def __init__(self, rows: np.ndarray, space: Space, metric: str, frame: VectorFormat) -> None:
        self.rows, self._frame, self._geometry = rows, frame, Geometry.of(space, metric)

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        return self._frame.vectors(rows, self._geometry)

    def propose(self, shard: Any, vectors: np.ndarray, count: int) -> np.ndarray:
        """int64[queries, count or fewer] of row numbers, with -1 where the graph led to too few."""
        count = min(count, len(shard))
        matches, rows = shard.search(vectors, count, threads=1), np.full((len(vectors), count), -1)
        # The answer to one query has another type.
        if len(vectors) == 1:
            rows[0, : len(matches)] = matches.keys
        else:
            np.copyto(rows, matches.keys, "unsafe", np.arange(count) < matches.counts[:, None])
        return rows

    def rerank(self, queries: np.ndarray, candidates: np.ndarray, k: int) -> Neighbours:
        found = Neighbours.empty(len(queries), k)
        nearest_among(self.rows, self._geometry, queries, candidates, found.distances, found.rows)
        return found


class GraphIndex:
    """Searches a stored `Graph`. Any thread may: each borrows a set of open shards from `_idle`, without a lock."""

    def __init__(self, points: Points, space: Space, metric: str, graph: Graph) -> None:
        self._graph, self._space = graph, space
        self._searcher = ShardSearch(mixed_rows(points, space), space_after_mixing(space), metric, graph.frame)
        self._idle: list[list[Any]] = []

    def search(self, queries: Points, k: int) -> Neighbours:
        searcher, dense, count = self._searcher, mixed_rows(queries, self._space), self._graph.candidates(k)

        def run(start: int, stop: int) -> Neighbours:
            vectors = searcher.vectors(dense[start:stop])
            with self._shards() as shards:
                candidates = np.hstack([searcher.propose(shard, vectors, count) for shard in shards])
            found = searcher.rerank(dense[start:stop], candidates, k)
            # A graph need not lead to every row, as among many copies of one. Nor does it suit a clamped query.
            needs_scan = found.rows[:, -1] < 0
            if self._graph.frame.in_bytes:
                needs_scan |= np.abs(vectors).max(axis=1) == BYTE_LEVELS
            for at in np.flatnonzero(needs_scan):
                whole = searcher.rerank(dense[start + at][None], np.arange(len(searcher.rows))[None], k)
                found.rows[at], found.distances[at] = whole.rows[0], whole.distances[0]
            return found

        # Each query's answer is its own, so the blocks may follow the thread count.
        block = min(_BLOCK_CANDIDATES // count + 1, max(-(-len(dense) // thread_count()), _FEWEST_IN_BLOCK))
        return Neighbours(*map(np.concatenate, zip(*map_blocks(run, len(dense), block), strict=True)))

    @contextmanager
    def _shards(self) -> Iterator[list[Any]]:
        """Views of the stored bytes for one thread at a time, so that no search waits for another."""
        try:
            shards = self._idle.pop()
        except IndexError:
            shards = [usearch_index().restore(saved.data, view=True, **SEARCH_SETTINGS) for saved in self._graph.shards]
        yield shards
        self._idle.append(shards)
