"""The compiled loops of the sequence model.

`events` is (rows, times, kinds), with each user's events together and oldest first. Example e is the history
`firsts[e]:stops[e]` of them, and its window is the last `WINDOW` events of that. Times are float64, the rest float32.
"""

import numpy as np

from recserve.kernels.jit import inline_kernel, kernel

EventArrays = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Each event's row among the item vectors (int32), its time, and its kind (int32, below `KINDS`)."""

WIDTH = 64
"""Of an item's vector."""
HEADS = 4
"""How many weighted sums are taken of a window's vectors."""
WINDOW, AGES, KINDS = 64, 18, 25
"""The table of gains has a row for each place in the window, then for each band of age, then for each kind of event."""
CONTEXT = 6
"""How many numbers describe the history as a whole."""
INPUTS = HEADS * WIDTH + CONTEXT

_MOST_MASKED = 400


@kernel
def kinds_of(amounts: np.ndarray) -> np.ndarray:
    """int32: the kind of events of these positive amounts, which their names, ratings and quantities make up."""
    kinds = np.empty(len(amounts), np.int32)
    for at in range(len(amounts)):
        kinds[at] = min(max(np.rint(3 * np.log2(amounts[at])) + KINDS // 2, 0), KINDS - 1)
    return kinds


@inline_kernel
def _find_gains(events: EventArrays, stop: int, count: int, found: np.ndarray) -> None:
    """Fill int32[WINDOW, 3] with the rows of the gains of a window's `count` events, newest first.

    Events of one time share a place. The first band of age is the time of the last event. Each later band
    reaches three times as far back as the one before.
    """
    _, times, kinds = events
    place, age, limit = 0, 0, 0.0
    for back in range(count):
        event = stop - 1 - back
        if back and times[event] != times[event + 1]:
            place = back
        while age < AGES - 1 and times[stop - 1] - times[event] > limit:
            age, limit = age + 1, max(3 * limit, 2.0)
        found[back, 0], found[back, 1], found[back, 2] = place, WINDOW + age, WINDOW + AGES + kinds[event]


@kernel
def pool(
    events: EventArrays, firsts: np.ndarray, stops: np.ndarray, vectors: np.ndarray, gains: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The network's inputs [examples, INPUTS], and the weights [examples, WINDOW, HEADS] of the events, newest first.

    An event's weight in a head is the product of its three `gains`. A head's weights are scaled to length 1.
    """
    rows, times, _ = events
    inputs, weights = np.zeros((len(stops), INPUTS), np.float32), np.zeros((len(stops), WINDOW, HEADS), np.float32)
    found, sums = np.empty((WINDOW, 3), np.int32), np.empty(HEADS * WIDTH, np.float32)
    for example in range(len(stops)):
        stop, own = stops[example], weights[example]
        count = min(stop - firsts[example], WINDOW)
        _find_gains(events, stop, count, found)
        for head in range(HEADS):
            squares = np.float32(1e-30)
            for back in range(count):
                weight = gains[found[back, 0], head] * gains[found[back, 1], head] * gains[found[back, 2], head]
                own[back, head] = weight
                squares += weight * weight
            scale = np.float32(1) / np.sqrt(squares)
            for back in range(count):
                own[back, head] *= scale
        sums[:] = 0
        tied, kind = 0, 0.0
        for back in range(count):
            row = np.uint32(rows[stop - 1 - back])
            for head in range(HEADS):
                weight = own[back, head]
                for at in range(WIDTH):
                    sums[head * WIDTH + at] += weight * vectors[row, at]
            if found[back, 0] == 0:
                tied, kind = tied + 1, kind + found[back, 2] - WINDOW - AGES - KINDS // 2
        for at in range(HEADS * WIDTH):
            inputs[example, at] = sums[at]
        context = inputs[example, HEADS * WIDTH :]
        context[0], context[1], context[2] = 1, np.log(min(stop - firsts[example], _MOST_MASKED)) / 2 - 1, 1 / tied
        context[3] = np.log1p(times[stop - 1] - times[stop - min(tied + 1, count)]) / 6
        context[4] = np.log1p(times[stop - 1] - times[stop - min(10, count)]) / 6
        context[5] = kind / tied / 3
    return inputs, weights


@kernel
def pool_backward(
    events: EventArrays,
    firsts: np.ndarray,
    stops: np.ndarray,
    vectors: np.ndarray,
    weights: np.ndarray,
    by_inputs: np.ndarray,
    by_vectors: np.ndarray,
    touched: np.ndarray,
) -> np.ndarray:
    """Backpropagate through `pool`: add to the gradient `by_vectors`, and return that of the logarithms of the gains.

    `touched`, bool[rows], is set for the rows that were added to.
    """
    rows, by_gains = events[0], np.zeros((WINDOW + AGES + KINDS, HEADS), np.float32)
    found, dots = np.empty((WINDOW, 3), np.int32), np.empty((WINDOW, HEADS), np.float32)
    for example in range(len(stops)):
        stop, own, slopes = stops[example], weights[example], by_inputs[example]
        count = min(stop - firsts[example], WINDOW)
        _find_gains(events, stop, count, found)
        for back in range(count):
            row = np.uint32(rows[stop - 1 - back])
            touched[row] = True
            for head in range(HEADS):
                weight, dot = own[back, head], np.float32(0)
                for at in range(WIDTH):
                    dot += slopes[head * WIDTH + at] * vectors[row, at]
                    by_vectors[row, at] += weight * slopes[head * WIDTH + at]
                dots[back, head] = dot
        for head in range(HEADS):
            along = np.float32(0)
            for back in range(count):
                along += own[back, head] * dots[back, head]
            for back in range(count):
                slope = own[back, head] * (dots[back, head] - own[back, head] * along)
                for table in range(3):
                    by_gains[found[back, table], head] += slope
    return by_gains


@kernel
def mask_known(
    odds: np.ndarray,
    sampled: np.ndarray,
    rows: np.ndarray,
    firsts: np.ndarray,
    stops: np.ndarray,
    targets: np.ndarray,
    size: int,
) -> None:
    """Zero the `odds` [examples, sampled] of each example's target and of the latest items of its history.

    `sampled` has distinct rows below `size`.
    """
    columns = np.full(size, -1, np.int16)
    for column in range(len(sampled)):
        columns[sampled[column]] = column
    for example in range(len(stops)):
        for event in range(max(firsts[example], stops[example] - _MOST_MASKED), stops[example]):
            if columns[rows[event]] >= 0:
                odds[example, columns[rows[event]]] = 0
        if columns[targets[example]] >= 0:
            odds[example, columns[targets[example]]] = 0


@kernel
def add_rows(total: np.ndarray, touched: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """total[rows] += values, where rows may repeat, and touched[rows] = True."""
    for at in range(len(rows)):
        touched[rows[at]] = True
        for column in range(values.shape[1]):
            total[rows[at], column] += values[at, column]


@kernel
def adamw(
    values: np.ndarray,
    moments: np.ndarray,
    gradients: np.ndarray,
    touched: np.ndarray,
    start: int,
    stop: int,
    rate: float,
    decay: float,
) -> None:
    """A step of lazy AdamW (Loshchilov and Hutter 2019) on the touched rows of values[start:stop].

    `gradients` [shards, rows, columns] are summed in order. They and `touched` [shards, rows] are then cleared.
    `moments` is [rows, 2 * columns + 2], and ends with the two corrections of each row's bias.
    """
    columns = values.shape[1]
    total, kept = np.empty(columns, np.float32), np.float32(1 - rate * decay)
    fast, slow = np.float32(0.1), np.float32(0.01)
    for row in range(start, stop):
        if not touched[:, row].any():
            continue
        total[:] = 0
        for shard in range(len(gradients)):
            if touched[shard, row]:
                touched[shard, row], gradient = False, gradients[shard, row]
                for at in range(columns):
                    total[at] += gradient[at]
                    gradient[at] = 0
        value, mean, square, seen = values[row], moments[row], moments[row, columns:], moments[row, 2 * columns :]
        seen[0] += fast * (1 - seen[0])
        seen[1] += slow * (1 - seen[1])
        step = np.float32(rate * np.sqrt(seen[1]) / seen[0])
        for at in range(columns):
            mean[at] += fast * (total[at] - mean[at])
            square[at] += slow * (total[at] * total[at] - square[at])
            value[at] = kept * value[at] - step * mean[at] / (np.sqrt(square[at]) + np.float32(1e-6))
