"""Exact distances between dense rows.

They are summed in float64 from the differences themselves, since |x|² + |q|² - 2x·q loses the digits that tell near
rows apart. `points` is float32 or float64[rows, features] and `queries` is float64[queries, features], both in the
data's own units. To transform a row is to take (x - centre) * weights, and for cosine to scale that to length 1.
"""

from typing import NamedTuple

import numpy as np

from recserve.families.knn.space import Space
from recserve.kernels.jit import exact_kernel, inline_kernel, kernel
from recserve.kernels.topk import clear, offer, sort_heap

L1, L2, COSINE = 0, 1, 2
METRICS = {"l1": L1, "l2": L2, "cosine": COSINE}


class Geometry(NamedTuple):
    """A metric and a `Space`, in the form that kernels take. The arrays are float64[features]."""

    metric: int
    centre: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, space: Space, metric: str) -> "Geometry":
        return cls(METRICS[metric], space.centre, space.weights)


@kernel
def transform_row(points: np.ndarray, row: int, geometry: Geometry, transformed: np.ndarray) -> float:
    """Write one transformed row into float64[features].

    Returns the factor that scaled it: 1 / its length for cosine, or 0 if it has none, and 1 for the other metrics.
    """
    metric, centre, weights = geometry
    square = 0.0
    for at in range(len(transformed)):
        transformed[at] = (points[row, at] - centre[at]) * weights[at]
        square += transformed[at] * transformed[at]
    if metric != COSINE:
        return 1.0
    inverse_norm = 1 / np.sqrt(square) if square > 0 else 0.0
    for at in range(len(transformed)):
        transformed[at] *= inverse_norm
    return inverse_norm


@kernel
def transform_rows(points: np.ndarray, geometry: Geometry, transformed: np.ndarray) -> np.ndarray:
    """`transform_row` into float64[rows, features]. Returns the factors, float64[rows]."""
    inverse_norm = np.empty(len(points))
    for row in range(len(points)):
        inverse_norm[row] = transform_row(points, row, geometry, transformed[row])
    return inverse_norm


@inline_kernel
def exact_distance(
    points: np.ndarray, row: int, inverse_norm: float, queries: np.ndarray, query: int, geometry: Geometry
) -> float:
    """The distance from a row to a query, squared for L2. For cosine the queries must be transformed and not zero."""
    metric, centre, weights = geometry
    total = 0.0
    if metric == L1:
        for at in range(len(weights)):
            total += abs(points[row, at] - queries[query, at]) * weights[at]
    elif metric == L2:
        for at in range(len(weights)):
            total += ((points[row, at] - queries[query, at]) * weights[at]) ** 2
    else:
        for at in range(len(weights)):
            total += ((points[row, at] - centre[at]) * weights[at] * inverse_norm - queries[query, at]) ** 2
        # A multiple of the query is at distance 0, whatever the rounding.
        total = 1.0 if inverse_norm == 0 else 0.0 if total < 1e-30 else total / 2
    return total


@kernel
def sort_neighbours(heaps: np.ndarray, found: np.ndarray, metric: int) -> None:
    """Turn top-k heaps of negated distances and their rows, [queries, k] each, into `Neighbours` in place.

    Places that were never filled get row -1 and an infinite distance.
    """
    for query in range(len(found)):
        filled = sort_heap(heaps[query], found[query])
        for at in range(found.shape[1]):
            distance = abs(heaps[query, at])
            heaps[query, at] = np.sqrt(distance) if metric == L2 else distance
            found[query, at] = found[query, at] if at < filled else -1


@kernel
def nearest_among(
    points: np.ndarray,
    geometry: Geometry,
    queries: np.ndarray,
    candidates: np.ndarray,
    distances: np.ndarray,
    found: np.ndarray,
) -> None:
    """Fill distances[queries, k] and found[queries, k] with the nearest of each query's candidates.

    `candidates` is int64[queries, any] of distinct rows, padded with -1.
    """
    unit_queries, scratch, is_cosine = np.empty_like(queries), np.empty(points.shape[1]), geometry.metric == COSINE
    query_inverse_norms = transform_rows(queries, geometry, unit_queries)
    for query in range(len(queries)):
        clear(distances[query], found[query])
        for row in candidates[query]:
            if row >= 0:
                inverse_norm = transform_row(points, row, geometry, scratch) if is_cosine else 1.0
                distance = exact_distance(
                    points, row, inverse_norm, unit_queries if is_cosine else queries, query, geometry
                )
                offer(distances[query], found[query], -distance if query_inverse_norms[query] else -1.0, row)
    sort_neighbours(distances, found, geometry.metric)


@exact_kernel
def mix(points: np.ndarray, centre: np.ndarray, weights: np.ndarray, mixing: np.ndarray, mixed: np.ndarray) -> None:
    """Add ((points - centre) * weights) @ mixing to mixed[rows, features]. `mixing` is [features, features].

    BLAS would round a row differently in batches of different sizes, and so move a training row away from itself.
    """
    for row in range(len(points)):
        for source in range(len(weights)):
            value = (points[row, source] - centre[source]) * weights[source]
            for at in range(len(weights)):
                mixed[row, at] += value * mixing[source, at]
