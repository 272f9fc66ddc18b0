"""The values that one attribute has had, each as a text, a number and a flag."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count, islice

import numpy as np
import polars as pl

from recserve.data.cells.numerals import Notation, parse_numbers
from recserve.data.vocabulary import Vocabulary
from recserve.recommender.rules.index_kernels import Texts, kept_texts, ranks
from recserve.recommender.state.columns.appendable import Appendable

_TRUE = "true yes y t 1 ja wahr oui vrai sí sì si sim verdadero tak да 是"
_FALSE = "false no n f 0 nein nee nej falsch non faux não falso nie нет 否"
FLAG_WORDS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)

ON, OFF, WITH_POINT, WITH_COMMA = 1, 2, 4, 8
"""The bits of a value's traits: a flag that is on or off, and a number if read with that decimal mark."""

_FLAG_TRAITS = {word: ON if truth else OFF for word, truth in FLAG_WORDS.items()}
_CURRENCY_WORD = r"^(?:[A-Z]{3}|Rs\.?|kr\.?) |^[A-Z]{1,2}\$| ?(?:[A-Z]{3}|kr\.?|zł|Kč|Ft|lei|元|円)$"
# Reading amounts is slow, and these rule out titles, codes and dates beforehand.
_LIKE_AN_AMOUNT = re.compile(r"\D{0,20}\d").match
_NO_AMOUNT = r"\p{L}{4}|\d[-/:]\d|[\p{L}--[eE]]\d|\d[\p{L}--[eE]]"
_REMEMBERED, _LONGEST_REMEMBERED, _REMEMBERED_BYTES = 20_000, 100, 130


@dataclass(frozen=True, eq=False)
class Values:
    """Immutable, and numbered by their codes. Code 0 stands for no value.

    Equal texts share a code while `_codes` has room for them. Past that, as with titles, few would be equal anyway.
    """

    _utf8: Appendable = field(default_factory=lambda: Appendable(np.empty(0, np.uint8)))
    _offsets: Appendable = field(default_factory=lambda: Appendable(np.zeros(2, np.int64)))
    numbers: Appendable = field(default_factory=lambda: Appendable(np.full((1, 2), np.nan)))
    """float64[codes, 2]: read with a decimal point if it can be, and with a comma if it can be. NaN for no number."""
    traits: Appendable = field(default_factory=lambda: Appendable(np.zeros(1, np.uint8)))
    _codes: dict[str, int] = field(default_factory=dict)
    """Later values share it, and only the writer reads it."""

    def __len__(self) -> int:
        return len(self.traits)

    def __getstate__(self) -> dict[str, object]:
        """A copy has only its own codes."""
        return vars(self) | {"_codes": {text: code for text, code in self._codes.copy().items() if code < len(self)}}

    @property
    def size(self) -> int:
        """Bytes."""
        return len(self._utf8) + 25 * len(self) + _REMEMBERED_BYTES * len(self._codes)

    def text(self, code: int) -> str:
        start, end = self._offsets.values[code : code + 2].tolist()
        return self._utf8.values[start:end].tobytes().decode()

    def ranks(self, operands: Sequence[str]) -> np.ndarray:
        """For each code: twice the number of these texts that sort before its own, plus 1 if it is one of them."""
        return ranks(self._texts, _packed(sorted(operands)))

    def coded(self, texts: list[str | None]) -> tuple["Values", np.ndarray]:
        """These values with any that are new, and the int32 code of each text."""
        known = self._codes if self.traits.is_latest else {}
        unknown = [text for text in dict.fromkeys(texts) if text is not None and text not in known]
        new = dict(zip(unknown, count(len(self))))
        codes = np.array([0 if text is None else new.get(text) or known[text] for text in texts], np.int32)
        if not new:
            return self, codes
        (utf8, offsets), (numbers, traits) = _packed(unknown), _read(unknown)
        values = Values(
            self._utf8.extended(utf8),
            self._offsets.extended(offsets[1:] + len(self._utf8)),
            self.numbers.extended(numbers),
            self.traits.extended(traits),
            known,
        )
        short = (pair for pair in new.items() if len(pair[0]) <= _LONGEST_REMEMBERED)
        known.update(islice(short, _REMEMBERED - len(known)))
        return values, codes

    def only(self, kept: np.ndarray) -> "Values":
        """Those for which bool[codes] is true, numbered anew."""
        arrays = *kept_texts(self._texts, kept), self.numbers.values[kept], self.traits.values[kept]
        remembered, old = dict(self._codes), np.fromiter(self._codes.values(), np.int64, len(self._codes))
        new = np.where(np.append(kept, False).take(old, mode="clip"), kept.cumsum().take(old, mode="clip") - 1, 0)
        codes = {text: code for text, code in zip(remembered, new.tolist(), strict=True) if code}
        utf8, offsets, numbers, traits = map(Appendable, arrays)
        return Values(utf8, offsets, numbers, traits, codes if self.traits.is_latest else {})

    @property
    def _texts(self) -> Texts:
        return self._utf8.values, self._offsets.values


def _packed(texts: list[str]) -> Texts:
    """Each distinct text once."""
    vocabulary = Vocabulary.of(texts)
    return vocabulary.utf8, vocabulary.offsets


def _read(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The numbers and the traits of these texts. Amounts such as `$9.50` and `1.200,00 SEK` are numbers."""
    series = pl.Series(texts, dtype=pl.String)
    numbers = series.cast(pl.Float64, strict=False).to_numpy()[:, None].repeat(2, axis=1)
    if written := [at for at in np.isnan(numbers[:, 0]).nonzero()[0].tolist() if _LIKE_AN_AMOUNT(texts[at])]:
        amounts = series.gather(written).str.replace(_CURRENCY_WORD, "")
        if len(likely := (~amounts.str.contains(_NO_AMOUNT)).arg_true()):
            for column, mark in enumerate(".,"):
                parsed = parse_numbers(amounts.gather(likely), Notation(decimal=mark))
                numbers[np.take(written, likely.to_numpy()), column] = parsed.to_numpy()
    missing = np.isnan(numbers)
    flags = np.array([_FLAG_TRAITS.get(text.lower(), 0) if len(text) < 10 else 0 for text in texts], np.uint8)
    traits = flags | ~missing[:, 0] * np.uint8(WITH_POINT) | ~missing[:, 1] * np.uint8(WITH_COMMA)
    return np.where(missing, numbers[:, ::-1], numbers), traits
