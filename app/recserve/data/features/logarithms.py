"""Logarithms of heavy-tailed columns, such as spend, whose few largest values would decide every distance.

A value x becomes sign(x) · log(1 + |x| / unit), which also takes zero and negative values. The unit is one of the
column's small values, so that dollars and cents give the same features.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from recserve.data.features.columns import Column
from recserve.data.messages import listed, quoted
from recserve.data.table.base import Table
from recserve.errors import Invalid

LogColumns = Sequence[str] | Literal["auto"]

_UNIT_QUANTILE = 0.05
# The skewness of the exponential distribution, whose tail is the heaviest that is not called heavy.
_HEAVY_SKEWNESS = 2.0
_FEWEST_VALUES, _MOST_NEGATIVE = 10, 0.05


def choose_logarithms(table: Table, columns: Sequence[Column], sample: np.ndarray, wanted: LogColumns) -> list[Column]:
    """The columns, with a `log_unit` for the wanted ones. `sample` is some rows' features, with NaN where empty."""
    numbers = {column.name for column in columns if column.kind == "number"}
    named = [] if wanted == "auto" else [table.require(name, "log_columns") for name in wanted]
    for name in named:
        if name not in numbers:
            raise Invalid(f"log_columns: {quoted(name)} is not a feature that holds one number a row. Leave it out.")
    chosen = list(columns)
    for at, feature in enumerate(_first_features(columns)):
        if columns[at].name in (numbers if wanted == "auto" else named):
            values = sample[:, feature].astype(np.float64)
            values = values[~np.isnan(values)]
            if wanted != "auto" or _is_heavy_tailed(values):
                chosen[at] = replace(columns[at], log_unit=_unit(values))
    if wanted == "auto" and (names := [column.name for column in chosen if column.log_unit]):
        table.note(f"took the logarithm of {listed(names)}, where a few very large values would decide the clusters")
    return chosen


def take_logarithms(matrix: np.ndarray, columns: Sequence[Column]) -> np.ndarray:
    """Change a [rows, features] in the data's own units, in place if it is float64."""
    for feature, unit in _units(columns):
        matrix = matrix.astype(np.float64, copy=False)
        matrix[:, feature] = _logarithm(matrix[:, feature], unit)
    return matrix


def undo_logarithms(points: np.ndarray, columns: Sequence[Column]) -> np.ndarray:
    """A copy of a float64[..., features], in the data's own units."""
    points = points.copy()
    for feature, unit in _units(columns):
        values = points[..., feature]
        points[..., feature] = np.sign(values) * np.expm1(np.abs(values)) * unit
    return points


def _first_features(columns: Sequence[Column]) -> list[int]:
    return np.cumsum([0, *(column.width for column in columns)])[:-1].tolist()


def _units(columns: Sequence[Column]) -> list[tuple[int, float]]:
    return [(at, one.log_unit) for at, one in zip(_first_features(columns), columns, strict=True) if one.log_unit]


def _logarithm(values: np.ndarray, unit: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.sign(values) * np.log1p(np.abs(values) / unit)


def _unit(values: np.ndarray) -> float:
    sizes = np.abs(values[values != 0])
    return float(np.quantile(sizes, _UNIT_QUANTILE, method="nearest")) if len(sizes) else 1.0


def _is_heavy_tailed(values: np.ndarray) -> bool:
    """A small, distant group is skewed too, but it stays so under the logarithm, and should stay a cluster."""
    if len(values) < _FEWEST_VALUES or np.mean(values < 0) > _MOST_NEGATIVE:
        return False
    skewness = _skewness(values)
    if not skewness > _HEAVY_SKEWNESS or len(np.unique(values)) < _FEWEST_VALUES:
        return False
    return abs(_skewness(_logarithm(values, _unit(values)))) < skewness / 2


def _skewness(values: np.ndarray) -> float:
    """NaN for a constant."""
    with np.errstate(all="ignore"):
        scores = (values - values.mean()) / values.std()
        return float(np.mean(scores * scores * scores))
