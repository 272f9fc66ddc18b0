"""The loops of the rating solvers. A vector is a bias followed by factors; a prediction is b_u + b_i + p_u·q_i."""

import numpy as np

from recserve.kernels.jit import exact_kernel, inline_kernel, kernel

ZERO = np.float32(0)
ONE = np.float32(1)


@exact_kernel
def group_starts(key: np.ndarray, groups: int) -> np.ndarray:
    """Where each group starts once sorted by `key`, and where the last ends."""
    starts = np.zeros(groups + 1, np.int64)
    for value in key:
        starts[value + 1] += 1
    for at in range(groups):
        starts[at + 1] += starts[at]
    return starts


@exact_kernel
def grouped(values: np.ndarray, key: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The values in order of `key`, by a stable counting sort."""
    free, ordered = starts.copy(), np.empty_like(values)
    for at in range(len(key)):
        ordered[free[key[at]]] = values[at]
        free[key[at]] += 1
    return ordered


@kernel
def predict_pairs(users: np.ndarray, items: np.ndarray, user: np.ndarray, item: np.ndarray) -> np.ndarray:
    """float64[pairs], from vectors (users, width) and (items, width) and the int32[pairs] rows of each."""
    predictions = np.empty(len(user))
    for at in range(len(user)):
        p, q = users[user[at]], items[item[at]]
        total = np.float64(p[0]) + q[0]
        p, q = p[1:], q[1:]
        for k in range(len(p)):
            total += np.float64(p[k]) * q[k]
        predictions[at] = total
    return predictions


@inline_kernel
def _transpose(vectors: np.ndarray, rows: np.ndarray, lines: np.ndarray, stride: int) -> None:
    """Set lines[k × stride + j] to vectors[rows[j], k], for j up to the next multiple of four.

    Taking four rows at once halves the time, and unsigned indices spare the check for negative ones.
    """
    last = len(rows) - 1
    for at in range(0, len(rows), 4):
        a, b = np.uint32(rows[at]), np.uint32(rows[min(at + 1, last)])
        c, d = np.uint32(rows[min(at + 2, last)]), np.uint32(rows[min(at + 3, last)])
        for k in range(vectors.shape[1]):
            to = k * stride + at
            values = vectors[a, k], vectors[b, k], vectors[c, k], vectors[d, k]
            lines[np.uint64(to)], lines[np.uint64(to + 1)], lines[np.uint64(to + 2)], lines[np.uint64(to + 3)] = values


@kernel
def update_vectors(
    starts: np.ndarray,
    other: np.ndarray,
    target: np.ndarray,
    others: np.ndarray,
    other_weight: np.ndarray,
    vectors: np.ndarray,
    weight: np.ndarray,
    expected: np.ndarray,
    precision: np.ndarray,
    noise: np.ndarray,
    relaxation: float,
    first: int,
    squares: np.ndarray,
) -> None:
    """Update a block of one side's `vectors` (rows, width) against `others`, one coordinate at a time from `first`.

    Row r has the cost  weight[r] Σ_j other_weight[j] e_rj² + Σ_k precision[k] (x_rk - expected_rk)².
    Each coordinate moves `relaxation` times the way to its minimum, plus its `noise` in units of its conditional
    standard deviation: no noise is least squares, normal noise is Gibbs sampling.

    starts: (rows + 1,). other, target: (ratings,). others: (other rows, width). other_weight: (other rows,).
    weight: (rows,). expected, noise: (rows, width). precision: (width,).
    Writes each row's Σ_j other_weight[j] e² to `squares`.
    """
    rows, width = vectors.shape
    longest = 1
    for row in range(rows):
        longest = max(longest, starts[row + 1] - starts[row])
    # One line per coordinate, so that the loops below run over contiguous memory. The odd number of cache
    # lines keeps them from competing for the same cache sets.
    design = np.empty(width * (longest + 32), np.float32)
    residual = np.empty(longest, np.float32)
    for row in range(rows):
        begin, count = starts[row], starts[row + 1] - starts[row]
        stride = ((count + 15) // 16 | 1) * 16
        x, errors = vectors[row], residual[:count]
        _transpose(others, other[begin : begin + count], design, stride)
        # Scaling by the root of each weight leaves plain least squares. Line 0 held the other side's biases.
        for at in range(count):
            entry = np.uint64(begin + at)
            root = np.sqrt(other_weight[np.uint32(other[entry])])
            errors[at] = root * (target[entry] - design[at] - x[0])
            design[at] = root
        for k in range(1, width):
            line, value = design[k * stride : k * stride + count], x[k]
            for at in range(count):
                line[at] *= design[at]
                errors[at] -= value * line[at]
        for k in range(first, width):
            line = design[k * stride : k * stride + count]
            curvature, slope = ZERO, ZERO
            for at in range(count):
                curvature += line[at] * line[at]
                slope += line[at] * errors[at]
            variance = ONE / (weight[row] * curvature + precision[k])
            descent = weight[row] * slope + precision[k] * (expected[row, k] - x[k])
            step = np.float32(relaxation) * descent * variance + noise[row, k] * np.sqrt(variance)
            x[k] += step
            for at in range(count):
                errors[at] -= step * line[at]
        total = ZERO
        for at in range(count):
            total += errors[at] * errors[at]
        squares[row] = total


@kernel
def update_hints(
    starts: np.ndarray,
    member: np.ndarray,
    share: np.ndarray,
    deviation: np.ndarray,
    precision: np.ndarray,
    hints: np.ndarray,
    hint_precision: np.ndarray,
    noise: np.ndarray,
    relaxation: float,
) -> None:
    """One Gibbs pass over the regression  x_r = centre + share[r] Σ_j hints[j] + deviation[r].

    Hint j counts for the rows member[starts[j]:starts[j + 1]]. `deviation` is updated along with `hints`.
    share: (rows,). deviation: (rows, width). hints, noise: (other rows, width). Both precisions: (width,).
    """
    width = hints.shape[1]
    step = np.empty(width, np.float32)
    for j in range(len(hints)):
        rows, hint, draws = member[starts[j] : starts[j + 1]], hints[j], noise[j]
        curvature = ZERO
        for k in range(width):
            step[k] = 0
        for row in rows:
            part, left = share[row], deviation[row]
            curvature += part * part
            for k in range(width):
                step[k] += part * left[k]
        for k in range(width):
            variance = ONE / (precision[k] * curvature + hint_precision[k])
            descent = precision[k] * step[k] - hint_precision[k] * hint[k]
            step[k] = np.float32(relaxation) * descent * variance + draws[k] * np.sqrt(variance)
            hint[k] += step[k]
        for row in rows:
            part, left = share[row], deviation[row]
            for k in range(width):
                left[k] -= part * step[k]


@kernel
def descend(
    user: np.ndarray,
    item: np.ndarray,
    target: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    rate: float,
    penalty: float,
    biases: bool,
) -> float:
    """An SGD step on  e² + penalty (|p|² + |q|²)  for each rating: first p, then q with the new p. Returns Σ e².

    user, item, target: (ratings,). users: (users, width). items: (items, width).
    """
    decay, twice = np.float32(2 * rate * penalty), np.float32(2 * rate)
    squares = 0.0
    for at in range(len(user)):
        x, y = users[user[at]], items[item[at]]
        p, q = x[1:], y[1:]
        error = x[0] + y[0] - target[at]
        for k in range(len(p)):
            error += p[k] * q[k]
        squares += error * error
        step = twice * error
        if biases:
            x[0] -= step + decay * x[0]
            y[0] -= step + decay * y[0]
        for k in range(len(p)):
            moved = p[k] - (step * q[k] + decay * p[k])
            p[k] = moved
            q[k] -= step * moved + decay * q[k]
    return squares
