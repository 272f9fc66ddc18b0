"""The compiled loops with which a query reads the item vectors of the sequence model."""

import numpy as np

from recserve.kernels.jit import kernel
from recserve.kernels.simd.prefetch import LINE, prefetch
from recserve.recommender.ranking.kernels import Sparse
from recserve.recommender.ranking.sparse_kernels import gather_rows
from recserve.recommender.sequence.kernels import WIDTH, WINDOW, EventArrays, kinds_of

LayerArrays = tuple[Sparse, np.ndarray, Sparse]
ItemTable = tuple[np.ndarray, np.ndarray, np.ndarray, LayerArrays, np.ndarray]
"""Each item's row or -1; the rows' vectors and log priors; the items' terms; and what each term adds to a vector, with
the intercept last. An item with no row gets its vector from its terms, and the prior of the rarest row."""

_PROPOSING = 3


@kernel
def _predict(terms: LayerArrays, from_terms: np.ndarray, item: int, vector: np.ndarray) -> bool:
    """Set `vector` from an item's terms, and say whether it has any."""
    if not len(from_terms):
        return False
    starts, columns, values = gather_rows(*terms, np.full(1, item, np.int32))
    for at in range(WIDTH):
        vector[at] = from_terms[-1, at]
    for entry in range(starts[1]):
        for at in range(WIDTH):
            vector[at] += values[entry] * from_terms[columns[entry], at]
    return bool(starts[1] > 0)


@kernel
def read_history(
    table: ItemTable, items: np.ndarray, columns: tuple[np.ndarray, ...], known_names: np.ndarray
) -> tuple[EventArrays, np.ndarray, np.ndarray]:
    """The latest `WINDOW` events of a `History` whose items have a vector, those vectors, and the events' places.

    `columns` are its `place`, `time`, `amounts` and `names`.
    """
    place, time, amounts, names = columns
    rows, known, _, terms, from_terms = table
    vectors, chosen, first = np.empty((WINDOW, WIDTH), np.float32), np.empty(WINDOW, np.intp), WINDOW
    for event in range(len(place) - 1, -1, -1):
        item = items[place[event]]
        if item < len(rows) and rows[item] >= 0:
            for at in range(WIDTH):
                vectors[first - 1, at] = known[rows[item], at]
        elif not _predict(terms, from_terms, item, vectors[first - 1]):
            continue
        first -= 1
        chosen[first] = event
        if not first:
            break
    chosen = chosen[first:]
    events = np.arange(len(chosen), dtype=np.int32), time[chosen], kinds_of(amounts[chosen], names[chosen], known_names)
    return events, vectors[first:], place[chosen]


@kernel
def latest_successors(rows: np.ndarray, successors: np.ndarray, items: np.ndarray, places: np.ndarray) -> np.ndarray:
    """int32: the successors of the last few events, whose items are `items[places]`. Some may come twice."""
    found, count = np.empty(_PROPOSING * successors.shape[1], np.int32), 0
    for place in places[-_PROPOSING:]:
        if items[place] < len(rows) and rows[items[place]] >= 0:
            for item in successors[rows[items[place]]]:
                found[count], count = item, count + 1
    return found[:count]


@kernel
def _row_dots(vectors: np.ndarray, rows: np.ndarray, output: np.ndarray) -> np.ndarray:
    """vectors[rows] @ output, for float32[any, WIDTH]. A row of -1 is read as row 0."""
    dots = np.empty(len(rows), np.float32)
    for at in range(len(rows)):
        for column in range(0, WIDTH, LINE):
            prefetch(vectors, max(rows[min(at + 8, len(rows) - 1)], 0) * WIDTH + column)
        row, dot = np.uint32(max(rows[at], 0)), np.float32(0)
        for column in range(WIDTH):
            dot += vectors[row, column] * output[column]
        dots[at] = dot
    return dots


@kernel
def root_chances(table: ItemTable, output: np.ndarray, items: np.ndarray) -> np.ndarray:
    """float32: the square root of each item's chance to be next, by the network's `output`. 0 without a vector."""
    rows, vectors, log_priors, terms, from_terms = table
    own, others, count = np.full(len(items), -1, np.int32), np.empty(len(items) + 1, np.int32), 0
    for at, item in enumerate(items):
        if item < len(rows):
            own[at] = rows[np.uint32(item)]
        others[np.uint64(count)] = at
        count += own[at] < 0
    logits, others = _row_dots(vectors, own, output), others[: count if len(from_terms) else 0]
    for at, row in enumerate(own):
        logits[at] = logits[at] + log_priors[np.uint32(row)] if row >= 0 else -np.inf
    if len(others):
        # A predicted vector is a sum of the terms' rows, so its product is the same sum of theirs.
        starts, columns, values = gather_rows(*terms, items[others])
        by_term, base = _row_dots(from_terms, columns, output), log_priors[-1] + (from_terms[-1] * output).sum()
        for place in range(len(others)):
            logit = np.float32(base if starts[place + 1] > starts[place] else -np.inf)
            for entry in range(np.uint32(starts[place]), np.uint32(starts[place + 1])):
                logit += values[entry] * by_term[entry]
            logits[others[place]] = logit
    for at, logit in enumerate(logits):
        logits[at] = np.exp(np.float32(0.5) * min(logit, np.float32(0)))
    return logits
