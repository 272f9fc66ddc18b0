"""The words of a query, and the synonyms that may stand for them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from recserve.data.text.analyzer import Analyzer
from recserve.data.text.plain import plain, tokens_of
from recserve.data.text.tokenizer import HAN_RUN


class Word(NamedTuple):
    """A word in its plain spelling. The stem of a stop word is empty."""

    text: str
    stem: str


def read_words(analyzer: Analyzer, text: str) -> list[Word]:
    """The words of one text. Most queries have only spaces, ASCII letters and digits, and need no tokenizer."""
    if not (text.isascii() and text.replace(" ", "").isalnum()):
        return read_texts(analyzer, [text])[0]
    return list(map(Word, text.lower().split(), plain(analyzer.stems(text.split()))))


def read_texts(analyzer: Analyzer, texts: Sequence[str]) -> list[list[Word]]:
    """The words of each text."""
    words = analyzer.split(texts)
    spelled = plain([*words.forms, *analyzer.stems(words.forms)])
    pieces = list(map(_pieces, spelled, spelled[len(words.forms) :]))
    forms = words.form.tolist()
    return [
        [piece for form in forms[first:end] for piece in pieces[form]] for first, end in pairwise(words.starts.tolist())
    ]


def _pieces(text: str, stem: str) -> list[Word]:
    """A long Chinese word is mostly made of words of two characters, which a title may write apart."""
    if len(text) < 4 or not HAN_RUN.match(text):
        return [Word(text, stem)]
    cuts = [*range(0, len(text) - 1, 2), len(text)]
    return [Word(text[first:end], text[first:end]) for first, end in pairwise(cuts)]


class Synonym(NamedTuple):
    """Another way to say the words of a query from `first` to before `end`."""

    first: int
    end: int
    text: str
    words: list[Word]


class Thesaurus:
    """Groups of words or phrases that mean the same, found by their stems. It never changes."""

    def __init__(self, analyzer: Analyzer, groups: Sequence[Sequence[str]]) -> None:
        self.groups = groups
        self._groups_of: dict[tuple[str, ...], list[list[tuple[str, list[Word]]]]] = defaultdict(list)
        read = iter(read_texts(analyzer, list(chain.from_iterable(groups))) if groups else ())
        for group in groups:
            phrases = [(text, words) for text in group if (words := next(read))]
            for key in {_key(words) for _, words in phrases}:
                self._groups_of[key].append(phrases)
        self._lengths = sorted(set(map(len, self._groups_of)))

    def synonyms(self, words: Sequence[Word]) -> Iterator[Synonym]:
        for length in self._lengths:
            for first in range(len(words) - length + 1):
                key = _key(words[first : first + length])
                for text, others in chain.from_iterable(self._groups_of.get(key, ())):
                    if _key(others) != key:
                        yield Synonym(first, first + length, text, others)


def _key(words: Sequence[Word]) -> tuple[str, ...]:
    return tuple(word.stem or word.text for word in words)


def tokens_in(words: Sequence[Word]) -> tuple[str, ...]:
    return tuple(token for word in words for token in tokens_of(word.text))
