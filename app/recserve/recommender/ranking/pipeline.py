"""The steps of every list: retrieve candidates among the allowed items, score them, rank them, and apply the rules."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recserve.kernels.topk import top_k
from recserve.recommender.ranking.kernels import marked
from recserve.recommender.ranking.retrieval import Retrieval
from recserve.recommender.ranking.scorer import Scorer
from recserve.recommender.rules.diversity import diversify, pool_size
from recserve.recommender.rules.request_rules import Rules

# The depth: a feature that proposes gives this many candidates, and this many more for each item that is wanted.
_DEPTH, _DEPTH_PER_ITEM = 70, 3
# With no more than this many times the depth allowed, scoring them all is about as quick as retrieving.
_DIRECT = 12


class Candidates(NamedTuple):
    items: np.ndarray
    """int32, ascending, so that ties go to the lower number."""
    scores: np.ndarray
    """With boosts. An item that a better variant keeps out of the list has -inf."""

    def best(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The best items and their scores, best first."""
        places, scores = top_k(self.scores, count)
        return self.items.take(places), scores


class Page(NamedTuple):
    items: np.ndarray
    scores: np.ndarray
    losses: np.ndarray | None
    """What diversity took from each score."""
    more: bool
    """Whether other items pass the rules."""


def score_candidates(scorer: Scorer, allowed: np.ndarray, count: int, rules: Rules | None = None) -> Candidates:
    """Score enough of the `allowed` items, bool[items], to choose the best `count` from."""
    boosts, groups = (rules.boosts, rules.groups) if rules else (None, None)

    def scored(items: np.ndarray) -> Candidates:
        scores = scorer.score(items)
        if boosts is not None:
            scores += boosts.take(items)
        if groups:
            groups.keep_best(items, scores)
        return Candidates(items, scores)

    depth = _DEPTH + _DEPTH_PER_ITEM * count * (groups.largest if groups else 1)
    if np.count_nonzero(allowed) > _DIRECT * depth:
        retrieval = Retrieval(allowed, depth, None if boosts is None else boosts != 0)
        scorer.propose(retrieval)
        candidates = scored(retrieval.candidates())
        # An item that no signal speaks for scores 0, so the list must be full of better ones.
        if np.count_nonzero(candidates.scores > 0) >= count:
            return candidates
    return scored(marked(allowed, allowed))


def make_page(
    scorer: Scorer,
    allowed: np.ndarray,
    rules: Rules,
    n: int,
    diversity: float,
    likeness: Callable[[np.ndarray], np.ndarray],
) -> Page:
    """The first `n` items of a list. A rule that reorders the ranked items, as diversity does, belongs here."""
    count = pool_size(n) if diversity else n + 1
    items, scores = score_candidates(scorer, allowed, count, rules).best(count)
    if not diversity or not len(items):
        return Page(items[:n], scores[:n], None, len(items) > n)
    picks, losses = diversify(scores, likeness(items), n, diversity)
    return Page(items[picks], scores[picks] - losses, losses, len(items) > n)


def locate(scorer: Scorer, allowed: np.ndarray, rules: Rules, item: int) -> tuple[int, int, np.float32]:
    """The variant that stands for an allowed item in the whole list, its rank there from 1, and its score."""
    items, scores = score_candidates(scorer, allowed, len(allowed), rules)
    variants = rules.variants(np.array([item]))
    places = items.searchsorted(variants[allowed[variants]])
    at = int(places[scores[places].argmax()])
    ahead = np.count_nonzero(scores[:at] >= scores[at]) + np.count_nonzero(scores[at:] > scores[at])
    return int(items[at]), 1 + int(ahead), scores[at]
