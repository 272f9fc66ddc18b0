"""Rows as points, and the space that they are measured in."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recserve.data.features.encoder import Encoder


@dataclass(frozen=True, eq=False)
class Points:
    """Training rows or queries: their dense features and, if the model reads text, their TF-IDF vectors."""

    dense: np.ndarray
    """float32 or float64[rows, features] in the data's own units. Queries are float64."""
    text: csr_array | None = None
    """float32[rows, terms]."""

    def __len__(self) -> int:
        return len(self.dense)

    def take(self, rows: np.ndarray) -> "Points":
        return Points(self.dense.take(rows, axis=0), None if self.text is None else self.text[rows])

    def widened(self) -> "Points":
        return Points(self.dense.astype(np.float64, copy=False), self.text)


@dataclass(frozen=True, eq=False)
class Space:
    """How features are scaled before distances are measured.

    A row lies at (dense - centre) * weights, followed by text * text_weight. `centre` and `weights` are
    float64[features], and the centre matters only to cosine.
    """

    centre: np.ndarray
    weights: np.ndarray
    text_weight: float = 1.0
    mixing: np.ndarray | None = None
    """float64[features, features] that the row is then multiplied by, for a Mahalanobis distance. Not with text."""

    @classmethod
    def of(cls, encoder: Encoder, scale: str, text_weight: float = 1.0) -> "Space":
        """The space of one of the encoder's scalings. Unscaled, angles are seen from the origin."""
        scaled = replace(encoder, scale=scale)
        return cls(np.zeros_like(scaled.centre) if scale == "none" else scaled.centre, 1 / scaled.spread, text_weight)

    def reweighted(self, factors: np.ndarray) -> "Space":
        return replace(self, weights=self.weights * factors)


class Neighbours(NamedTuple):
    """int32 rows and float64 distances, [queries, k] each, nearest first. Where there are too few, the row is -1."""

    rows: np.ndarray
    distances: np.ndarray

    @classmethod
    def empty(cls, queries: int, k: int) -> "Neighbours":
        return cls(np.empty((queries, k), np.int32), np.empty((queries, k)))


NO_GROUPS = np.empty(0, np.int32)
