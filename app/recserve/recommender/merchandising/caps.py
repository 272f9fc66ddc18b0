"""What a list still has room for: `max_per` items with one value, and one item of a group of variants."""

import numpy as np

from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.rules.index import elements
from recserve.recommender.state.catalogue import Catalogue

Value = tuple[str, str]
"""An attribute and one of its values."""


class Caps:
    """Owns the counts of one list's items, on all its pages so far. Only the thread that made it uses it."""

    def __init__(self, catalogue: Catalogue, max_per: dict[str, int]) -> None:
        self._attributes, self._max_per, self._groups = catalogue.attributes, max_per, catalogue.groups
        self._counts: dict[Value, int] = {}
        self._full: set[Value] = set()
        self._listed: dict[int, int] = {}
        """The items of the list, by `_group`."""

    def __len__(self) -> int:
        return len(self._listed)

    def add(self, item: int) -> None:
        """Count an item, whether or not there is room for it."""
        self._count(item, self._group(item), self._values(item))

    def take(self, item: int) -> bool:
        """Count an item if there is room for it."""
        if (group := self._group(item)) in self._listed or not self._full.isdisjoint(values := self._values(item)):
            return False
        self._count(item, group, values)
        return True

    def has_room(self, item: int) -> bool:
        return self.listed_variant(item) is None and self.full_attribute(item) is None

    def listed_variant(self, item: int) -> int | None:
        """The item or its variant, if the list has one of them."""
        return self._listed.get(self._group(item))

    def full_attribute(self, item: int) -> str | None:
        """The attribute whose cap keeps an item out, if one does."""
        return next((value[0] for value in self._values(item) if value in self._full), None)

    def admits_only_a_variant(self, item: int) -> bool:
        """Whether a cap keeps the item out, and lets another of its group in."""
        if not (self._groups and self._full) or self.listed_variant(item) is not None or self.has_room(item):
            return False
        return any(map(self.has_room, self._groups.with_variants(np.array([item])).tolist()))

    def without_listed(self, allowed: Allowed) -> Allowed:
        """Less the items of the list and their variants."""
        items = np.array(list(self._listed.values()), np.int32)
        return allowed.without(self._groups.with_variants(items) if self._groups and len(items) else items)

    def without_full_values(self, allowed: Allowed) -> Allowed:
        """This may take a pass over the catalogue."""
        for name in self._max_per:
            if values := sorted(value for attribute, value in self._full if attribute == name):
                allowed = allowed.passing({name: {"in": values}}, "max_per", wanted=False)
        return allowed

    def _count(self, item: int, group: int, values: list[Value]) -> None:
        self._listed[group] = item
        for value in values:
            self._counts[value] = count = self._counts.get(value, 0) + 1
            if count >= self._max_per[value[0]]:
                self._full.add(value)

    def _group(self, item: int) -> int:
        """An item without variants is a group of its own."""
        return (self._groups.key(item) if self._groups else 0) or -1 - item

    def _values(self, item: int) -> list[Value]:
        if not self._max_per:
            return []
        attributes, values = self._attributes[item], []
        for name in self._max_per:
            if type(value := attributes.get(name)) is str:
                values.append((name, value))
            else:
                values += [(name, text) for text in elements(value)]
        return values
