"""From words as written to terms: case folded, stop words dropped, the rest stemmed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import Stemmer

from recserve.data.numbering import Numbering
from recserve.data.text.languages import LATIN, recognize
from recserve.data.text.markup import without_common_tags
from recserve.data.text.spelling import bare, fold, merge_letters, undotted, with_vowel_harmony
from recserve.data.text.stop_words import STOP_WORDS
from recserve.data.text.tokenizer import Texts, Words, prepare, tokenize
from recserve.data.vocabulary import Vocabulary
from recserve.kernels.progress import SILENT, Progress

_BLOCK = 1 << 16
_STEMMERS = frozenset(Stemmer.algorithms())
_REVISION = 2
# Japanese writes its particles and endings in hiragana.
PARTICLE = re.compile("[\u3041-\u309f]+")


@dataclass(frozen=True)
class Analyzer:
    """Turns texts into terms. A form is a word as it is written, and its term is its folded stem.

    The stop words and the revision are stored, so that a model reads texts the same way in every release.
    """

    tokenizer: str
    language: str
    stop_words: list[str]
    drops_hiragana: bool = False
    revision: int = 1
    """The rules that made the model's vocabulary. A model keeps no texts from which to make it again, so its queries
    must follow the same ones. Revision 2 adds escapes, full HTML, merged letters, elisions, initials and raised dots.
    """

    @classmethod
    def choose(
        cls,
        texts: pl.Series,
        tokenizer: str = "words",
        language: str | None = None,
        stop_words: list[str] | None = None,
        extra_stop_words: Iterable[str] = (),
    ) -> "Analyzer":
        """Fill in what is None from the texts."""
        if tokenizer == "whitespace":
            return cls(tokenizer, "none", sorted({*(stop_words or ()), *extra_stop_words}), revision=_REVISION)
        languages = [language] if language else recognize(texts)
        main = languages[0]
        dropped = fold([*(_usual_stop_words(languages) if stop_words is None else stop_words), *extra_stop_words])
        return cls(
            tokenizer, main, sorted(set(merge_letters(dropped))), main == "japanese" and stop_words is None, _REVISION
        )

    @property
    def stemmer(self) -> str | None:
        """The Snowball algorithm. The only words with endings in a Chinese or Japanese text are English."""
        name = "english" if self.language in ("chinese", "japanese") else self.language
        return name if name in _STEMMERS else None

    def split(self, texts: Texts, progress: Progress = SILENT) -> Words:
        reader = prepare if self.revision > 1 else without_common_tags
        return tokenize(texts, self.tokenizer, self.language, progress, reader)

    def stems(self, forms: list[str]) -> list[str]:
        """The term that each form stands for, or "" for a stop word."""
        stopped = self._stopped
        if self.tokenizer == "whitespace":
            return ["" if form in stopped else form for form in forms]
        if self.revision > 1:
            words = [
                "" if word in stopped else self._unpunctuated(word) if "'" in word or "." in word else word
                for word in merge_letters(fold(forms))
            ]
        else:
            words = ["" if word in stopped else word for word in fold(forms)]
        if self.drops_hiragana:
            words = ["" if PARTICLE.fullmatch(word) else word for word in words]
        if self.revision > 1 and self.language == "turkish":
            return merge_letters(self._stemmed(list(map(with_vowel_harmony, words))))
        return self._stemmed(words)

    def learn_terms(self, forms: list[str], progress: Progress = SILENT) -> tuple[Vocabulary, np.ndarray]:
        """The distinct terms of the forms, and each form's int32 term, which is -1 for a stop word."""
        numbering, term = Numbering(), np.empty(len(forms), np.int32)
        # The empty stem of stop words takes number 0, which becomes -1.
        numbering.add([""])
        for start in range(0, len(forms), _BLOCK):
            progress.advance(start / len(forms))
            term[start : start + _BLOCK] = numbering.add(self.stems(forms[start : start + _BLOCK])) - 1
        return Vocabulary.of(pl.Series(numbering.ids[1:], dtype=pl.String)), term

    def _unpunctuated(self, word: str) -> str:
        word = bare(word)
        return "" if word in self._stopped else undotted(word)

    def _stemmed(self, words: list[str]) -> list[str]:
        # A stemmer cannot be shared between threads, and one without a cache costs nothing to make.
        return Stemmer.Stemmer(self.stemmer, 0).stemWords(words) if self.stemmer else words

    @cached_property
    def _stopped(self) -> frozenset[str]:
        return frozenset(self.stop_words)


def _usual_stop_words(languages: list[str]) -> set[str]:
    if languages == ["none"]:
        return set()
    # Words in another script cannot be mistaken for the language's own.
    others = ["chinese"] * ("japanese" not in languages) + ["english"] * LATIN.isdisjoint(languages)
    return {word for language in languages + others for word in STOP_WORDS.get(language, ())}


def commonest_forms(form: np.ndarray, term: np.ndarray) -> np.ndarray:
    """For each term, the form in which it is most often written. `term` is the term of each form."""
    uses = np.bincount(form, minlength=len(term))
    order = np.lexsort((-uses, term))
    firsts = order[np.diff(term[order], prepend=-1) > 0]
    return firsts.astype(np.int32)
