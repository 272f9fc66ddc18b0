"""The signals for items that a user has not had."""

from collections.abc import Iterator

import numpy as np

from recserve.recommender.affinity import Affinity
from recserve.recommender.ranking.features import Signal, follow, follow_on
from recserve.recommender.state.history import History
from recserve.recommender.state.kernels.history import mix_evenly
from recserve.recommender.state.scoring_state import Knowledge


def discovery_signals(known: Knowledge, history: History) -> list[Signal]:
    signals, affinity = discovery_parts(known, history)
    return [*signals, *affinity.signals()] if affinity else signals


def discovery_parts(known: Knowledge, history: History) -> tuple[list[Signal], Affinity | None]:
    """All signals but those of the factors; and what gives these, if the blend uses them."""
    signals = [*taste_signals(known, history), *_sequence(known, history)]
    learned, (new_items, guessed, _) = known.learned, known.described.newcomers
    wanted = learned.factor_curves is not None
    folded = learned.fold_in(history) if wanted or len(new_items) else None
    affinity = Affinity(learned, history, *folded) if folded else None
    if affinity and len(new_items):
        values, shares = np.zeros(known.size, np.float32), affinity.shares
        values[new_items] = guessed.dots(affinity.vector)
        signals.append(Signal("content.new", values, lambda item: shares(guessed[int(new_items.searchsorted(item))])))
    signals += _crowd(known, history)
    return signals, affinity if wanted else None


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
    if known.content.describes:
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


def _crowd(known: Knowledge, history: History) -> Iterator[Signal]:
    yield from crowd_signals(known)
    if known.model.discovery.uses("trend.then"):
        yield Signal("trend.then", known.timeline.around(history.time[-1] if history.timed else np.inf))


def crowd_signals(known: Knowledge) -> Iterator[Signal]:
    yield Signal("popular", known.timeline.shares())
    if "next" in known.learned.links:
        yield Signal("trend", known.timeline.trend())
