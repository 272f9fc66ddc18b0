"""What the items are, by their words and embeddings. It needs no fit, so an item is comparable once it is written."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from recserve.data.text.analyzer import Analyzer
from recserve.data.text.weighting import Weighting
from recserve.recommender.ranking.features import Signal, follow_on
from recserve.recommender.ranking.kernels import Sparse, sum_rows
from recserve.recommender.state.attributes.embeddings import Embeddings
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.terms import choose_analyzer, read_terms
from recserve.recommender.training.links import parts

_LANGUAGE_ITEMS = 200
# Where two items have both, an embedding that the user took the trouble to make counts for more than words.
_EMBEDDING_SHARE = np.float32(2 / 3)


@dataclass(frozen=True, eq=False)
class Content:
    """A snapshot. Later ones share `numbers` and add to it. Items past its last row have no terms."""

    counts: csr_array = field(default_factory=lambda: csr_array((0, 0), dtype=np.float32))
    """(items, terms)."""
    numbers: dict[str, int] = field(default_factory=dict)
    analyzer: Analyzer | None = None
    kinds: dict[str, Any] = field(default_factory=dict)
    """The type that each attribute was read as."""
    embeddings: Embeddings = field(default_factory=Embeddings)

    @classmethod
    def of(cls, catalogue: Catalogue) -> "Content":
        embeddings = Embeddings.of(catalogue.attributes[: len(catalogue)], catalogue.schema.vectors)
        return replace(cls._of_terms(catalogue), embeddings=embeddings)

    @classmethod
    def _of_terms(cls, catalogue: Catalogue) -> "Content":
        if not (frame := catalogue.terms()).width:
            return cls()
        empty = cls(analyzer=choose_analyzer(frame.head(_LANGUAGE_ITEMS)), kinds=dict(frame.schema))
        return replace(empty, counts=empty._count(frame))

    def updated(self, catalogue: Catalogue, changed: np.ndarray) -> "Content":
        """This one if nothing changed that describes an item, as when only a stock level did."""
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
        new, known = self._count(frame), changed[changed < self.counts.shape[0]]
        old = self.counts[known]
        old.resize(new.shape)
        if not (old != new).nnz:
            return self
        if self._changes_language(catalogue, changed):
            return self._of_terms(catalogue)
        shape = len(catalogue), new.shape[1]
        change = (new - old).tocoo()
        starts = np.pad(self.counts.indptr, (0, shape[0] - self.counts.shape[0]), "edge")
        grown = csr_array((self.counts.data, self.counts.indices, starts), shape=shape)
        return replace(self, counts=grown + csr_array((change.data, (changed[change.row], change.col)), shape=shape))

    @cached_property
    def has_terms(self) -> bool:
        return self.counts.nnz > 0

    @cached_property
    def describes(self) -> bool:
        """Whether any item has terms or an embedding."""
        return self.has_terms or self.embeddings.count > 0

    @cached_property
    def vectors(self) -> csr_array:
        """Unit rows of the TF-IDF family's BM25 weights. The norm evens out lengths, so all count as the mean.

        A term that only one item has makes it like no other, and is left out.
        """
        holders = np.bincount(self.counts.indices, minlength=self.counts.shape[1])
        weighting = Weighting("bm25", int(np.count_nonzero(np.diff(self.counts.indptr))))
        return weighting.unit_vectors(self.counts.copy(), (weighting.idf(holders) * (holders > 1)).astype(np.float32))

    def signal(self, key: str, items: np.ndarray, weights: np.ndarray) -> Signal:
        """The weighted sum of each item's likeness to these items, by terms and by embeddings."""
        embeddings = self.embeddings
        if not embeddings.count or not (embedded := embeddings.has(items)).any():
            return self._term_signal(key, items, weights)
        # Terms count in full for an item of the query that has no embedding, and the other way round.
        share = np.where(self._has_own_terms(items), _EMBEDDING_SHARE, np.float32(1)) * embedded
        by_terms = self._term_signal(key, items, weights * (1 - share))
        close = embeddings.closeness(items, weights * share)
        values = np.zeros(max(len(close), len(by_terms.values)), np.float32)
        values[: len(close)] = close
        values[: len(by_terms.values)] += by_terms.values

        def shares(item: int) -> tuple[np.ndarray, np.ndarray]:
            assert by_terms.shares is not None
            parts = weights * share * embeddings.likeness(items, np.array([item]))[:, 0]
            if item < len(close) and (total := np.abs(parts).sum()):
                parts += (close[item] - parts.sum()) * np.abs(parts) / total
            return items, parts + by_terms.shares(item)[1]

        return Signal(key, values, shares)

    def likeness(self, items: np.ndarray) -> np.ndarray:
        """float32[n, n] from 0 to 1: the greater of two items' likenesses by terms and by embeddings."""
        alike = self.embeddings.likeness(items, items)
        if self.has_terms:
            at = np.flatnonzero(items < self.counts.shape[0])
            rows = self.vectors[items[at]]
            alike[np.ix_(at, at)] = np.maximum(alike[np.ix_(at, at)], (rows @ rows.T).toarray())
        return alike

    def _has_own_terms(self, items: np.ndarray) -> np.ndarray:
        starts = self.vectors.indptr if self.has_terms else np.zeros(1)
        return starts.take(items + 1, mode="clip") > starts.take(items, mode="clip")

    def _term_signal(self, key: str, items: np.ndarray, weights: np.ndarray) -> Signal:
        """The weighted sum of each item's cosines with these items, over their strongest terms."""
        if not self.has_terms:
            return Signal(key, np.zeros(0, np.float32), lambda _: (items, np.zeros_like(weights)))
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
        columns = np.concatenate([self._number(mentions.terms)[mentions.term] for mentions in found])
        weights = np.repeat(np.array([each.weight for each in found], np.float32), [len(each.rows) for each in found])
        return csr_array((weights, (rows, columns)), shape=(len(frame), len(self.numbers)))

    def _number(self, terms: list[str]) -> np.ndarray:
        return np.array([self.numbers.setdefault(term, len(self.numbers)) for term in terms], np.int32)
