"""The steps of every list: retrieve candidates among the allowed items, score them, rank them, and apply the rules."""

from collections.abc import Callable, Mapping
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
    more: bool
    """Whether other items pass the rules."""
    lifts: Mapping[str, Mapping[int, float]] = {}
    """For `diversity` and `rotate`, what each added to the scores of the items that it changed."""
    placed_by: Mapping[int, str] = {}
    """The items that `pin`, `promote` or `explore` chose, in the order of their choice."""


def make_page(
    scorer: Scorer,
    allowed: Allowed,
    rules: Rules,
    n: int,
    diversity: float,
    likeness: Callable[[np.ndarray], np.ndarray],
    leeway: float = np.inf,
) -> Page:
    """The first `n` items of a plain list. One with merchandising rules is made by `Composer` instead."""
    count = pool_size(n) if diversity else n + 1
    items, scores = score_candidates(scorer, allowed, count, rules).best(count)
    if not diversity or not len(items):
        return Page(items[:n], scores[:n], len(items) > n)
    picks, losses = diversify(scores, likeness(items), n, diversity, leeway)
    lifts = {item: -loss for item, loss in zip(items[picks].tolist(), losses.tolist(), strict=True) if loss}
    return Page(items[picks], scores[picks] - losses, len(items) > n, {"diversity": lifts})


def locate(scorer: Scorer, allowed: Allowed, rules: Rules, item: int) -> tuple[int, int, np.float32]:
    """The variant that stands for an allowed item in the whole list, its rank there from 1, and its score."""
    items, scores = score_candidates(scorer, allowed, len(allowed), rules)
    variants = rules.variants(np.array([item]))
    places = items.searchsorted(variants[allowed[variants]])
    at = int(places[scores[places].argmax()])
    ahead = np.count_nonzero(scores[:at] >= scores[at]) + np.count_nonzero(scores[at:] > scores[at])
    return int(items[at]), 1 + int(ahead), scores[at]
