"""Exact neighbours among dense rows.

Rows are snapped to a grid of 16-bit integers, on which distances cost half of what float32 ones do, or of bytes, which
halve that again. Clamping to the grid only shortens a distance and rounding changes it by a known most, so a grid
distance gives a lower bound on the true one. Only rows whose bound could beat the k-th best are measured, in float64 by
direct differences. With few columns, a k-d tree over the grid skips most of the scan.
"""

import numpy as np

from recserve.families.knn import grid, scanning, tree
from recserve.families.knn.measuring import COSINE, L1, METRICS
from recserve.families.knn.shortlist import Rows
from recserve.families.knn.space import NO_GROUPS, Neighbours, Points, Space
from recserve.families.knn.tiles import HAS_BYTE_PRODUCTS, LANES, TILE
from recserve.kernels.pool import map_blocks, thread_count
from recserve.kernels.progress import SILENT, Progress

_BLOCK_CELLS = 1 << 18
_BLOCK_TILES, _BLOCK_WORK, _THREAD_WORK = 40, 3e10, 3e7
# Measuring a row costs about what a coarse grid saves on so many cells, and so many more for each column.
_CELLS_A_ROW, _CELLS_A_COLUMN = 20_000, 70
_PROBES, _PROBED_K, _FEWEST_MEASURED = 12, 10, 40
# Beyond this, a sum of byte products could overflow.
_WIDEST_COARSE = 1 << 14
FEWEST_SORTED = 1000


class DenseIndex:
    """`groups` numbers the rows' duplicate groups, for searches that leave out each query's own."""

    def __init__(self, points: np.ndarray, space: Space, metric: str, groups: np.ndarray = NO_GROUPS) -> None:
        count, width = points.shape
        self._space = (METRICS[metric], space.centre, space.weights)
        self._work = (min(count, 100 << width) if _tree_pays(count, width) else count) * (width + 8)
        extent, affordable = grid.usual_range(points, self._space), _affordable(count, width, self._space[0])
        for coarse in (True, False) if affordable >= _FEWEST_MEASURED else (False,):
            self._grid = grid.fit_grid(*extent, self._space[0], coarse)
            self._build(points, groups)
            if coarse and self._measures_at_most(affordable):
                break

    @property
    def is_coarse(self) -> bool:
        return self._grid[3]

    def search(self, queries: Points, k: int, own: np.ndarray = NO_GROUPS, progress: Progress = SILENT) -> Neighbours:
        if len(queries) < FEWEST_SORTED or not len(self._rows.order):
            return self._search(queries.dense, k, own, progress)
        # Queries that walk the same leaves one after another find them in the cache.
        order = scanning.home_leaves(self._tree[0], queries.dense, self._space, self._grid).argsort()
        found = self._search(queries.dense.take(order, axis=0), k, own[order] if len(own) else own, progress)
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

    def _measures_at_most(self, affordable: float) -> bool:
        """Whether the grid tells near rows apart, tried with some as queries. One goes first, since it may be slow."""
        points, groups = self._rows.points, self._rows.groups
        probes = np.linspace(0, len(points) - 1, _PROBES + 1).astype(np.intp)
        for rows in np.split(probes, [1]):
            queries, own = points[rows].astype(np.float64), groups[rows] if len(groups) else groups
            if self._fill(queries, own, *Neighbours.empty(len(rows), _PROBED_K)) > affordable * _PROBES:
                return False
        return True


def _tree_pays(count: int, width: int) -> bool:
    """A query visits a number of leaves that about doubles with each column."""
    return count >= 4 * scanning.LEAF << width


def _affordable(count: int, width: int, metric: int) -> float:
    """How many rows a query may measure before a coarse grid costs more than it saves."""
    if not HAS_BYTE_PRODUCTS or metric == L1 or width > _WIDEST_COARSE or _tree_pays(count, width):
        return 0
    return count * width / (_CELLS_A_ROW + _CELLS_A_COLUMN * width)
