"""The scores of a search: how well the text matches, and a little for the user's taste."""

import numpy as np

from recserve.families.tfidf.matching.matcher import Matches
from recserve.kernels.topk import top_k
from recserve.recommender.ranking.retrieval import Retrieval
from recserve.recommender.ranking.scorer import Reason, Scorer

TASTE = 1.0
"""The most by which taste can part two items. A completion, a slip or a word outside the title each cost more."""
# A score of this size, the logarithm of 3,000 votes, gets three quarters of what a high one can.
_HIGH_SCORE = 8.0
_SHARE_BELOW_ZERO = 0.2


class SearchScorer:
    """Adds a bounded function of `taste`, the scorer of an ordinary list, to the scores of the matches.

    An item that is no match, as a pinned one may be, has its taste alone.
    """

    personal = True

    def __init__(self, matches: Matches, taste: Scorer) -> None:
        self.size, self._matches, self._taste = taste.size, matches, taste

    def propose(self, retrieval: Retrieval) -> None:
        """Every match that taste could lift among the best."""
        items, scores = self._matches[:2]
        allowed = retrieval.mask.take(items)
        if len(retrieval.excluded):
            allowed &= ~np.isin(items, retrieval.excluded)
        if len(best := top_k(scores[allowed], retrieval.depth)[1]):
            retrieval.add(items[allowed & (scores >= best[-1] - TASTE)])

    def score(self, items: np.ndarray) -> np.ndarray:
        return self._relevance(items) + _bounded(self._taste.score(items))

    def because(self, item: int) -> list[Reason]:
        asked = np.array([item], np.int32)
        relevance, taste = self._relevance(asked).item(), self._taste.score(asked)
        share = (_bounded(taste) / taste).item() if taste.item() else 0.0
        reasons = [each._replace(contribution=share * each.contribution) for each in self._taste.because(item)]
        return [reason for reason in (Reason("match", None, relevance), *reasons) if reason.contribution]

    def _relevance(self, items: np.ndarray) -> np.ndarray:
        found, scores = self._matches[:2]
        if not len(found):
            return np.zeros(len(items), np.float32)
        places = found.searchsorted(items)
        return scores.take(places, mode="clip") * (found.take(places, mode="clip") == items)


def _bounded(scores: np.ndarray) -> np.ndarray:
    squashed = np.tanh(scores / _HIGH_SCORE)
    return np.maximum(squashed, _SHARE_BELOW_ZERO * squashed) * (TASTE / (1 + _SHARE_BELOW_ZERO))
