"""How alike items are: in what they are, in who likes them, and in what they are bought with."""

from collections.abc import Iterator

import numpy as np

from recserve.recommender.knowledge import Knowledge
from recserve.recommender.score_kernels import sum_rows
from recserve.recommender.signals import Signal, follow, follow_on

_TRUST_IN_A_GUESS = 0.4


def alternative_signals(known: Knowledge, item: int) -> list[Signal]:
    return [*_evidence(known, np.array([item], np.int32)), Signal("popular", known.timeline.shares())]


def likeness(known: Knowledge, items: np.ndarray) -> np.ndarray:
    """float32[n, n] from 0 to 1: the greater of the cosines of two items' attributes and of their factors."""
    alike = np.eye(len(items), dtype=np.float32)
    if (factors := known.learned.factors) is not None:
        at = np.flatnonzero(known.learned.knows(items))
        vectors = factors.vectors[items[at]] * known.learned.trusted_scale[items[at], None]
        alike[np.ix_(at, at)] = np.maximum(alike[np.ix_(at, at)], vectors @ vectors.T)
    if known.content.describes:
        alike = np.maximum(alike, known.content.likeness(items))
    return np.minimum(alike, 1)


def _evidence(known: Knowledge, items: np.ndarray) -> Iterator[Signal]:
    learned, weights = known.learned, np.ones(1, np.float32)
    if known.content.describes:
        yield (alike := known.content.signal("content", items, weights))
        if len(alike.values) > len(known.model.fans):
            # An item added since the fit is taken to be used as the items most like it are.
            close = alike.values**4
            close[: len(known.model.fans)] = 0
            yield Signal("content.added", close, lambda item: (items, close[item, None]))
    if known.latest is not None:
        yield known.latest.by_users("neighbours.live", items, weights)
    if learned.knows(items)[0]:
        cosines = _cosines(known, int(items[0]))
        yield Signal("factors", cosines, lambda item: (items, cosines[item, None]))
    # What shares a basket with an item complements it; what keeps the same company can stand in for it.
    if "basket" in learned.links:
        rows, columns = learned.company
        yield follow_on(
            "company", rows, sum_rows(rows, items, weights, known.size), columns, items, weights, known.size
        )
    elif "neighbours" in learned.links:
        yield follow("neighbours", learned.links["neighbours"], items, weights, known.size)


def _cosines(known: Knowledge, item: int) -> np.ndarray:
    assert known.learned.factors is not None
    vectors, scale = known.learned.factors.vectors, known.learned.trusted_scale
    query, cosines = vectors[item] * scale[item], np.zeros(known.size, np.float32)
    cosines[: len(vectors)] = known.learned.codes.dots(query) * scale
    new_items, guessed, lengths = known.described.newcomers
    if len(new_items):
        cosines[new_items] = _TRUST_IN_A_GUESS * guessed.dots(query) / lengths
    return np.maximum(cosines, 0, out=cosines)
