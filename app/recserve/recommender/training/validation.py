"""Measuring an engine's lists on held-out cases, and those of plain baselines."""

from collections.abc import Callable, Sequence

import numpy as np

from recserve.evaluation.ranking import ndcg
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import Progress
from recserve.kernels.topk import top_k
from recserve.recommender.engine import Engine
from recserve.recommender.ranking.pipeline import score_candidates
from recserve.recommender.ranking.scorer import Scorer
from recserve.recommender.state.baskets import incidence
from recserve.recommender.state.events import Events
from recserve.recommender.training.holdout import Case, cart_case
from recserve.recommender.training.log import TrainingLog

LIST_LENGTH = 10

Question = tuple[Events, np.ndarray, np.ndarray]
"""A history, the items that are given, and those that were held out."""
Ranker = Callable[[Events, np.ndarray], np.ndarray]
"""A list of items, best first, from the history and the given items."""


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


def ndcgs(questions: Sequence[Question], ranker: Ranker, items: int, progress: Progress) -> np.ndarray:
    """The NDCG@10 of each question."""
    lists = np.full((len(questions), LIST_LENGTH), -1, np.int32)

    def answer(start: int, stop: int) -> None:
        for at in range(start, stop):
            best = ranker(*questions[at][:2])
            lists[at, : len(best)] = best

    map_blocks(answer, len(questions), 32, progress)
    wanted = [question[2] for question in questions]
    rows = np.repeat(np.arange(len(wanted)), list(map(len, wanted)))
    return ndcg(lists, incidence(rows, np.concatenate(wanted), items))


def new_items(engine: Engine) -> Ranker:
    return lambda history, given: _best(engine.recommend(history), given, among=False)


def popular_items(engine: Engine) -> Ranker:
    return lambda history, given: _best(engine.popular(), given, among=False)


def completions(engine: Engine) -> Ranker:
    return lambda history, given: _best(engine.together(given), given, among=False)


def repeat_items(engine: Engine) -> Ranker:
    return lambda history, given: _best(engine.recommend(history, "only"), given, among=True)


def own_most_frequent(engine: Engine) -> Ranker:
    def rank(history: Events, given: np.ndarray) -> np.ndarray:
        items, counts = np.unique(given, return_counts=True)
        return items[top_k(counts.astype(np.float32) + engine.popular().score(items) / 100, LIST_LENGTH)[0]]

    return rank


def _best(scorer: Scorer, given: np.ndarray, among: bool) -> np.ndarray:
    """The list of the best items, either `among` the given ones or without them."""
    allowed = np.full(scorer.size, not among)
    allowed[given] = among
    return score_candidates(scorer, allowed, LIST_LENGTH).best(LIST_LENGTH)[0]
