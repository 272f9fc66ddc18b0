"""The ways in which the words of a query may be written in a document, and what each costs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from recserve.data.text.analyzer import Analyzer
from recserve.data.text.plain import tokens_of
from recserve.families.tfidf.matching.query import Thesaurus, Word, tokens_in
from recserve.families.tfidf.matching.word_index import WordIndex

# Costs are on the logarithmic scale of scores.
_INFLECTED, _RESPACED, _SYNONYM, _COMPLETED, _SLIP = 0.4, 0.4, 0.6, 1.5, 3.0
# The fewest letters for a slip in a word that no document has, in one that some have, and for two slips.
_SLIP_LETTERS, _KNOWN_SLIP_LETTERS, _TWO_SLIP_LETTERS = 4, 5, 8
# A word that at most so many texts have may itself be a slip, for a word that is so many times as common.
_RARE, _COMMONER = 20, 20
_MOST_CORRECTIONS, _MOST_SYNONYMS = 20, 200
_LONGEST_WORD = 40


class Reading(NamedTuple):
    """These adjacent tokens of a document may stand for the query's words from `first` to before `end`."""

    first: int
    end: int
    cost: float
    tokens: tuple[str, ...]
    is_prefix: bool = False
    """Whether the last token may go on."""


class Reader:
    """Finds the readings of one query among the terms of several indexes, as if they were one."""

    def __init__(
        self, analyzer: Analyzer, indexes: Sequence[WordIndex], words: Sequence[Word], is_unfinished: bool
    ) -> None:
        self._analyzer, self._indexes, self._words = analyzer, indexes, words
        self._unfinished = len(words) - 1 if is_unfinished else -1
        self._counts = [self._count(word.text, at == self._unfinished) for at, word in enumerate(words)]

    def likely(self, thesaurus: Thesaurus) -> list[Reading]:
        """All but the slips in words that seem to be spelled rightly: "pasta" does not find "paste"."""
        readings = [*self._joined(), *self._synonyms(thesaurus)] if thesaurus.groups else [*self._joined()]
        for at, word in enumerate(self._words):
            readings += self._inflected(at, at + 1, 0.0, (), word)
            if len(tokens_of(word.text)) == 1:
                if at == self._unfinished:
                    readings.append(Reading(at, at + 1, _COMPLETED, (word.text,), True))
                if word.stem and len(word.text) <= _LONGEST_WORD:
                    readings += self._split(at)
        for at, count in enumerate(self._counts):
            if count <= _RARE:
                readings += self._slips(at, _COMMONER * count)
        return readings

    def unlikely(self) -> list[Reading]:
        """The other slips, for when no document has every word."""
        readings: list[Reading] = []
        for at, word in enumerate(self._words):
            if self._counts[at]:
                readings += self._slips(at, 0)
            if at == self._unfinished and len(word.text) >= _KNOWN_SLIP_LETTERS and self._may_slip(word):
                starts = sorted({start for index in self._indexes for start in index.near_prefixes(word.text)})
                readings += [Reading(at, at + 1, _SLIP + _COMPLETED, (start,), True) for start in starts]
        return readings

    def _inflected(self, first: int, end: int, cost: float, before: tuple[str, ...], word: Word) -> Iterator[Reading]:
        """A word after some tokens, as it is and in the other forms of its stem."""
        yield Reading(first, end, cost, before + tokens_of(word.text))
        if word.stem:
            forms = {word.stem}
            for index in self._indexes:
                forms.update(index.inflections.get(word.stem, ()))
            for form in forms:
                if form != word.text:
                    yield Reading(first, end, cost + _INFLECTED, (*before, form))

    def _joined(self) -> Iterator[Reading]:
        """Two or three words as one, so that "eye shadow" finds "eyeshadow"."""
        words = self._words
        for first, word in enumerate(words):
            text = word.text
            for last in range(first + 1, min(first + 3, len(words))):
                if _are_digits(text[-1:], words[last].text[:1]):
                    break
                before, text = text, text + words[last].text
                if not self._count(text[: len(before) + 1], True):
                    break
                yield from self._inflected(first, last + 1, _RESPACED, (), *self._stemmed([text]))
                if last == self._unfinished and len(words[last].text) > 1:
                    yield Reading(first, last + 1, _RESPACED + _COMPLETED, (text,), True)

    def _split(self, at: int) -> Iterator[Reading]:
        """One word as two, so that "spiderman" finds "Spider-Man"."""
        text, stem = self._words[at]
        may_go_on = at == self._unfinished and not self._counts[at]
        for head in {head for index in self._indexes for head in index.heads(text)}:
            cut, tail = len(head), text[len(head) :]
            if _are_digits(head[-1], tail[0]):
                continue
            tail_stem = stem[cut:] if stem.startswith(head) and len(stem) > cut + 2 else ""
            yield from self._inflected(at, at + 1, _RESPACED, (head,), Word(tail, tail_stem))
            if may_go_on and len(tail) > 1:
                yield Reading(at, at + 1, _RESPACED + _COMPLETED, (head, tail), True)

    def _synonyms(self, thesaurus: Thesaurus) -> Iterator[Reading]:
        for (first, end, _, words), _ in zip(thesaurus.synonyms(self._words), range(_MOST_SYNONYMS), strict=False):
            yield from self._inflected(first, end, _SYNONYM, tokens_in(words[:-1]), words[-1])

    def _slips(self, at: int, least_count: int) -> Iterator[Reading]:
        """The commonest terms one edit away that have at least `least_count` postings, or failing all, two away."""
        word, is_known = self._words[at], self._counts[at] > 0
        if len(word.text) < (_KNOWN_SLIP_LETTERS if is_known else _SLIP_LETTERS) or not self._may_slip(word):
            return
        # One of the indexes has at least this many of such a term's postings.
        share = least_count // max(len(self._indexes), 1)
        for edits in (1, 2) if len(word.text) >= _TWO_SLIP_LETTERS and not is_known else (1,):
            near = {term for index in self._indexes for term in index.near(word.text, edits, share)} - {word.text}
            if ranked := sorted([(-count, term) for term in near if (count := self._count(term)) >= least_count]):
                for other in self._stemmed([term for _, term in ranked[:_MOST_CORRECTIONS]]):
                    yield from self._inflected(at, at + 1, edits * _SLIP, (), other)
                return

    @staticmethod
    def _may_slip(word: Word) -> bool:
        """A number or a code that is one character off is another one."""
        return word.text.isalpha() and len(word.text) <= _LONGEST_WORD and len(tokens_of(word.text)) == 1

    def _stemmed(self, texts: list[str]) -> list[Word]:
        return list(map(Word, texts, self._analyzer.stems(texts)))

    def _count(self, text: str, is_prefix: bool = False) -> int:
        count = 0
        for index in self._indexes:
            count += index.count(text, is_prefix)
        return count


def _are_digits(left: str, right: str) -> bool:
    return left.isdigit() and right.isdigit()
