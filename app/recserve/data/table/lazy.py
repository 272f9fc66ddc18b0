"""Long tables whose cells stay in their files until they are asked for."""

import numpy as np
import polars as pl

from recserve.data.table.base import Table
from recserve.schemas.tables import Kind

HEAD_ROWS = 10_000


class LazyTable(Table):
    """A table that is too long to hold. It answers from its first rows where it can, to spare reading a column."""

    @property
    def _head(self) -> Table:
        """The first `HEAD_ROWS` rows."""
        raise NotImplementedError

    def kind(self, column: str) -> Kind:
        return self._head.kind(column) if self._head_shows_kind(column) else super().kind(column)

    def vector_length(self, column: str) -> int:
        return self._head.vector_length(column) if self._head_shows_kind(column) else super().vector_length(column)

    def first_numbers(self, column: str, count: int) -> np.ndarray:
        return self._head.first_numbers(column, count)

    def starts_with_float(self, column: str) -> bool:
        return self._head.starts_with_float(column)

    def _written(self, column: str) -> pl.Series | None:
        return None if self._head._written(column) is None else super()._written(column)

    def _head_shows_kind(self, column: str) -> bool:
        """Whether the first rows show the column's kind: only text can turn out to be something else further on."""
        return self._head._cells(column).dtype != pl.String and self._head.kind(column) not in ("empty", "text")
