"""The compiled loops of the sequence model.

`events` is (rows, times, kinds), with each user's events together and oldest first. Example e is the history
`firsts[e]:stops[e]` of them, and its window is the last `WINDOW` events of that. Times are float64, the rest float32.
"""

from typing import Any

import numpy as np

from recserve.kernels.jit import inline_kernel, kernel
from recserve.kernels.simd.lanes import LANES, broadcast, lane_sum, load, store

EventArrays = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Each event's row among the item vectors (int32), its time, and its kind (int32, below `KINDS`)."""

WIDTH = LANES
"""Of an item's vector. The loops load one as a whole, so the arrays of vectors must be contiguous."""
HEADS = 4
"""How many weighted sums are taken of a window's vectors. The loops name all four, so that a vector is read once."""
AMOUNTS, NAMES = 25, 6
"""An event's kind is a pair of a band of its amount and one of the log's commonest names."""
WINDOW, AGES, KINDS = 64, 18, AMOUNTS * NAMES
"""The table of gains has a row for each place in the window, then for each band of age, then for each kind of event."""
CONTEXT = 6
"""How many numbers describe the history as a whole."""
INPUTS = HEADS * WIDTH + CONTEXT

_MOST_MASKED = 400
_BANDS_A_DOUBLING = 3


@kernel
def kinds_of(amounts: np.ndarray, names: np.ndarray, known: np.ndarray) -> np.ndarray:
    """int32: the kind of events of these positive amounts and int32 names. A name not `known` counts as the first."""
    kinds = np.empty(len(amounts), np.int32)
    for at in range(len(amounts)):
        kinds[at] = min(max(np.rint(_BANDS_A_DOUBLING * np.log2(amounts[at])) + AMOUNTS // 2, 0), AMOUNTS - 1)
        for place in range(len(known)):
            kinds[at] += AMOUNTS * place * (names[at] == known[place])
    return kinds


@inline_kernel
def _find_gains(events: EventArrays, stop: int, count: int, found: np.ndarray) -> None:
    """Fill int32[WINDOW, 3] with the rows of the gains of a window's `count` events, newest first.

    Events of one time share a place. The first band of age is the time of the last event. Each later band
    reaches three times as far back as the one before.
    """
    _, times, kinds = events
    place, age, limit, later = 0, 0, 0.0, times[stop - 1]
    newest = later
    for back in range(count):
        event = np.uint64(stop - 1 - back)
        place, later = back if times[event] != later else place, times[event]
        while newest - later > limit and age < AGES - 1:
            age, limit = age + 1, max(3 * limit, 2.0)
        found[back, 0], found[back, 1], found[back, 2] = place, WINDOW + age, WINDOW + AGES + kinds[event]


@inline_kernel
def _of_heads(values: np.ndarray, row: int) -> tuple[Any, Any, Any, Any]:
    """An event's weight in each head, in all lanes."""
    return broadcast(values[row, 0]), broadcast(values[row, 1]), broadcast(values[row, 2]), broadcast(values[row, 3])


@kernel
def pool(
    events: EventArrays, firsts: np.ndarray, stops: np.ndarray, vectors: np.ndarray, gains: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The network's inputs [examples, INPUTS], and the weights [examples, WINDOW, HEADS] of the events, newest first.

    An event's weight in a head is the product of its three `gains`. A head's weights are scaled to length 1.
    """
    rows, times, kinds = events
    inputs, weights = np.zeros((len(stops), INPUTS), np.float32), np.zeros((len(stops), WINDOW, HEADS), np.float32)
    found, squares = np.empty((WINDOW, 3), np.int32), np.empty(HEADS, np.float32)
    for example in range(len(stops)):
        stop, own = stops[example], weights[example]
        count = min(stop - firsts[example], WINDOW)
        _find_gains(events, stop, count, found)
        squares[:] = 1e-30
        for back in range(count):
            place, age, kind = np.uint32(found[back, 0]), np.uint32(found[back, 1]), np.uint32(found[back, 2])
            for head in range(HEADS):
                own[back, head] = weight = gains[place, head] * gains[age, head] * gains[kind, head]
                squares[head] += weight * weight
        for head in range(HEADS):
            scale = np.float32(1) / np.sqrt(squares[head])
            for back in range(count):
                own[back, head] *= scale
        s0 = s1 = s2 = s3 = broadcast(np.float32(0))
        tied, said = 0, 0.0
        for back in range(count):
            vector, (w0, w1, w2, w3) = load(vectors, WIDTH * rows[stop - 1 - back]), _of_heads(own, back)
            s0, s1, s2, s3 = s0 + w0 * vector, s1 + w1 * vector, s2 + w2 * vector, s3 + w3 * vector
            if found[back, 0] == 0:
                name, band = divmod(kinds[stop - 1 - back], AMOUNTS)
                # A rarer name usually says more, as a purchase does beside a view.
                tied, said = tied + 1, said + name + (band - AMOUNTS // 2) / _BANDS_A_DOUBLING
        for head, total in enumerate((s0, s1, s2, s3)):
            store(inputs, INPUTS * example + WIDTH * head, total)
        context = inputs[example, HEADS * WIDTH :]
        context[0], context[1], context[2] = 1, np.log(min(stop - firsts[example], _MOST_MASKED)) / 2 - 1, 1 / tied
        context[3] = np.log1p(times[stop - 1] - times[stop - min(tied + 1, count)]) / 6
        context[4] = np.log1p(times[stop - 1] - times[stop - min(10, count)]) / 6
        context[5] = said / tied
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
    along = np.empty(HEADS, np.float32)
    for example in range(len(stops)):
        stop, own = stops[example], weights[example]
        count = min(stop - firsts[example], WINDOW)
        _find_gains(events, stop, count, found)
        s0, s1 = load(by_inputs, INPUTS * example), load(by_inputs, INPUTS * example + WIDTH)
        s2, s3 = load(by_inputs, INPUTS * example + 2 * WIDTH), load(by_inputs, INPUTS * example + 3 * WIDTH)
        along[:] = 0
        for back in range(count):
            row, (w0, w1, w2, w3) = np.uint32(rows[stop - 1 - back]), _of_heads(own, back)
            touched[row], vector = True, load(vectors, WIDTH * row)
            store(by_vectors, WIDTH * row, load(by_vectors, WIDTH * row) + w0 * s0 + w1 * s1 + w2 * s2 + w3 * s3)
            dots[back, 0], dots[back, 1] = lane_sum(s0 * vector), lane_sum(s1 * vector)
            dots[back, 2], dots[back, 3] = lane_sum(s2 * vector), lane_sum(s3 * vector)
            for head in range(HEADS):
                along[head] += own[back, head] * dots[back, head]
        for back in range(count):
            place, age, kind = np.uint32(found[back, 0]), np.uint32(found[back, 1]), np.uint32(found[back, 2])
            for head in range(HEADS):
                slope = own[back, head] * (dots[back, head] - own[back, head] * along[head])
                by_gains[place, head] += slope
                by_gains[age, head] += slope
                by_gains[kind, head] += slope
    return by_gains


@kernel
def strongest_columns(matrix: tuple[np.ndarray, np.ndarray, np.ndarray], count: int) -> np.ndarray:
    """int32[rows, count]: the columns of the largest entries of each row of a CSR matrix, padded with -1."""
    starts, columns, values = matrix
    found, best = np.full((len(starts) - 1, count), -1, np.int32), np.empty(count, np.float32)
    for row in range(len(found)):
        best[:] = 0
        for entry in range(starts[row], starts[row + 1]):
            at = count
            while at and values[entry] > best[at - 1]:
                at -= 1
                if at + 1 < count:
                    best[at + 1], found[row, at + 1] = best[at], found[row, at]
            if at < count:
                best[at], found[row, at] = values[entry], columns[entry]
    return found


@kernel
def choose_rivals(
    rows: np.ndarray,
    firsts: np.ndarray,
    stops: np.ndarray,
    targets: np.ndarray,
    neighbours: np.ndarray,
    negatives: np.ndarray,
    odds: np.ndarray,
) -> np.ndarray:
    """int32[examples, 1 + neighbours]: each example's target, then the new items among the neighbours of its last item.

    Rows of both are padded with -1. The `odds` [examples, negatives] of all those items, and of the latest items of the
    history, are set to 0, so that no item counts twice and none that the user has had counts at all.
    """
    columns, marks = np.full(len(neighbours), -1, np.int16), np.full(len(neighbours), -1, np.int16)
    for column in range(len(negatives)):
        columns[negatives[column]] = column
    chosen = np.full((len(stops), 1 + neighbours.shape[1]), -1, np.int32)
    sampled = np.empty(_MOST_MASKED, np.int16)
    for example, stop in enumerate(stops):
        # A branch here would often be mispredicted, so the sampled items are collected first.
        count = 0
        for row in rows[max(firsts[example], stop - _MOST_MASKED) : stop]:
            marks[np.uint32(row)], sampled[count] = example, columns[np.uint32(row)]
            count += sampled[count] >= 0
        for column in sampled[:count]:
            odds[example, column] = 0
        chosen[example, 0], marks[targets[example]], count = targets[example], example, 1
        for row in neighbours[rows[stop - 1]]:
            if row >= 0 and marks[row] != example:
                chosen[example, count], count = row, count + 1
        for row in chosen[example, :count]:
            if columns[row] >= 0:
                odds[example, columns[row]] = 0
    return chosen


@kernel
def dot_chosen(outputs: np.ndarray, vectors: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The product of each output with the vector of each of its `chosen` rows, and -inf for row -1."""
    dots = np.full(chosen.shape, -np.inf, np.float32)
    for example in range(len(chosen)):
        for column, row in enumerate(chosen[example]):
            if row >= 0:
                dot = np.float32(0)
                for at in range(WIDTH):
                    dot += outputs[example, at] * vectors[row, at]
                dots[example, column] = dot
    return dots


@kernel
def dot_chosen_backward(
    outputs: np.ndarray,
    vectors: np.ndarray,
    chosen: np.ndarray,
    by_dots: np.ndarray,
    by_vectors: np.ndarray,
    touched: np.ndarray,
) -> np.ndarray:
    """Backpropagate through `dot_chosen`: add to `by_vectors`, mark `touched`, and return the outputs' gradient."""
    by_outputs = np.zeros_like(outputs)
    for example in range(len(chosen)):
        for column, row in enumerate(chosen[example]):
            if row >= 0:
                touched[row], slope = True, by_dots[example, column]
                for at in range(WIDTH):
                    by_outputs[example, at] += slope * vectors[row, at]
                    by_vectors[row, at] += slope * outputs[example, at]
    return by_outputs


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
