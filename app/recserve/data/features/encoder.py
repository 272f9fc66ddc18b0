"""The encoder: the same features from a query as from the table that a model was fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from recserve.data.cells.numerals import Conventions
from recserve.data.features.columns import Column, gather, join_texts
from recserve.data.features.kernels import fill_empty, rescale
from recserve.data.features.logarithms import take_logarithms
from recserve.data.features.statistics import Statistics, block_rows
from recserve.data.messages import counted, listed, quoted
from recserve.data.table.base import Table
from recserve.data.text.vectorizer import TextVectorizer
from recserve.errors import Invalid
from recserve.kernels.pool import map_blocks

Scale = Literal["none", "standard", "range", "robust"]

# Between these two, a sum of squared scaled values stays finite.
LARGEST = 1e100
_SMALLEST_SPREAD = 1e-40


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns a table into features: it picks the fitted columns, fills empty cells and scales.

    A scaled feature is (x - centre) / spread. `dataclasses.replace(encoder, scale=...)` gives another scaling.
    For one of the `log_columns`, x, its statistics and "the data's own units" are those of the logarithm.
    """

    columns: tuple[Column, ...]
    statistics: Statistics
    scale: str
    layouts: list[list[str]]
    """The orders in which a query without column names may list its cells."""
    text_columns: list[str]
    vectorizer: TextVectorizer | None = None
    conventions: Conventions | None = None

    @cached_property
    def feature_names(self) -> list[str]:
        return [name for column in self.columns for name in column.feature_names]

    @cached_property
    def log_columns(self) -> list[str]:
        return [column.name for column in self.columns if column.log_unit]

    @cached_property
    def owners(self) -> np.ndarray:
        """For each feature, the index of its column."""
        return np.repeat(np.arange(len(self.columns)), [column.width for column in self.columns])

    @cached_property
    def centre(self) -> np.ndarray:
        """float64[features]. Even without scaling it is the median, which keeps large values from losing digits."""
        centres = {"standard": self.statistics.mean, "range": self.statistics.low}
        return np.where(self._is("category"), 0.0, centres.get(self.scale, self.statistics.median))

    @cached_property
    def spread(self) -> np.ndarray:
        """float64[features]. Categories stay 0 or 1. A vector is scaled as a whole, and so counts as one column."""
        found = self.statistics
        if self.scale == "none":
            return np.ones(len(found.mean))
        robust = np.where(found.interquartile > 0, found.interquartile, found.deviation)
        spread = {"standard": found.deviation, "range": found.high - found.low, "robust": robust}[self.scale]
        spread = np.sqrt(np.bincount(self.owners, spread**2, len(self.columns)))[self.owners]
        return np.where(self._is("category") | (spread < _SMALLEST_SPREAD), 1.0, spread)

    def read(self, table: Table, narrow: bool = False) -> np.ndarray:
        """float64[rows, features] in the data's own units, with empty cells filled by the median.

        With `narrow`, features that all came as float32 stay so if none is empty.
        """
        if not table.named and self._is_one_vector and len(table.columns) == self.columns[0].width > 1:
            matrix = table.matrix(table.columns, narrow)
        else:
            sources = self.sources(table, self._names)
            if self.conventions:
                table.assume(self.conventions, list(compress(sources, self._are_numbers)))
            matrix = gather(table, self.columns, sources, narrow, note_unknown=True)
        if self.log_columns:
            matrix = take_logarithms(matrix, self.columns)
        if matrix.dtype == np.float32 and not np.isnan(matrix.min(initial=0)):
            return matrix
        return self.filled(matrix.astype(np.float64, copy=False), table)

    def read_text(self, table: Table) -> csr_array | None:
        """float32[rows, terms] of the text columns together, if there are any. A row has length 1, or is empty."""
        if self.vectorizer is None:
            return None
        return self.vectorizer.transform(join_texts(table, self.sources(table, self.text_columns)))

    def transform(self, table: Table) -> np.ndarray:
        """float64[rows, features], scaled."""
        return self.scaled(self.read(table))

    def scaled(self, matrix: np.ndarray) -> np.ndarray:
        """Scale a C-contiguous float64[rows, features] in place."""
        centre, spread = self.centre, self.spread
        map_blocks(lambda start, stop: rescale(matrix[start:stop], centre, spread), len(matrix), block_rows(matrix))
        return matrix

    def unscaled(self, points: np.ndarray) -> np.ndarray:
        """Scaled points in the data's own units. A mean of rows has each category's share, and times in seconds."""
        return points * self.spread + self.centre

    def filled(self, matrix: np.ndarray, table: Table) -> np.ndarray:
        """Fill the empty cells of the table's matrix with medians, in place, and refuse numbers that are too large."""
        if fill_empty(matrix, self.statistics.median, LARGEST):
            row, feature = np.argwhere(np.abs(matrix) > LARGEST)[0]
            raise Invalid(
                f"Column {quoted(self.columns[self.owners[feature]].name)} has {matrix[row, feature]:g} in "
                f"{table.where(row)}, and distances need numbers within ±{LARGEST:g}. Correct it or leave it empty."
            )
        return matrix

    def sources(self, table: Table, names: Sequence[str]) -> Sequence[str]:
        """The table's columns that stand for these fitted ones: by name, or by position if it has no names."""
        if table.named:
            found = [table.find(name) for name in names]
            if None in found:
                missing = [name for name, source in zip(names, found, strict=True) if source is None]
                raise Invalid(
                    f"data: the model needs {listed(missing)}, but the columns are {listed(table.columns)}. "
                    "Add what is missing, with null or an empty cell where there is no value."
                )
            return [source for source in found if source is not None]
        places = self._places.get(len(table.columns))
        if places is None:
            raise Invalid(
                f"data: each row has {counted(len(table.columns), 'value')}, but the model needs "
                f"{len(self.layouts[0])}: {listed(self.layouts[0])}. Send those, in that order or as objects."
            )
        return [table.columns[places[name]] for name in names]

    def source(self, table: Table, name: str) -> str | None:
        """The same for a column that a query may lack, such as the target."""
        if table.named:
            return table.find(name)
        place = self._places.get(len(table.columns), {}).get(name)
        return None if place is None else table.columns[place]

    def _is(self, kind: str) -> np.ndarray:
        return np.array([column.kind == kind for column in self.columns], bool)[self.owners]

    @cached_property
    def _names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def _are_numbers(self) -> list[bool]:
        return [column.kind == "number" for column in self.columns]

    @cached_property
    def _is_one_vector(self) -> bool:
        return [column.kind for column in self.columns] == ["vector"] and not self.text_columns

    @cached_property
    def _places(self) -> dict[int, dict[str, int]]:
        return {len(names): {name: at for at, name in enumerate(names)} for names in self.layouts}
