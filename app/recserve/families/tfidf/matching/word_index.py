"""An inverted index of words in their plain spelling, stop words included, with its terms in alphabetical order."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np
import polars as pl
from rapidfuzz import process
from rapidfuzz.distance import OSA

from recserve.data.text.analyzer import Analyzer
from recserve.data.text.plain import plain, tokens_of
from recserve.data.text.scanning import BREAK, TOUCHING
from recserve.data.text.tokenizer import Words
from recserve.families.tfidf.matching import kernels
from recserve.families.tfidf.search.index import InvertedIndex

# A posting gains this times the logarithm of its count, and loses this if its text is no title.
_COUNT_WEIGHT, _BODY_COST = 0.25, 3.0
_FORMS_PER_BLOCK, _FEW_TERMS = 1 << 13, 4000
# A string, a number or a tuple, and their places in a list and a dict, with the allocator's waste.
_ENTRY_BYTES = 250
_LAST_CHARACTER = "\U0010ffff"


@dataclass(frozen=True, eq=False)
class WordIndex:
    """Documents of two texts each: text 2d is the title of document d, and text 2d + 1 is the rest. It never changes.

    `terms` is sorted, so all the completions of a word are one range of terms, and one range of postings.
    """

    terms: list[str]
    numbers: dict[str, int]
    """The place of each term."""
    letters: np.ndarray
    """uint64[terms], from `letter_sets`."""
    inflections: dict[str, tuple[str, ...]]
    """The terms of each stem, except the stem itself."""
    postings: tuple[np.ndarray, np.ndarray, np.ndarray]
    """The offsets, texts and weights of an `InvertedIndex`."""
    documents: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
    """int32 tokens[words] and int64 starts[texts + 1], which give each text's terms in order; uint8[documents], how
    many of a title's tokens stand before its first punctuation; and bool[terms], which terms are stop words."""

    @classmethod
    def build(cls, analyzer: Analyzer, words: Words) -> "WordIndex":
        spelled, stems = list[str](), list[str]()
        # In blocks, so that other threads get the GIL.
        for start in range(0, len(words.forms), _FORMS_PER_BLOCK):
            forms = words.forms[start : start + _FORMS_PER_BLOCK]
            spelled += plain(forms)
            stems += plain(analyzer.stems(forms))
        if not all(map(str.isascii, spelled)):
            words, spelled, stems = _by_tokens(words, spelled, stems)
        # A comprehension gives up the GIL in turns.
        terms = _sorted(list({term: None for term in spelled}))  # noqa: C420
        numbers = {term: number for number, term in enumerate(terms)}
        term_of, is_stop = np.array([numbers[term] for term in spelled], np.int32), np.zeros(len(terms), bool)
        inflections: dict[str, tuple[str, ...]] = {}
        for term, stem in zip(spelled, stems, strict=True):
            if not stem:
                is_stop[numbers[term]] = True
            elif stem != term and term not in inflections.get(stem, ()):
                inflections[stem] = (*inflections.get(stem, ()), term)

        index = InvertedIndex.build(words, term_of, "classic")
        # A classic frequency is the count over the length.
        weights = np.log(index.frequencies, out=index.frequencies)
        weights *= _COUNT_WEIGHT
        costs = (kernels.LENGTH_WEIGHT - _COUNT_WEIGHT) * np.log(np.diff(words.starts).clip(1), dtype=np.float32)
        costs[1::2] += _BODY_COST
        weights -= costs.take(index.holders)
        return cls(
            terms,
            numbers,
            np.concatenate(
                [_letters(terms[at : at + _FORMS_PER_BLOCK]) for at in range(0, len(terms) + 1, _FORMS_PER_BLOCK)]
            ),
            inflections,
            (index.offsets, index.holders, weights),
            (term_of.take(words.form), words.starts, _name_lengths(words), is_stop),
        )

    def size(self) -> int:
        """Bytes, by estimate."""
        arrays = self.letters, *self.postings, *self.documents
        return sum(array.nbytes for array in arrays) + _ENTRY_BYTES * (len(self.terms) + len(self.inflections))

    def span(self, word: str, is_prefix: bool = False) -> tuple[int, int] | None:
        """The range of the terms that are this word, or start with it, if there are any."""
        first, terms = self.numbers.get(word), self.terms
        if not is_prefix:
            return None if first is None else (first, first + 1)
        if first is None:
            first = bisect_left(terms, word)
            if first == len(terms) or not terms[first].startswith(word):
                return None
        return first, bisect_left(terms, word + _LAST_CHARACTER, first)

    def ranges(self, tokens: tuple[str, ...], is_prefix: bool) -> tuple[int, ...] | None:
        """The spans of some tokens end to end, if each has one. Only the last can be a prefix."""
        ranges: tuple[int, ...] = ()
        for token in tokens[:-1]:
            if not (span := self.span(token)):
                return None
            ranges += span
        last = self.span(tokens[-1], is_prefix)
        return last and ranges + last

    def count(self, word: str, is_prefix: bool = False) -> int:
        """How many postings those terms have."""
        span = self.span(word, is_prefix)
        return self.postings[0].item(span[1]) - self.postings[0].item(span[0]) if span else 0

    def heads(self, word: str) -> list[str]:
        """The terms that a word starts with, itself aside."""
        return [head for head in accumulate(word[:-1]) if head in self.numbers]

    def near(self, word: str, edits: int, least_count: int) -> list[str]:
        """The terms within 1 or 2 edits of a word that have enough postings. Swapping two neighbours is one edit."""
        places = kernels.similar_letters(self.letters, self.postings[0], least_count, _characters(word), edits, False)
        return _within(word, [self.terms[at] for at in places.tolist()], edits) if len(places) else []

    def near_prefixes(self, word: str) -> list[str]:
        """The beginnings of terms that are one edit from a word, and have its first letter."""
        first, end = self.span(word[0], True) or (0, 0)
        letters, offsets = self.letters[first:end], self.postings[0][first:]
        places = kernels.similar_letters(letters, offsets, 0, _characters(word), 1, True) + first
        lengths = range(len(word) - 1, len(word) + 2)
        return _within(word, list({self.terms[at][:length] for at in places.tolist() for length in lengths}), 1)


def _sorted(terms: list[str]) -> list[str]:
    """Polars sorts without the GIL, but starting it takes a sixth of the write of one new item."""
    if len(terms) <= _FEW_TERMS:
        return sorted(terms)
    return [terms[at] for at in pl.Series(terms, dtype=pl.String).arg_sort().to_list()]


def _within(word: str, choices: list[str], edits: int) -> list[str]:
    return [found[0] for found in process.extract(word, choices, scorer=OSA.distance, score_cutoff=edits, limit=None)]


def _letters(terms: list[str]) -> np.ndarray:
    return kernels.letter_sets(_characters("".join(terms)), np.fromiter(map(len, terms), np.int64).cumsum())


def _characters(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


def _by_tokens(words: Words, spelled: list[str], stems: list[str]) -> tuple[Words, list[str], list[str]]:
    """The same texts with a word for each token, and the spelling and the stem of each of their forms."""
    tokens = list(map(tokens_of, spelled))
    sizes = np.fromiter(map(len, tokens), np.int64, len(tokens))
    if sizes.max() == 1:
        return words, spelled, stems
    spelled = list(chain.from_iterable(tokens))
    stems = list(chain.from_iterable([stem] if len(own) == 1 else own for own, stem in zip(tokens, stems, strict=True)))
    counts = sizes[words.form]
    places = np.concatenate([[0], counts.cumsum()])
    form = np.repeat((sizes.cumsum() - sizes)[words.form] - places[:-1], counts) + np.arange(places[-1])
    gaps = np.full(len(form), TOUCHING, np.uint8)
    gaps[places[:-1]] = words.gaps
    return Words(spelled, form.astype(np.int32), gaps, places[words.starts]), spelled, stems


def _name_lengths(words: Words) -> np.ndarray:
    """The name in "Up (2009)" or in "Matrix, The" is one word long."""
    breaks, begins = np.append(np.flatnonzero(words.gaps == BREAK), len(words.gaps)), words.starts[:-1:2]
    return (breaks.take(breaks.searchsorted(begins, "right"), mode="clip") - begins).clip(0, 255).astype(np.uint8)
