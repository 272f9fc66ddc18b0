"""The steps of every list: retrieve candidates among the allowed items, score them, rank them, and apply the rules."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recserve.recommender.ranking.candidates import score_candidates
from recserve.recommender.ranking.scorer import Scorer
from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.rules.diversity import diversify, pool_size
from recserve.recommender.rules.request_rules import Rules


class Page(NamedTuple):
    items: np.ndarray
    scores: np.ndarray
    losses: np.ndarray | None
    """What diversity took from each score."""
    more: bool
    """Whether other items pass the rules."""


def make_page(
    scorer: Scorer,
    allowed: Allowed,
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


def locate(scorer: Scorer, allowed: Allowed, rules: Rules, item: int) -> tuple[int, int, np.float32]:
    """The variant that stands for an allowed item in the whole list, its rank there from 1, and its score."""
    items, scores = score_candidates(scorer, allowed, len(allowed), rules)
    variants = rules.variants(np.array([item]))
    places = items.searchsorted(variants[allowed[variants]])
    at = int(places[scores[places].argmax()])
    ahead = np.count_nonzero(scores[:at] >= scores[at]) + np.count_nonzero(scores[at:] > scores[at])
    return int(items[at]), 1 + int(ahead), scores[at]
