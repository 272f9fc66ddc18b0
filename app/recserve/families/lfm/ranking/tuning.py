"""Choosing the settings of the ranking ALS on held-out pairs, and fitting with them."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recserve.evaluation import ranking
from recserve.evaluation.holdout import keep_entries, split_matrix
from recserve.evaluation.search import Params, Trial, search
from recserve.evaluation.significance import is_clearly_better
from recserve.families.lfm.index import ItemIndex, ItemLists
from recserve.families.lfm.ranking.als import AlsSettings, Factors, Problem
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
_START_PASSES, _TRIAL_PASSES, _MOST_CHECK_PASSES = 3, 3, 50
_LEAST_SHARE_KEPT, _MOST_CHECKS = 0.95, 6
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
    """How the chosen settings ranked held-out pairs, beside a list of the most popular items."""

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
    """AlsThe result of the search. It is relative to the noise level, so it carries over from a sample to all rows."""

    base: AlsSettings
    shrinkage: float | None
    """Decides the regularization, unless that was given."""
    validation: Validation | None = None
    """None if `factors` and `regularization` were both given, or too few users had a pair to hold out."""

    def changed(self, params: Params) -> "Choice":
        fields = {name: value for name, value in params.items() if name != "shrinkage"}
        return Choice(replace(self.base, **fields), params.get("shrinkage", self.shrinkage))

    def settings(self, noise: Callable[[float], float]) -> AlsSettings:
        """The settings for a problem, given its `Problem.noise`."""
        if self.shrinkage is None:
            return self.base
        level = noise(self.base.emphasis) * (1 + self.base.confidence) ** _CONFIDENCE_POWER
        return replace(self.base, regularization=float(f"{self.shrinkage * level:.3g}"))


def skips_search(given: dict[str, Any]) -> bool:
    """Whether the settings that matter most are given, so that a search would cost more than it gains."""
    return {"factors", "regularization"} <= given.keys()


def search_share(given: dict[str, Any]) -> float:
    """The share of a fit's time that `choose` takes."""
    return 0.0 if skips_search(given) else 0.8


def choose(
    strengths: csr_array,
    given: dict[str, Any] | None = None,
    times: np.ndarray | None = None,
    seed: int = 0,
    progress: Progress = SILENT,
    effort: float = 1.0,
) -> Choice:
    """Choose the fields of `AlsSettings` that are not `given`.

    `times` has the time of each entry, if the latest are to be held out. `effort` scales the budget.
    """
    tuner = Tuner(strengths.shape, strengths.nnz, given or {}, seed, effort)
    if skips_search(tuner.given):
        return tuner.defaults
    return tuner.run(*take_users(strengths, times, tuner.sampled_users()), progress)


def train(strengths: csr_array, choice: Choice, seed: int = 0, progress: Progress = SILENT) -> Factors:
    problem = Problem(strengths)
    return problem.fit(choice.settings(problem.noise), seed, progress.part(0.05, 1))


@dataclass(frozen=True)
class Tuner:
    """The search for a matrix of this shape and number of pairs. It needs only a sample of the users."""

    shape: tuple[int, int]
    pairs: int
    given: dict[str, Any]
    seed: int
    effort: float = 1.0

    @property
    def defaults(self) -> Choice:
        """Where the search starts."""
        most = max(min(*self.shape, AlsSettings.factors), 4)
        factors = max(count for count in _CANDIDATES["factors"] if count <= most)
        shrinkage = None if "regularization" in self.given else _SHRINKAGE
        return Choice(AlsSettings(**{"factors": factors} | self.given), shrinkage)

    def sampled_users(self) -> np.ndarray:
        """bool[users]: all, or a random share whose histories have about `_MOST_PAIRS` pairs."""
        share = max(_MOST_PAIRS / self.pairs, _MOST_USERS / self.shape[0])
        return np.random.default_rng(self.seed).random(self.shape[0]) < share

    def run(self, sample: csr_array, times: np.ndarray | None, progress: Progress) -> Choice:
        """Search on the rows of the `sampled_users`."""
        start = self.defaults
        one_fit = _work(self.shape, self.pairs, start.base.factors, start.base.max_iter)
        budget = self.effort * max(_BUDGET, _BUDGET_IN_FITS * one_fit)
        splits = _splits(sample, times, start, budget, self.seed, progress.part(0, 0.05))
        if not splits:
            return start
        best, trials = _search(splits, start, self.given, budget, progress.part(0.05, 0.85))
        chosen, lists = _check_full_fit(splits[0], start.changed(best.params), best.state, progress.part(0.85, 1))
        validation = _validation(splits[0], lists, len(trials), sample.shape[0] < self.shape[0])
        # With the held-out pairs back in, the noise level rises but the best regularization does not.
        kept = splits[0].train.nnz / sample.nnz
        return Choice(chosen.base, chosen.shrinkage and chosen.shrinkage * kept**0.5, validation)


def take_users(matrix: csr_array, times: np.ndarray | None, taken: np.ndarray) -> tuple[csr_array, np.ndarray | None]:
    """The rows for which `taken` is true, and the times of their entries. If that is all, nothing is copied."""
    if taken.all():
        return matrix, times
    return matrix[np.flatnonzero(taken)], None if times is None else times[np.repeat(taken, np.diff(matrix.indptr))]


def _work(shape: tuple[int, int], pairs: int, factors: int, passes: int) -> float:
    """An estimate of a fit's time on one core, in units of about 0.25 ns."""
    return passes * (1.2 * pairs * (max(factors, 64) + 32) + sum(shape) * factors * (6 + factors / 5))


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
        """The `_work` of one trial."""
        scoring = len(self.users) * (self.train.shape[1] * factors / 200 + 20_000)
        return _work(self.train.shape, self.train.nnz, factors, _TRIAL_PASSES) + scoring

    def fit(self, choice: Choice, passes: int, progress: Progress) -> Factors:
        settings = replace(choice.settings(self.problem.noise), max_iter=min(choice.base.max_iter, passes))
        return self.problem.fit(settings, self.seed, progress, self.start)

    def lists(self, choice: Choice, passes: int, progress: Progress) -> np.ndarray:
        fitted = self.fit(choice, passes, progress)
        seen = ItemLists.of_rows(self.seen.indptr.astype(np.int32), self.seen.indices.astype(np.int32))
        return ItemIndex(fitted.items.vectors).best(fitted.users[self.users], LIST_LENGTH, seen)[0]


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


def _check_full_fit(split: _Split, choice: Choice, lists: np.ndarray, progress: Progress) -> tuple[Choice, np.ndarray]:
    """The choice and its lists after all passes.

    Factors that too strong a penalty is wiping out still rank well after a trial's few passes. If the score does
    not last, the penalty is lowered until it does.
    """
    if choice.shrinkage is None:
        return choice, split.lists(choice, _MOST_CHECK_PASSES, progress)
    enough = _LEAST_SHARE_KEPT * ranking.ndcg(lists, split.relevant).mean()
    weaker = [value for value in reversed(_CANDIDATES["shrinkage"]) if value <= choice.shrinkage]
    tried = []
    for shrinkage in weaker[:_MOST_CHECKS]:
        choice = replace(choice, shrinkage=shrinkage)
        lists = split.lists(choice, _MOST_CHECK_PASSES, progress)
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
