"""Half of an ALS pass: a few steps of preconditioned conjugate gradients for each row.

With y the rows of `fixed`, row r's vector x minimizes

    ridge[r] |x|^2 + sum over all y of (y.x - t)^2 + sum over the row's entries of w (y.x - t)^2,

where t is the entry's target, or 0 without an entry, and w = row_weight[r] * column_weight[the entry's column].
The caller has rotated `fixed` so that its Gram matrix is the diagonal `gram`. That makes the sum over all y cost
one product per factor, and makes the diagonal of the whole system a preconditioner that leaves few steps to do.
All vectors are padded with zeros to a multiple of `LANES`.
"""

from typing import Any

import numpy as np

from recserve.kernels.jit import inline_kernel, kernel
from recserve.kernels.simd.lanes import LANES, broadcast, lane_sum, load, prefetch, store

# Entries are taken in runs whose rows of `fixed` stay in the nearest cache from their dot products to their sum.
_RUN = 24
# More numbers than this are no longer in a near cache when a row's next step comes back to them.
_CACHED = 1 << 15
_SOLVED = np.float32(1e-11)
_TINY = np.float32(1e-30)


@inline_kernel
def _dots(
    fixed: np.ndarray, offsets: np.ndarray, start: Any, stop: Any, x: np.ndarray, dots: np.ndarray, prefetching: bool
) -> None:
    """dots[e] = y.x for the entries from `start` to `stop`, where y is the row of `fixed` at `offsets[e]`."""
    for e in range(start, stop):
        dots[e] = 0
    for f in range(0, len(x), LANES):
        part = load(x, f)
        for e in range(start, stop):
            if prefetching:
                prefetch(fixed, offsets[e + np.uint64(_RUN)] + f)
            dots[e] += lane_sum(load(fixed, offsets[e] + f) * part)


@inline_kernel
def _add_entries(
    fixed: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    weighted_targets: np.ndarray,
    count: int,
    x: np.ndarray,
    dots: np.ndarray,
    residual: np.ndarray,
    diagonal: np.ndarray,
) -> np.float32:
    """Add the entries' terms to the residual at `x` and to the diagonal, and return their part of the loss."""
    loss = np.float32(0)
    for run in range(0, count, _RUN):
        # Unsigned positions spare the check for negative ones.
        start, stop = np.uint64(run), np.uint64(min(run + _RUN, count))
        _dots(fixed, offsets, start, stop, x, dots, False)
        for f in range(0, len(x), LANES):
            sums, squares = load(residual, f), load(diagonal, f)
            for e in range(start, stop):
                prefetch(fixed, offsets[e + np.uint64(_RUN)] + f)
                y = load(fixed, offsets[e] + f)
                sums = sums + broadcast(weighted_targets[e] - weights[e] * dots[e]) * y
                squares = squares + broadcast(weights[e]) * y * y
            store(residual, f, sums)
            store(diagonal, f, squares)
    for at in range(count):
        loss += dots[at] * (weights[at] * dots[at] - weighted_targets[at] - weighted_targets[at])
    return loss


@inline_kernel
def _add_product(
    fixed: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    count: int,
    direction: np.ndarray,
    dots: np.ndarray,
    product: np.ndarray,
    last: bool,
) -> np.float32:
    """The entries' curvature along `direction`. Their terms are added to `product` unless this step is the last."""
    curvature = np.float32(0)
    for run in range(0, count, _RUN):
        start, stop = np.uint64(run), np.uint64(min(run + _RUN, count))
        _dots(fixed, offsets, start, stop, direction, dots, count * len(direction) > _CACHED)
        for f in range(0, 0 if last else len(direction), LANES):
            sums = load(product, f)
            for e in range(start, stop):
                sums = sums + broadcast(weights[e] * dots[e]) * load(fixed, offsets[e] + f)
            store(product, f, sums)
    for at in range(count):
        curvature += weights[at] * dots[at] * dots[at]
    return curvature


@kernel
def solve_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    targets: np.ndarray,
    row_weight: np.ndarray,
    column_weight: np.ndarray,
    ridge: np.ndarray,
    fixed: np.ndarray,
    gram: np.ndarray,
    solved: np.ndarray,
    steps: int,
    stride: float,
) -> float:
    """Take at most `steps` steps from each row of `solved`, and move it `stride` times as far as they went.

    indptr: int32[rows + 1]. indices: int32[entries]. targets: float32[entries].
    row_weight, ridge: float32[rows]. column_weight: float32[columns].
    fixed: float32[columns, width]. gram: float32[width]. solved: float32[rows, width].
    Returns the sum of the losses where the steps ended.
    """
    width, longest = fixed.shape[1], 0
    for row in range(len(solved)):
        longest = max(longest, indptr[row + 1] - indptr[row] + _RUN)
    offsets = np.zeros(longest, np.int64)
    weights, weighted_targets, dots = (
        np.empty(longest, np.float32),
        np.empty(longest, np.float32),
        np.empty(longest, np.float32),
    )
    scratch = np.empty((5, width), np.float32)
    x, residual, diagonal, direction, product = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    losses = 0.0
    for row in range(len(solved)):
        first, count = np.int64(indptr[row]), indptr[row + 1] - indptr[row]
        penalty, loss = broadcast(ridge[row]), np.float32(0)
        # The offsets into `fixed` continue into the next rows, so that those can be prefetched.
        for e in range(min(count + _RUN, len(indices) - first)):
            offsets[e] = np.int64(indices[np.uint64(first + e)]) * width
        for e in range(count):
            entry = np.uint64(first + e)
            weights[e] = row_weight[row] * column_weight[np.uint32(indices[entry])]
            weighted_targets[e] = targets[entry] + weights[e] * targets[entry]
            loss += weighted_targets[e] * targets[entry]

        squares = broadcast(0)
        for f in range(0, width, LANES):
            start, base = load(solved, row * width + f) * broadcast(count > 0), load(gram, f) + penalty
            store(x, f, start)
            store(diagonal, f, base)
            store(residual, f, broadcast(0) - base * start)
            squares = squares + base * start * start
        loss += lane_sum(squares) + _add_entries(
            fixed, offsets, weights, weighted_targets, count, x, dots, residual, diagonal
        )

        size, enough = np.float32(0), _TINY
        for step in range(steps):
            sizes = broadcast(0)
            for f in range(0, width, LANES):
                scaled = load(residual, f) / load(diagonal, f)
                store(product, f, scaled)
                sizes = sizes + scaled * load(residual, f)
            previous, size = size, lane_sum(sizes)
            if not size > enough:
                break
            enough, squares = max(enough, size * _SOLVED), broadcast(0)
            for f in range(0, width, LANES):
                conjugate = (
                    load(product, f) + broadcast(size / previous) * load(direction, f) if step else load(product, f)
                )
                store(direction, f, conjugate)
                store(product, f, (load(gram, f) + penalty) * conjugate)
                squares = squares + load(product, f) * conjugate
            curvature = _add_product(fixed, offsets, weights, count, direction, dots, product, step == steps - 1)
            length = size / (lane_sum(squares) + curvature)
            loss -= length * size
            for f in range(0, width, LANES):
                store(x, f, load(x, f) + broadcast(length) * load(direction, f))
                store(residual, f, load(residual, f) - broadcast(length) * load(product, f))

        overshoot = np.float32(stride - 1 if count else 0)
        for f in range(width):
            value = x[f] + overshoot * (x[f] - solved[row, f])
            # A factor that the penalty is shrinking away would pass through the slow denormal numbers.
            solved[row, f] = value if value * value > np.float32(1e-20) else np.float32(0)
        losses += loss
    return losses
