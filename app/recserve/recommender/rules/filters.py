"""Filters: which items meet conditions on their attributes."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import orjson

from recserve.data.cells.values import spell
from recserve.data.messages import quoted
from recserve.errors import Invalid
from recserve.recommender.rules.index import BOOLEAN, FLAG_WORDS, Index
from recserve.recommender.state.catalogue import Catalogue

MOST_DEPTH = 8
MOST_CONDITIONS = 200
_REMEMBERED = 64
_BOUNDS: dict[str, Callable[[Any, Any], Any]] = {
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}


def passing(catalogue: Catalogue, conditions: dict[str, Any], field: str) -> np.ndarray:
    """bool[items], not to be written to. `field` names the filter in messages."""
    key, masks = orjson.dumps(conditions), catalogue.masks
    mask = masks.get(key)
    if mask is None:
        mask = _Evaluation(catalogue, field).all_of(conditions, 1)
        if len(masks) >= _REMEMBERED:
            masks.clear()
        masks[key] = mask
    return mask


class _Evaluation:
    def __init__(self, catalogue: Catalogue, field: str) -> None:
        self._catalogue, self._field, self._conditions = catalogue, field, 0

    def all_of(self, conditions: Any, depth: int) -> np.ndarray:
        if not isinstance(conditions, dict):
            raise self._refusal('a filter is an object, such as {"brand": "Acme"}')
        self._count(depth)
        mask = np.ones(len(self._catalogue), bool)
        for name, condition in conditions.items():
            mask &= self._any_of(condition, depth) if name == "$any" else self._meeting(name, condition, depth)
        return mask

    def _any_of(self, choices: Any, depth: int) -> np.ndarray:
        if not isinstance(choices, list):
            raise self._refusal("`$any` takes a list of filters")
        mask = np.zeros(len(self._catalogue), bool)
        for choice in choices:
            mask |= self.all_of(choice, depth + 1)
        return mask

    def _meeting(self, name: str, condition: Any, depth: int) -> np.ndarray:
        """One value of the item must meet all but `not`, and no value may meet what is under `not`."""
        self._count(depth)
        index, size = self._catalogue.index(name, self._field), len(self._catalogue)
        if condition is None:
            return ~index.holders(np.ones(index.distinct, bool), size)
        if not isinstance(condition, dict):
            condition = {"in": condition if isinstance(condition, list) else [condition]}
        if not condition:
            raise self._refusal(f"the condition on {quoted(name)} is empty. Give a value or an operator")
        tests = [self._values(name, index, *each) for each in condition.items() if each[0] != "not"]
        mask = index.holders(np.logical_and.reduce(tests), size) if tests else np.ones(size, bool)
        return mask & ~self._meeting(name, condition["not"], depth + 1) if "not" in condition else mask

    def _values(self, name: str, index: Index, comparison: str, operand: Any) -> np.ndarray:
        """Which of the attribute's distinct values meet one comparison."""
        if comparison == "in":
            if not isinstance(operand, list) or not set(map(type, operand)) <= {str, int, float, bool}:
                raise self._refusal(f"`in` on {quoted(name)} takes a list of texts, numbers or booleans")
            return _equal_to(index, operand)
        if comparison not in _BOUNDS:
            raise self._refusal(f"{quoted(comparison)} is not an operator. Use gt, gte, lt, lte, in or not")
        if type(operand) not in (str, int, float):
            raise self._refusal(f"`{comparison}` on {quoted(name)} takes a number, or a text such as an ISO date")
        try:
            return _BOUNDS[comparison](index.numbers, float(operand))
        except ValueError:
            if len(index) and not np.isnan(index.numbers[index.entries[1]]).any():
                raise self._refusal(f"{quoted(name)} holds numbers, and {quoted(operand)} is not one") from None
            return _BOUNDS[comparison](index.texts, operand).to_numpy()

    def _count(self, depth: int) -> None:
        self._conditions += 1
        if depth > MOST_DEPTH:
            raise self._refusal(f"it is nested more than {MOST_DEPTH} deep. Flatten it")
        if self._conditions > MOST_CONDITIONS:
            raise self._refusal(f"it has more than {MOST_CONDITIONS} parts. Use `in` for many values of one attribute")

    def _refusal(self, reason: str) -> Invalid:
        return Invalid(f"`{self._field}`: {reason}.", "invalid_filter")


def _equal_to(index: Index, operands: list[Any]) -> np.ndarray:
    """Flags match in any spelling: `true` passes 1 and yes, and 1 passes true. A letter such as F is only itself."""
    texts = [spell(value) or "" for value in operands]
    chosen = index.among(texts)
    words = {text.lower() for text in texts}.intersection(FLAG_WORDS)
    if not (len(index) and index.kind == BOOLEAN):
        words &= {"true", "false", "yes", "no"} | ({"1", "0"} if words and index.only_flags else set())
    if not words:
        return chosen
    return chosen | np.isin(index.truths, [FLAG_WORDS[word] for word in words])
