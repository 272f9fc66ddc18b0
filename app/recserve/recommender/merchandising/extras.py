"""Scoring pinned and explored items in the same pass as a list's candidates."""

import numpy as np

from recserve.recommender.ranking.retrieval import Retrieval
from recserve.recommender.ranking.scorer import Reason, Scorer


class WithExtras:
    """A scorer that also proposes the ascending int32 `extras`, and keeps their scores. For one thread."""

    def __init__(self, scorer: Scorer, extras: np.ndarray) -> None:
        self.size, self.personal, self.extras = scorer.size, scorer.personal, extras
        self._scorer = scorer
        self._scores: np.ndarray | None = None

    def propose(self, retrieval: Retrieval) -> None:
        self._scorer.propose(retrieval)
        retrieval.add(self.extras)

    def score(self, items: np.ndarray) -> np.ndarray:
        scores = self._scorer.score(items)
        if self._scores is None and len(items):
            places = items.searchsorted(self.extras)
            if np.array_equal(items.take(places, mode="clip"), self.extras):
                self._scores = scores.take(places)
        return scores

    def because(self, item: int) -> list[Reason]:
        return self._scorer.because(item)

    def extra_scores(self) -> np.ndarray:
        """They take a pass of their own if no earlier one had them all."""
        return self._scorer.score(self.extras) if self._scores is None else self._scores
