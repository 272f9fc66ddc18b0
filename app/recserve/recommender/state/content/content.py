"""The items as TF-IDF vectors and embeddings. They need no fit, so an item is comparable once it is posted."""

from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from recserve.data.text.analyzer import Analyzer
from recserve.recommender.state.attributes.schema import Schema
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.columns.appendable import Appendable
from recserve.recommender.state.content.alike import Alike, Profile
from recserve.recommender.state.content.embeddings import Embeddings
from recserve.recommender.state.content.layers import NO_ITEMS, Layers, stacked
from recserve.recommender.state.content.numbering import TermNumbering
from recserve.recommender.state.content.terms import choose_analyzer, read_terms
from recserve.recommender.state.content.vectors import TermVectors

_LANGUAGE_ITEMS = 200
_ITEMS_AT_ONCE = 20_000
# Up to these sizes a write settles the content itself, which takes a few milliseconds.
_FEW_ITEMS, _FEW_ENTRIES, _FEW_NUMBERS = 2000, 30_000, 1_000_000
# Where two items have both, an embedding that the user took the trouble to make counts for more than words.
_EMBEDDING_SHARE = np.float32(2 / 3)
_USES = {"title": "terms", "content": "terms", "vector": "embedding"}


@dataclass(frozen=True, eq=False)
class Content:
    """What the attributes of one catalogue snapshot say of its items. Immutable, but for `numbering`.

    In a large catalogue a write adds to the recent items of `terms` and `embeddings`. Such content is not
    `is_settled`: its weights are slightly out of date until `settled` has run, which needs no lock.
    """

    terms: TermVectors = field(default_factory=TermVectors)
    numbering: TermNumbering = field(default_factory=TermNumbering)
    """Later snapshots share it and add to it."""
    analyzer: Analyzer | None = None
    kinds: dict[str, Any] = field(default_factory=dict)
    """The type that each attribute was read as."""
    embeddings: Embeddings = field(default_factory=Embeddings)
    schema: Schema = field(default_factory=Schema)
    descriptions: object = None
    """The catalogue's token of that name, when it was last read."""
    is_misread: bool = False
    """Whether `settled` must read all items again, for a new language, type of attribute or length of vectors."""
    written: Appendable = field(default_factory=lambda: Appendable(NO_ITEMS))
    """The items whose terms or embeddings were written since it was last settled, in order."""

    @classmethod
    def of(cls, catalogue: Catalogue) -> "Content":
        embeddings = Embeddings.of(catalogue.attributes, catalogue.schema.vectors)
        content = cls(embeddings=embeddings, schema=catalogue.schema, descriptions=catalogue.descriptions)
        if not (first := _first_items(catalogue)).width:
            return content
        content = replace(content, analyzer=choose_analyzer(first), kinds=dict(first.schema))
        return replace(content, terms=TermVectors(content._count(catalogue, np.arange(len(catalogue)))))

    @property
    def size(self) -> int:
        """Bytes."""
        return self.terms.size + self.numbering.size + self.embeddings.size

    @property
    def is_settled(self) -> bool:
        return not (len(self.written) or self.is_misread)

    def settled(self, catalogue: Catalogue) -> "Content":
        """Like `Content.of(catalogue)`, but it seldom has to read the attributes."""
        if self.is_misread:
            return self.of(catalogue)
        terms, embeddings = self.terms.settled(), self.embeddings.settled()
        return replace(self, terms=terms, embeddings=embeddings, written=Appendable(NO_ITEMS))

    def written_since(self, earlier: "Content") -> np.ndarray | None:
        """The items that this content has and an `earlier` one lacks. None if it has been settled since."""
        continues = self.terms.postings is earlier.terms.postings and self.embeddings.units is earlier.embeddings.units
        return self.written.values[len(earlier.written) :] if continues else None

    def updated(self, catalogue: Catalogue, changed: np.ndarray) -> "Content":
        """The content after these items changed. It is this very object if no attribute that describes them did."""
        if catalogue.descriptions is self.descriptions:
            return self
        if self._has_other_roles(catalogue.schema):
            return self.of(catalogue)
        changed = np.unique(changed).astype(np.int32)
        embeddings = self.embeddings.updated(catalogue.attributes, changed, catalogue.schema.vectors)
        content = self._with_terms(catalogue, changed)
        content = replace(content, is_misread=True) if embeddings is None else replace(content, embeddings=embeddings)
        if content.terms is not self.terms or embeddings is not self.embeddings:
            content = replace(content, written=self.written.extended(changed))
        content = replace(content, schema=catalogue.schema, descriptions=catalogue.descriptions)
        if content.is_misread:
            is_quick = len(catalogue) <= _FEW_ITEMS
        else:
            is_quick = (
                content.terms.entries <= _FEW_ENTRIES and len(catalogue) * content.embeddings.width <= _FEW_NUMBERS
            )
        return content.settled(catalogue) if is_quick and not content.is_settled else content

    def _has_other_roles(self, schema: Schema) -> bool:
        """Whether an attribute that has had values has begun or ceased to describe the items."""
        old, new = self.schema.roles, schema.roles
        return schema is not self.schema and any(
            _USES.get(old[name]) != _USES.get(new.get(name, "")) for name, role in self.schema.inferred.items() if role
        )

    def _with_terms(self, catalogue: Catalogue, changed: np.ndarray) -> "Content":
        kinds = dict(catalogue.terms(NO_ITEMS).schema)
        is_retyped = any(self.kinds.get(name, kind) != kind for name, kind in kinds.items())
        content = replace(self, kinds=kinds, is_misread=self.is_misread or is_retyped)
        if not (kinds or self.kinds) or not len(changed):
            return content
        if self.analyzer is None:
            content = replace(content, analyzer=choose_analyzer(_first_items(catalogue)))
        content = replace(content, terms=self.terms.updated(changed, content._count(catalogue, changed)))
        may_change_language = self.analyzer and content.terms is not self.terms and changed[0] < _LANGUAGE_ITEMS
        if may_change_language and choose_analyzer(_first_items(catalogue)) != self.analyzer:
            return replace(content, is_misread=True)
        return content

    @property
    def describes(self) -> bool:
        """Whether any item has terms or an embedding."""
        return len(self.terms.counts.arrays[0][1]) > 0 or len(self.terms.recent) > 0 or self.embeddings.count > 0

    def feature(self, key: str, items: np.ndarray, weights: np.ndarray, budget: int = 0) -> Alike:
        """The weighted sum of each item's likeness to these items, by terms and by embeddings.

        To propose, it reads up to `budget` postings for each candidate.
        """
        embeddings = self.embeddings
        if not embeddings.count or not (embedded := embeddings.has(items)).any():
            profile = Profile(self.terms, items, weights, embeddings)
            return Alike(key, profile, lambda item: (items, profile.parts(item)), budget)
        # Terms count in full for an item of the query that has no embedding, and the other way round.
        share = np.where(self.terms.has(items), _EMBEDDING_SHARE, np.float32(1)) * embedded
        sums = embeddings.sums(items, weights * share)
        profile = Profile(self.terms, items, weights * (1 - share), embeddings, sums)

        def attribution(item: int) -> tuple[np.ndarray, np.ndarray]:
            parts = weights * share * embeddings.likeness(items, np.array([item]))[:, 0]
            if total := np.abs(parts).sum():
                parts += (profile.close(np.array([item], np.int32))[0] - parts.sum()) * np.abs(parts) / total
            return items, parts + profile.parts(item)

        return Alike(key, profile, attribution, budget)

    def likeness(self, items: np.ndarray) -> np.ndarray:
        """float32[n, n] from 0 to 1: the greater of two items' likenesses by terms and by embeddings."""
        starts, terms, values = self.terms.vectors.rows(items.astype(np.int32))
        # Only the terms that these items have get a column, or the product would take a pass over all terms.
        distinct, columns = np.unique(terms, return_inverse=True)
        rows = csr_array((values, columns, starts), shape=(len(items), len(distinct)))
        return np.maximum(self.embeddings.likeness(items, items), (rows @ rows.T).toarray())

    def in_terms(self, terms: list[str], settled: csr_array | None = None) -> Layers:
        """The TF-IDF vectors with a column for each of these terms, and a last one of zeros. Indices are unsorted.

        `settled` is from an earlier answer for the same settled vectors.
        """
        numbers, vectors = self.numbering.find(terms), self.terms.vectors
        order = numbers.argsort().astype(np.int32)
        ascending, places = np.append(numbers[order], -1), np.append(order, np.int32(0))

        def converted(rows: csr_array) -> csr_array:
            at = ascending[:-1].searchsorted(rows.indices)
            is_kept = ascending.take(at) == rows.indices
            columns = np.where(is_kept, places.take(at), np.int32(len(terms)))
            return csr_array((rows.data * is_kept, columns, rows.indptr), shape=(rows.shape[0], len(terms) + 1))

        return Layers(
            converted(vectors.settled) if settled is None else settled, vectors.items, converted(vectors.recent)
        )

    def _count(self, catalogue: Catalogue, items: np.ndarray) -> csr_array:
        """float32[items, terms]."""
        firsts = range(0, len(items), _ITEMS_AT_ONCE)
        parts = [self._count_part(catalogue, items[first : first + _ITEMS_AT_ONCE]) for first in firsts]
        return parts[0] if len(parts) == 1 else stacked(parts)

    def _count_part(self, catalogue: Catalogue, items: np.ndarray) -> csr_array:
        assert self.analyzer is not None
        if not (found := list(read_terms(catalogue.terms(items), self.analyzer))):
            return csr_array((len(items), len(self.numbering)), dtype=np.float32)
        rows = np.concatenate([mentions.rows for mentions in found], dtype=np.int32)
        numbers = self.numbering.add([term for mentions in found for term in mentions.terms])
        firsts = accumulate((len(mentions.terms) for mentions in found), initial=0)
        columns = np.concatenate([numbers[first:][each.term] for each, first in zip(found, firsts, strict=False)])
        weights = np.repeat(np.array([each.weight for each in found], np.float32), [len(each.rows) for each in found])
        return csr_array((weights, (rows, columns)), shape=(len(items), len(self.numbering)))


def _first_items(catalogue: Catalogue) -> pl.DataFrame:
    return catalogue.terms(np.arange(min(len(catalogue), _LANGUAGE_ITEMS)))
