"""Fit a version of the recommender: learn its blends on held-out events, validate it on others, then train on all."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from recserve.evaluation.significance import is_clearly_better
from recserve.families.base import Fitted
from recserve.families.lfm.ranking import tuning
from recserve.kernels.progress import SILENT, Progress
from recserve.recommender.engine import Engine
from recserve.recommender.model import RecommenderModel
from recserve.recommender.ratings import fit_ratings
from recserve.recommender.segments.fit import find_segments
from recserve.recommender.signals.factors import item_factors
from recserve.recommender.signals.sequence import NextInSequence
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.content import Content
from recserve.recommender.state.events import Events
from recserve.recommender.training import validation
from recserve.recommender.training.blends.learn import learn_blends
from recserve.recommender.training.blends.weights import FEWEST_CASES
from recserve.recommender.training.card import describe_data, summarize
from recserve.recommender.training.holdout import Case, Split, split_log
from recserve.recommender.training.log import TrainingLog
from recserve.recommender.training.train import assumed_blends, train

_MOST_CASES, _MOST_VALIDATED = 6000, 600
# The most cases times items, since each case's features have a value for every item.
_CASE_WORK = 250_000_000
_MOST_FACTORS = 64
_MOST_SEEN = 0.1


def fit(
    events: Events,
    catalogue: Catalogue,
    live: RecommenderModel | None = None,
    unseen_from: int = 0,
    seed: int = 0,
    progress: Progress = SILENT,
    effort: float = 1.0,
) -> Fitted:
    """`live` is the model in use, which never saw `events[unseen_from:]`. `effort` scales the sequence model's work.

    `metrics["better_or_equal"]` says whether the new model may replace it.
    """
    progress.need(250 * len(events), "its events")
    progress.part(0, 0.03, "reading events and items")
    log, content = TrainingLog.of(events, len(catalogue), seed), Content.of(catalogue)
    model, metrics = RecommenderModel(log.scale, blends=assumed_blends(False)), dict[str, Any](better_or_equal=True)
    params: dict[str, Any] = {"seed": seed, "fit_effort": effort}
    if log.liked.any():
        model, choice, found = _fit_ranking(
            log, catalogue, content, live, unseen_from, seed, effort, progress.part(0.03, 0.87)
        )
        factors = item_factors(model.signals["factors"])
        segments = find_segments(log.likings, factors, catalogue, seed, progress.part(0.87, 0.9, "finding segments"))
        model, metrics = replace(model, segments=segments), metrics | found
        params |= {
            "lfm": asdict(choice.base) | {"regularization": float(f"{factors.ridge:.3g}")},
            "segments": len(segments.sizes),
        }
    elif len(log.guest_purchases):
        model = train(log, content, None, seed, progress.part(0.03, 0.9, "training"))
    if ratings := fit_ratings(log.events, log.shape, seed, progress.part(0.9, 1, "learning ratings")):
        model = replace(model, ratings=ratings.model.items)
        params["ratings"] = ratings.params
        metrics |= {name: ratings.metrics[name] for name in ("rmse", "baseline_rmse") if name in ratings.metrics}
    params["blend"] = {
        history: {signal: round(height, 3) for signal, height in model.blends["recommend"].heights(length).items()}
        for history, length in (("short", 0), ("long", 1))
    }
    return Fitted(model, params, describe_data(log, content), metrics, summarize(metrics, live is not None))


def _fit_ranking(
    log: TrainingLog,
    catalogue: Catalogue,
    content: Content,
    live: RecommenderModel | None,
    unseen_from: int,
    seed: int,
    effort: float,
    progress: Progress,
) -> tuple[RecommenderModel, tuning.Choice, dict[str, Any]]:
    """The model, the settings that were chosen for its factors, and its metrics."""
    split = split_log(log, min(max(_CASE_WORK // log.shape[1], 1500), _MOST_CASES), unseen_from, seed)
    rest, future = split.past, split.future
    if len(split.cases) < FEWEST_CASES or not rest.liked.any():
        choice = tuning.choose(log.likings, seed=seed, effort=0)
        return train(log, content, choice, seed, progress.part(0, 1, "training")), choice, {}

    choice = _choose_factors(log, seed, progress.part(0, 0.15, "choosing factors"))
    trial = train(rest, content, choice, seed, progress.part(0.15, 0.4, "training for validation"), effort)
    engine = Engine(trial, rest.with_guests(), catalogue, content)
    validated, fresh, others = _set_aside(log, split, unseen_from if live else len(log.events))
    trial = learn_blends(engine, log, future, others, seed, progress.part(0.4, 0.65, "learning the blend"))
    engine, validating = engine.with_blends(trial), progress.part(0.65, 0.75, "validating")
    metrics = _validate(engine, log, future, validated, seed, validating) | {"blend_cases": len(others)}
    if live is not None:
        live_engine = Engine(live, rest.with_guests(), catalogue, content)
        metrics |= _compare(engine, live_engine, log, future, fresh, validating.part(1, 1))
        del live_engine
    # Only the sequence model goes on from the trial, so the rest of its memory is freed.
    trial = replace(trial, signals={name: own for name, own in trial.signals.items() if name == NextInSequence.name})
    del engine, rest, future, split
    model = train(log, content, choice, seed, progress.part(0.75, 1, "training"), effort, trial)
    # The blend of repeats was learned on top of the trial's odds.
    return replace(model, blends=trial.blends, repeat_odds=trial.repeat_odds), choice, metrics


def _choose_factors(log: TrainingLog, seed: int, progress: Progress) -> tuning.Choice:
    """In a log with a time order, factors count for less, so their settings get a shorter search."""
    given = {"factors": _MOST_FACTORS} if min(log.shape) >= 2 * _MOST_FACTORS else {}
    return tuning.choose(log.likings, given, None, seed, progress, effort=0.3 if log.ordered else 0.7)


def _set_aside(log: TrainingLog, split: Split, unseen_from: int) -> tuple[list[Case], list[Case], list[Case]]:
    """Cases to score the model on, cases that the live version never saw either, and the others to learn from.

    The model is scored on replayed cases, if there are enough. The extra ones of new users are left out of that.
    """
    cases = split.cases
    replayed = [at for at, case in enumerate(cases) if case.moment is not None and not case.is_extra]
    pool = replayed if len(replayed) >= 5 * FEWEST_CASES else range(len(cases))
    scored = pool[: min(len(pool) // 5, _MOST_VALIDATED)]
    # A live version that trained on the replayed part knows a future that the trial does not.
    seen = log.row[log.events.time >= split.cut] < unseen_from
    is_fair = np.count_nonzero(seen) <= _MOST_SEEN * len(seen)
    unseen = [replace(case, held=case.held[log.row[case.held] >= unseen_from]) for case in cases]
    fresh = [at for at, case in enumerate(unseen) if len(case.held) and (is_fair or case.moment is None)]
    fresh = sorted(fresh, key=lambda at: cases[at].moment is None)[: 2 * len(scored)]
    aside = {*scored, *fresh}
    others = [case for at, case in enumerate(cases) if at not in aside]
    return [cases[at] for at in scored], [unseen[at] for at in fresh], others


def _validate(
    engine: Engine, log: TrainingLog, future: Events, cases: list[Case], seed: int, progress: Progress
) -> dict[str, Any]:
    """The card's metrics: for each kind of list that the cases can test, its NDCG and that of its baselines."""
    carts = validation.cart_questions(log, cases, seed) if log.has_baskets else []
    is_replayed = bool(cases) and all(case.moment is not None for case in cases)
    rankers: dict[validation.Task, list[validation.Ranker]] = {
        "new": [validation.recommended, validation.popular_items, *(validation.COUNTERS if is_replayed else ())],
        "repeat": [validation.recommended, validation.own_most_frequent],
        "together": [validation.recommended, validation.popular_items],
    }
    scores = validation.ndcgs(engine, future, validation.history_questions(log, cases) + carts, rankers, progress)
    metrics: dict[str, Any] = {"replayed": is_replayed}
    for task, (ours, plain, *counters) in scores.items():
        prefix = "" if task == "new" else f"{task}_"
        metrics |= {f"{prefix}ndcg": float(ours.mean()), f"{prefix}cases": len(ours)}
        baselines = {"frequent" if task == "repeat" else "popular": plain}
        if counters:
            baselines["counters"] = max([plain, *counters], key=np.mean)
        for name, theirs in baselines.items():
            metrics[f"{prefix}{name}_ndcg"] = float(theirs.mean())
            metrics[f"{prefix}beats_{name}"] = is_clearly_better(ours, theirs)
    return metrics


def _compare(
    candidate: Engine, live: Engine, log: TrainingLog, future: Events, cases: list[Case], progress: Progress
) -> dict[str, Any]:
    """The candidate is worse if the live version leads by more than chance would explain."""
    if not (questions := validation.history_questions(log, cases)):
        return {}
    rankers = {question.task: [validation.recommended] for question in questions}
    scores, live_scores = (
        np.concatenate([*validation.ndcgs(engine, future, questions, rankers, progress).values()], axis=1)[0]
        for engine in (candidate, live)
    )
    return {
        "candidate_ndcg": float(scores.mean()),
        "live_ndcg": float(live_scores.mean()),
        "compared_cases": len(scores),
        "better_or_equal": not is_clearly_better(live_scores, scores),
    }
