"""How alike items are: in what they are, in who likes them, and in what they are bought with."""

from collections.abc import Iterator

import numpy as np

from recserve.recommender.ranking.features import Signal, follow, follow_on
from recserve.recommender.ranking.kernels import sum_rows
from recserve.recommender.state.scoring_state import Knowledge

_TRUST_IN_A_GUESS = 0.4
# With this many users, an item is placed half by them and half by its attributes alone.
_HALF_EVIDENCE = 10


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
    cosines = _cosines(known, int(items[0])) if learned.knows(items)[0] else None
    if known.content.describes:
        yield from _by_content(known, items, cosines)
    if known.latest is not None:
        yield known.latest.by_users("neighbours.live", items, weights)
    if cosines is not None:
        yield _of_one("factors", items, cosines)
    # What shares a basket with an item complements it; what keeps the same company can stand in for it.
    if "basket" in learned.links:
        rows, columns = learned.company
        yield follow_on(
            "company", rows, sum_rows(rows, items, weights, known.size), columns, items, weights, known.size
        )
    elif "neighbours" in learned.links:
        yield follow("neighbours", learned.links["neighbours"], items, weights, known.size)


def _by_content(known: Knowledge, items: np.ndarray, cosines: np.ndarray | None) -> Iterator[Signal]:
    """The more users an item has, the more its attributes count only where they are close and its `cosines` agree."""
    alike, fans = known.content.signal("content", items, np.ones(1, np.float32)).values, known.model.fans
    if len(alike) > len(fans):
        # An item added since the fit is taken to be used as the items most like it are.
        close = alike**4
        close[: len(fans)] = 0
        yield _of_one("content.added", items, close)
    if cosines is not None:
        doubt = _HALF_EVIDENCE / (_HALF_EVIDENCE + fans.item(items[0]))
        # For an item added since the fit, its attributes stand in for the users.
        agreement = np.append(cosines[: min(len(fans), len(alike))], alike[len(fans) :])
        alike = alike * (doubt + (1 - doubt) * alike * agreement)
    yield _of_one("content", items, alike)


def _of_one(key: str, items: np.ndarray, values: np.ndarray) -> Signal:
    return Signal(key, values, lambda item: (items, values[item, None]))


def _cosines(known: Knowledge, item: int) -> np.ndarray:
    assert known.learned.factors is not None
    vectors, scale = known.learned.factors.vectors, known.learned.trusted_scale
    query, cosines = vectors[item] * scale[item], np.zeros(known.size, np.float32)
    cosines[: len(vectors)] = known.learned.codes.dots(query) * scale
    new_items, guessed, lengths = known.described.newcomers
    if len(new_items):
        cosines[new_items] = _TRUST_IN_A_GUESS * guessed.dots(query) / lengths
    return np.maximum(cosines, 0, out=cosines)
