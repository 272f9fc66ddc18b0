"""The scores of a search: how well the text matches, and a little for the user's taste."""

import numpy as np

from recserve.families.tfidf.matching.matcher import Matches
from recserve.recommender.ranking.retrieval import Retrieval
from recserve.recommender.ranking.scorer import Reason, Scorer
from recserve.recommender.search import kernels


class SearchScorer:
    """Adds a bounded function of `taste`, the scorer of an ordinary list, to the scores of the matches.

    An item that is no match, as a pinned one may be, has its taste alone.
    """

    personal = True

    def __init__(self, matches: Matches, taste: Scorer) -> None:
        self.size, self._matches, self._taste = taste.size, matches[:2], taste

    def propose(self, retrieval: Retrieval) -> None:
        retrieval.add(kernels.contenders(*self._matches, retrieval.mask, retrieval.excluded, retrieval.depth))

    def score(self, items: np.ndarray) -> np.ndarray:
        return kernels.with_taste(items, self._taste.score(items), *self._matches)

    def because(self, item: int) -> list[Reason]:
        asked = np.array([item], np.int32)
        relevance = kernels.with_taste(asked, np.zeros(1, np.float32), *self._matches).item()
        taste = self._taste.score(asked)
        share = (kernels.with_taste(asked, taste, asked[:0], taste[:0]) / taste).item() if taste.item() else 0.0
        reasons = [each._replace(contribution=share * each.contribution) for each in self._taste.because(item)]
        return [reason for reason in (Reason("match", None, relevance), *reasons) if reason.contribution]
