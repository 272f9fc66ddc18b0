"""Exact neighbours among dense rows.

Rows are snapped to a grid of 16-bit integers, on which distances cost half of what float32 ones do, or of bytes, which
halve that again. Clamping to the grid only shortens a distance and rounding changes it by a known most, so a grid
distance gives a lower bound on the true one. Only rows whose bound could beat the k-th best are measured, in float64 by
direct differences. With few columns, a k-d tree over the grid skips most of the scan.
"""

from functools import partial
from threading import Lock

import numpy as np

from recserve.families.knn import grid, scanning, tree
from recserve.families.knn.measuring import COSINE, L1, METRICS
from recserve.families.knn.shortlist import Rows
from recserve.families.knn.space import NO_GROUPS, Neighbours, Points, Space
from recserve.kernels.pool import map_blocks, thread_count
from recserve.kernels.progress import SILENT, Progress
from recserve.kernels.simd.neighbour_tiles import HAS_BYTE_PRODUCTS, LANES, TILE

_BLOCK_CELLS = 1 << 18
_BLOCK_TILES, _BLOCK_WORK, _THREAD_WORK = 40, 3e10, 3e7
# Measuring a row costs about what a coarse grid saves on so many cells, and so many more for each column.
_CELLS_A_ROW, _CELLS_A_COLUMN = 20_000, 70
_FEWEST_MEASURED = 40
_TRIALS, _TRIAL_K, _FEWEST_TRIED = 13, 10, 100
# Beyond this, a sum of byte products could overflow.
_WIDEST_COARSE = 1 << 14
FEWEST_SORTED = 1000


class DenseIndex:
    """`groups` numbers the rows' duplicate groups, for searches that leave out each query's own."""

    def __init__(self, points: np.ndarray, space: Space, metric: str, groups: np.ndarray = NO_GROUPS) -> None:
        placing = (METRICS[metric], space.centre, space.weights)
        self._snap = partial(Snapped, points, placing, grid.usual_range(points, placing), groups)
        self._affordable = _affordable(len(points), points.shape[1], METRICS[metric])
        self._coarse = self._snap(coarse=True) if self._affordable >= _FEWEST_MEASURED else None
        if self._coarse:
            rows = np.linspace(0, len(points) - 1, _TRIALS).astype(np.intp)
            own = groups[rows] if len(groups) else groups
            if not self._coarse.tells_apart(points[rows].astype(np.float64), _TRIAL_K, own, self._affordable):
                self._coarse = None
        self._building, self._fine = Lock(), None if self._coarse else self._snap(coarse=False)

    def search(self, queries: Points, k: int, own: np.ndarray = NO_GROUPS, progress: Progress = SILENT) -> Neighbours:
        return self.snapped_for(queries.dense, k, own).search(queries.dense, k, own, progress)

    def snapped_for(self, queries: np.ndarray, k: int, own: np.ndarray = NO_GROUPS) -> "Snapped":
        """A large k, or queries unlike the rows, can leave a coarse grid with too many rows to measure."""
        if self._coarse and (
            len(queries) < _FEWEST_TRIED or self._coarse.tells_apart(queries[:TILE], k, own[:TILE], self._affordable)
        ):
            return self._coarse
        with self._building:
            self._fine = self._fine or self._snap(coarse=False)
            return self._fine


class Snapped:
    """The rows on one grid."""

    def __init__(self, points: np.ndarray, space: tuple, extent: tuple, groups: np.ndarray, coarse: bool) -> None:
        count, width = points.shape
        self._space, self._grid, self.is_coarse = space, grid.fit_grid(extent[0], extent[1], space[0], coarse), coarse
        self._work = (min(count, 100 << width) if _tree_pays(count, width) else count) * (width + 8)
        self._build(points, groups)

    def tells_apart(self, queries: np.ndarray, k: int, own: np.ndarray, affordable: float) -> bool:
        """Whether these measure few rows beyond their k. One goes first, since it may measure them all."""
        for part in (slice(1), slice(1, None)):
            found = Neighbours.empty(len(queries[part]), k)
            if self._fill(queries[part], own[part], *found) > (k + affordable) * len(queries):
                return False
        return True

    def search(self, queries: np.ndarray, k: int, own: np.ndarray, progress: Progress) -> Neighbours:
        if len(queries) < FEWEST_SORTED or not len(self._rows.order):
            return self._search(queries, k, own, progress)
        # Queries that walk the same leaves one after another find them in the cache.
        order = scanning.home_leaves(self._tree[0], queries, self._space, self._grid).argsort()
        found = self._search(queries.take(order, axis=0), k, own[order] if len(own) else own, progress)
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return Neighbours(*(each.take(places, axis=0) for each in found))

    def _search(self, queries: np.ndarray, k: int, own: np.ndarray, progress: Progress) -> Neighbours:
        found = Neighbours.empty(len(queries), k)

        def run(start: int, stop: int) -> None:
            part = slice(start, stop)
            self._fill(queries[part], own[part], found.rows[part], found.distances[part])

        if len(queries) * (self._work + 10_000 * k) < _THREAD_WORK:
            run(0, len(queries))
        else:
            # The answer is exact, so the blocks may follow the thread count.
            tiles = min(_BLOCK_TILES, max(int(_BLOCK_WORK / self._work / TILE), 1))
            blocks = -(-len(queries) // (tiles * TILE * thread_count())) * thread_count()
            map_blocks(run, len(queries), TILE * -(-len(queries) // (TILE * blocks)), progress)
        return found

    def _fill(self, queries: np.ndarray, own: np.ndarray, rows: np.ndarray, distances: np.ndarray) -> int:
        index = self._panels, self._tree, self._rows, self._space, self._grid
        return scanning.nearest(*index, queries, own, distances, rows)

    def _build(self, points: np.ndarray, groups: np.ndarray) -> None:
        (count, width), metric = points.shape, self._space[0]
        order, self._tree = np.empty(0, np.int32), tree.NO_TREE
        block = -(-_BLOCK_CELLS // width // LANES) * LANES
        shrink, clamped = np.empty(count if metric == COSINE else 0), np.empty(count, bool)

        def snap(start: int, stop: int) -> np.ndarray:
            return grid.snap(points[start:stop], self._space, self._grid)[0]

        def pack(start: int, stop: int) -> float:
            codes, shrunk, rounded, beyond = grid.snap(points[start:stop], self._space, self._grid)
            grid.pack(codes, metric, self.is_coarse, self._panels[start // LANES : -(-stop // LANES)])
            clamped[start:stop] = beyond > 0
            if metric == COSINE:
                shrink[start:stop] = shrunk
            return float(rounded.max())

        # Only the tree needs all the codes at once.
        if _tree_pays(count, width):
            codes = np.concatenate(map_blocks(snap, count, block))
            order = tree.arrange(codes)
            points, self._tree = points.take(order, axis=0), tree.enclose(codes.take(order, axis=0), order)
        self._panels = grid.empty_panels(count, width, self.is_coarse)
        self._rows = Rows(points, shrink, clamped, max(map_blocks(pack, count, block)), order, groups)


def _tree_pays(count: int, width: int) -> bool:
    """A query visits a number of leaves that about doubles with each column."""
    return count >= 4 * scanning.LEAF << width


def _affordable(count: int, width: int, metric: int) -> float:
    """How many rows a query may measure before a coarse grid costs more than it saves."""
    if not HAS_BYTE_PRODUCTS or metric == L1 or width > _WIDEST_COARSE or _tree_pays(count, width):
        return 0
    return count * width / (_CELLS_A_ROW + _CELLS_A_COLUMN * width)
