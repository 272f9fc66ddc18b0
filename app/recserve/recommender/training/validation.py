"""Scoring an engine on held-out cases, beside plain baselines."""

from collections.abc import Callable, Sequence

import numpy as np

from recserve.evaluation.ranking import ndcg
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import Progress
from recserve.kernels.topk import top_k
from recserve.recommender.engine import Engine
from recserve.recommender.state.baskets import holdings
from recserve.recommender.state.events import Events
from recserve.recommender.training.holdout import Case, cart_case
from recserve.recommender.training.log import TrainingLog

LIST_LENGTH = 10

Question = tuple[Events, np.ndarray, np.ndarray]
"""A history, the items that are given, and those that were held out."""
Ranker = Callable[[Events, np.ndarray], np.ndarray]
"""Scores for the catalogue from the first two, with -inf for what may not be listed."""


def history_questions(log: TrainingLog, cases: Sequence[Case], repeats: bool) -> list[Question]:
    """The cases that hold out an item which is new to the user, or with `repeats` one which is not."""
    questions = []
    for case in cases:
        history, held = log.events[case.before], np.unique(log.events.item[case.held])
        if len(wanted := held[np.isin(held, history.item) == repeats]):
            questions.append((history, history.item, wanted))
    return questions


def cart_questions(log: TrainingLog, cases: Sequence[Case], seed: int) -> list[Question]:
    random = np.random.default_rng(seed)
    asked = (cart_case(log, case, random) for case in cases)
    return [(Events.of(), cart, held) for cart, held, _ in filter(None, asked)]


def judge(questions: Sequence[Question], ranker: Ranker, items: int, progress: Progress) -> np.ndarray:
    """The NDCG@10 of each question."""
    lists = np.full((len(questions), LIST_LENGTH), -1, np.int32)

    def answer(start: int, stop: int) -> None:
        for at in range(start, stop):
            best = top_k(ranker(*questions[at][:2]), LIST_LENGTH)[0]
            lists[at, : len(best)] = best

    map_blocks(answer, len(questions), 32, progress)
    wanted = [question[2] for question in questions]
    rows = np.repeat(np.arange(len(wanted)), list(map(len, wanted)))
    return ndcg(lists, holdings(rows, np.concatenate(wanted), items))


def new_items(engine: Engine) -> Ranker:
    return lambda history, given: _without(engine.recommend(history).scores, given)


def popular_items(engine: Engine) -> Ranker:
    return lambda history, given: _without(engine.popular().scores, given)


def completions(engine: Engine) -> Ranker:
    return lambda history, given: _without(engine.together(given).scores, given)


def repeat_items(engine: Engine) -> Ranker:
    return lambda history, given: _among(engine.recommend(history, "only").scores, given)


def own_most_frequent(engine: Engine) -> Ranker:
    def rank(history: Events, given: np.ndarray) -> np.ndarray:
        popular = engine.popular().scores
        return _among(np.bincount(given, minlength=len(popular)).astype(np.float32) + popular / 100, given)

    return rank


def _without(scores: np.ndarray, items: np.ndarray) -> np.ndarray:
    scores[items] = -np.inf
    return scores


def _among(scores: np.ndarray, items: np.ndarray) -> np.ndarray:
    kept = np.full_like(scores, -np.inf)
    kept[items] = scores[items]
    return kept
