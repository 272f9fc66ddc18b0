"""Learning to rank: the blend's weights under which held-out items are likeliest among the best candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from recserve.kernels.progress import Progress
from recserve.recommender.engine import Engine
from recserve.recommender.model import RecommenderModel
from recserve.recommender.ranking.blend import ABSENCES, BENDS, Blend, BlendName, Prior, absence_shares
from recserve.recommender.ranking.pipeline import score_candidates
from recserve.recommender.ranking.scorer import BlendScorer
from recserve.recommender.signals import priors
from recserve.recommender.signals.base import Query
from recserve.recommender.state.events import Events
from recserve.recommender.training.conditional_logit import Choices, learn_weights, refine_weights
from recserve.recommender.training.holdout import Case, cart_case
from recserve.recommender.training.log import TrainingLog
from recserve.recommender.training.replay import replay

FEWEST_CASES = 30
# With fewer replayed cases, the weights do not depend on the user's absence.
_FEWEST_FOR_ABSENCES = 300
# What a last visit counts for beside a replayed case, which alone is asked at its true time.
_OUTSIDE_THE_REPLAY = 0.4
_BEST, _RANDOM = 104, 24
_NEGLIGIBLE = 0.4
_ABOVE_THE_LEADER = 3
# How firmly the weights are held near the prior, those of different contexts near each other, and a dropped one at 0.
_TO_THE_PRIOR, _TO_EACH_OTHER, _TO_ZERO = 0.4, 1.2, 1e6


@dataclass(frozen=True)
class CandidateSet:
    """The candidates of one case."""

    values: np.ndarray
    """float32[candidates, features]."""
    chosen: np.ndarray
    """bool[candidates]: which were held out."""
    length: float
    absence: int
    weight: float
    """How much the case counts."""
    outside: tuple[float, int] = (-np.inf, 0)
    """An option beside the candidates, whose score is not learned: that score, and how many held-out items it has."""

    def design(self, bends: np.ndarray) -> np.ndarray:
        """float32[candidates, 2 * features]: the two parts of each feature's curve."""
        values = self.values.repeat(2, axis=1)
        return values / (np.abs(values) + bends.ravel())

    @property
    def teaches(self) -> bool:
        """Whether something was chosen over something else."""
        score, count = self.outside
        return bool(self.chosen.any() or count) and (score > -np.inf or not self.chosen.all())


_Sets = dict[BlendName, CandidateSet | None]


def learn_blends(
    engine: Engine, log: TrainingLog, future: Events, cases: list[Case], seed: int, progress: Progress
) -> RecommenderModel:
    """The engine's model, which must not have trained on the cases, with its blends learned from them."""
    model, catalogue = engine.state.model, np.arange(engine.state.size, dtype=np.int32)
    has_repeats = len(log.pairs[0]) < len(log.events)
    is_replayed = sum(case.moment is not None and len(case.before) > 0 for case in cases) >= _FEWEST_FOR_ABSENCES
    absences = len(ABSENCES) if is_replayed else 1

    def of_history(engine: Engine, at: int) -> _Sets:
        case, random = cases[at], np.random.default_rng([seed, at])
        query = engine.query(log.events[case.before], now=None if case.moment else log.events.time[case.held[0]])
        history, targets = query.history, log.events.item[case.held]
        if not len(history.place):
            return {"newcomer": _candidate_set(query, "newcomer", catalogue, history.items, targets, random)}
        weight = _OUTSIDE_THE_REPLAY if is_replayed and case.moment is None else 1
        sets: _Sets = {
            "recommend": _candidate_set(query, "recommend", catalogue, history.items, targets, random, weight)
        }
        if has_repeats:
            disliked = history.items[history.liking <= 0]
            sets["repeats"] = _candidate_set(query, "repeats", history.items, disliked, targets, random, weight)
        return sets

    found = replay(engine, future, cases, of_history, progress.part(0, 0.55))
    blends, learning = dict(model.blends), progress.part(0.55, 0.7)
    # The repeats are learned against the new items, so `recommend` has to come before them.
    for at, name in enumerate(names := [name for name in blends if name != "together"]):
        own, part = [sets.get(name) for sets in found], learning.part(at / len(names), (at + 1) / len(names))
        if name == "repeats":
            # A last visit is asked long after it happened, so it would teach a wrong chance of a repeat.
            own = [
                sets.get(name) if is_replayed and case.moment is None else _beside_new_items(sets, blends, model)
                for sets, case in zip(found, cases, strict=True)
            ]
        refines = is_replayed and name == "recommend"
        blends[name] = _learn(priors(name, log.ordered), own, 1 if name == "newcomer" else absences, part, refines)
    model = replace(model, blends=blends)
    if not (log.ordered or log.has_baskets):
        return model
    together = _learn_together(engine.with_blends(model), log, cases, seed, progress.part(0.7, 1))
    return replace(model, blends={**model.blends, "together": together})


def _beside_new_items(sets: _Sets, blends: Mapping[BlendName, Blend], model: RecommenderModel) -> CandidateSet | None:
    """A case's repeats, with all its new items as one more option, so that the two blends' scores are comparable."""
    new, repeats, blend = sets.get("recommend"), sets.get("repeats"), blends["recommend"]
    if new is None or repeats is None:
        return repeats
    weights = _contexts([new], len(blend.weights))[0] @ blend.weights.reshape(-1, blend.bends.size)
    score = np.logaddexp.reduce(new.design(blend.bends) @ weights) - np.interp(new.length, (0, 1), model.repeat_odds)
    return replace(repeats, outside=(float(score), int(new.chosen.sum())))


def _learn_together(engine: Engine, log: TrainingLog, cases: list[Case], seed: int, progress: Progress) -> Blend:
    # Carts have few features, and need fewer cases. Each is asked with its history and without.
    cases = [case for case in cases if case.moment is None][:1500] * 2
    catalogue = np.arange(engine.state.size, dtype=np.int32)

    def of_cart(engine: Engine, at: int) -> CandidateSet | None:
        case, random = cases[at], np.random.default_rng([seed, at])
        if (asked := cart_case(log, case, random)) is None:
            return None
        cart, targets, before = asked
        history = log.events[before] if 2 * at < len(cases) else None
        query = engine.query(history, cart, log.events.time[case.held[0]])
        return _candidate_set(query, "together", catalogue, cart, targets, random)

    found = replay(engine, Events.of(), cases, of_cart, progress.part(0, 0.8))
    return _learn(priors("together", log.ordered), found, 1, progress.part(0.8, 1))


def _candidate_set(
    query: Query,
    blend: BlendName,
    pool: np.ndarray,
    excluded: np.ndarray,
    targets: np.ndarray,
    random: np.random.Generator,
    weight: float = 1.0,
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
    return CandidateSet(values, _among(candidates, targets), query.history.length, query.absence, weight)


def _among(items: np.ndarray, targets: np.ndarray) -> np.ndarray:
    # `np.isin` takes many times longer on so few.
    return np.fromiter(map(set(targets.tolist()).__contains__, items.tolist()), bool, len(items))


def _learn(
    assumed: Mapping[str, Prior],
    found: Sequence[CandidateSet | None],
    absences: int,
    progress: Progress,
    refines: bool = False,
) -> Blend:
    start = Blend.assumed(assumed)
    sets = [each for each in found if each is not None and each.teaches]
    if len(sets) < FEWEST_CASES:
        return start
    sizes = [np.abs(each.values) for each in sets[:1000]]
    bends = _bends(list(assumed.values()), sizes)

    shape = len(sets), max(len(each.chosen) for each in sets) + 1
    features, contexts = np.zeros((*shape, bends.size), "f4"), _contexts(sets, absences)
    choices = Choices(features, np.full(shape, -np.inf, "f4"), np.zeros(shape, "f4"), contexts)
    for at, each in enumerate(sets):
        filled = at, slice(len(each.chosen))
        choices.features[filled], choices.offsets[filled] = each.design(bends), 0
        choices.chosen[filled] = each.chosen
        choices.offsets[at, -1], choices.chosen[at, -1] = each.outside
        # A case with many choices says more than one with a single choice, but not in proportion.
        choices.chosen[at] *= each.weight / np.sqrt(choices.chosen[at].sum())
    prior = start.weights.repeat(absences, axis=0)
    lowest = np.broadcast_to(np.array([each.least for each in assumed.values()]).T[:, :, None], prior.shape)
    penalty = np.kron(_penalty(2 * absences), np.eye(bends.size))
    weights = learn_weights(choices, prior.ravel(), lowest.ravel(), penalty, progress)
    # Dropping a feature would shift all candidates against the outside option.
    is_kept = _are_kept(weights, lowest) | np.isfinite(choices.offsets[:, -1]).any()
    if refines:
        penalty += np.diag(_TO_ZERO * ~is_kept)
        weights = refine_weights(choices, weights * is_kept, lowest.ravel(), penalty)
    weights = (weights * is_kept).astype(np.float32).reshape(prior.shape)
    is_idle = ~np.any([each.any(axis=0) for each in sizes], axis=0)
    return Blend(start.keys, bends, weights, list(compress(assumed, is_idle)))


def _bends(assumed: list[Prior], sizes: list[np.ndarray]) -> np.ndarray:
    """float32[features, 2], from some cases' absolute values, each float32[candidates, features]."""
    highs = [
        np.quantile(row[row > 0], 0.9) if row.any() else prior.high
        for row, prior in zip(np.concatenate(sizes).T, assumed, strict=True)
    ]
    bends = np.maximum(np.array(highs, np.float32), 1e-9)[:, None] * BENDS
    leading = np.quantile([each.max(axis=0) for each in sizes], 0.75, axis=0)
    bends[:, 1] = np.maximum(bends[:, 1], _ABOVE_THE_LEADER * leading * [prior.keeps_rising for prior in assumed])
    return bends


def _are_kept(weights: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    """One bool a weight. A feature that adds little after some absence is not worth computing for those requests."""
    heights = np.abs(weights).reshape(lowest.shape).sum(axis=3, keepdims=True).max(axis=1, keepdims=True)
    return np.broadcast_to((heights >= _NEGLIGIBLE) | (lowest > 0).any((0, 1, 3), keepdims=True), lowest.shape).ravel()


def _contexts(sets: Sequence[CandidateSet], absences: int) -> np.ndarray:
    """float32[sets, 2 * absences]: how much each of a blend's weights counts in each case."""
    lengths = np.array([(1 - each.length, each.length) for each in sets])
    shares = absence_shares(np.array([each.absence for each in sets]), absences)
    return (shares[:, :, None] * lengths[:, None, :]).reshape(len(sets), -1).astype(np.float32)


def _penalty(contexts: int) -> np.ndarray:
    return _TO_THE_PRIOR / contexts * np.eye(contexts) + _TO_EACH_OTHER * (np.eye(contexts) - 1 / contexts)
