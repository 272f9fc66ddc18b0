"""Building the graphs of an approximate index, and measuring their recall on rows that are added last."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recserve.families.knn.approximate.index import (
    BYTE_LEVELS,
    SEARCH_SETTINGS,
    Graph,
    ShardSearch,
    VectorFormat,
    usearch_index,
)
from recserve.families.knn.exact.dense import DenseIndex
from recserve.families.knn.exact.distances import Geometry, transform_rows
from recserve.families.knn.exact.index import mixed_rows, space_after_mixing
from recserve.families.knn.space import Points, Space
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import Progress

FEWEST_ROWS = 1000
_CONNECTIVITY, _EXPANSION_ADD = 16, 128
# More shards build faster on more cores, and each costs every query a search.
_FEW_SHARDS, _SMALL_SHARD, _LARGE_SHARD = 4, 50_000, 1 << 21
# With few columns, near rows differ in digits that float16 lacks.
_FEWEST_COLUMNS_FOR_FLOAT16 = 32
# Bytes are quicker still. They span more than any row reaches, and serve if rounding moves nearly all rows by only
# this share of the way to their k-th neighbour.
_HEADROOM, _NEARLY_ALL, _ROUNDING_SHARE = 1.5, 0.995, 0.15
_STEP_CELLS, _ROW_CELLS = 50_000, 64
_FRAME_ROWS = 1000
_MOST_HELD_OUT, _HELD_OUT_SHARE, _MOST_K = 1000, 10, 100
_CANDIDATES = (16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
"""For 10 neighbours or fewer, and in proportion for more."""
_LEAST_K = 10
_PROBE_ROWS = 25


@dataclass(frozen=True)
class Recall:
    """The share of the `k` nearest that were found, for `rows` queries that had no part in tuning."""

    share: float
    k: int
    rows: int


def build_graph(
    points: Points, space: Space, metric: str, k: int, target: float, seed: int, progress: Progress
) -> tuple[Graph, Recall]:
    """Half of the held-out rows choose the least breadth that reaches the `target` recall, and half measure it."""
    rows, space = mixed_rows(points, space), space_after_mixing(space)
    size = 2 if rows.shape[1] >= _FEWEST_COLUMNS_FOR_FLOAT16 else 4
    progress.need(len(rows) * ((2 * size + 2) * rows.shape[1] + 24 * _CONNECTIVITY), "the approximate index")
    order = np.random.default_rng(seed).permutation(len(rows))
    held, others = np.split(order, [min(_MOST_HELD_OUT, len(rows) // _HELD_OUT_SHARE)])
    k = min(k, _MOST_K)
    queries, least_k = rows[held].astype(np.float64), max(k, _LEAST_K)
    groups = np.ones(len(rows), np.int32)
    groups[held] = 0
    finding = progress.part(0, 0.03, "finding true neighbours")
    exact = DenseIndex(rows, space, metric, groups).search(Points(queries), k, groups[held], finding)
    geometry = Geometry.of(space, metric)
    frame = _fit_format(rows[others[:_FRAME_ROWS]], geometry)
    if rows.shape[1] >= _FEWEST_COLUMNS_FOR_FLOAT16:
        frame = _in_bytes(frame, geometry, rows, held, exact.rows[:, -1]) or frame
    shards = _Shards(ShardSearch(rows, space, metric, frame), "i8" if frame.in_bytes else f"f{8 * size}")
    shards.add(others, progress.part(0.03, 0.92, "linking rows"))

    measuring = progress.part(0.92, 0.99, "measuring recall")
    choosing, judging = zip(np.array_split(queries, 2), np.array_split(exact.distances, 2), strict=True)
    for at, candidates in enumerate(_CANDIDATES):
        breadth, trial_progress = candidates / _LEAST_K, measuring.part(0, 0.9).part(at / (at + 3), (at + 1) / (at + 4))
        shares = shards.recalls(*choosing, round(breadth * least_k), trial_progress)
        # Less a standard error, since stopping at the first success favours luck.
        if shares.mean() - shares.std() / len(shares) ** 0.5 >= target:
            break
    shares = shards.recalls(*judging, round(breadth * least_k), measuring.part(0.9, 1))

    shards.add(held, progress.part(0.99, 1, "linking rows"))
    return Graph(shards.saved(), frame, breadth, least_k), Recall(float(shares.mean()), k, len(shares))


def _fit_format(sample: np.ndarray, geometry: Geometry) -> VectorFormat:
    """A typical row lies one unit from the middle, whatever the outliers do."""
    transformed = np.empty(sample.shape)
    transform_rows(sample, geometry, transformed)
    middle = np.median(transformed, axis=0)
    reach = np.abs(transformed - middle).max(axis=1)
    return VectorFormat(middle, max(float(np.median(reach[reach > 0])), 1e-150) if reach.any() else 1.0)


def _in_bytes(
    frame: VectorFormat, geometry: Geometry, rows: np.ndarray, tried: np.ndarray, neighbours: np.ndarray
) -> VectorFormat | None:
    """The format in int8, if that is fine enough to tell the `tried` rows from their `neighbours`."""

    def reach(start: int, stop: int) -> float:
        return float(np.abs(frame.normalized(rows[start:stop], geometry)).max())

    unit = frame.unit * max(map_blocks(reach, len(rows), _FRAME_ROWS)) * _HEADROOM / BYTE_LEVELS
    if not 0 < unit < np.inf:
        return None
    as_bytes = replace(frame, unit=unit, in_bytes=True)
    normalized = as_bytes.normalized(rows[tried], geometry)
    moved = np.linalg.norm(normalized - as_bytes.vectors(rows[tried], geometry), axis=1)
    apart = np.linalg.norm(normalized - as_bytes.normalized(rows[neighbours], geometry), axis=1)
    return as_bytes if np.mean(moved < _ROUNDING_SHARE * apart) >= _NEARLY_ALL else None


class _Shards:
    """Owns the usearch indexes while they are built. One thread works on each."""

    def __init__(self, searcher: ShardSearch, dtype: str) -> None:
        self._searcher, (rows, width) = searcher, searcher.rows.shape
        count = max(min(-(-rows // _SMALL_SHARD), _FEW_SHARDS), -(-rows // _LARGE_SHARD))
        settings = {"ndim": width, "metric": "l2sq", "dtype": dtype, "connectivity": _CONNECTIVITY} | SEARCH_SETTINGS
        self._open: list[Any] = [usearch_index()(expansion_add=_EXPANSION_ADD, **settings) for _ in range(count)]

    def add(self, rows: np.ndarray, progress: Progress) -> None:
        """Deal the rows out, a few at a time, so that the work can be cancelled."""
        count, step = len(self._open), _STEP_CELLS // (self._searcher.rows.shape[1] + _ROW_CELLS) + 1
        added = [0] * count

        def work(at: int, _: int) -> None:
            own = rows[at::count]
            for start in range(0, len(own), step):
                progress.advance(sum(added) / len(rows))
                some = own[start : start + step]
                self._open[at].add(some, self._searcher.vectors(self._searcher.rows[some]), threads=1)
                added[at] += len(some)

        map_blocks(work, count, 1)

    def recalls(self, queries: np.ndarray, true: np.ndarray, candidates: int, progress: Progress) -> np.ndarray:
        """For each query, the share of rows found that are as near as the last of its `true` distances."""
        shares, searcher = [], self._searcher
        for start in range(0, len(queries), _PROBE_ROWS):
            progress.advance(start / len(queries))
            some, worst = queries[start : start + _PROBE_ROWS], true[start : start + _PROBE_ROWS, -1:]
            found = searcher.rerank(some, self._propose(searcher.vectors(some), candidates), true.shape[1])
            shares.append(np.mean(found.distances <= worst * (1 + 1e-9), axis=1))
        return np.concatenate(shares)

    def saved(self) -> tuple[np.ndarray, ...]:
        """Each shard is let go once it is saved."""
        return tuple(np.frombuffer(self._open.pop(0).save(), np.uint8) for _ in range(len(self._open)))

    def _propose(self, vectors: np.ndarray, count: int) -> np.ndarray:
        shards = self._open
        return np.hstack(map_blocks(lambda at, _: self._searcher.propose(shards[at], vectors, count), len(shards), 1))
