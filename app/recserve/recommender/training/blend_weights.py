"""Learning the blends: which of the best candidates did each held-out case choose?"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import Progress
from recserve.kernels.topk import top_k
from recserve.recommender import priors
from recserve.recommender.complements import complement_signals
from recserve.recommender.discovery import discovery_signals
from recserve.recommender.engine import Engine
from recserve.recommender.model import RecommenderModel
from recserve.recommender.ranking.blend import BENDS, Blend, Prior
from recserve.recommender.ranking.features import Signal
from recserve.recommender.repeats import repeat_signals
from recserve.recommender.training.conditional_logit import Choices, learn_weights
from recserve.recommender.training.holdout import Case, cart_case
from recserve.recommender.training.log import TrainingLog

FEWEST_CASES = 30
_BEST, _RANDOM = 104, 24
_NEGLIGIBLE = 0.25
# Holds the weights near the prior, and those of short and long histories near each other.
_PENALTY = 0.4 * np.array([[2.0, -1.5], [-1.5, 2.0]])


@dataclass(frozen=True)
class Offer:
    """The candidates of one case."""

    values: np.ndarray
    """float32[candidates, signals]."""
    chosen: np.ndarray
    length: float

    def features(self, bends: np.ndarray) -> np.ndarray:
        """float32[candidates, 4 * signals], in the order of a blend's `short` and then its `long`."""
        values = self.values.repeat(2, axis=1)
        curves = values / (np.abs(values) + bends.ravel())
        return np.concatenate([curves * (1 - self.length), curves * self.length], axis=1)


def learn_blends(
    engine: Engine, log: TrainingLog, cases: list[Case], seed: int, progress: Progress
) -> RecommenderModel:
    """The engine's model, which must not have trained on the cases, with its blends learned from them."""
    known, model = engine.known, engine.known.model

    def of_history(at: int) -> tuple[Offer | None, Offer | None]:
        case, random = cases[at], np.random.default_rng([seed, at])
        history, targets = engine.history(log.events[case.before]), log.events.item[case.held]
        if not len(history.place):
            return None, None
        fresh = discovery_signals(known, history)
        again = repeat_signals(known, history, log.events.time[case.held[0]])
        repeated, disliked = _among(history.items, targets).nonzero()[0], (history.liking <= 0).nonzero()[0]
        return (
            _offer(model.discovery, fresh, history.length, known.size, history.items, targets, random),
            _offer(model.repeats, again, history.length, len(history.items), disliked, repeated, random),
        )

    offers = _each(of_history, len(cases), progress.part(0, 0.5))
    discovery = _learn(priors.discovery(log.ordered), [pair[0] for pair in offers], progress.part(0.5, 0.6))
    repeats = _learn(priors.REPEATS, [pair[1] for pair in offers], progress.part(0.6, 0.65))
    model = replace(model, discovery=discovery, repeats=repeats)
    if not (log.ordered or log.has_baskets):
        return model
    model = replace(model, repeat_odds=_repeat_odds(model, offers))
    return replace(model, together=_learn_together(engine.using(model), log, cases, seed, progress.part(0.65, 1)))


def _learn_together(engine: Engine, log: TrainingLog, cases: list[Case], seed: int, progress: Progress) -> Blend:
    known = engine.known
    # Carts have few signals, and need fewer cases. Each is asked with its history and without.
    cases = cases[:1500]

    def of_cart(at: int) -> Offer | None:
        case, random = cases[at // 2], np.random.default_rng([seed, at])
        if (asked := cart_case(log, case, random)) is None:
            return None
        cart, targets, before = asked
        history = engine.history(log.events[before]) if at % 2 else None
        signals = complement_signals(known, cart, history, log.events.time[case.held[0]])
        return _offer(
            known.model.together, signals, history.length if history else 0, known.size, cart, targets, random
        )

    offers = _each(of_cart, 2 * len(cases), progress.part(0, 0.8))
    return _learn(priors.together(log.ordered), offers, progress.part(0.8, 1))


def _each(work: Callable[[int], object], count: int, progress: Progress) -> list:
    blocks = map_blocks(lambda start, stop: [work(at) for at in range(start, stop)], count, 32, progress)
    return [result for block in blocks for result in block]


def _offer(
    blend: Blend,
    signals: Sequence[Signal],
    length: float,
    size: int,
    barred: np.ndarray,
    targets: np.ndarray,
    random: np.random.Generator,
) -> Offer | None:
    """The best candidates by the assumed blend, and a few others to keep the learned one from straying among those."""
    scores = blend.score(signals, length, size)
    scores[barred] = -np.inf
    best = top_k(scores, _BEST)[0]
    scores[best] = -np.inf
    others = np.array(sorted(set(random.integers(size, size=_RANDOM).tolist())), np.int32)
    candidates = np.concatenate([best, others[scores[others] > -np.inf]])
    if not len(candidates):
        return None
    values = np.zeros((len(candidates), len(blend.keys)), np.float32)
    for signal in signals:
        if signal.key in blend.keys:
            values[:, blend.keys.index(signal.key)] = signal.at(candidates)
    return Offer(values, _among(candidates, targets), length)


def _among(items: np.ndarray, targets: np.ndarray) -> np.ndarray:
    # `np.isin` takes many times longer on so few.
    return np.fromiter(map(set(targets.tolist()).__contains__, items.tolist()), bool, len(items))


def _learn(assumed: Mapping[str, Prior], found: Sequence[Offer | None], progress: Progress) -> Blend:
    start = Blend.assumed(assumed)
    offers = [offer for offer in found if offer is not None and offer.chosen.any() and not offer.chosen.all()]
    if len(offers) < FEWEST_CASES:
        return start
    sizes = np.abs(np.concatenate([offer.values for offer in offers[:1000]])).T
    highs = [
        np.quantile(row[row > 0], 0.9) if row.any() else prior.high
        for row, prior in zip(sizes, assumed.values(), strict=True)
    ]
    bends = np.maximum(np.array(highs, np.float32), 1e-9)[:, None] * BENDS

    shape = len(offers), _BEST + _RANDOM
    choices = Choices(np.zeros((*shape, 2 * bends.size), "f4"), np.full(shape, -np.inf, "f4"), np.zeros(shape, "f4"))
    for at, offer in enumerate(offers):
        filled = at, slice(len(offer.chosen))
        choices.features[filled], choices.offsets[filled] = offer.features(bends), 0
        # A case with many choices says more than one with a single choice, but not in proportion.
        choices.chosen[filled] = offer.chosen / np.sqrt(offer.chosen.sum())
    lowest = np.array([prior.least for prior in assumed.values()]).T.repeat(2, axis=1).ravel()
    weights = learn_weights(choices, _weights(start), lowest, np.kron(_PENALTY, np.eye(bends.size)), progress)
    weights = weights.astype(np.float32).reshape(2, -1, 2)
    # A signal that adds next to nothing is not worth computing for every request.
    weights[
        :, (np.abs(weights).sum(axis=2).max(axis=0) < _NEGLIGIBLE) & ~(lowest > 0).reshape(weights.shape).any((0, 2))
    ] = 0
    short, long = weights
    return Blend(
        start.keys, bends, short, long, [key for key, row in zip(assumed, sizes, strict=True) if not row.any()]
    )


def _weights(blend: Blend) -> np.ndarray:
    return np.append(blend.short, blend.long)


def _repeat_odds(model: RecommenderModel, offers: Sequence[tuple[Offer | None, Offer | None]]) -> tuple[float, float]:
    """Each case chooses between two candidates: something new, and something that the user has had."""
    pairs = [(new, old) for new, old in offers if new and old and (new.chosen.any() or old.chosen.any())]
    if len(pairs) < FEWEST_CASES:
        return model.repeat_odds
    choices = Choices(np.zeros((len(pairs), 2, 2), "f4"), *np.zeros((2, len(pairs), 2), "f4"))
    scores = np.full((len(pairs), 2, _BEST + _RANDOM), -np.inf)
    for at, pair in enumerate(pairs):
        choices.features[at, 1] = 1 - pair[0].length, pair[0].length
        for side, (offer, blend) in enumerate(zip(pair, (model.discovery, model.repeats), strict=True)):
            scores[at, side, : len(offer.chosen)] = offer.features(blend.bends) @ _weights(blend)
            choices.chosen[at, side] = offer.chosen.sum()
    choices.offsets[:] = np.logaddexp.reduce(scores, axis=2)
    short, long = learn_weights(choices, np.array(model.repeat_odds), np.full(2, -np.inf), _PENALTY / 10).tolist()
    return short, long
