"""Filters: which items meet conditions on their attributes."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from recserve.data.cells.values import spell
from recserve.data.messages import quoted
from recserve.errors import Invalid
from recserve.recommender.rules.index import BOOLEAN, Index, Reading
from recserve.recommender.rules.values import FLAG_WORDS, OFF, ON, Values
from recserve.recommender.state.catalogue import Catalogue

MOST_DEPTH = 8
MOST_CONDITIONS = 200
_BOUNDS: dict[str, Callable[[Any, Any], Any]] = {
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}


def passing(catalogue: Catalogue, conditions: dict[str, Any], field: str) -> np.ndarray:
    """bool[items]. It tests every item each time, which `Selection.narrowed` does not."""
    return Evaluation(catalogue, field).all_of(conditions)


class Evaluation:
    """Tests one filter on all items, or on a few `items`. `field` names the filter in messages."""

    def __init__(self, catalogue: Catalogue, field: str, items: np.ndarray | None = None) -> None:
        self._catalogue, self._field, self._conditions = catalogue, field, 0
        self._rows = None if items is None else [catalogue.attributes[item] for item in items.tolist()]
        self._size, self._indexes = len(catalogue if items is None else items), dict[str, Index]()
        self.readings: dict[str, Reading] = {}
        """Of the attributes that it has tested."""

    def all_of(self, conditions: Any, depth: int = 1) -> np.ndarray:
        if not isinstance(conditions, dict):
            raise self._refusal('a filter is an object, such as {"brand": "Acme"}')
        self._count(depth)
        mask = np.ones(self._size, bool)
        for name, condition in conditions.items():
            mask &= (self._joined if name in ("$any", "$all") else self._meeting)(name, condition, depth)
        return mask

    def _joined(self, word: str, filters: Any, depth: int) -> np.ndarray:
        if not isinstance(filters, list):
            raise self._refusal(f"`{word}` takes a list of filters")
        mask, join = np.full(self._size, word == "$all"), np.logical_and if word == "$all" else np.logical_or
        for each in filters:
            join(mask, self.all_of(each, depth + 1), out=mask)
        return mask

    def _meeting(self, name: str, condition: Any, depth: int) -> np.ndarray:
        """One value of the item must meet all but `not`, and no value may meet what is under `not`."""
        self._count(depth)
        (index, reading), size = self._index(name), self._size
        if condition is None:
            return ~index.holders(np.ones(len(index.values), bool), size)
        if not isinstance(condition, dict):
            condition = {"in": condition if isinstance(condition, list) else [condition]}
        if not condition:
            raise self._refusal(f"the condition on {quoted(name)} is empty. Give a value or an operator")
        tests = [self._values(name, index.values, reading, *each) for each in condition.items() if each[0] != "not"]
        mask = index.holders(np.logical_and.reduce(tests), size) if tests else np.ones(size, bool)
        return mask & ~self._meeting(name, condition["not"], depth + 1) if "not" in condition else mask

    def _index(self, name: str) -> tuple[Index, Reading]:
        """The values of the items that are tested, and how the whole catalogue's are read."""
        index, own = self._catalogue.index(name, self._field), self._catalogue.attribute(name, self._field)
        self.readings[own] = index.reading
        if self._rows is not None and own not in self._indexes:
            self._indexes[own] = Index().updated(dict(enumerate(row.get(own) for row in self._rows)), {}, self._size)
        return self._indexes.get(own, index), index.reading

    def _values(self, name: str, values: Values, reading: Reading, comparison: str, operand: Any) -> np.ndarray:
        """Which of the attribute's values meet one comparison."""
        if comparison == "in":
            if not isinstance(operand, list) or not set(map(type, operand)) <= {str, int, float, bool}:
                raise self._refusal(f"`in` on {quoted(name)} takes a list of texts, numbers or booleans")
            return _equal_to(values, reading, operand)
        if comparison not in _BOUNDS:
            raise self._refusal(f"{quoted(comparison)} is not an operator. Use gt, gte, lt, lte, in or not")
        if type(operand) not in (str, int, float):
            raise self._refusal(f"`{comparison}` on {quoted(name)} takes a number, or a text such as an ISO date")
        try:
            return _BOUNDS[comparison](values.numbers.values[:, int(reading.decimal_comma)], float(operand))
        except ValueError:
            if reading.only_numbers:
                raise self._refusal(f"{quoted(name)} holds numbers, and {quoted(operand)} is not one") from None
            return _BOUNDS[comparison](values.ranks([operand]), 1)

    def _count(self, depth: int) -> None:
        self._conditions += 1
        if depth > MOST_DEPTH:
            raise self._refusal(f"it is nested more than {MOST_DEPTH} deep. Flatten it")
        if self._conditions > MOST_CONDITIONS:
            raise self._refusal(f"it has more than {MOST_CONDITIONS} parts. Use `in` for many values of one attribute")

    def _refusal(self, reason: str) -> Invalid:
        return Invalid(f"`{self._field}`: {reason}.", "invalid_filter")


def _equal_to(values: Values, reading: Reading, operands: list[Any]) -> np.ndarray:
    """Flags match in any spelling: `true` passes 1 and yes, and 1 passes true. A letter such as F is only itself."""
    texts = [spell(value) or "" for value in operands]
    chosen = values.ranks(texts) & 1 > 0
    words = {text.lower() for text in texts}.intersection(FLAG_WORDS)
    if reading.kind != BOOLEAN:
        words &= {"true", "false", "yes", "no"} | ({"1", "0"} if reading.only_flags else set())
    if not words:
        return chosen
    return chosen | (values.traits.values & sum({ON if FLAG_WORDS[word] else OFF for word in words}) > 0)
