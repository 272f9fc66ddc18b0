"""Choosing the candidates of a list, and scoring them."""

from typing import NamedTuple

import numpy as np

from recserve.kernels.topk import top_k
from recserve.recommender.ranking.retrieval import Retrieval
from recserve.recommender.ranking.scorer import Scorer
from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.rules.request_rules import Rules
from recserve.recommender.rules.selections import Selection

# The depth: a feature that proposes gives this many candidates, and this many more for each item that is wanted.
_DEPTH, _DEPTH_PER_ITEM = 70, 3
# With no more than this many times the depth allowed, scoring them all is about as quick as retrieving.
_DIRECT = 12
_USUAL_VARIANTS = 4


class Candidates(NamedTuple):
    items: np.ndarray
    """int32, ascending, so that ties go to the lower number."""
    scores: np.ndarray
    """With boosts. An item that a better variant keeps out of the list has -inf."""

    def best(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The best items and their scores, best first."""
        places, scores = top_k(self.scores, count)
        return self.items.take(places), scores


def score_candidates(
    scorer: Scorer, allowed: Allowed | np.ndarray, count: int, rules: Rules | None = None
) -> Candidates:
    """Score enough of the `allowed` items, which may be given as bool[items], to choose the best `count` from."""
    allowed = allowed if isinstance(allowed, Allowed) else Allowed(Selection(allowed))
    boosts, groups = (rules.boosts, rules.groups) if rules else (None, None)
    depth = _DEPTH + _DEPTH_PER_ITEM * count * (min(groups.largest, _USUAL_VARIANTS) if groups else 1)

    def scored(items: np.ndarray) -> Candidates:
        scores = scorer.score(items)
        if boosts is not None:
            scores += boosts.take(items)
        if groups:
            groups.keep_best(items, scores)
        return Candidates(items, scores)

    def are_few(some: Allowed) -> bool:
        return some.members is not None or some.selection.count <= _DIRECT * depth

    def favoured(some: Allowed) -> np.ndarray:
        """Half the depth is enough here, since the search among all items finds many of these too."""
        if not are_few(some):
            scorer.propose(retrieval := Retrieval(some, depth // 2))
            if len(found := retrieval.candidates()) >= retrieval.depth:
                return found
        return some.items()

    while not are_few(allowed):
        scorer.propose(retrieval := Retrieval(allowed, depth))
        for some in boosts.favoured(allowed) if boosts is not None else ():
            retrieval.add(favoured(some))
        # An item that no signal speaks for scores 0, so the list must be full of better ones.
        is_full = np.count_nonzero((candidates := scored(retrieval.candidates())).scores > 0) >= count
        # The variants of a few products may have taken all of a feature's places.
        if groups and groups.largest > _USUAL_VARIANTS:
            is_full &= np.count_nonzero(candidates.scores > -np.inf) >= _DEPTH + _DEPTH_PER_ITEM * count
        if is_full:
            return candidates
        if not groups:
            break
        depth *= _USUAL_VARIANTS
    return scored(allowed.items())
