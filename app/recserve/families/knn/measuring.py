"""Exact distances between dense rows, in float64 by direct differences. `space` is (metric, centre, weights)."""

import numpy as np

from recserve.kernels.jit import inline_kernel, kernel
from recserve.kernels.topk import clear, offer, sort_heap

L1, L2, COSINE = 0, 1, 2
METRICS = {"l1": L1, "l2": L2, "cosine": COSINE}


@kernel
def place(points: np.ndarray, row: int, space: tuple, placed: np.ndarray) -> float:
    """Write (x - centre) * weights, at length 1 for cosine. Returns what it was shrunk by, which is 0 for no length."""
    metric, centre, weights = space
    square = 0.0
    for at in range(len(placed)):
        placed[at] = (points[row, at] - centre[at]) * weights[at]
        square += placed[at] * placed[at]
    if metric != COSINE:
        return 1.0
    shrink = 1 / np.sqrt(square) if square > 0 else 0.0
    for at in range(len(placed)):
        placed[at] *= shrink
    return shrink


@kernel
def place_all(points: np.ndarray, space: tuple, placed: np.ndarray) -> np.ndarray:
    shrink = np.empty(len(points))
    for row in range(len(points)):
        shrink[row] = place(points, row, space, placed[row])
    return shrink


@inline_kernel
def exact(points: np.ndarray, row: int, shrink: float, probes: np.ndarray, query: int, space: tuple) -> float:
    """The distance by direct differences, squared for L2. For cosine the probe is placed, and has a length."""
    metric, centre, weights = space
    total = 0.0
    if metric == L1:
        for at in range(len(weights)):
            total += abs(points[row, at] - probes[query, at]) * weights[at]
    elif metric == L2:
        for at in range(len(weights)):
            total += ((points[row, at] - probes[query, at]) * weights[at]) ** 2
    else:
        for at in range(len(weights)):
            total += ((points[row, at] - centre[at]) * weights[at] * shrink - probes[query, at]) ** 2
        # Rounding must not part a row from its own multiple.
        total = 1.0 if shrink == 0 else 0.0 if total < 1e-30 else total / 2
    return total


@kernel
def finish(nearness: np.ndarray, found: np.ndarray, metric: int) -> None:
    """Turn heaps of negated distances into distances, nearest first. Unfilled places get row -1 and infinity."""
    for query in range(len(found)):
        real = sort_heap(nearness[query], found[query])
        for at in range(found.shape[1]):
            distance = abs(nearness[query, at])
            nearness[query, at] = np.sqrt(distance) if metric == L2 else distance
            found[query, at] = found[query, at] if at < real else -1


@kernel
def best_among(
    points: np.ndarray,
    space: tuple,
    queries: np.ndarray,
    candidates: np.ndarray,
    distances: np.ndarray,
    found: np.ndarray,
) -> None:
    """Fill distances[queries, k] and found[queries, k] from each query's distinct `candidates`, where -1 is none."""
    probes, spare, by_angle = np.empty_like(queries), np.empty(points.shape[1]), space[0] == COSINE
    lengths = place_all(queries, space, probes)
    for query in range(len(queries)):
        clear(distances[query], found[query])
        for row in candidates[query]:
            if row >= 0:
                shrink = place(points, row, space, spare) if by_angle else 1.0
                distance = exact(points, row, shrink, probes if by_angle else queries, query, space)
                offer(distances[query], found[query], -distance if lengths[query] else -1.0, row)
    finish(distances, found, space[0])
