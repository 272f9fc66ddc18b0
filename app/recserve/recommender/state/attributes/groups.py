"""Variants: items that have the same value of the `group` attribute."""

import re
from collections.abc import Callable, Sequence
from copy import copy

import numpy as np

from recserve.recommender.rules.index import Index

# Exports write these for an item that has no variants.
NO_GROUP = frozenset(["", "0", "-1", "-", "none", "null", "n/a", "false"])
_NAMES_A_PARENT = re.compile(r"(?i)parent|master|variant.?of").search


def names_a_parent(index: Index, ids: Sequence[str]) -> bool:
    """Whether a value of the attribute could refer to any of these items."""
    return bool(ids) and bool(index.among([*ids, *(f"id:{id}" for id in ids)]).any())


class Groups:
    """The variants among the items of one catalogue snapshot. Read-only."""

    def __init__(self, name: str, index: Index, size: int, number_of: Callable[[str], int]) -> None:
        values = index.texts.to_list()
        real = np.array([value.strip().lower() not in NO_GROUP for value in values], bool)
        items, codes = index.entries[:2, real[index.entries[1]]]
        self._group = np.full(size, -1, np.int32)
        # A variant may name its parent item, which has no value of its own. WooCommerce writes "id:" before the id.
        # Under any other name, group 7 has nothing to do with item 7.
        if _NAMES_A_PARENT(name):
            used = np.unique(codes)
            parents = np.array([number_of(values[code].removeprefix("id:")) for code in used.tolist()], np.intp)
            self._group[parents[parents >= 0]] = used[parents >= 0]
        self._group[items] = codes
        self._sizes = np.bincount(self._group[self._group >= 0], minlength=len(values) + 1)
        self._group[self._sizes[self._group] < 2] = -1
        self._sizes = np.bincount(self._group[self._group >= 0], minlength=len(values) + 1)
        self._starts = np.cumsum(self._sizes) - self._sizes
        # The items of each group, one group after another.
        self._members = np.argsort(self._group, kind="stable")[size - self._sizes.sum() :]
        self.largest = max(int(self._sizes.max()), 1)

    def extended(self, size: int) -> "Groups":
        """For a catalogue of `size` items, whose new ones are in no group."""
        groups = copy(self)
        if size > len(self._group):
            groups._group = np.pad(self._group, (0, size - len(self._group)), constant_values=-1)
        return groups

    def with_variants(self, items: np.ndarray) -> np.ndarray:
        """These items and all their variants, some perhaps twice."""
        groups = np.unique(self._group[items[items < len(self._group)]])
        sizes = self._sizes[groups]
        offsets = np.repeat(self._starts[groups] - (np.cumsum(sizes) - sizes), sizes)
        return np.concatenate([items, self._members[offsets + np.arange(sizes.sum())]])

    def keep_best(self, items: np.ndarray, scores: np.ndarray) -> None:
        """Score -inf all but the best of these ascending items in each group. Of equals, the first stays."""
        places = np.flatnonzero(self._group.take(items) >= 0)
        groups, own = self._group.take(items[places]), scores[places]
        best, first = np.full(len(self._sizes), -np.inf, np.float32), np.full(len(self._sizes), len(items))
        np.maximum.at(best, groups, own)
        is_best = own == best[groups]
        np.minimum.at(first, groups[is_best], places[is_best])
        scores[places[first[groups] != places]] = -np.inf
