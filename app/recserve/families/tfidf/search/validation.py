"""Known-item search, a test that needs no labels: is a document found by opening words that were cut from it?"""

from typing import TypedDict

import numpy as np

from recserve.data.text.tokenizer import Words
from recserve.families.tfidf.search.index import InvertedIndex

QUERY_WORDS = 10
_FEWEST_DOCUMENTS, _MOST_DOCUMENTS, _KEPT_WORDS = 30, 1000, 1000


class SearchMetrics(TypedDict):
    """The result of `validate`, as the card shows it."""

    mrr: float
    baseline_mrr: float
    baseline: str
    validation_documents: int
    chosen_on_validation: bool


def validate(words: Words, term_of: np.ndarray, seed: int) -> SearchMetrics | None:
    """The mean reciprocal rank in the top 10, by default and by the classic formula. None with too few documents."""
    long_enough = np.flatnonzero(np.diff(words.starts) >= 2 * QUERY_WORDS)
    if len(long_enough) < _FEWEST_DOCUMENTS:
        return None
    sample = np.sort(
        np.random.default_rng(seed).choice(long_enough, min(len(long_enough), _MOST_DOCUMENTS), replace=False)
    )
    begins = words.starts[sample]
    queries = words.cut(begins, begins + QUERY_WORDS)
    rests = words.cut(begins + QUERY_WORDS, np.minimum(words.starts[sample + 1], begins + _KEPT_WORDS))
    # An index holds no term without a document, so the sample's terms are numbered anew.
    kept_terms = np.setdiff1d(term_of[rests.form], [-1])
    term_of = np.where(np.isin(term_of, kept_terms), np.searchsorted(kept_terms, term_of), -1).astype(np.int32)

    def reciprocal_rank(weighting: str, feedback: bool) -> float:
        best, _ = InvertedIndex.build(rests, term_of, weighting).search(queries, term_of, 10, feedback)
        return float((1 / (1 + np.nonzero(best == np.arange(len(sample))[:, None])[1])).sum() / len(sample))

    return {
        "mrr": reciprocal_rank("bm25", feedback=True),
        "baseline_mrr": reciprocal_rank("classic", feedback=False),
        "baseline": "the classic formula",
        "validation_documents": len(sample),
        "chosen_on_validation": False,
    }
