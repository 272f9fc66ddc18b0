"""Texts as unit TF-IDF vectors, for the models that measure distances."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from recserve.data.text.analyzer import Analyzer, commonest_forms
from recserve.data.text.tokenizer import Texts, Words
from recserve.data.text.weighting import Weighting
from recserve.data.vocabulary import Vocabulary
from recserve.kernels.progress import SILENT, Progress

_WEIGHTING = Weighting("sublinear", documents=0)


@dataclass(frozen=True, eq=False)
class TextVectorizer:
    """Turns texts into float32[texts, terms] by the sublinear `Weighting`, with sorted int32 indices.

    A row has length 1, or is empty if the text has no known term.
    """

    analyzer: Analyzer
    stems: Vocabulary
    written: Vocabulary
    """Each column's term as it is most often written."""
    idf: np.ndarray

    @classmethod
    def fit(cls, texts: pl.Series, progress: Progress = SILENT) -> tuple["TextVectorizer", csr_array]:
        analyzer = Analyzer.choose(texts)
        words = analyzer.split(texts, progress)
        stems, term = analyzer.learn_terms(words.forms)
        counts, weighting = _count(words, term, len(stems)), replace(_WEIGHTING, documents=len(texts))
        idf = weighting.idf(np.bincount(counts.indices, minlength=len(stems))).astype(np.float32)
        written = Vocabulary.of(words.forms[form] for form in commonest_forms(words.form, term).tolist())
        return cls(analyzer, stems, written, idf), weighting.unit_vectors(counts, idf)

    def transform(self, texts: Texts) -> csr_array:
        words = self.analyzer.split(texts)
        counts = _count(words, self.stems.find(self.analyzer.stems(words.forms)), len(self.stems))
        return _WEIGHTING.unit_vectors(counts, self.idf)


def _count(words: Words, term: np.ndarray, terms: int) -> csr_array:
    columns = term[words.form]
    kept = np.flatnonzero(columns >= 0)
    starts = np.searchsorted(kept, words.starts).astype(np.int32)
    counts = csr_array((np.ones(len(kept), np.float32), columns[kept], starts), shape=(len(starts) - 1, terms))
    counts.sum_duplicates()
    return counts


def warm() -> None:
    """Compile the tokenizer and build its table of characters."""
    TextVectorizer.fit(pl.Series(["warm words"]))
