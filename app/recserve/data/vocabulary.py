"""Ids and terms, numbered in order of first appearance, in the form that a model stores."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, repeat

import numpy as np
import polars as pl

from recserve.data.cells.values import FEW_CELLS
from recserve.data.factorizing import factorize


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Distinct strings that never change, in arrays that a model can store. `Numbering` is the form that grows.

    String i is `utf8[offsets[i]:offsets[i + 1]]`; without offsets it is `str(i)`. Any thread may read it.
    """

    utf8: np.ndarray
    offsets: np.ndarray
    size: int

    @classmethod
    def of(cls, strings: Iterable[str] | pl.Series) -> "Vocabulary":
        if isinstance(strings, pl.Series):
            return cls._of_distinct(strings.unique(maintain_order=True))
        encoded = [string.encode() for string in dict.fromkeys(strings)]
        offsets = np.fromiter(accumulate(map(len, encoded), initial=0), np.int64, len(encoded) + 1)
        return cls(np.frombuffer(bytearray().join(encoded), np.uint8), offsets, len(encoded))

    @classmethod
    def numbered(cls, count: int) -> "Vocabulary":
        """The ids "0", "1", ... of rows that came without any. They take no memory."""
        return cls(np.empty(0, np.uint8), np.empty(0, np.int64), int(count))

    @classmethod
    def encode(cls, column: pl.Series) -> tuple["Vocabulary", np.ndarray]:
        """The distinct strings or integers of a column, and each row's int32 index among them (-1 for null)."""
        distinct, codes = factorize(column)
        return cls._of_distinct(distinct), codes

    @classmethod
    def _of_distinct(cls, strings: pl.Series) -> "Vocabulary":
        strings = strings.cast(pl.String)
        offsets = np.zeros(len(strings) + 1, np.int64)
        np.cumsum(strings.str.len_bytes().to_numpy(), out=offsets[1:])
        joined = strings.str.join("").item() if len(strings) else ""
        return cls(np.frombuffer(bytearray(joined, "utf-8"), np.uint8), offsets, len(strings))

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, np.ndarray, int]]:
        """A copy for another process leaves the caches behind."""
        return Vocabulary, (self.utf8, self.offsets, self.size)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> str:
        return self.take([range(self.size)[index]])[0]

    def take(self, indices: Sequence[int] | np.ndarray) -> list[str]:
        positions = indices.tolist() if isinstance(indices, np.ndarray) else indices
        if self._is_numbered:
            return list(map(str, positions))
        if len(positions) >= max(self.size, FEW_CELLS):
            strings = self._strings
            return [strings[i] for i in positions]
        utf8, offsets = self._views
        return [utf8[offsets[i] : offsets[i + 1]].decode() for i in positions]

    def gather(self, indices: np.ndarray) -> pl.Series:
        """Like `take`, as a series in the shape of `indices`. For thousands, that is quicker to write as JSON."""
        flat = pl.Series(indices.ravel())
        return (flat.cast(pl.String) if self._is_numbered else self._series.gather(flat)).reshape(indices.shape)

    def get(self, id: str) -> int:
        """The index of `id`, or -1."""
        if not self._is_numbered:
            return self._index.get(id, -1)
        number = int(id) if id.isascii() and id.isdigit() and len(id) < 19 else -1
        return number if number < self.size and str(number) == id else -1

    def find(self, ids: Sequence[str]) -> np.ndarray:
        """The int32 index of each id, or -1. The first call builds a dict of all strings, which later calls reuse."""
        found = map(self.get, ids) if self._is_numbered else map(self._index.get, ids, repeat(-1))
        return np.fromiter(found, np.int32, len(ids))

    def find_once(self, ids: Sequence[str] | pl.Series) -> np.ndarray:
        """Like `find`, by a join that keeps no dict. It suits a fit, which asks once and must spare memory."""
        asked = pl.DataFrame({"id": pl.Series(ids).cast(pl.String)})
        known = self.series().to_frame("id").with_row_index()
        found = asked.join(known, on="id", how="left", maintain_order="left")["index"]
        return found.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)

    def series(self) -> pl.Series:
        if self._is_numbered:
            return pl.int_range(self.size, eager=True).cast(pl.String)
        starts, lengths = pl.Series(self.offsets[:-1]), pl.Series(np.diff(self.offsets))
        return pl.select(id=pl.lit(self._views[0]).bin.slice(starts, lengths).cast(pl.String)).to_series()

    @property
    def _is_numbered(self) -> bool:
        return len(self.offsets) <= 1

    @cached_property
    def _views(self) -> tuple[bytes, memoryview]:
        # Indexing these is several times quicker than indexing the arrays.
        return self.utf8.tobytes(), np.require(self.offsets, np.int64, ["C", "A"]).data

    @cached_property
    def _series(self) -> pl.Series:
        return self.series()

    @cached_property
    def _strings(self) -> list[str]:
        return self.series().to_list()

    @cached_property
    def _index(self) -> dict[str, int]:
        return {id: index for index, id in enumerate(self.take(range(self.size)))}
