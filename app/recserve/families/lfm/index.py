"""Exact maximum inner product search: the n items whose vectors have the largest dot product with a query."""

from typing import NamedTuple

import numpy as np

from recserve.families.lfm.index_kernels import coded_dots, encode, encode_query, rank_among, scan
from recserve.kernels.pool import map_blocks
from recserve.kernels.simd.int8_dots import TILE

NO_ITEMS = np.empty(0, np.int32)
_BLOCK = 256


class ItemLists(NamedTuple):
    """Row r is `items[starts[r]:stops[r]]`. All three are int32."""

    starts: np.ndarray
    stops: np.ndarray
    items: np.ndarray

    @classmethod
    def repeated(cls, items: np.ndarray, rows: int) -> "ItemLists":
        return cls(np.zeros(rows, np.int32), np.full(rows, len(items), np.int32), items)

    @classmethod
    def of_rows(cls, indptr: np.ndarray, items: np.ndarray) -> "ItemLists":
        return cls(indptr[:-1], indptr[1:], items)

    def filtered(self, allowed: np.ndarray) -> "ItemLists":
        """Only the items for which `allowed` (bool[items]) is true."""
        rows = [self.items[start:stop] for start, stop in zip(self.starts.tolist(), self.stops.tolist(), strict=True)]
        kept = [row[allowed[row]] for row in rows]
        return self.of_rows(np.cumsum([0, *map(len, kept)], dtype=np.int32), np.concatenate(kept))


def rounded(vector: np.ndarray) -> tuple[np.ndarray, float]:
    """The int16 codes of a float32 vector whose products with `Codes` are wanted, and their step."""
    coded = np.empty(len(vector), np.int16)
    return coded, float(encode_query(vector[None], 0, coded)[0])


class Codes:
    """float32[items, factors], quantized to int8. A scan is limited by memory speed, so this makes it much quicker.

    `tiles` is int8[tiles, pairs of factors, TILE, 2]. `steps` has each vector's unit, and `slack` its error bound.
    """

    def __init__(self, vectors: np.ndarray, order: np.ndarray | None = None) -> None:
        order = np.arange(len(vectors), dtype=np.int32) if order is None else order
        self._count, self._factors = len(order), vectors.shape[1]
        tiles = -(-self._count // TILE)
        self.tiles = np.zeros((tiles, -(-self._factors // 2), TILE, 2), np.int8)
        self.steps, self.slack = np.zeros((2, tiles * TILE), np.float32)
        encode(vectors, order, self.tiles, self.steps, self.slack)

    def __getitem__(self, row: int) -> np.ndarray:
        """The vector as it is scored."""
        return self.tiles[row // TILE, :, row % TILE].ravel()[: self._factors] * self.steps[row]

    def rows(self) -> np.ndarray:
        """int8[items, factors]: a copy for reading single items, whose codes a tile spreads over many cache lines."""
        padded = self.tiles.transpose(0, 2, 1, 3).reshape(len(self.steps), 2 * self.tiles.shape[1])
        return np.ascontiguousarray(padded[: self._count, : self._factors])

    def dots(self, vector: np.ndarray) -> np.ndarray:
        """The product of each with a float32 vector, which is rounded to 16 bits."""
        return coded_dots(self.tiles, self.steps, vector[None])[: self._count]


class ItemIndex:
    """Searches float32[items, factors]. It is quick to build, and never changes, so any thread may search it.

    Both searches take float32[rows, factors], and return items (int32[rows, n], best first, ties to the lower
    item, padded with -1) and their scores.
    """

    def __init__(self, vectors: np.ndarray) -> None:
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
        order = np.argsort(-lengths).astype(np.int32)
        codes = Codes(vectors, order)
        self.vectors = vectors
        self._arrays = vectors, order, codes.tiles, codes.steps, codes.slack, lengths[order[::TILE]]

    def best(
        self, queries: np.ndarray, n: int, seen: ItemLists, excluded: np.ndarray = NO_ITEMS
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best of all items but those `excluded` and those that each row has `seen`."""
        items, scores = self._outputs(len(queries), n)

        def work(start: int, stop: int) -> None:
            rows = slice(start, stop)
            own = seen.starts[rows], seen.stops[rows], seen.items
            scan(*self._arrays, queries[rows], *own, excluded, items[rows], scores[rows])

        if len(queries) > _BLOCK:
            map_blocks(work, len(queries), _BLOCK)
        else:
            # For one request, splitting the work into blocks would add a tenth to its time.
            scan(*self._arrays, queries, *seen, excluded, items, scores)
        return items, scores

    def best_among(
        self, queries: np.ndarray, n: int, candidates: ItemLists, seen: ItemLists | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best of each row's distinct `candidates` that it has not `seen`."""
        items, scores = self._outputs(len(queries), n)
        seen = seen or ItemLists.repeated(NO_ITEMS, len(queries))
        rank_among(self.vectors, queries, *candidates, *seen, items, scores)
        return items, scores

    def _outputs(self, rows: int, n: int) -> tuple[np.ndarray, np.ndarray]:
        shape = rows, min(n, len(self.vectors))
        return np.empty(shape, np.int32), np.empty(shape, np.float32)
