"""TF-IDF vectors of the live catalogue. They need no fit, so an item is comparable as soon as it is written."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from recserve.data.text.analyzer import Analyzer
from recserve.families.tfidf.index import Weighting
from recserve.recommender.catalogue import Catalogue
from recserve.recommender.links import parts
from recserve.recommender.score_kernels import Sparse, sum_rows
from recserve.recommender.signals import Signal, follow_on
from recserve.recommender.terms import choose_analyzer, read_terms

_LANGUAGE_ITEMS = 200


@dataclass(frozen=True, eq=False)
class Content:
    """A snapshot. Later ones share `numbers` and `written` and add to them. Items past its last row have no terms."""

    counts: csr_array = field(default_factory=lambda: csr_array((0, 0), dtype=np.float32))
    """(items, terms)."""
    numbers: dict[str, int] = field(default_factory=dict)
    written: list[str] = field(default_factory=list)
    analyzer: Analyzer | None = None
    kinds: dict[str, Any] = field(default_factory=dict)
    """The type that each attribute was read as."""

    @classmethod
    def of(cls, catalogue: Catalogue) -> "Content":
        if not (frame := catalogue.terms()).width:
            return cls()
        empty = cls(analyzer=choose_analyzer(frame.head(_LANGUAGE_ITEMS)), kinds=dict(frame.schema))
        return replace(empty, counts=empty._count(frame))

    def updated(self, catalogue: Catalogue, changed: np.ndarray) -> "Content":
        """This one if no term changed, as when only a stock level did."""
        changed = np.unique(changed)
        frame = catalogue.terms(changed)
        if dict(frame.schema) != self.kinds:
            return self.of(catalogue)
        if not frame.width:
            return self
        new, known = self._count(frame), changed[changed < self.counts.shape[0]]
        old = self.counts[known]
        old.resize(new.shape)
        if not (old != new).nnz:
            return self
        if self._changes_language(catalogue, changed):
            return self.of(catalogue)
        shape = len(catalogue), new.shape[1]
        change = (new - old).tocoo()
        starts = np.pad(self.counts.indptr, (0, shape[0] - self.counts.shape[0]), "edge")
        grown = csr_array((self.counts.data, self.counts.indices, starts), shape=shape)
        return replace(self, counts=grown + csr_array((change.data, (changed[change.row], change.col)), shape=shape))

    @cached_property
    def has_terms(self) -> bool:
        return self.counts.nnz > 0

    @cached_property
    def vectors(self) -> csr_array:
        """Unit rows of the TF-IDF family's BM25 weights. The norm evens out lengths, so all count as the mean.

        A term that only one item has makes it like no other, and is left out.
        """
        vectors = self.counts.copy()
        holders = np.bincount(vectors.indices, minlength=vectors.shape[1])
        weighting = Weighting("bm25", int(np.count_nonzero(np.diff(vectors.indptr))), mean_length=1.0)
        idf = (weighting.idf(holders) * (holders > 1)).astype(np.float32)
        vectors.data = weighting.frequency(vectors.data, np.ones(1, np.float32)) * idf.take(vectors.indices)
        vectors.eliminate_zeros()
        sizes = np.diff(vectors.indptr)
        squares = np.add.reduceat(vectors.data**2, vectors.indptr[:-1][sizes > 0])
        vectors.data /= np.repeat(np.sqrt(squares), sizes[sizes > 0])
        return vectors

    def signal(self, key: str, items: np.ndarray, weights: np.ndarray) -> Signal:
        """The weighted sum of each item's cosines with these items, over their strongest terms."""
        by_item, by_term = self._both_ways
        profile = sum_rows(by_item, items, weights, self.counts.shape[1])
        return follow_on(key, by_item, profile, by_term, items, weights, self.counts.shape[0])

    def in_terms(self, terms: list[str]) -> csr_array:
        """`vectors`, with a column for each of these terms and a last, empty one. Its indices are not sorted."""
        vectors, places = self.vectors, np.full(self.counts.shape[1] + 1, len(terms), np.int32)
        numbers = np.array([self.numbers.get(term, -1) for term in terms], np.intp)
        places[np.minimum(numbers, self.counts.shape[1])] = np.arange(len(terms))
        columns = places.take(vectors.indices)
        values = vectors.data * (columns < len(terms))
        return csr_array((values, columns, vectors.indptr), shape=(vectors.shape[0], len(terms) + 1))

    @cached_property
    def _both_ways(self) -> tuple[Sparse, Sparse]:
        return parts(self.vectors), parts(self.vectors.T.tocsr())

    def _changes_language(self, catalogue: Catalogue, changed: np.ndarray) -> bool:
        first = np.arange(min(len(catalogue), _LANGUAGE_ITEMS))
        return bool((changed < _LANGUAGE_ITEMS).any()) and choose_analyzer(catalogue.terms(first)) != self.analyzer

    def _count(self, frame: pl.DataFrame) -> csr_array:
        assert self.analyzer is not None
        found = list(read_terms(frame, self.analyzer))
        rows = np.concatenate([mentions.rows for mentions in found], dtype=np.int32)
        columns = np.concatenate([self._number(mentions.terms, mentions.written)[mentions.term] for mentions in found])
        weights = np.repeat(np.array([each.weight for each in found], np.float32), [len(each.rows) for each in found])
        return csr_array((weights, (rows, columns)), shape=(len(frame), len(self.written)))

    def _number(self, terms: list[str], written: list[str]) -> np.ndarray:
        for term, form in zip(terms, written, strict=True):
            if self.numbers.setdefault(term, len(self.written)) == len(self.written):
                self.written.append(form)
        return np.array([self.numbers[term] for term in terms], np.int32)
