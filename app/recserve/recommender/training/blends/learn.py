"""Learning each of a model's blends, by asking its engine about held-out cases."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from recserve.kernels.progress import Progress
from recserve.recommender.engine import Engine
from recserve.recommender.model import RecommenderModel
from recserve.recommender.ranking.blend import ABSENCES, Blend, BlendName
from recserve.recommender.signals import priors
from recserve.recommender.signals.sequence import NextInSequence
from recserve.recommender.state.events import Events
from recserve.recommender.training.blends.candidate_sets import CandidateSet, candidate_set
from recserve.recommender.training.blends.weights import contexts_of, learn_blend
from recserve.recommender.training.holdout import Case, cart_case
from recserve.recommender.training.log import TrainingLog
from recserve.recommender.training.replay import replay

# With fewer replayed cases, the weights do not depend on the user's absence.
_FEWEST_FOR_ABSENCES = 300
# What a last visit counts for beside a replayed case, which alone is asked at its true time.
_OUTSIDE_THE_REPLAY = 0.4
# The share of the cases that the pilot blend is learned from, and the share of the priors in it.
_PILOT_CASES, _PILOT_PRIORS = 0.2, 0.3

_Sets = dict[BlendName, CandidateSet | None]


def learn_blends(
    engine: Engine, log: TrainingLog, future: Events, cases: list[Case], seed: int, progress: Progress
) -> RecommenderModel:
    """The engine's model, which must not have trained on the cases, with its blends learned from them."""
    model, catalogue = engine.state.model, np.arange(engine.state.size, dtype=np.int32)
    has_repeats = len(log.pairs[0]) < len(log.events)
    is_replayed = sum(case.moment is not None and len(case.before) > 0 for case in cases) >= _FEWEST_FOR_ABSENCES
    absences = len(ABSENCES) if is_replayed else 1

    def of_history(offset: int, engine: Engine, at: int) -> _Sets:
        case, random = cases[offset + at], np.random.default_rng([seed, offset + at])
        query = engine.query(log.events[case.before], now=None if case.moment else log.events.time[case.held[0]])
        history, targets = query.history, log.events.item[case.held]
        if not len(history.place):
            return {"newcomer": candidate_set(query, "newcomer", catalogue, history.items, targets, random)}
        is_late = is_replayed and case.moment is None
        weight = _OUTSIDE_THE_REPLAY if is_late else 1
        sets: _Sets = {
            "recommend": candidate_set(query, "recommend", catalogue, history.items, targets, random, weight)
        }
        # A last visit is asked long after it happened, so it would teach a wrong chance of a repeat.
        if has_repeats and not is_late:
            disliked = history.items[history.liking <= 0]
            sets["repeats"] = candidate_set(query, "repeats", history.items, disliked, targets, random)
        return sets

    pilot_cases = int(_PILOT_CASES * len(cases))
    found = replay(engine, future, cases[:pilot_cases], partial(of_history, 0), progress.part(0, 0.13))
    piloted = engine.with_blends(_with_pilot(model, found, progress.part(0.13, 0.15)))
    found += replay(piloted, future, cases[pilot_cases:], partial(of_history, pilot_cases), progress.part(0.15, 0.55))
    blends, learning = dict(model.blends), progress.part(0.55, 0.7)
    # The repeats are learned against the new items, so `recommend` has to come before them.
    for at, name in enumerate(names := [name for name in blends if name != "together"]):
        own = _repeat_sets(found, blends, model) if name == "repeats" else [sets.get(name) for sets in found]
        part, refines = learning.part(at / len(names), (at + 1) / len(names)), is_replayed and name == "recommend"
        blends[name] = learn_blend(priors(name, log.ordered), own, 1 if name == "newcomer" else absences, part, refines)
    model = replace(model, blends=blends)
    if not (log.ordered or log.has_baskets):
        return model
    together = _learn_together(engine.with_blends(model), log, cases, seed, progress.part(0.7, 1))
    return replace(model, blends={**model.blends, "together": together})


def _with_pilot(model: RecommenderModel, found: list[_Sets], progress: Progress) -> RecommenderModel:
    """With a rough `recommend`, to choose the candidates of the other cases.

    A blend is accurate only among the kinds of candidates that it learned from. The priors may rank a new hit too low
    to be one of them. They keep a share, since a signal does not compute a feature that has no weight.
    """
    assumed = priors("recommend", model.ordered)
    pilot = learn_blend(assumed, [sets.get("recommend") for sets in found], 1, progress)
    weights = (1 - _PILOT_PRIORS) * pilot.weights + _PILOT_PRIORS * Blend.assumed(assumed).weights
    return replace(model, blends={**model.blends, "recommend": replace(pilot, weights=weights)})


def _repeat_sets(
    found: list[_Sets], blends: Mapping[BlendName, Blend], model: RecommenderModel
) -> list[CandidateSet | None]:
    """What the repeats learn from, once `recommend` is learned."""
    own = [_beside_new_items(sets, blends["recommend"], model) for sets in found]
    if NextInSequence.name in blends["recommend"].curves():
        return own
    # The final model will have no network, so the repeats must not rely on one.
    is_kept = np.array(blends["repeats"].keys) != NextInSequence.name
    return [each and replace(each, values=each.values * is_kept) for each in own]


def _beside_new_items(sets: _Sets, blend: Blend, model: RecommenderModel) -> CandidateSet | None:
    """A case's repeats, with all its new items as one more option, so that the two blends' scores are comparable."""
    new, repeats = sets.get("recommend"), sets.get("repeats")
    if new is None or repeats is None:
        return repeats
    weights = contexts_of([new], len(blend.weights))[0] @ blend.weights.reshape(-1, blend.bends.size)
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
        return candidate_set(query, "together", catalogue, cart, targets, random)

    found = replay(engine, Events.of(), cases, of_cart, progress.part(0, 0.8))
    return learn_blend(priors("together", log.ordered), found, 1, progress.part(0.8, 1))
