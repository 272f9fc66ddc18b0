"""Kernels that turn neighbours into predictions.

They take `rows` and `distances` as in `Neighbours`. Those with `ks`, an ascending int64 array, answer for every k in
one pass, so that validation can compare them all for the price of one search.
"""

import numpy as np

from recserve.kernels.jit import exact_kernel, inline_kernel


@inline_kernel
def _vote_weight(distances: np.ndarray, query: int, rank: int, power: int) -> float:
    """(nearest distance / this distance)^power, for a power of 0 to 2. If the nearest is at 0, farther rows get 0."""
    if not power or distances[query, rank] == distances[query, 0]:
        return 1.0
    ratio = distances[query, 0] / distances[query, rank]
    return ratio if power == 1 else ratio * ratio


@exact_kernel
def vote(
    rows: np.ndarray,
    distances: np.ndarray,
    codes: np.ndarray,
    classes: int,
    ks: np.ndarray,
    power: int,
    actual: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A weighted majority vote. A tie goes to the tied class with the nearest neighbour.

    `codes` is int32[training rows], their classes. `actual` is int32[queries], or empty if the truth is unknown.
    Returns three [len(ks), queries] arrays: the winning class, its share of the vote, and the Brier score against
    `actual`.
    """
    shape = len(ks), len(rows)
    winners, shares, briers = np.empty(shape, np.int32), np.empty(shape), np.empty(shape)
    tally, first_rank = np.zeros(classes), np.zeros(classes, np.int32)
    for query in range(len(rows)):
        rank, total, sum_of_squares, best = 0, 0.0, 0.0, codes[rows[query, 0]]
        for at in range(len(ks)):
            while rank < min(ks[at], rows.shape[1]) and rows[query, rank] >= 0:
                code, weight = codes[rows[query, rank]], _vote_weight(distances, query, rank, power)
                if tally[code] == 0:
                    first_rank[code] = rank
                sum_of_squares += weight * (2 * tally[code] + weight)
                tally[code] += weight
                total += weight
                if tally[code] > tally[best] or (tally[code] == tally[best] and first_rank[code] < first_rank[best]):
                    best = code
                rank += 1
            winners[at, query], shares[at, query] = best, tally[best] / total
            briers[at, query] = sum_of_squares / total**2 - 2 * tally[actual[query]] / total + 1 if len(actual) else 0.0
        for used in range(rank):
            tally[codes[rows[query, used]]] = 0
    return winners, shares, briers


@exact_kernel
def average(rows: np.ndarray, distances: np.ndarray, values: np.ndarray, ks: np.ndarray, power: int) -> np.ndarray:
    """float64[len(ks), queries]: the weighted mean of the neighbours' `values`, which are float64[training rows]."""
    means = np.empty((len(ks), len(rows)))
    for query in range(len(rows)):
        rank, total, weighted = 0, 0.0, 0.0
        for at in range(len(ks)):
            while rank < min(ks[at], rows.shape[1]) and rows[query, rank] >= 0:
                weight = _vote_weight(distances, query, rank, power)
                total += weight
                weighted += weight * values[rows[query, rank]]
                rank += 1
            means[at, query] = weighted / total
    return means


@exact_kernel
def class_shares(
    rows: np.ndarray, distances: np.ndarray, codes: np.ndarray, classes: int, k: int, power: int
) -> np.ndarray:
    """float64[queries, classes]: each class's share of the vote of the `k` nearest."""
    shares = np.zeros((len(rows), classes))
    for query in range(len(rows)):
        for rank in range(min(k, rows.shape[1])):
            if rows[query, rank] >= 0:
                shares[query, codes[rows[query, rank]]] += _vote_weight(distances, query, rank, power)
        shares[query] /= shares[query].sum()
    return shares


@exact_kernel
def spreads(rows: np.ndarray, values: np.ndarray, centres: np.ndarray, k: int) -> np.ndarray:
    """float64[queries]: the mean distance of the `k` nearest rows' `values` from the query's centre."""
    means = np.empty(len(rows))
    for query in range(len(rows)):
        count, total = 0, 0.0
        while count < min(k, rows.shape[1]) and rows[query, count] >= 0:
            total += abs(values[rows[query, count]] - centres[query])
            count += 1
        means[query] = total / count
    return means
