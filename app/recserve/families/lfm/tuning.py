"""Choosing the settings of the ranking ALS on held-out pairs, and fitting with them."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from recserve.evaluation import ranking
from recserve.evaluation.pairs import keep_entries, split_matrix
from recserve.evaluation.search import Params, Trial, search
from recserve.evaluation.significance import is_clearly_better
from recserve.families.lfm.als import Factors, Problem, Settings
from recserve.families.lfm.index import ItemIndex, ItemLists
from recserve.families.lfm.strengths import Strengths
from recserve.kernels.crew import Held
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import SILENT, Progress

LIST_LENGTH = 10

# `shrinkage` is the regularization over the data's noise level times (1 + confidence)^_CONFIDENCE_POWER. Its best
# value moves little with the size of the data or the other settings, so they can be searched singly, on a sample.
_SHRINKAGE, _CONFIDENCE_POWER = 0.53, 0.77
_CANDIDATES: dict[str, tuple[Any, ...]] = {
    "shrinkage": (0.02, 0.05, 0.1, 0.16, 0.23, 0.3, 0.37, 0.45, 0.53, 0.62, 0.73, 0.87, 1.05, 1.3, 1.7, 2.3, 3.2),
    "confidence": (0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0),
    "activity_damping": (0.0, 0.5, 1.0),
    "emphasis": (0.0, 0.25, 0.5, 1.0, 2.0),
    "frequency_scaling": (0.0, 0.25, 0.5, 0.75),
    "factors": (4, 8, 16, 32, 64, 128, 256),
}
_START_PASSES, _TRIAL_PASSES, _MOST_CONFIRMING_PASSES = 3, 3, 50
_CONFIRMED_SHARE, _MOST_CONFIRMATIONS = 0.95, 6
_FEWEST_USERS, _MOST_USERS = 30, 6000
_MOST_PAIRS = 4_000_000
_MOST_SPLITS = 3
_TRIALS = 30
# Twice the factors must score about 0.3% better, since they slow every later fit and query.
_COST_OF_SIZE = 0.004
# In the units of `_work`: a few seconds on two cores, or this many times a fit if that is more.
_BUDGET, _BUDGET_IN_FITS = 2e10, 5


@dataclass(frozen=True)
class Validation:
    users: int
    pairs: int
    ndcg: float
    recall: float
    popular_ndcg: float
    popular_recall: float
    beats_popular: bool
    """By more than chance would explain."""
    trials: int
    sampled: bool


@dataclass(frozen=True)
class Choice:
    """Settings that suit data of this kind, whatever its size."""

    base: Settings
    shrinkage: float | None
    """Decides the regularization, unless that was given."""
    validation: Validation | None = None
    """None if `factors` and `regularization` were both given, or too few users had a pair to hold out."""

    def changed(self, params: Params) -> "Choice":
        fields = {name: value for name, value in params.items() if name != "shrinkage"}
        return Choice(replace(self.base, **fields), params.get("shrinkage", self.shrinkage))

    def settings(self, problem: Problem) -> Settings:
        if self.shrinkage is None:
            return self.base
        level = problem.noise(self.base.emphasis) * (1 + self.base.confidence) ** _CONFIDENCE_POWER
        return replace(self.base, regularization=float(f"{self.shrinkage * level:.3g}"))


def is_lean(given: dict[str, Any]) -> bool:
    """Whether the settings that matter most are given, so that a search would cost more than it gains."""
    return {"factors", "regularization"} <= given.keys()


def choose(
    strengths: csr_array | Strengths,
    given: dict[str, Any] | None = None,
    times: list[Held] | None = None,
    seed: int = 0,
    progress: Progress = SILENT,
    effort: float = 1.0,
) -> Choice:
    """Choose the fields of `Settings` that are not `given`. `effort` scales the budget.

    `times` has the time of each entry, in an array for each part. The search runs on one of the crew.
    """
    strengths, given = Strengths.of(strengths), given or {}
    room = max(count for count in _CANDIDATES["factors"] if count <= max(min(*strengths.shape, Settings.factors), 4))
    start = Choice(Settings(**{"factors": room} | given), None if "regularization" in given else _SHRINKAGE)
    if is_lean(given):
        return start
    budget = effort * max(_BUDGET, _BUDGET_IN_FITS * _work(strengths, start.base.factors, start.base.max_iter))
    samples = _sample(strengths, times, seed)
    return strengths.crew.run(_choose_on, samples, strengths.shape[0], start, given, budget, seed, progress=progress)


def _choose_on(
    samples: list[tuple[csr_array, np.ndarray | None]],
    users: int,
    start: Choice,
    given: dict[str, Any],
    budget: float,
    seed: int,
    progress: Progress,
) -> Choice:
    """Choose on the parts of a sample, taken from this many `users`."""
    (sample, sample_time), (matrices, times) = samples[0], zip(*samples, strict=True)
    if len(samples) > 1:
        sample, sample_time = vstack(matrices, format="csr"), None if sample_time is None else np.concatenate(times)
    splits = _splits(sample, sample_time, start, budget, seed, progress.part(0, 0.05))
    if not splits:
        return start
    best, trials = _search(splits, start, given, budget, progress.part(0.05, 0.85))
    chosen, lists = _confirmed(splits[0], start.changed(best.params), best.state, progress.part(0.85, 1))
    validation = _validation(splits[0], lists, len(trials), sample.shape[0] < users)
    # With the held-out pairs back in, the noise level rises but the best regularization does not.
    kept = splits[0].train.nnz / sample.nnz
    return Choice(chosen.base, chosen.shrinkage and chosen.shrinkage * kept**0.5, validation)


def train(strengths: csr_array | Strengths, choice: Choice, seed: int = 0, progress: Progress = SILENT) -> Factors:
    problem = Problem(strengths, progress.part(0, 0.05))
    return problem.fit(choice.settings(problem), seed, progress.part(0.05, 1))


def _work(matrix: csr_array | Strengths, factors: int, passes: int) -> float:
    """Roughly, the quarters of a nanosecond that a fit takes on one core."""
    return passes * (1.2 * matrix.nnz * (max(factors, 64) + 32) + sum(matrix.shape) * factors * (6 + factors / 5))


class _Split:
    """A training matrix, and the users that it is scored on."""

    def __init__(self, strengths: csr_array, time: np.ndarray | None, seed: int) -> None:
        split = split_matrix(strengths, time, seed, most_users=_MOST_USERS)
        liked = keep_entries(split.test, split.test.data > 0)
        self.users = np.flatnonzero(np.diff(liked.indptr))
        self.relevant, self.seen = liked[self.users], split.train[self.users]
        self.train, self.problem, self.seed = split.train, Problem(split.train), seed
        self.start: Factors | None = None

    def work(self, factors: int) -> float:
        matrix = self.train
        return _work(matrix, factors, _TRIAL_PASSES) + len(self.users) * (matrix.shape[1] * factors / 200 + 20_000)

    def fit(self, choice: Choice, passes: int, progress: Progress) -> Factors:
        settings = replace(choice.settings(self.problem), max_iter=min(choice.base.max_iter, passes))
        return self.problem.fit(settings, self.seed, progress, self.start)

    def lists(self, choice: Choice, passes: int, progress: Progress) -> np.ndarray:
        fitted = self.fit(choice, passes, progress)
        seen = ItemLists.of_rows(self.seen.indptr.astype(np.int32), self.seen.indices.astype(np.int32))
        return ItemIndex(fitted.items.vectors).best(fitted.users[self.users], LIST_LENGTH, seen)[0]


def _sample(strengths: Strengths, times: list[Held] | None, seed: int) -> list[Held]:
    """The whole histories of as many users as have about `_MOST_PAIRS` pairs: each part's rows, and their times."""
    share = max(_MOST_PAIRS / strengths.nnz, _MOST_USERS / strengths.shape[0])
    parts = list(zip(strengths.parts, times or [None] * len(strengths.parts), strict=True))
    if share >= 1:
        return parts
    taken = np.random.default_rng(seed).random(strengths.shape[0]) < share
    return strengths.crew.keep(_taken, [(*part, taken[run]) for part, run in zip(parts, strengths.runs, strict=True)])


def _taken(matrix: csr_array, time: np.ndarray | None, taken: np.ndarray) -> tuple[csr_array, np.ndarray | None]:
    return matrix[np.flatnonzero(taken)], None if time is None else time[np.repeat(taken, np.diff(matrix.indptr))]


def _splits(
    strengths: csr_array, time: np.ndarray | None, start: Choice, budget: float, seed: int, progress: Progress
) -> list[_Split]:
    """Small data is split several times, since one score of it is noisy. There is only one way to split by time."""
    splits = [_Split(strengths, time, seed)]
    if len(splits[0].users) < _FEWEST_USERS:
        return []
    if time is None:
        count = min(_MOST_SPLITS, int(budget / (_TRIALS * splits[0].work(start.base.factors))))
        splits += [_Split(strengths, time, seed + offset) for offset in range(1, count)]
    # Every trial continues from the same few passes, so that none gains by coming later.
    for split in splits:
        split.start = split.fit(start, _START_PASSES, progress)
    return splits


def _search(
    splits: list[_Split], start: Choice, given: dict[str, Any], budget: float, progress: Progress
) -> tuple[Trial, list[Trial]]:
    """A trial's state is its lists for the first split."""
    defaults = asdict(start.base) | {"shrinkage": start.shrinkage}
    free = {name for name in _CANDIDATES if name not in given and defaults[name] is not None}
    if np.isin(splits[0].train.data, (0, 1)).all():
        free -= {"emphasis"}
    candidates = {name: values for name, values in _CANDIDATES.items() if name in free}

    def attempt(params: Params, best: Trial | None, progress: Progress) -> tuple[float, np.ndarray]:
        choice = start.changed(params)
        lists = map_blocks(lambda at, _: splits[at].lists(choice, _TRIAL_PASSES, progress), len(splits), 1)
        scores = [ranking.ndcg(found, split.relevant) for found, split in zip(lists, splits, strict=True)]
        size = choice.base.factors**_COST_OF_SIZE
        return float(np.concatenate(scores).mean()) / size, lists[0]

    def cost(params: Params) -> float:
        return sum(split.work(start.changed(params).base.factors) for split in splits)

    return search(candidates, {name: defaults[name] for name in candidates}, attempt, progress, budget, cost)


def _confirmed(split: _Split, choice: Choice, lists: np.ndarray, progress: Progress) -> tuple[Choice, np.ndarray]:
    """The choice and its lists after all passes.

    Factors that too strong a penalty is wiping out still rank well after a trial's few passes. If the score does
    not last, the penalty is lowered until it does.
    """
    if choice.shrinkage is None:
        return choice, split.lists(choice, _MOST_CONFIRMING_PASSES, progress)
    enough = _CONFIRMED_SHARE * ranking.ndcg(lists, split.relevant).mean()
    weaker = [value for value in reversed(_CANDIDATES["shrinkage"]) if value <= choice.shrinkage]
    tried = []
    for shrinkage in weaker[:_MOST_CONFIRMATIONS]:
        choice = replace(choice, shrinkage=shrinkage)
        lists = split.lists(choice, _MOST_CONFIRMING_PASSES, progress)
        tried.append((ranking.ndcg(lists, split.relevant).mean(), choice, lists))
        if tried[-1][0] >= enough:
            break
    return max(tried, key=lambda each: each[0])[1:]


def _validation(split: _Split, lists: np.ndarray, trials: int, sampled: bool) -> Validation:
    popular = ranking.popular_lists(ranking.popularity(split.train), split.seen, lists.shape[1])
    ours, baseline = ranking.ndcg(lists, split.relevant), ranking.ndcg(popular, split.relevant)
    return Validation(
        users=len(split.users),
        pairs=split.relevant.nnz,
        ndcg=float(ours.mean()),
        recall=float(ranking.recall(lists, split.relevant).mean()),
        popular_ndcg=float(baseline.mean()),
        popular_recall=float(ranking.recall(popular, split.relevant).mean()),
        beats_popular=is_clearly_better(ours, baseline),
        trials=trials,
        sampled=sampled,
    )
