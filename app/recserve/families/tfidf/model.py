"""A fitted collection of documents, and the questions it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import NotRequired, TypedDict

import numpy as np
import polars as pl

from recserve.data.messages import quoted
from recserve.data.text.analyzer import Analyzer, commonest_forms
from recserve.data.text.tokenizer import Texts, Words, rows_per_block
from recserve.data.vocabulary import Vocabulary
from recserve.errors import NotFound
from recserve.families.panels import Bars, Panel
from recserve.families.tfidf.keywords import word_roles
from recserve.families.tfidf.keywords.kernels import ACTION, FILLER
from recserve.families.tfidf.keywords.phrases import LONGEST_TEXT, PhraseStatistics, texts_per_block
from recserve.families.tfidf.keywords.scoring import AnalyzedTexts, Keywords, keyphrases, single_words
from recserve.families.tfidf.matching.matcher import Segment, match
from recserve.families.tfidf.matching.query import Thesaurus, read_texts
from recserve.families.tfidf.matching.word_index import WordIndex
from recserve.families.tfidf.search.excerpts import excerpt
from recserve.families.tfidf.search.index import QUERY_BLOCK, InvertedIndex
from recserve.kernels.pool import map_blocks
from recserve.kernels.topk import top_k

_PLOTTED_TERMS = 20
# The arrays of so much text stay in a near cache while its candidates are scored.
_KEYWORD_BYTES = 1 << 16
_SKIPPED_HITS = 1 << 20


class Hit(TypedDict):
    """A document that was found."""

    id: str
    score: float
    excerpt: NotRequired[str]
    highlights: NotRequired[list[tuple[int, int]]]


class Term(TypedDict):
    """A term as it is most often written, and how many documents hold it."""

    term: str
    documents: int
    idf: float


Hits = list[Hit]


@dataclass(frozen=True, eq=False)
class TfidfModel:
    """An indexed collection of documents. Nothing in it changes, so any thread may query it.

    A form is a word as written, and a term is its stem. `forms` and `stems` spell those that the index numbers, and
    `gaps` is uint8[words], what lies before each word. Without `usage`, keywords are single words.
    """

    analyzer: Analyzer
    text_columns: list[str]
    ids: Vocabulary
    forms: Vocabulary
    gaps: np.ndarray
    stems: Vocabulary
    index: InvertedIndex
    usage: PhraseStatistics | None
    synonyms: list[list[str]] = field(default_factory=list)

    def keywords(self, texts: Texts, n: int) -> Keywords:
        # Each step on a series is a query for Polars' threads, which takes longer than reading a short text.
        strings = [text or "" for text in (texts.to_list() if isinstance(texts, pl.Series) else texts)]

        def extract(start: int, stop: int) -> Keywords:
            return self._extract(self.analyzer.split(strings[start:stop]).shortened(self._longest), n)

        return list(chain.from_iterable(map_blocks(extract, len(texts), rows_per_block(strings, _KEYWORD_BYTES))))

    def fitted_keywords(self, ids: Sequence[str], n: int) -> Keywords:
        words, texts = self._words, self._find(ids)

        def extract(start: int, stop: int) -> Keywords:
            return self._extract(words.take(texts[start:stop], self._longest), n)

        block = texts_per_block(len(texts), int((words.starts[texts + 1] - words.starts[texts]).sum()))
        return list(chain.from_iterable(map_blocks(extract, len(texts), block)))

    def search(
        self,
        queries: Sequence[str],
        n: int,
        feedback: bool | None = None,
        *,
        forgiving: bool = False,
        offset: int = 0,
        excerpts: bool = False,
    ) -> list[Hits]:
        end = min(offset + n, len(self.ids))
        if forgiving:
            return [self._search_forgivingly(query, offset, end, excerpts) for query in queries]

        def search_block(start: int, stop: int) -> list[Hits]:
            words, term_of, best, scores = self._search(queries[start:stop], end, feedback)
            best, scores = best[:, offset:], scores[:, offset:]
            found = best >= 0
            hits, ends = self._hits(best[found], scores[found]), found.sum(1).cumsum().tolist()
            lists = [hits[first:last] for first, last in zip([0, *ends], ends, strict=False)]
            for at, own in enumerate(lists if excerpts else ()):
                terms = term_of[words.form[words.starts[at] : words.starts[at + 1]]]
                self._add_excerpts(own, best[at], partial(self._have_terms, terms[terms >= 0]))
            return lists

        # A block holds the skipped hits of all its queries.
        block = max(min(QUERY_BLOCK, _SKIPPED_HITS // (offset + 1)), 1)
        return list(chain.from_iterable(map_blocks(search_block, len(queries), block)))

    def search_many(self, queries: Sequence[str], n: int, feedback: bool | None = None) -> pl.Series:
        """A plain `search` as a series of lists of hits. For many queries, that is quicker to make and to write."""
        blocks = map_blocks(
            lambda start, stop: self._search(queries[start:stop], n, feedback)[2:], len(queries), QUERY_BLOCK
        )
        best, scores = map(np.concatenate, zip(*blocks, strict=True))
        hits = pl.DataFrame({"id": self.ids.gather(best.ravel().clip(0)), "score": scores.ravel().astype(float)})
        lists = pl.DataFrame({"hits": hits.to_struct().reshape(best.shape), "found": (best >= 0).sum(1)})
        return lists.select(pl.col("hits").arr.to_list().list.head("found")).to_series()

    def similar(self, id: str, n: int) -> Hits:
        return self._hits(*self.index.similar(int(self._find([id])[0]), n))

    def terms(self, offset: int, limit: int) -> list[Term]:
        """A page of the terms, those in the most documents first."""
        terms = self._by_documents[offset:][:limit]
        document_counts = self.index.document_counts[terms]
        columns = self._written(terms), document_counts.tolist(), self.index.weighting.idf(document_counts).tolist()
        return [{"term": term, "documents": count, "idf": idf} for term, count, idf in zip(*columns, strict=True)]

    def plot(self) -> list[Panel]:
        terms, totals = top_k(self.index.totals(), _PLOTTED_TERMS)
        return [Bars("Top terms", "TF-IDF weight, summed over the documents", self._written(terms), totals)]

    def _search(
        self, queries: Sequence[str], n: int, feedback: bool | None
    ) -> tuple[Words, np.ndarray, np.ndarray, np.ndarray]:
        """The words of a block of queries, the term of each form, and what `InvertedIndex.search` finds for them.

        Each block is tokenized by itself, so that one thread does that while the others are in the kernel.
        """
        feedback = self.index.weighting.name != "classic" if feedback is None else feedback
        words = self.analyzer.split(self._with_synonyms(queries))
        term_of = self.stems.find(self.analyzer.stems(words.forms))
        return words, term_of, *self.index.search(words, term_of, n, feedback)

    def _search_forgivingly(self, query: str, offset: int, end: int, excerpts: bool) -> Hits:
        found = match(self.analyzer, [self._segment], self._thesaurus, query, np.ones(len(self.ids), bool))
        if (document := self.ids.get(query.strip())) >= 0:
            found = found.with_id(document)
        places, scores = top_k(found.scores, end)
        documents = found.items[places[offset:]]
        hits = self._hits(documents, scores[offset:])
        if excerpts:
            self._add_excerpts(hits, documents, found.highlights)
        return hits

    def _with_synonyms(self, queries: Sequence[str]) -> Sequence[str]:
        if not self.synonyms:
            return queries
        return [
            "\n\n".join([query, *dict.fromkeys(synonym.text for synonym in self._thesaurus.synonyms(words))])
            for query, words in zip(queries, read_texts(self.analyzer, queries), strict=True)
        ]

    def _add_excerpts(self, hits: Hits, documents: np.ndarray, matched: Callable[[Words], np.ndarray]) -> None:
        for hit, document in zip(hits, documents.tolist(), strict=False):
            hit["excerpt"], hit["highlights"] = excerpt(self._words, document, matched)

    def _have_terms(self, terms: np.ndarray, words: Words) -> np.ndarray:
        return np.isin(self.index.term_of[self.forms.find(words.forms)], terms)[words.form]

    def _extract(self, words: Words, n: int) -> Keywords:
        texts, weighting = self._analyze(words), self.index.weighting
        if self.usage:
            found = keyphrases(texts, weighting, self.usage, n)
        else:
            found = single_words(texts, weighting, FILLER if weighting.name == "classic" else ACTION, n)
        if all(found):
            return found
        # A title such as "Good Times" has nothing better than its general words.
        return [best or rest for best, rest in zip(found, single_words(texts, weighting, FILLER, n), strict=True)]

    def _analyze(self, words: Words) -> AnalyzedTexts:
        """Forms that the fit saw keep the term and role that it gave them."""
        count, usage = len(words.forms), self.usage
        term_of, role_of = np.empty(count, np.int32), np.empty(count, np.uint8)
        edges, unseen = np.full((count, 2), 0.5, np.float32), np.arange(count)
        if usage:
            fitted = self.forms.find(words.forms)
            known = np.flatnonzero(fitted >= 0)
            edges[known] = usage.edges[fitted[known]]
            if usage.roles is not None:
                term_of[known], role_of[known] = self.index.term_of[fitted[known]], usage.roles[fitted[known]]
                unseen = np.flatnonzero(fitted < 0)
        forms = [words.forms[at] for at in unseen.tolist()]
        term_of[unseen] = terms = self._terms_of(forms)
        document_counts, indexed = np.zeros(count, np.int64), (term_of >= 0) & (term_of < len(self.stems))
        document_counts[indexed] = self.index.document_counts[term_of[indexed]]
        role_of[unseen] = word_roles.roles(
            self.analyzer, forms, terms, document_counts[unseen], self.index.weighting.documents
        )
        return AnalyzedTexts(words, term_of, role_of, document_counts, edges)

    def _terms_of(self, forms: list[str]) -> np.ndarray:
        """-1 for a stop word. Terms that the fit never saw get the numbers after its last."""
        stems, unseen = self.analyzer.stems(forms), dict[str, int]()
        terms = self.stems.find(stems)
        for form in np.flatnonzero(terms < 0).tolist():
            if stems[form]:
                terms[form] = unseen.setdefault(stems[form], len(self.stems) + len(unseen))
        return terms

    def _find(self, ids: Sequence[str]) -> np.ndarray:
        documents = self.ids.find(ids)
        if (documents < 0).any():
            unknown = quoted(ids[int(documents.argmin())])
            raise NotFound(f"No document has the id {unknown}. The first that was fitted is {quoted(self.ids[0])}.")
        return documents

    def _hits(self, documents: np.ndarray, scores: np.ndarray) -> Hits:
        return [{"id": id, "score": score} for id, score in zip(self.ids.take(documents), scores.tolist(), strict=True)]

    def _written(self, terms: np.ndarray) -> list[str]:
        return self.forms.take(self._commonest_forms[terms])

    @property
    def _longest(self) -> int:
        """How many words of a text its keywords come from."""
        return LONGEST_TEXT if self.usage else 2**62

    @cached_property
    def _words(self) -> Words:
        return Words(self.forms.take(range(len(self.forms))), self.index.form, self.gaps, self.index.starts)

    @cached_property
    def _thesaurus(self) -> Thesaurus:
        return Thesaurus(self.analyzer, self.synonyms)

    @cached_property
    def _segment(self) -> Segment:
        """The index of forgiving search, in which each document is all title. A model that needs none has none."""
        words = replace(self._words, starts=np.repeat(self.index.starts, 2)[1:])
        return Segment(WordIndex.build(self.analyzer, words), np.arange(len(self.ids), dtype=np.int32))

    @cached_property
    def _commonest_forms(self) -> np.ndarray:
        return commonest_forms(self.index.form, self.index.term_of)

    @cached_property
    def _by_documents(self) -> np.ndarray:
        return np.argsort(-self.index.document_counts, kind="stable")
