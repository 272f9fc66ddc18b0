"""Measuring an engine's lists on held-out cases, and those of plain baselines."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from recserve.evaluation.ranking import ndcg
from recserve.kernels.progress import Progress
from recserve.kernels.topk import top_k
from recserve.recommender.engine import Engine
from recserve.recommender.ranking.candidates import score_candidates
from recserve.recommender.ranking.features import Feature
from recserve.recommender.ranking.scorer import BlendScorer, Scorer
from recserve.recommender.signals.next_item import came_next
from recserve.recommender.signals.trend import FAST, TallyFeature, fast_shares
from recserve.recommender.state.baskets import incidence
from recserve.recommender.state.counts.tally import Tally
from recserve.recommender.state.events import Events
from recserve.recommender.state.scoring_state import ScoringState
from recserve.recommender.training.holdout import Case, cart_case
from recserve.recommender.training.log import TrainingLog
from recserve.recommender.training.replay import replay

LIST_LENGTH = 10

Task = Literal["new", "repeat", "together"]


class Question(NamedTuple):
    task: Task
    case: Case
    history: Events
    given: np.ndarray
    """The items of the history or the cart."""
    wanted: np.ndarray


Ranker = Callable[[Engine, Question], np.ndarray]
"""A list of items, best first."""


def history_questions(log: TrainingLog, cases: Sequence[Case]) -> list[Question]:
    """For each case, one about its items that are new to the user and one about the others, if it has any."""
    questions = []
    for case in cases:
        history, held = log.events[case.before], np.unique(log.events.item[case.held])
        is_repeat = np.isin(held, history.item)
        questions += [
            Question("new", case, history, history.item, held[~is_repeat]),
            Question("repeat", case, history, history.item, held[is_repeat]),
        ]
    return [question for question in questions if len(question.wanted)]


def cart_questions(log: TrainingLog, cases: Sequence[Case], seed: int) -> list[Question]:
    random = np.random.default_rng(seed)
    asked = ((case, cart_case(log, case, random)) for case in cases)
    return [Question("together", case, Events.of(), *cart[:2]) for case, cart in asked if cart]


def ndcgs(
    engine: Engine,
    future: Events,
    questions: Sequence[Question],
    rankers: Mapping[Task, Sequence[Ranker]],
    progress: Progress,
) -> dict[Task, np.ndarray]:
    """For each task that has questions, float64[its rankers, its questions]: their NDCG@10 in one replay."""

    def answer(engine: Engine, at: int) -> np.ndarray:
        own = rankers[questions[at].task]
        lists = np.full((len(own), LIST_LENGTH), -1, np.int32)
        for row, ranker in zip(lists, own, strict=True):
            best = ranker(engine, questions[at])
            row[: len(best)] = best
        return lists

    answers, scores = replay(engine, future, [question.case for question in questions], answer, progress), {}
    for task in rankers:
        if own := [at for at, question in enumerate(questions) if question.task == task]:
            wanted = [questions[at].wanted for at in own]
            rows = np.repeat(np.arange(len(own)), list(map(len, wanted)))
            truth = incidence(rows, np.concatenate(wanted), engine.state.size)
            scores[task] = np.array([ndcg(lists, truth) for lists in np.stack([answers[at] for at in own], axis=1)])
    return scores


def recommended(engine: Engine, question: Question) -> np.ndarray:
    if question.task == "together":
        return _best(engine.together(question.given), question)
    return _best(engine.recommend(question.history, "only" if question.task == "repeat" else "exclude"), question)


def popular_items(engine: Engine, question: Question) -> np.ndarray:
    return _best(engine.popular(), question)


def own_most_frequent(engine: Engine, question: Question) -> np.ndarray:
    items, counts = np.unique(question.given, return_counts=True)
    return items[top_k(counts.astype(np.float32) + engine.popular().score(items) / 100, LIST_LENGTH)[0]]


def _counted(
    shares: Callable[[ScoringState], Tally], next_weight: float, engine: Engine, question: Question
) -> np.ndarray:
    """An item's percentage of the latest votes, plus so many times the share of voters who chose it next."""
    features: list[Feature] = [TallyFeature("trend", shares(engine.state))]
    if next_weight:
        features.append(came_next(engine.query(question.history), next_weight))
    return _best(BlendScorer([(feature, None) for feature in features], 0.0, engine.state.size, True), question)


COUNTERS: list[Ranker] = [
    partial(_counted, lambda state: fast_shares(state, FAST), 0),
    partial(_counted, lambda state: state.window.shares, 0),
    partial(_counted, lambda state: state.window.slow_shares, 0),
    partial(_counted, lambda state: state.window.shares, 10),
    partial(_counted, lambda state: state.window.slow_shares, 100),
]
"""What a few live counters do with no model. The card names the best of them."""


def _best(scorer: Scorer, question: Question) -> np.ndarray:
    """Repeats are ranked among the given items, and all else without them."""
    among = question.task == "repeat"
    allowed = np.full(scorer.size, not among)
    allowed[question.given] = among
    return score_candidates(scorer, allowed, LIST_LENGTH).best(LIST_LENGTH)[0]
