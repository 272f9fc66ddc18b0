"""The signals for items that a user has not had."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recserve.families.lfm.als import ItemFactors
from recserve.recommender.history import History
from recserve.recommender.history_kernels import mix_evenly
from recserve.recommender.knowledge import Knowledge
from recserve.recommender.score_kernels import scaled
from recserve.recommender.signals import Signal, follow, follow_on


def discovery_signals(known: Knowledge, history: History) -> list[Signal]:
    return [
        *taste_signals(known, history),
        *_sequence(known, history),
        *_factors(known, history),
        *_crowd(known, history),
    ]


def taste_signals(known: Knowledge, history: History) -> Iterator[Signal]:
    """The signals in which a dislike counts against similar items."""
    items, taste = history.items, history.taste
    if "neighbours" in known.learned.links:
        links = known.learned.links["neighbours"]
        yield (near := follow("neighbours", links, items, taste, known.size))
        if known.model.discovery.uses("neighbours.wider"):
            yield follow_on("neighbours.wider", links, near.values, links, items, taste, known.size)
    if known.latest is not None:
        yield known.latest.by_users("neighbours.live", items, taste)
    if known.content.counts.nnz:
        yield (alike := known.content.signal("content", items, mix_evenly(taste, history.recency[1])))
        if len(alike.values) > len(known.model.fans):
            # No link leads to an item added since the fit, so its attributes count for more.
            added = alike.values.copy()
            added[: len(known.model.fans)] = 0
            yield Signal("content.added", added, alike.shares)


def _sequence(known: Knowledge, history: History) -> Iterator[Signal]:
    links, items, size = known.learned.links, history.items, known.size
    if "next" not in links:
        return
    last, recent, visit = history.recency
    for key, weights in ("neighbours.recent", visit), ("next.last", last), ("next.visit", visit):
        if known.model.discovery.uses(key):
            yield follow(key, links[key.partition(".")[0]], items, weights, size)
    yield (nearby := follow("nearby", links["nearby"], items, recent, size))
    if known.model.discovery.uses("nearby.wider"):
        yield follow_on("nearby.wider", links["nearby"], nearby.values, links["nearby"], items, recent, size)


def _factors(known: Knowledge, history: History) -> Iterator[Signal]:
    factors, (new_items, guessed, _) = known.learned.factors, known.described.newcomers
    wanted = known.model.discovery.uses("factors") or known.model.discovery.uses("factors.angle")
    if factors is None or not (wanted or len(new_items)) or (folded := known.learned.fold_in(history)) is None:
        return
    vector, shares = folded[0], _Shares(factors, history, *folded[1:])
    if wanted:
        codes, scale = known.learned.codes, known.learned.trusted_scale
        dots, unit = codes.dots(vector), 1 / max(float(vector.dot(vector)) ** 0.5, 1e-12)
        yield Signal("factors", dots, lambda item: shares(codes[item]))
        yield Signal(
            "factors.angle", scaled(dots, scale, unit), lambda item: shares(codes[item] * (scale[item] * unit))
        )
    if len(new_items):
        values = np.zeros(known.size, np.float32)
        values[new_items] = guessed.dots(vector)
        yield Signal("content.new", values, lambda item: shares(guessed[int(new_items.searchsorted(item))]))


@dataclass
class _Shares:
    """Divides the product of a history's vector with another among the history's items."""

    factors: ItemFactors
    history: History
    items: np.ndarray
    strengths: np.ndarray

    def __call__(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places, pulls = self._pulls
        parts = np.zeros(len(self.history.items))
        parts[places] = target @ pulls
        return self.history.items, parts

    @cached_property
    def _pulls(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the items are, and (factors, items) what each adds to the vector: its shares in the unit vectors."""
        count, axes = len(self.items), np.eye(len(self.factors.gram), dtype=np.float32)
        own = replace(self.factors, vectors=np.vstack([self.factors.vectors[self.items], axes]))
        pulls = own.shares(np.arange(count), self.strengths, count + np.arange(len(axes)))
        return self.history.items.searchsorted(self.items), pulls


def _crowd(known: Knowledge, history: History) -> Iterator[Signal]:
    yield from crowd_signals(known)
    if known.model.discovery.uses("trend.then"):
        yield Signal("trend.then", known.timeline.around(history.time[-1] if history.timed else np.inf))


def crowd_signals(known: Knowledge) -> Iterator[Signal]:
    yield Signal("popular", known.timeline.shares())
    if "next" in known.learned.links:
        yield Signal("trend", known.timeline.trend())
