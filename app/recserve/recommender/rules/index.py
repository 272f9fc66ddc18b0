"""One attribute of every item, laid out so that a filter tests each distinct value once."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from recserve.data.cells.numerals import Notation, parse_numbers
from recserve.data.cells.values import spell
from recserve.data.numbering import Numbering
from recserve.recommender.state.lazy import lazy

TEXT, NUMBER, BOOLEAN, LIST = range(4)
_KINDS = {int: NUMBER, float: NUMBER, bool: BOOLEAN}
_TRUE = "true yes y t 1 ja wahr oui vrai sí sì si sim verdadero tak да 是"
_FALSE = "false no n f 0 nein nee nej falsch non faux não falso nie нет 否"
FLAG_WORDS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)
_CURRENCY_WORD = r"^(?:[A-Z]{3}|Rs\.?|kr\.?) |^[A-Z]{1,2}\$| ?(?:[A-Z]{3}|kr\.?|zł|Kč|Ft|lei|元|円)$"


def elements(value: Any) -> list[str]:
    """The texts that a value matches: 7, 7.0 and "7" are the same. A list matches all that it holds, at any depth."""
    if type(value) is not list:
        return [] if value is None else [spell(value) or ""]
    texts, pending = [], value[::-1]
    while pending:
        if type(element := pending.pop()) is list:
            pending += reversed(element)
        elif element is not None:
            texts.append(spell(element) or "")
    return list(dict.fromkeys(texts))


def _spread(values: dict[int, Any]) -> tuple[list[int], list[str], list[int]]:
    """The item, the text and the kind of each entry."""
    types = set(map(type, values.values()))
    if types in ({str}, {int}):
        return list(values), list(map(str, values.values())), [_KINDS.get(types.pop(), TEXT)] * len(values)
    items, texts, kinds = [], [], []
    for item, value in values.items():
        kind = LIST if type(value) is list else _KINDS.get(type(value), TEXT)
        for text in elements(value):
            items.append(item)
            texts.append(text)
            kinds.append(kind)
    return items, texts, kinds


@dataclass(frozen=True, eq=False)
class Index:
    """An entry for each value that an item has; a list gives one for each element."""

    entries: np.ndarray = field(default_factory=lambda: np.empty((3, 0), np.int32))
    """int32[3, entries]: the item, the code of the value, and the kind of the attribute in that item."""
    _codes: Numbering = field(default_factory=Numbering)
    distinct: int = 0
    """How many codes are its own. The indexes made from it share `_codes`, and add to them."""

    def __len__(self) -> int:
        return self.entries.shape[1]

    def updated(self, values: dict[int, Any]) -> "Index":
        """The index after these items took these values. None removes one."""
        codes, (items, texts, kinds) = self._codes, _spread(values)
        added = np.array([items, codes.add(texts), kinds], np.int32)
        kept = self.entries[:, ~np.isin(self.entries[0], list(values))]
        entries = np.ascontiguousarray(np.hstack([kept, added]))
        if len(codes) > 2 * entries.shape[1] + 1000:
            # Values that keep changing, such as prices, would otherwise pile up.
            used, entries[1] = np.unique(entries[1], return_inverse=True)
            codes = Numbering()
            codes.add([self._codes.ids[old] for old in used.tolist()])
        return Index(entries, codes, len(codes))

    @lazy
    def kind(self) -> int:
        """LIST if any item has a list, else the kind that all share, else TEXT."""
        low, high = self.entries[2].min(), self.entries[2].max()
        return int(high) if high in (low, LIST) else TEXT

    @lazy
    def texts(self) -> pl.Series:
        """The distinct values, by code."""
        return pl.Series(self._codes.ids[: self.distinct], dtype=pl.String)

    @lazy
    def numbers(self) -> np.ndarray:
        """The same as numbers, NaN for those that are none. Amounts such as `$9.50` and `1.200,00 SEK` are numbers."""
        numbers = self.texts.cast(pl.Float64, strict=False)
        written = (numbers.is_null() & self.texts.str.contains(r"^.{0,20}\d")).arg_true()
        if len(written):
            amounts = self.texts.gather(written).str.replace(_CURRENCY_WORD, "")
            numbers = numbers.scatter(written, parse_numbers(amounts, Notation()))
        return numbers.fill_null(np.nan).to_numpy()

    @lazy
    def truths(self) -> np.ndarray:
        """The same as flags: 1 for true, yes or 1; 0 for their opposites; -1 for anything else."""
        return np.array([FLAG_WORDS.get(text.lower(), -1) for text in self.texts], np.int8)

    @lazy
    def only_flags(self) -> bool:
        # The first value settles it for a column of titles, without a pass over all of them.
        if len(self) and self._codes.ids[self.entries[1, 0]].lower() not in FLAG_WORDS:
            return False
        return bool((self.truths[self.entries[1]] >= 0).all())

    def among(self, texts: Iterable[str]) -> np.ndarray:
        """For each distinct value, whether it is one of these."""
        found = [code for text in texts if 0 <= (code := self._codes.get(text)) < self.distinct]
        chosen = np.zeros(self.distinct, bool)
        chosen[found] = True
        return chosen

    def holders(self, chosen: np.ndarray, size: int) -> np.ndarray:
        """bool[size]: the items that have any of the chosen distinct values."""
        mask = np.zeros(size, bool)
        mask[self.entries[0].compress(chosen.take(self.entries[1]))] = True
        return mask
