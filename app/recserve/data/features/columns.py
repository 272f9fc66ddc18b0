"""A column as a feature, and the cells of such columns as one matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from recserve.data.cells.values import as_category, spell
from recserve.data.messages import listed, quoted
from recserve.data.table.base import Table
from recserve.errors import Invalid

# Up to here, a Python loop is quicker than numbering the column's values.
_FEW_ROWS = 200


@dataclass(frozen=True)
class Column:
    """One column of the table as `width` features.

    `kind` is "number", "time" (Unix seconds), "vector" or "category", which is one-hot encoded by its `levels`.
    """

    name: str
    kind: str
    width: int = 1
    levels: list[str] = field(default_factory=list)
    is_list: bool = False
    """Whether a category's cells are lists, such as tags, so that a row may have several levels."""
    log_unit: float = 0.0
    """If not 0, the feature is the number's logarithm in this unit."""

    @property
    def feature_names(self) -> list[str]:
        if self.kind == "category":
            return [f"{self.name}={level}" for level in self.levels]
        return [f"{self.name}[{at}]" for at in range(self.width)] if self.kind == "vector" else [self.name]

    def write(self, table: Table, source: str, block: np.ndarray) -> list[str]:
        """Write the table's column `source` into `block`, a float64[rows, width] of zeros.

        Returns the categories in it that are not among `levels`.
        """
        unknown: list[str] = []
        if self.kind == "time":
            block[:, 0] = table.times(source)
        elif self.kind == "vector":
            block[:] = self.vectors(table, source, narrow=True)
        elif self.is_list or table.rows <= _FEW_ROWS:
            for row, elements in enumerate(list_levels(table, source) if self.is_list else _levels(table, source)):
                for level in elements:
                    if (place := self._places.get(level.lower())) is None:
                        unknown.append(level)
                    else:
                        block[row, place] = 1
        else:
            levels, codes = table.levels(source)
            places = np.array([*(self._places.get(level.lower(), -1) for level in levels.to_list()), -1])
            unknown, codes = levels.filter(places[:-1] < 0).to_list(), places[codes]
            rows = np.flatnonzero(codes >= 0)
            block[rows, codes[rows]] = 1
        return unknown

    def vectors(self, table: Table, source: str, narrow: bool = False) -> np.ndarray:
        if table.kind(source) == "empty":
            return np.full((table.rows, self.width), np.nan)
        vectors = table.vectors(source, narrow)
        if vectors.shape[1] != self.width:
            raise Invalid(
                f"Column {quoted(source)} has lists of {vectors.shape[1]} numbers, but the model was fitted on lists "
                f"of {self.width}. Send lists of that length."
            )
        return vectors

    @cached_property
    def _places(self) -> dict[str, int]:
        return {level.lower(): place for place, level in enumerate(self.levels)}


def list_levels(table: Table, column: str) -> list[list[str]]:
    """Each row's list as categories."""
    return [
        [level for value in cell or () if (level := as_category(spell(value) or ""))] for cell in table.lists(column)
    ]


def _levels(table: Table, column: str) -> list[list[str]]:
    """Each row's category as a list of one, or of none."""
    return [[level] if (level := as_category(text)) else [] for text in table.texts(column).to_list()]


def gather(
    table: Table, columns: Sequence[Column], sources: Sequence[str], narrow: bool = False, note_unknown: bool = False
) -> np.ndarray:
    """float64[rows, features] in the data's own units, NaN where a number is missing. `narrow` may keep float32."""
    numeric = [source for column, source in zip(columns, sources, strict=True) if column.kind == "number"]
    if len(numeric) == len(columns):
        return table.matrix(numeric, narrow)
    if [column.kind for column in columns] == ["vector"]:
        return columns[0].vectors(table, sources[0], narrow)
    matrix = np.zeros((table.rows, sum(column.width for column in columns)))
    start, places = 0, []
    for column, source in zip(columns, sources, strict=True):
        if column.kind == "number":
            places.append(start)
        elif (unknown := column.write(table, source, matrix[:, start : start + column.width])) and note_unknown:
            values = listed(list(dict.fromkeys(unknown)))
            table.note(f"column {quoted(source)}: took {values} as empty, which the fit never saw or saw too seldom")
        start += column.width
    if places:
        matrix[:, places] = table.matrix(numeric)
    return matrix


def join_texts(table: Table, sources: Sequence[str]) -> pl.Series:
    texts = [table.texts(source) for source in sources]
    return texts[0] if len(texts) == 1 else pl.select(pl.concat_str(texts, separator="\n")).to_series()
