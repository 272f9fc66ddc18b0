"""The inverted index of the documents, and their words in order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recserve.data.text.tokenizer import Words
from recserve.data.text.weighting import Weighting
from recserve.families.tfidf.search import kernels
from recserve.families.tfidf.search.bigrams import Bigrams
from recserve.families.tfidf.search.kernels import LEAST_SCORE
from recserve.kernels.pool import fill_blocks, map_blocks
from recserve.kernels.progress import SILENT, Progress

QUERY_BLOCK = 128
_MOST_PARTS, _PART_WORDS = 16, 1 << 19


@dataclass(frozen=True, eq=False)
class InvertedIndex:
    """Searches the documents. Nothing in it changes, so any thread may.

    `form`, `starts` and `term_of` are a `ForwardIndex`, which feedback and keywords read. `offsets`, `holders` and
    `frequencies` are the `Postings`: the documents that hold each term, and its `Weighting.frequency` in them. The
    terms of the bigrams, `pairs`, are numbered after those of words, and only search uses them.
    """

    weighting: Weighting
    form: np.ndarray
    starts: np.ndarray
    term_of: np.ndarray
    offsets: np.ndarray
    holders: np.ndarray
    frequencies: np.ndarray
    pairs: Bigrams | None = None

    @classmethod
    def build(cls, words: Words, term_of: np.ndarray, weighting: str, progress: Progress = SILENT) -> "InvertedIndex":
        """Every term up to the highest in `term_of` must occur in the words."""
        form, starts, documents = words.form, words.starts, len(words.starts) - 1
        terms = int(term_of.max(initial=-1)) + 1
        pairs, sequences = None, [(form, starts, term_of)]
        if weighting != "classic":
            found, as_bigrams = Bigrams.learn(words, term_of, terms)
            if len(found.keys):
                pairs, sequences, terms = found, [*sequences, as_bigrams], terms + len(found.keys)
        part = -(-documents // min(len(form) // max(_PART_WORDS, 4 * terms) + 1, _MOST_PARTS))
        # Each part of the documents counts its postings, and so learns where to write them.
        cursors = np.zeros((-(-documents // part) + 1, terms), np.int64)

        def count(start: int, stop: int) -> None:
            for form, starts, term_of in sequences:
                kernels.count_documents(form, starts[start : stop + 1], term_of, cursors[start // part + 1])

        map_blocks(count, documents, part, progress.part(0, 0.3))
        for row in range(1, len(cursors)):
            cursors[row] += cursors[row - 1]
        offsets = np.concatenate([[0], cursors[-1].cumsum()])
        cursors += offsets[:-1]
        holders, counts = np.empty(offsets[-1], np.int32), np.zeros(offsets[-1], np.float32)

        def fill(start: int, stop: int) -> None:
            for form, starts, term_of in sequences:
                own = cursors[start // part]
                kernels.fill_postings(form, starts[start : stop + 1], term_of, start, own, holders, counts)

        map_blocks(fill, documents, part, progress.part(0.3, 0.8))
        scheme, lengths = Weighting(weighting, documents, max(len(form), 1) / documents), np.diff(starts).astype("f")
        fill_blocks(counts, lambda at: scheme.frequency(counts[at], lengths.take(holders[at])), progress.part(0.8, 1))
        return cls(scheme, form, starts, term_of, offsets, holders, counts, pairs)

    @cached_property
    def document_counts(self) -> np.ndarray:
        """How many documents hold each term, without the bigrams."""
        return np.diff(self.offsets[: self.pairs.terms + 1] if self.pairs else self.offsets)

    def search(self, words: Words, term_of: np.ndarray, n: int, feedback: bool) -> tuple[np.ndarray, np.ndarray]:
        """The best documents for each text and their scores, (texts, n), with -1 where no more match.

        `term_of` has the term of each of their forms, or -1.
        """
        if self.pairs:
            terms, starts = self.pairs.queries(words, term_of)
        else:
            terms, starts = term_of[words.form], words.starts
        shape = len(starts) - 1, min(n, self.weighting.documents)
        best, scores = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
        text, by_term = (self.form, self.starts, self.term_of), (self._idf, self._max_weights)

        def search_block(start: int, stop: int) -> None:
            queries = terms, starts[start : stop + 1]
            kernels.search(self._postings, text, by_term, queries, feedback, best[start:stop], scores[start:stop])

        map_blocks(search_block, len(best), QUERY_BLOCK)
        return best, scores

    def similar(self, document: int, n: int) -> tuple[np.ndarray, np.ndarray]:
        """The other documents whose weights have the highest cosine with this one's."""
        words = self.term_of[self.form[self.starts[document] : self.starts[document + 1]]]
        terms, counts = np.unique(words[words >= 0], return_counts=True)
        documents, scales = self.weighting.documents, self._inverse_norms
        weights = self.weighting.frequency(counts, np.full(len(terms), len(words))) * self._idf[terms]
        factors = (weights * self._idf[terms] * scales[document]).astype(np.float32)
        query = terms, factors, np.full(len(terms), np.inf, np.float32)
        best, scores = kernels.max_score(self._postings, query, scales, LEAST_SCORE, min(n + 1, documents))
        others = best != document
        return best[others][:n], np.minimum(scores[others][:n], 1)

    def totals(self) -> np.ndarray:
        """Each term's weight summed over the documents, without the bigrams."""
        return (np.add.reduceat(self.frequencies, self.offsets[:-1]) * self._idf)[: len(self.document_counts)]

    @cached_property
    def _postings(self) -> kernels.Postings:
        terms = np.flatnonzero(kernels.DENSE_RATIO * np.diff(self.offsets) > self.weighting.documents)
        dense = np.zeros((len(terms), self.weighting.documents), np.float32)
        for row, begin, end in zip(dense, self.offsets[terms], self.offsets[terms + 1], strict=True):
            row[self.holders[begin:end]] = self.frequencies[begin:end]
        return self.offsets, self.holders, self.frequencies, terms, dense

    @cached_property
    def _idf(self) -> np.ndarray:
        return self.weighting.idf(np.diff(self.offsets)).astype(np.float32)

    @cached_property
    def _max_weights(self) -> np.ndarray:
        return np.maximum.reduceat(self.frequencies, self.offsets[:-1])

    @cached_property
    def _inverse_norms(self) -> np.ndarray:
        weights = np.repeat(self._idf[: len(self.document_counts)], self.document_counts)
        weights *= self.frequencies[: len(weights)]
        norms = np.sqrt(np.bincount(self.holders[: len(weights)], weights * weights, self.weighting.documents))
        return (1 / np.where(norms > 0, norms, np.inf)).astype(np.float32)
