"""Exact neighbours among dense rows, by filtering on quantized rows and refining the few that pass.

Rows are quantized to int16, whose distances cost half of what float32 ones do, or to int8, which halves that again.
Clamping only shortens a distance, and rounding changes it by at most a known amount, so the distance between codes
gives a lower bound on the true one. Only rows whose bound could beat the k-th best get an exact distance. With few
columns, a k-d tree over the codes skips most of the scan.
"""

from functools import partial
from threading import Lock

import numpy as np

from recserve.families.knn.exact import kdtree, quantization, scan
from recserve.families.knn.exact.distances import COSINE, L1, Geometry
from recserve.families.knn.exact.shortlist import IndexedRows
from recserve.families.knn.space import NO_GROUPS, Neighbours, Points, Space
from recserve.kernels.pool import map_blocks, thread_count
from recserve.kernels.progress import SILENT, Progress
from recserve.kernels.simd.neighbour_tiles import HAS_BYTE_PRODUCTS, LANES, TILE

_BLOCK_CELLS = 1 << 18
# Work is counted in cells scanned. A block of queries has at most this many tiles and this much work, and a search
# with less than `_THREAD_WORK` is not worth a second thread.
_BLOCK_TILES, _BLOCK_WORK, _THREAD_WORK = 40, 3e10, 3e7
# One exact distance costs what int8 saves on scanning this many cells: a fixed part, and a part for each column.
_EXACT_COST, _EXACT_COST_PER_COLUMN = 20_000, 70
_SMALLEST_BUDGET = 40
_TRIAL_QUERIES, _TRIAL_K, _FEWEST_QUERIES_FOR_TRIAL = 13, 10, 100
# Beyond this, a sum of byte products could overflow.
_WIDEST_INT8 = 1 << 14
FEWEST_SORTED_QUERIES = 1000


class DenseIndex:
    """Owns the rows in int8 if a trial shows that this prunes well, and otherwise in int16.

    Any thread may search. `_lock` only guards the late building of the int16 rows. `groups` is int32[rows], the
    duplicate groups, for validation: each query then skips the group that `excluded` gives it.
    """

    def __init__(self, points: np.ndarray, space: Space, metric: str, groups: np.ndarray = NO_GROUPS) -> None:
        geometry = Geometry.of(space, metric)
        self._quantize = partial(QuantizedRows, points, geometry, quantization.trimmed_range(points, geometry), groups)
        self._budget = _refinement_budget(len(points), points.shape[1], geometry.metric)
        self._int8 = self._quantize(is_int8=True) if self._budget >= _SMALLEST_BUDGET else None
        if self._int8:
            rows = np.linspace(0, len(points) - 1, _TRIAL_QUERIES).astype(np.intp)
            excluded = groups[rows] if len(groups) else groups
            if not self._int8.prunes_well(points[rows].astype(np.float64), _TRIAL_K, excluded, self._budget):
                self._int8 = None
        self._lock, self._int16 = Lock(), None if self._int8 else self._quantize(is_int8=False)

    def search(
        self, queries: Points, k: int, excluded: np.ndarray = NO_GROUPS, progress: Progress = SILENT
    ) -> Neighbours:
        return self.quantized_for(queries.dense, k, excluded).search(queries.dense, k, excluded, progress)

    def quantized_for(self, queries: np.ndarray, k: int, excluded: np.ndarray = NO_GROUPS) -> "QuantizedRows":
        """A large k, or queries unlike the rows, can let too many rows through the int8 filter."""
        if self._int8 and (
            len(queries) < _FEWEST_QUERIES_FOR_TRIAL
            or self._int8.prunes_well(queries[:TILE], k, excluded[:TILE], self._budget)
        ):
            return self._int8
        with self._lock:
            self._int16 = self._int16 or self._quantize(is_int8=False)
            return self._int16


class QuantizedRows:
    """The rows under one quantizer, with a k-d tree if that pays. Nothing changes once it is built."""

    def __init__(
        self,
        points: np.ndarray,
        geometry: Geometry,
        extent: tuple[np.ndarray, np.ndarray],
        groups: np.ndarray,
        is_int8: bool,
    ) -> None:
        count, width = points.shape
        self._geometry, self.quantizer = geometry, quantization.fit_quantizer(*extent, geometry.metric, is_int8)
        self._work = (min(count, 100 << width) if _tree_pays(count, width) else count) * (width + 8)
        self._build(points, groups)

    def prunes_well(self, queries: np.ndarray, k: int, excluded: np.ndarray, budget: float) -> bool:
        """Whether these queries need at most `budget` exact distances each, beyond their k.

        The first is tried alone, so that a filter that prunes nothing costs only one full pass.
        """
        for part in (slice(1), slice(1, None)):
            found = Neighbours.empty(len(queries[part]), k)
            if self._fill(queries[part], excluded[part], *found) > (k + budget) * len(queries):
                return False
        return True

    def search(self, queries: np.ndarray, k: int, excluded: np.ndarray, progress: Progress) -> Neighbours:
        if len(queries) < FEWEST_SORTED_QUERIES or not len(self._rows.order):
            return self._search(queries, k, excluded, progress)
        # Queries that walk the same leaves one after another find them in the cache.
        order = scan.first_leaves(self._tree.boxes, queries, self._geometry, self.quantizer).argsort()
        found = self._search(queries.take(order, axis=0), k, excluded[order] if len(excluded) else excluded, progress)
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return Neighbours(*(each.take(places, axis=0) for each in found))

    def _search(self, queries: np.ndarray, k: int, excluded: np.ndarray, progress: Progress) -> Neighbours:
        found = Neighbours.empty(len(queries), k)

        def run(start: int, stop: int) -> None:
            part = slice(start, stop)
            self._fill(queries[part], excluded[part], found.rows[part], found.distances[part])

        if len(queries) * (self._work + 10_000 * k) < _THREAD_WORK:
            run(0, len(queries))
        else:
            # The answer is exact, so the blocks may follow the thread count.
            tiles = min(_BLOCK_TILES, max(int(_BLOCK_WORK / self._work / TILE), 1))
            blocks = -(-len(queries) // (tiles * TILE * thread_count())) * thread_count()
            map_blocks(run, len(queries), TILE * -(-len(queries) // (TILE * blocks)), progress)
        return found

    def _fill(self, queries: np.ndarray, excluded: np.ndarray, rows: np.ndarray, distances: np.ndarray) -> int:
        index = self._panels, self._tree, self._rows, self._geometry, self.quantizer
        return scan.search(*index, queries, excluded, distances, rows)

    def _build(self, points: np.ndarray, groups: np.ndarray) -> None:
        (count, width), metric = points.shape, self._geometry.metric
        order, self._tree = np.empty(0, np.int32), kdtree.NO_TREE
        block = -(-_BLOCK_CELLS // width // LANES) * LANES
        inverse_norms, is_clamped = np.empty(count if metric == COSINE else 0), np.empty(count, bool)

        def quantize(start: int, stop: int) -> np.ndarray:
            return quantization.quantize(points[start:stop], self._geometry, self.quantizer)[0]

        def pack(start: int, stop: int) -> float:
            codes, factors, rounding_errors, clamping_errors = quantization.quantize(
                points[start:stop], self._geometry, self.quantizer
            )
            quantization.pack(codes, metric, self.quantizer.is_int8, self._panels[start // LANES : -(-stop // LANES)])
            is_clamped[start:stop] = clamping_errors > 0
            if metric == COSINE:
                inverse_norms[start:stop] = factors
            return float(rounding_errors.max())

        # Only the tree needs all the codes at once.
        if _tree_pays(count, width):
            codes = np.concatenate(map_blocks(quantize, count, block))
            order = kdtree.sort_rows(codes)
            points, self._tree = points.take(order, axis=0), kdtree.build(codes.take(order, axis=0), order)
        self._panels = quantization.empty_panels(count, width, self.quantizer.is_int8)
        self._rows = IndexedRows(points, inverse_norms, is_clamped, max(map_blocks(pack, count, block)), order, groups)


def _tree_pays(count: int, width: int) -> bool:
    """A query visits a number of leaves that about doubles with each column."""
    return count >= 4 * kdtree.LEAF_ROWS << width


def _refinement_budget(count: int, width: int, metric: int) -> float:
    """How many exact distances a query may need before int8 costs more than it saves."""
    if not HAS_BYTE_PRODUCTS or metric == L1 or width > _WIDEST_INT8 or _tree_pays(count, width):
        return 0
    return count * width / (_EXACT_COST + _EXACT_COST_PER_COLUMN * width)
