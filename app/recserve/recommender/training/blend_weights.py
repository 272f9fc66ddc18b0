"""Learning to rank: the blend's weights under which held-out items are likeliest among the best candidates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import Progress
from recserve.recommender.engine import Engine
from recserve.recommender.model import RecommenderModel
from recserve.recommender.ranking.blend import BENDS, Blend, BlendName, Prior
from recserve.recommender.ranking.pipeline import score_candidates
from recserve.recommender.ranking.scorer import BlendScorer
from recserve.recommender.signals import priors
from recserve.recommender.signals.base import Query
from recserve.recommender.training.conditional_logit import Choices, learn_weights
from recserve.recommender.training.holdout import Case, cart_case
from recserve.recommender.training.log import TrainingLog

FEWEST_CASES = 30
_BEST, _RANDOM = 104, 24
_NEGLIGIBLE = 0.25
# Holds the weights near the prior, and those of short and long histories near each other.
_PENALTY = 0.4 * np.array([[2.0, -1.5], [-1.5, 2.0]])


@dataclass(frozen=True)
class CandidateSet:
    """The candidates of one case."""

    values: np.ndarray
    """float32[candidates, features]."""
    chosen: np.ndarray
    """bool[candidates]: which were held out."""
    length: float

    def design(self, bends: np.ndarray) -> np.ndarray:
        """float32[candidates, 4 * features], in the order of a blend's `short` and then its `long`."""
        values = self.values.repeat(2, axis=1)
        curves = values / (np.abs(values) + bends.ravel())
        return np.concatenate([curves * (1 - self.length), curves * self.length], axis=1)


def learn_blends(
    engine: Engine, log: TrainingLog, cases: list[Case], seed: int, progress: Progress
) -> RecommenderModel:
    """The engine's model, which must not have trained on the cases, with its blends learned from them."""
    model, catalogue = engine.state.model, np.arange(engine.state.size, dtype=np.int32)

    def of_history(at: int) -> tuple[CandidateSet | None, CandidateSet | None]:
        case, random = cases[at], np.random.default_rng([seed, at])
        query = engine.query(log.events[case.before], now=log.events.time[case.held[0]])
        history, targets = query.history, log.events.item[case.held]
        if not len(history.place):
            return None, None
        return (
            _candidate_set(query, "recommend", catalogue, history.items, targets, random),
            _candidate_set(query, "repeats", history.items, history.items[history.liking <= 0], targets, random),
        )

    pairs = _each(of_history, len(cases), progress.part(0, 0.5))
    new = _learn(priors("recommend", log.ordered), [pair[0] for pair in pairs], progress.part(0.5, 0.6))
    repeats = _learn(priors("repeats", log.ordered), [pair[1] for pair in pairs], progress.part(0.6, 0.65))
    model = replace(model, blends={**model.blends, "recommend": new, "repeats": repeats})
    if not (log.ordered or log.has_baskets):
        return model
    model = replace(model, repeat_odds=_repeat_odds(model, pairs))
    together = _learn_together(engine.with_blends(model), log, cases, seed, progress.part(0.65, 1))
    return replace(model, blends={**model.blends, "together": together})


def _learn_together(engine: Engine, log: TrainingLog, cases: list[Case], seed: int, progress: Progress) -> Blend:
    # Carts have few features, and need fewer cases. Each is asked with its history and without.
    cases, catalogue = cases[:1500], np.arange(engine.state.size, dtype=np.int32)

    def of_cart(at: int) -> CandidateSet | None:
        case, random = cases[at // 2], np.random.default_rng([seed, at])
        if (asked := cart_case(log, case, random)) is None:
            return None
        cart, targets, before = asked
        query = engine.query(log.events[before] if at % 2 else None, cart, log.events.time[case.held[0]])
        return _candidate_set(query, "together", catalogue, cart, targets, random)

    found = _each(of_cart, 2 * len(cases), progress.part(0, 0.8))
    return _learn(priors("together", log.ordered), found, progress.part(0.8, 1))


def _each(work: Callable[[int], object], count: int, progress: Progress) -> list:
    blocks = map_blocks(lambda start, stop: [work(at) for at in range(start, stop)], count, 32, progress)
    return [result for block in blocks for result in block]


def _candidate_set(
    query: Query,
    blend: BlendName,
    pool: np.ndarray,
    excluded: np.ndarray,
    targets: np.ndarray,
    random: np.random.Generator,
) -> CandidateSet | None:
    """The best of `pool` by the priors, and a few random others, so that the learned blend holds for those too."""
    size, features = query.state.size, query.features(blend)
    allowed = np.full(size, len(pool) == size)
    if len(pool) < size:
        allowed[pool] = True
    allowed[excluded] = False
    scorer = BlendScorer(query.terms(blend, features), query.history.length, size, True)
    best = score_candidates(scorer, allowed, _BEST).best(_BEST)[0]
    allowed[best] = False
    others = pool[sorted(set(random.integers(len(pool), size=_RANDOM).tolist()))]
    candidates = np.concatenate([best, others[allowed[others]]])
    if not len(candidates):
        return None
    keys = query.state.model.blends[blend].keys
    values = np.zeros((len(candidates), len(keys)), np.float32)
    for feature in features:
        if feature.key in keys:
            values[:, keys.index(feature.key)] = feature.at(candidates)
    return CandidateSet(values, _among(candidates, targets), query.history.length)


def _among(items: np.ndarray, targets: np.ndarray) -> np.ndarray:
    # `np.isin` takes many times longer on so few.
    return np.fromiter(map(set(targets.tolist()).__contains__, items.tolist()), bool, len(items))


def _learn(assumed: Mapping[str, Prior], found: Sequence[CandidateSet | None], progress: Progress) -> Blend:
    start = Blend.assumed(assumed)
    sets = [each for each in found if each is not None and each.chosen.any() and not each.chosen.all()]
    if len(sets) < FEWEST_CASES:
        return start
    sizes = np.abs(np.concatenate([each.values for each in sets[:1000]])).T
    highs = [
        np.quantile(row[row > 0], 0.9) if row.any() else prior.high
        for row, prior in zip(sizes, assumed.values(), strict=True)
    ]
    bends = np.maximum(np.array(highs, np.float32), 1e-9)[:, None] * BENDS

    shape = len(sets), _BEST + _RANDOM
    choices = Choices(np.zeros((*shape, 2 * bends.size), "f4"), np.full(shape, -np.inf, "f4"), np.zeros(shape, "f4"))
    for at, each in enumerate(sets):
        filled = at, slice(len(each.chosen))
        choices.features[filled], choices.offsets[filled] = each.design(bends), 0
        # A case with many choices says more than one with a single choice, but not in proportion.
        choices.chosen[filled] = each.chosen / np.sqrt(each.chosen.sum())
    lowest = np.array([prior.least for prior in assumed.values()]).T.repeat(2, axis=1).ravel()
    weights = learn_weights(choices, _weights(start), lowest, np.kron(_PENALTY, np.eye(bends.size)), progress)
    weights = weights.astype(np.float32).reshape(2, -1, 2)
    # A feature that adds next to nothing is not worth computing for every request.
    has_floor = (lowest > 0).reshape(weights.shape).any((0, 2))
    weights[:, (np.abs(weights).sum(axis=2).max(axis=0) < _NEGLIGIBLE) & ~has_floor] = 0
    short, long = weights
    return Blend(
        start.keys, bends, short, long, [key for key, row in zip(assumed, sizes, strict=True) if not row.any()]
    )


def _weights(blend: Blend) -> np.ndarray:
    return np.append(blend.short, blend.long)


def _repeat_odds(
    model: RecommenderModel, sets: Sequence[tuple[CandidateSet | None, CandidateSet | None]]
) -> tuple[float, float]:
    """Each case chooses between two candidates: something new, and something that the user has had."""
    pairs = [(new, old) for new, old in sets if new and old and (new.chosen.any() or old.chosen.any())]
    if len(pairs) < FEWEST_CASES:
        return model.repeat_odds
    choices = Choices(np.zeros((len(pairs), 2, 2), "f4"), *np.zeros((2, len(pairs), 2), "f4"))
    scores = np.full((len(pairs), 2, _BEST + _RANDOM), -np.inf)
    for at, pair in enumerate(pairs):
        choices.features[at, 1] = 1 - pair[0].length, pair[0].length
        for side, (each, blend) in enumerate(
            zip(pair, (model.blends["recommend"], model.blends["repeats"]), strict=True)
        ):
            scores[at, side, : len(each.chosen)] = each.design(blend.bends) @ _weights(blend)
            choices.chosen[at, side] = each.chosen.sum()
    choices.offsets[:] = np.logaddexp.reduce(scores, axis=2)
    short, long = learn_weights(choices, np.array(model.repeat_odds), np.full(2, -np.inf), _PENALTY / 10).tolist()
    return short, long
