"""Variants: items that have the same value of the `group` attribute."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any

import numpy as np

from recserve.kernels.jit import kernel
from recserve.recommender.rules.index import elements
from recserve.recommender.state.columns.appendable import Appendable

# Exports write these for an item that has no variants.
NO_GROUP = frozenset(["", "0", "-1", "-", "none", "null", "n/a", "false"])
_NAMES_A_PARENT = re.compile(r"(?i)parent|master|variant.?of").search
_MOST_RECENT = 8192

Members = tuple[np.ndarray, np.ndarray]
"""Ascending int64 keys, and the int32 item of each. An item may since have left that group."""

_NO_MEMBERS = np.empty(0, np.int64), np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class Groups:
    """The variants among the items of one catalogue snapshot. Immutable."""

    name: str
    """Of the attribute."""
    _keys: Appendable = field(default_factory=lambda: Appendable(np.empty(0, np.int64)))
    """For each item, a 63-bit hash of its value, or 0."""
    _settled: Members = _NO_MEMBERS
    _recent: Members = _NO_MEMBERS
    """The latest few to join a group, so that a write need not copy the others."""
    largest: int = 1
    """No group has more items."""

    @property
    def size(self) -> int:
        """Bytes."""
        return 8 * len(self._keys) + 12 * (len(self._settled[0]) + len(self._recent[0]))

    @property
    def keys(self) -> np.ndarray:
        """int64[items]: the same for variants of each other, and 0 for an item without a value."""
        return self._keys.values

    def key(self, item: int) -> int:
        return self.keys.item(item)

    def grown(self, size: int) -> "Groups":
        """For a catalogue of `size` items, whose new ones are in no group."""
        return replace(self, _keys=self._keys.extended(np.zeros(size - len(self._keys), np.int64)))

    def updated(self, values: Mapping[int, Any], ids: Sequence[str], number_of: Callable[[str], int]) -> "Groups":
        """After these items took these values. All new items are among them, in order, with None for no value."""
        texts = {item: text for item, value in values.items() if (text := _group_text(value)) is not None}
        # A variant may name its parent item, which has no value of its own. WooCommerce writes "id:" before the id.
        # Under any other name, group 7 has nothing to do with item 7.
        if _NAMES_A_PARENT(self.name):
            texts = {item: text.removeprefix("id:") for item, text in texts.items()}
            parents = (item for item in map(number_of, set(texts.values())) if 0 <= item < len(self._keys))
            keys = {item: _key(ids[item]) for item in parents if not self._keys.values[item]}
            keys |= {item: _key(texts.get(item, ids[item])) for item in values}
        else:
            keys = {item: _key(texts[item]) if item in texts else 0 for item in values}
        items, new = np.fromiter(keys, np.int32, len(keys)), np.fromiter(keys.values(), np.int64, len(keys))
        groups = replace(self, _keys=self._keys.updated(items, new))
        if not new.any():
            return groups
        settled, recent = self._settled, _merged(self._recent, (new[new != 0], items[new != 0]))
        if len(recent[0]) > _MOST_RECENT:
            keys_now, members = _merged(settled, recent)
            stays = groups._keys.values.take(members) == keys_now
            settled, recent = (keys_now[stays], members[stays]), _NO_MEMBERS
        joined = np.unique(new)
        members = np.unique(_members(groups._keys.values, settled, recent, joined))
        largest = np.unique(groups._keys.values.take(members), return_counts=True)[1].max()
        return replace(groups, _settled=settled, _recent=recent, largest=max(self.largest, int(largest)))

    def with_variants(self, items: np.ndarray) -> np.ndarray:
        """These items and all their variants, some perhaps twice."""
        keys = self._keys.values
        wanted = np.sort(keys[items[items < len(keys)]])
        return np.concatenate([items, _members(keys, self._settled, self._recent, wanted)])

    def keep_best(self, items: np.ndarray, scores: np.ndarray) -> None:
        """Score -inf all but the best of these ascending items in each group. Of equals, the first stays."""
        _keep_best(self._keys.values.take(items), scores)


def _group_text(value: Any) -> str | None:
    return next((text for text in reversed(elements(value)) if text.strip().lower() not in NO_GROUP), None)


def _key(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest()) >> 1 or 1


def _merged(ascending: Members, more: Members) -> Members:
    order = more[0].argsort()
    places = ascending[0].searchsorted(more[0][order])
    return np.insert(ascending[0], places, more[0][order]), np.insert(ascending[1], places, more[1][order])


@kernel
def _members(keys: np.ndarray, settled: Members, recent: Members, wanted: np.ndarray) -> np.ndarray:
    """int32: the items whose key, in int64[items], is one of the ascending `wanted`."""
    found = [np.int32(0) for _ in range(0)]
    for listed, items in (settled, recent):
        at = 0
        for key in wanted:
            # A key that comes again starts after its items.
            at = max(at, int(np.searchsorted(listed, key)))
            while at < len(listed) and listed[at] == key:
                if keys[items[at]] == key:
                    found.append(items[at])
                at += 1
    return np.array(found, np.int32)


@kernel
def _keep_best(keys: np.ndarray, scores: np.ndarray) -> None:
    """The place of each key's best score so far is kept in a hash table with linear probing."""
    slots = 2
    while slots < 2 * len(keys):
        slots *= 2
    best = np.full(slots, -1, np.int32)
    for at, key in enumerate(keys):
        if key:
            slot = key & (slots - 1)
            while best[slot] >= 0 and keys[best[slot]] != key:
                slot = (slot + 1) & (slots - 1)
            if best[slot] < 0:
                best[slot] = at
            elif scores[at] > scores[best[slot]]:
                scores[best[slot]], best[slot] = -np.inf, at
            else:
                scores[at] = -np.inf
