"""What a list still has room for: `max_per` items with one value, and one item of a group of variants."""

from collections import defaultdict

import numpy as np

from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.rules.index import elements
from recserve.recommender.state.catalogue import Catalogue


class Caps:
    """Owns the counts of one list's items, on all its pages so far. Only the thread that made it uses it."""

    def __init__(self, catalogue: Catalogue, max_per: dict[str, int]) -> None:
        self._catalogue, self._max_per, self._groups = catalogue, max_per, catalogue.groups
        self._counts: dict[tuple[str, str], int] = defaultdict(int)
        self._full: set[tuple[str, str]] = set()
        self.taken: dict[int, int] = {}
        """The items of the list and their variants, each with the item that stands for it."""

    def add(self, item: int) -> None:
        """Count an item, whether or not there is room for it."""
        self._count(item, self._values(item))

    def take(self, item: int) -> bool:
        """Count an item if there is room for it."""
        if item in self.taken or not self._full.isdisjoint(values := self._values(item)):
            return False
        self._count(item, values)
        return True

    def has_room(self, item: int) -> bool:
        return item not in self.taken and self.full_attribute(item) is None

    def full_attribute(self, item: int) -> str | None:
        """The attribute whose cap keeps an item out, if one does."""
        return next((value[0] for value in self._values(item) if value in self._full), None)

    def admits_only_a_variant(self, item: int) -> bool:
        """Whether a cap keeps the item out, and lets another of its group in."""
        if not (self._groups and self._full) or item in self.taken or self.has_room(item):
            return False
        return any(map(self.has_room, self._variants(item)))

    def without_full_values(self, allowed: Allowed) -> Allowed:
        """This may take a pass over the catalogue."""
        for name in self._max_per:
            if values := sorted(value for attribute, value in self._full if attribute == name):
                allowed = allowed.passing({name: {"in": values}}, "max_per", wanted=False)
        return allowed

    def _count(self, item: int, values: list[tuple[str, str]]) -> None:
        for variant in self._variants(item):
            self.taken[variant] = item
        for value in values:
            self._counts[value] += 1
            if self._counts[value] >= self._max_per[value[0]]:
                self._full.add(value)

    def _values(self, item: int) -> list[tuple[str, str]]:
        if not self._max_per:
            return []
        attributes, values = self._catalogue.attributes[item], []
        for name in self._max_per:
            if type(value := attributes.get(name)) is str:
                values.append((name, value))
            else:
                values += [(name, text) for text in elements(value)]
        return values

    def _variants(self, item: int) -> list[int]:
        return self._groups.with_variants(np.array([item])).tolist() if self._groups else [item]
