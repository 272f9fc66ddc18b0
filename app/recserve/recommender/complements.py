"""The signals for what completes a basket."""

from collections.abc import Iterator

import numpy as np

from recserve.recommender.discovery import crowd_signals
from recserve.recommender.ranking.features import Signal, follow, follow_on
from recserve.recommender.ranking.kernels import sum_rows
from recserve.recommender.repeats import repeat_signals
from recserve.recommender.state.history import History
from recserve.recommender.state.scoring_state import Knowledge

_ALIKE = 0.25
"""The cosine of attributes above which items may be alternatives."""


def complement_signals(known: Knowledge, cart: np.ndarray, history: History | None, now: float) -> list[Signal]:
    personal = () if history is None else _personal(known, history, now)
    return [*_of_cart(known, cart), *crowd_signals(known), *personal]


def correction_signals(known: Knowledge, cart: np.ndarray, signals: list[Signal]) -> list[Signal]:
    """The signals of `priors.PARTICULAR`. Only a lone item in a shop with baskets has alternatives to hold back."""
    if len(cart) == 1 and known.model.has_baskets and known.content.describes:
        excess = np.maximum(known.content.signal("", cart, np.ones(1, np.float32)).values - _ALIKE, 0)
        signals = [*signals, Signal("alternative", excess, lambda item: (cart, excess[item, None]))]
    return [signal._replace(key=f"{signal.key}.plus") for signal in signals]


def _of_cart(known: Knowledge, cart: np.ndarray) -> Iterator[Signal]:
    links, size = known.learned.links, known.size
    weights = np.ones(len(cart), np.float32)
    if known.latest is not None:
        yield known.latest.by_baskets("together.live", cart, weights)
    if "company" in links:
        yield follow("together", links.get("basket") or links["neighbours"], cart, weights, size)
        yield follow("together.counted", links["company"], cart, weights, size)
    if (complements := known.learned.complements) is not None:
        terms = known.described.by_term
        reached = sum_rows(terms, cart, weights, len(complements[0]))
        yield follow_on("together.by_kind", terms, reached, complements, cart, weights, size)


def _personal(known: Knowledge, history: History, now: float) -> Iterator[Signal]:
    if "neighbours" in known.learned.links:
        yield follow("neighbours", known.learned.links["neighbours"], history.items, history.taste, known.size)
    if len(history.place):
        scores = known.model.repeats.score(repeat_signals(known, history, now), history.length, len(history.items))
        odds, chances = np.exp(scores - scores.max()) * (history.liking > 0), np.zeros(known.size, np.float32)
        chances[history.items] = odds / (odds.sum() or 1)
        yield Signal("repeat", chances, lambda item: (history.items, chances[item] * (history.items == item)))
