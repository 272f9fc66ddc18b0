"""Building the graphs of an approximate index, and measuring their recall on rows that are linked last."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recserve.families.knn.dense import DenseIndex
from recserve.families.knn.graph import BYTE_LEVELS, SEARCHING, Finder, Frame, Graph, library
from recserve.families.knn.index import mixed, plain_space
from recserve.families.knn.measuring import METRICS, place_all
from recserve.families.knn.space import Points, Space
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import Progress

FEWEST_ROWS = 1000
_LINKS, _LINKING_BREADTH = 16, 128
# More shards build faster on more cores, and each costs every query a search.
_FEW_SHARDS, _SMALL_SHARD, _LARGE_SHARD = 4, 50_000, 1 << 21
# With few columns, near rows differ in digits that float16 lacks.
_NARROWEST_HALVED = 32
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
    """The share of the `k` nearest that were found, for `rows` queries that chose nothing."""

    share: float
    k: int
    rows: int


def link(
    points: Points, space: Space, metric: str, k: int, target: float, seed: int, progress: Progress
) -> tuple[Graph, Recall]:
    """Half of the held-out rows choose the least breadth that reaches the `target` recall, and half measure it."""
    rows, space = mixed(points, space), plain_space(space)
    size = 2 if rows.shape[1] >= _NARROWEST_HALVED else 4
    progress.need(len(rows) * ((2 * size + 2) * rows.shape[1] + 24 * _LINKS), "the approximate index")
    order = np.random.default_rng(seed).permutation(len(rows))
    held, others = np.split(order, [min(_MOST_HELD_OUT, len(rows) // _HELD_OUT_SHARE)])
    k = min(k, _MOST_K)
    queries, least_k = rows[held].astype(np.float64), max(k, _LEAST_K)
    groups = np.ones(len(rows), np.int32)
    groups[held] = 0
    finding = progress.part(0, 0.03, "finding true neighbours")
    exact = DenseIndex(rows, space, metric, groups).search(Points(queries), k, groups[held], finding)
    placing = METRICS[metric], space.centre, space.weights
    frame = _frame(rows[others[:_FRAME_ROWS]], placing)
    if rows.shape[1] >= _NARROWEST_HALVED:
        frame = _in_bytes(frame, placing, rows, held, exact.rows[:, -1]) or frame
    shards = _Shards(Finder(rows, space, metric, frame), "i8" if frame.in_bytes else f"f{8 * size}")
    shards.add(others, progress.part(0.03, 0.92, "linking rows"))

    measuring = progress.part(0.92, 0.99, "measuring recall")
    choosing, judging = zip(np.array_split(queries, 2), np.array_split(exact.distances, 2), strict=True)
    for at, candidates in enumerate(_CANDIDATES):
        breadth, stretch = candidates / _LEAST_K, measuring.part(0, 0.9).part(at / (at + 3), (at + 1) / (at + 4))
        shares = shards.recalls(*choosing, round(breadth * least_k), stretch)
        # Less a standard error, since stopping at the first success favours luck.
        if shares.mean() - shares.std() / len(shares) ** 0.5 >= target:
            break
    shares = shards.recalls(*judging, round(breadth * least_k), measuring.part(0.9, 1))

    shards.add(held, progress.part(0.99, 1, "linking rows"))
    return Graph(shards.saved(), frame, breadth, least_k), Recall(float(shares.mean()), k, len(shares))


def _frame(sample: np.ndarray, space: tuple) -> Frame:
    """A typical row lies one unit from the middle, whatever the outliers do."""
    placed = np.empty(sample.shape)
    place_all(sample, space, placed)
    middle = np.median(placed, axis=0)
    reach = np.abs(placed - middle).max(axis=1)
    return Frame(middle, max(float(np.median(reach[reach > 0])), 1e-150) if reach.any() else 1.0)


def _in_bytes(frame: Frame, space: tuple, rows: np.ndarray, tried: np.ndarray, neighbours: np.ndarray) -> Frame | None:
    """The frame on a grid of bytes, if that is fine enough to tell the `tried` rows from their `neighbours`."""

    def reach(start: int, stop: int) -> float:
        return float(np.abs(frame.framed(rows[start:stop], space)).max())

    unit = frame.unit * max(map_blocks(reach, len(rows), _FRAME_ROWS)) * _HEADROOM / BYTE_LEVELS
    if not 0 < unit < np.inf:
        return None
    grid = replace(frame, unit=unit, in_bytes=True)
    framed = grid.framed(rows[tried], space)
    moved = np.linalg.norm(framed - grid.vectors(rows[tried], space), axis=1)
    apart = np.linalg.norm(framed - grid.framed(rows[neighbours], space), axis=1)
    return grid if np.mean(moved < _ROUNDING_SHARE * apart) >= _NEARLY_ALL else None


class _Shards:
    def __init__(self, finder: Finder, dtype: str) -> None:
        self._finder, (rows, width) = finder, finder.rows.shape
        count = max(min(-(-rows // _SMALL_SHARD), _FEW_SHARDS), -(-rows // _LARGE_SHARD))
        settings = {"ndim": width, "metric": "l2sq", "dtype": dtype, "connectivity": _LINKS} | SEARCHING
        self._open: list[Any] = [library()(expansion_add=_LINKING_BREADTH, **settings) for _ in range(count)]

    def add(self, rows: np.ndarray, progress: Progress) -> None:
        """Deal the rows out, a few at a time, so that the work can be cancelled."""
        count, step = len(self._open), _STEP_CELLS // (self._finder.rows.shape[1] + _ROW_CELLS) + 1
        added = [0] * count

        def work(at: int, _: int) -> None:
            own = rows[at::count]
            for start in range(0, len(own), step):
                progress.advance(sum(added) / len(rows))
                some = own[start : start + step]
                self._open[at].add(some, self._finder.vectors(self._finder.rows[some]), threads=1)
                added[at] += len(some)

        map_blocks(work, count, 1)

    def recalls(self, queries: np.ndarray, true: np.ndarray, candidates: int, progress: Progress) -> np.ndarray:
        """For each query, the share of rows found that are as near as the last of its `true` distances."""
        shares, finder = [], self._finder
        for start in range(0, len(queries), _PROBE_ROWS):
            progress.advance(start / len(queries))
            some, worst = queries[start : start + _PROBE_ROWS], true[start : start + _PROBE_ROWS, -1:]
            found = finder.best(some, self._propose(finder.vectors(some), candidates), true.shape[1])
            shares.append(np.mean(found.distances <= worst * (1 + 1e-9), axis=1))
        return np.concatenate(shares)

    def saved(self) -> tuple[np.ndarray, ...]:
        """Each shard is let go once it is saved."""
        return tuple(np.frombuffer(self._open.pop(0).save(), np.uint8) for _ in range(len(self._open)))

    def _propose(self, vectors: np.ndarray, count: int) -> np.ndarray:
        shards = self._open
        return np.hstack(map_blocks(lambda at, _: self._finder.propose(shards[at], vectors, count), len(shards), 1))
