"""The items as TF-IDF vectors and embeddings. They need no fit, so an item is comparable once it is posted."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from recserve.data.numbering import Numbering
from recserve.data.text.analyzer import Analyzer
from recserve.data.text.weighting import Weighting
from recserve.recommender.ranking.features import Feature, two_hops
from recserve.recommender.ranking.kernels import csr_arrays, sum_rows
from recserve.recommender.state.attributes.embeddings import Embeddings
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.terms import choose_analyzer, read_terms

_LANGUAGE_ITEMS = 200
# Where two items have both, an embedding that the user took the trouble to make counts for more than words.
_EMBEDDING_SHARE = np.float32(2 / 3)


class TermVectors:
    """The TF-IDF vectors of all items, from float32 counts[items, terms]. Items past the last row have no terms.

    Rows have length 1. A term that only one item has cannot make it like another, and is left out. Read-only.
    """

    def __init__(self, counts: csr_array) -> None:
        self.counts = self.vectors = counts
        if counts.nnz:
            item_counts = np.bincount(counts.indices, minlength=counts.shape[1])
            weighting = Weighting("bm25", int(np.count_nonzero(np.diff(counts.indptr))))
            idf = (weighting.idf(item_counts) * (item_counts > 1)).astype(np.float32)
            self.vectors = weighting.unit_vectors(counts.copy(), idf)
        self._by_item, self._by_term = csr_arrays(self.vectors), csr_arrays(self.vectors.T.tocsr())

    def has(self, items: np.ndarray) -> np.ndarray:
        starts = self.vectors.indptr
        return starts.take(items + 1, mode="clip") > starts.take(items, mode="clip")

    def feature(self, key: str, items: np.ndarray, weights: np.ndarray) -> Feature:
        """The weighted sum of each item's cosines with these items, over their strongest terms."""
        size, terms = self.counts.shape
        profile = sum_rows(self._by_item, items, weights, terms)
        return two_hops(key, self._by_item, profile, self._by_term, items, weights, size)


@dataclass(frozen=True, eq=False)
class Content:
    """What the attributes of one catalogue snapshot say of its items. Immutable, but for `numbering`."""

    terms: TermVectors = field(default_factory=lambda: TermVectors(csr_array((0, 0), dtype=np.float32)))
    numbering: Numbering = field(default_factory=Numbering)
    """Of the terms. Later snapshots share it and add to it."""
    analyzer: Analyzer | None = None
    kinds: dict[str, Any] = field(default_factory=dict)
    """The type that each attribute was read as."""
    embeddings: Embeddings = field(default_factory=Embeddings)

    @classmethod
    def of(cls, catalogue: Catalogue) -> "Content":
        embeddings = Embeddings.of(catalogue.attributes, catalogue.schema.vectors)
        return replace(cls._of_terms(catalogue), embeddings=embeddings)

    @classmethod
    def _of_terms(cls, catalogue: Catalogue) -> "Content":
        if not (frame := catalogue.terms()).width:
            return cls()
        empty = cls(analyzer=choose_analyzer(frame.head(_LANGUAGE_ITEMS)), kinds=dict(frame.schema))
        return replace(empty, terms=TermVectors(empty._count(frame)))

    def updated(self, catalogue: Catalogue, changed: np.ndarray) -> "Content":
        """The content after these items changed. It is this very object if no term or embedding did."""
        changed = np.unique(changed)
        content = self._with_terms(catalogue, changed)
        embeddings = self.embeddings.updated(catalogue.attributes, len(catalogue), changed, catalogue.schema.vectors)
        return content if embeddings is content.embeddings else replace(content, embeddings=embeddings)

    def _with_terms(self, catalogue: Catalogue, changed: np.ndarray) -> "Content":
        frame = catalogue.terms(changed)
        if dict(frame.schema) != self.kinds:
            return self._of_terms(catalogue)
        if not frame.width or not len(changed):
            return self
        counts, new = self.terms.counts, self._count(frame)
        old = counts[changed[changed < counts.shape[0]]]
        old.resize(new.shape)
        if not (old != new).nnz:
            return self
        if self._changes_language(catalogue, changed):
            return self._of_terms(catalogue)
        shape = len(catalogue), new.shape[1]
        change = (new - old).tocoo()
        starts = np.pad(counts.indptr, (0, shape[0] - counts.shape[0]), "edge")
        counts = csr_array((counts.data, counts.indices, starts), shape=shape)
        counts += csr_array((change.data, (changed[change.row], change.col)), shape=shape)
        # A term's weight depends on how many items have it, so every vector is weighed again.
        return replace(self, terms=TermVectors(counts))

    @property
    def describes(self) -> bool:
        """Whether any item has terms or an embedding."""
        return self.terms.counts.nnz > 0 or self.embeddings.count > 0

    def feature(self, key: str, items: np.ndarray, weights: np.ndarray) -> Feature:
        """The weighted sum of each item's likeness to these items, by terms and by embeddings."""
        embeddings = self.embeddings
        if not embeddings.count or not (embedded := embeddings.has(items)).any():
            return self.terms.feature(key, items, weights)
        # Terms count in full for an item of the query that has no embedding, and the other way round.
        share = np.where(self.terms.has(items), _EMBEDDING_SHARE, np.float32(1)) * embedded
        by_terms = self.terms.feature(key, items, weights * (1 - share))
        close = embeddings.closeness(items, weights * share)
        values = np.zeros(max(len(close), len(by_terms.values)), np.float32)
        values[: len(close)] = close
        values[: len(by_terms.values)] += by_terms.values

        def attribution(item: int) -> tuple[np.ndarray, np.ndarray]:
            assert by_terms.attribution is not None
            parts = weights * share * embeddings.likeness(items, np.array([item]))[:, 0]
            if item < len(close) and (total := np.abs(parts).sum()):
                parts += (close[item] - parts.sum()) * np.abs(parts) / total
            return items, parts + by_terms.attribution(item)[1]

        return Feature(key, values, attribution)

    def likeness(self, items: np.ndarray) -> np.ndarray:
        """float32[n, n] from 0 to 1: the greater of two items' likenesses by terms and by embeddings."""
        alike = self.embeddings.likeness(items, items)
        if self.terms.counts.nnz:
            at = np.flatnonzero(items < self.terms.counts.shape[0])
            rows = self.terms.vectors[items[at]]
            alike[np.ix_(at, at)] = np.maximum(alike[np.ix_(at, at)], (rows @ rows.T).toarray())
        return alike

    def in_terms(self, terms: list[str]) -> csr_array:
        """The TF-IDF vectors with a column for each of these terms, and a last one of zeros. Indices are unsorted."""
        vectors = self.terms.vectors
        places = np.full(vectors.shape[1] + 1, len(terms), np.int32)
        places[np.minimum(self.numbering.find(terms), vectors.shape[1])] = np.arange(len(terms))
        columns = places.take(vectors.indices)
        values = vectors.data * (columns < len(terms))
        return csr_array((values, columns, vectors.indptr), shape=(vectors.shape[0], len(terms) + 1))

    def _changes_language(self, catalogue: Catalogue, changed: np.ndarray) -> bool:
        first = np.arange(min(len(catalogue), _LANGUAGE_ITEMS))
        return bool((changed < _LANGUAGE_ITEMS).any()) and choose_analyzer(catalogue.terms(first)) != self.analyzer

    def _count(self, frame: pl.DataFrame) -> csr_array:
        assert self.analyzer is not None
        found = list(read_terms(frame, self.analyzer))
        rows = np.concatenate([mentions.rows for mentions in found], dtype=np.int32)
        columns = np.concatenate([self.numbering.add(mentions.terms)[mentions.term] for mentions in found])
        weights = np.repeat(np.array([each.weight for each in found], np.float32), [len(each.rows) for each in found])
        return csr_array((weights, (rows, columns)), shape=(len(frame), len(self.numbering)))
