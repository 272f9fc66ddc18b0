"""One attribute of every item, laid out so that a filter tests each value once and a write only appends."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recserve.data.cells.values import spell
from recserve.data.numbering import Numbering
from recserve.recommender.rules import index_kernels as kernels
from recserve.recommender.rules.values import FLAG_WORDS as FLAG_WORDS
from recserve.recommender.rules.values import OFF, ON, WITH_COMMA, WITH_POINT, Values
from recserve.recommender.state.columns.appendable import Appendable
from recserve.recommender.state.lazy import lazy

TEXT, NUMBER, BOOLEAN, LIST = range(4)
_KINDS = {int: NUMBER, float: NUMBER, bool: BOOLEAN}
_TRAITS = 16
_SPARE_ENTRIES = 1000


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


def _spread(values: Mapping[int, Any]) -> tuple[list[int], list[str | None], list[int]]:
    """The item, the text and the kind of each entry. An item without a value has one entry, with no text."""
    types = set(map(type, values.values()))
    if types in ({str}, {int}):
        return list(values), list(map(str, values.values())), [_KINDS.get(types.pop(), TEXT)] * len(values)
    items, texts, kinds = [], list[str | None](), []
    for item, value in values.items():
        kind, own = LIST if type(value) is list else _KINDS.get(type(value), TEXT), elements(value)
        items += [item] + [~item] * (len(own) - 1)
        texts += own or [None]
        kinds += [kind] * (len(own) or 1)
    return items, texts, kinds


class Reading(NamedTuple):
    """What an attribute's values have in common, which decides how each of them is read."""

    kind: int = TEXT
    """LIST if any item has a list, else the kind that all share, else TEXT."""
    only_flags: bool = True
    only_numbers: bool = False
    decimal_comma: bool = False

    @classmethod
    def of(cls, tally: Counter[int]) -> "Reading":
        if not (kinds := {key // _TRAITS for key in tally}):
            return cls()
        points, commas = (sum(count for key, count in tally.items() if key & mark) for mark in (WITH_POINT, WITH_COMMA))
        return cls(
            max(kinds) if len(kinds) == 1 or LIST in kinds else TEXT,
            all(key & (ON | OFF) for key in tally),
            all(key & (WITH_POINT | WITH_COMMA) for key in tally),
            commas > points,
        )


@dataclass(frozen=True, eq=False)
class Index:
    """An immutable log of the values that items were given, in which an item's latest count. See `index_kernels`."""

    values: Values = field(default_factory=Values)
    _entries: Appendable = field(default_factory=lambda: Appendable(np.empty((0, 2), np.int32)))
    _tally: Counter[int] = field(default_factory=Counter)
    """How many of the current values have each pair of a kind and traits."""
    reading: Reading = field(default_factory=Reading)

    def __len__(self) -> int:
        """How many values the items have now. A list has one for each element."""
        return self._tally.total()

    @property
    def size(self) -> int:
        """Bytes."""
        return self._entries.values.nbytes + self.values.size

    def updated(self, new: Mapping[int, Any], old: Mapping[int, Any], size: int) -> "Index":
        """The index after some of `size` items took `new` values in place of `old` ones. None is no value."""
        (items, texts, kinds), (_, old_texts, old_kinds) = _spread(new), _spread(old)
        values, codes = self.values.coded(texts + old_texts)
        keys = np.where(
            codes > 0, np.array(kinds + old_kinds) * _TRAITS + values.traits.values.take(codes), -1
        ).tolist()
        tally = self._tally + Counter(keys[: len(items)]) - Counter(keys[len(items) :])
        del tally[-1]
        entries = self._entries.extended(np.array([items, codes[: len(items)]], np.int32).T)
        if len(entries) > 2 * tally.total() + _SPARE_ENTRIES:
            # Values that keep changing, such as prices, would otherwise pile up.
            kept = entries.values[kernels.current(entries.values, np.ones(size, bool))]
            used = np.bincount(np.append(kept[:, 1], 0), minlength=len(values)) > 0
            kept[:, 1] = used.cumsum().take(kept[:, 1]) - 1
            values, entries = values.only(used), Appendable(kept)
        return Index(values, entries, tally, Reading.of(tally))

    def holders(self, chosen: np.ndarray, size: int) -> np.ndarray:
        """bool[size]: the items that have any of the `chosen` values. That is bool[codes], and is written to."""
        chosen[0] = False
        return kernels.holders(self._entries.values, chosen, size)

    def used_codes(self, mask: np.ndarray) -> np.ndarray:
        """The codes of the values that the items of a mask, bool[items], have."""
        entries = self._entries.values
        return np.bincount(entries[:, 1].compress(kernels.current(entries, mask))).nonzero()[0]

    def counts(self, mask: np.ndarray, groups: np.ndarray | None = None) -> Counter[str]:
        """How many of the items of a mask, bool[items], have each value.

        Items with the same key in int64 groups[items], a hash other than 0, count as one.
        """
        items, codes = kernels.held(self._entries.values, self._latest, np.flatnonzero(mask))
        used, texts = np.bincount(codes).nonzero()[0], Numbering()
        # A text may have several codes.
        numbers = np.zeros(used.max(initial=0) + 1, np.int32)
        numbers[used] = texts.add(list(map(self.values.text, used.tolist())))
        numbers = numbers.take(codes)
        if groups is not None:
            keys = groups.take(items)
            grouped = numbers[keys != 0]
            firsts = pl.Series(keys[keys != 0] ^ grouped).arg_unique().to_numpy()
            numbers = np.concatenate([numbers[keys == 0], grouped[firsts]])
        return Counter(dict(zip(texts.ids, np.bincount(numbers).tolist(), strict=True)))

    @lazy
    def _latest(self) -> np.ndarray:
        """It lets a facet cost what the matches of its search cost."""
        return kernels.latest(self._entries.values)


def commonest(counts: Mapping[str, int], most: int) -> dict[str, int]:
    """Ties go by the text, since the order of an index's values differs between processes."""
    return dict(nsmallest(most, counts.items(), key=lambda pair: (-pair[1], pair[0])))
