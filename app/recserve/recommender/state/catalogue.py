"""The items of a recommender: their permanent numbers, their attributes and whether they may be shown."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from enum import IntEnum
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recserve.data.cells.values import spell
from recserve.data.messages import listed, quoted
from recserve.data.numbering import Numbering
from recserve.data.roles.names import names_a_key
from recserve.errors import Invalid
from recserve.recommender.rules.index import FLAG_WORDS, LIST, NUMBER, Index, elements
from recserve.recommender.state.attributes.groups import Groups, names_a_parent
from recserve.recommender.state.attributes.inference import with_roles
from recserve.recommender.state.attributes.names import names_a_label
from recserve.recommender.state.attributes.schema import Schema
from recserve.recommender.state.lazy import lazy

Attributes = dict[str, Any]

_ITEM_BYTES, _VALUE_BYTES, _NUMBER_BYTES = 400, 150, 36


class Status(IntEnum):
    """Whether an item was posted, and whether it may be shown. These numbers are stored."""

    MENTIONED = 0
    """Known from events alone."""
    LISTED = 1
    HIDDEN = 2
    DELETED = 3
    FORGOTTEN = 4
    """Known from events that have all been deleted."""


class Item(NamedTuple):
    """One item as it is stored."""

    id: str
    attributes: Attributes
    status: Status


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The items at one moment. Any thread may read it, and one at a time may derive the next from the latest.

    Later catalogues share its ids and attributes and append to them, so only the first `len(self)` are its own.
    """

    _numbering: Numbering = field(default_factory=Numbering)
    attributes: list[Attributes] = field(default_factory=list)
    status: np.ndarray = field(default_factory=lambda: np.empty(0, np.int8))
    indexes: dict[str, Index] = field(default_factory=dict)
    """Of each attribute that some item has, vectors aside."""
    schema: Schema = field(default_factory=Schema)
    posted_only: bool = False
    """Whether items that are known from events alone are kept out of lists."""
    available: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    """bool[items]: which may be shown. `_derive` keeps this and the next three in step with the rest."""
    all_available: bool = True
    names: list[str] = field(default_factory=list)
    """Of all the attributes that were ever posted, sorted."""
    groups: Groups | None = None
    """None if no item has a variant."""
    masks: dict[bytes, np.ndarray] = field(default_factory=dict)
    """A cache of the items that pass each of the latest filters."""

    @classmethod
    def of(cls, items: Mapping[str, Attributes] | Iterable[str]) -> "Catalogue":
        """Listed items, from their ids or from each id's attributes."""
        described: Mapping[str, Attributes] = items if isinstance(items, Mapping) else {id: {} for id in items}
        pairs = described.items()
        empty = cls(schema=with_roles(Schema(), list(described.values())))
        return empty.updated({at: Item(id, values, Status.LISTED) for at, (id, values) in enumerate(pairs)})

    @property
    def ids(self) -> list[str]:
        return self._numbering.ids

    def __len__(self) -> int:
        return len(self.status)

    def __getitem__(self, number: int) -> Item:
        return Item(self.ids[number], self.attributes[number], Status(self.status[number]))

    def get(self, id: str) -> int:
        """The item's number, or -1."""
        number = self._numbering.get(id)
        return number if number < len(self.status) else -1

    def find(self, ids: Sequence[str]) -> np.ndarray:
        """The int32 number of each id, or -1."""
        numbers = self._numbering.find(ids)
        numbers[numbers >= len(self)] = -1
        return numbers

    def known(self, ids: Sequence[str]) -> np.ndarray:
        """The numbers of those ids that have one."""
        numbers = self.find(ids)
        return numbers[numbers >= 0]

    def number(self, ids: Sequence[str], unknown: dict[str, int]) -> np.ndarray:
        """Like `find`, but ids that have no number get the next ones, and are noted in `unknown`."""
        numbers = self.find(ids)
        if places := (numbers < 0).nonzero()[0].tolist():
            size = len(self)
            numbers[places] = [unknown.setdefault(ids[at], size + len(unknown)) for at in places]
        return numbers

    def mentioned(self, numbers: np.ndarray, unknown: Mapping[str, int]) -> dict[int, Item]:
        """How items change once events mention these. Those of `unknown` that none mentions only keep their number."""
        if not unknown and self.all_available:
            return {}
        old = numbers[numbers < len(self)] if unknown else numbers
        back = set(old[self.status.take(old) == Status.FORGOTTEN.value].tolist())
        items = {number: Item(self.ids[number], {}, Status.MENTIONED) for number in sorted(back)}
        if unknown:
            used = np.bincount(numbers[numbers >= len(self)] - len(self), minlength=len(unknown)).tolist()
            statuses = Status.FORGOTTEN, Status.MENTIONED
            for (id, number), count in zip(unknown.items(), used, strict=True):
                items[number] = Item(id, {}, statuses[count > 0])
        return items

    def forgotten(self, logged: np.ndarray, deleted: np.ndarray) -> dict[int, Item]:
        """How items change once the `deleted` rows go from a log whose events have the items `logged`."""
        lost, had = (np.bincount(numbers, minlength=len(self)) for numbers in (logged[deleted], logged))
        numbers = np.flatnonzero((lost > 0) & (lost == had) & (self.status == Status.MENTIONED.value))
        return {number: Item(self.ids[number], {}, Status.FORGOTTEN) for number in numbers.tolist()}

    @property
    def described(self) -> bool:
        """Whether any item was posted, and is not only known from events."""
        return bool(np.isin(self.status, (Status.LISTED, Status.HIDDEN)).any())

    @lazy
    def size(self) -> int:
        """Bytes, by estimate, with what scoring makes of the attributes."""
        first = (next(filter(None, (row.get(name) for row in self.attributes)), ()) for name in self.schema.vectors)
        numbers = sum(len(vector) for vector in first if isinstance(vector, list))
        values = sum(map(len, self.indexes.values()))
        return len(self) * (_ITEM_BYTES + numbers * _NUMBER_BYTES) + values * _VALUE_BYTES

    def index(self, name: str, field: str) -> Index:
        """The values of an attribute, for a rule in the request's `field`. Empty if no item has one now."""
        name = self.attribute(name, field)
        if name in self.schema.vectors:
            raise Invalid(
                f"`{field}`: {quoted(name)} has the role `vector`, which no filter can test. "
                "PUT a `schema` with another role for it if it is no embedding.",
                "invalid_filter",
            )
        return self.indexes.get(name) or Index()

    def attribute(self, name: str, field: str) -> str:
        """A known attribute's name as the items spell it."""
        if name in self.indexes or name in self.schema.roles:
            return name
        if found := self.schema.find(name):
            return found
        raise self.unknown_attribute(name, field)

    def unknown_attribute(self, name: str, field: str) -> Invalid:
        """Any caller may get this error, so it names no private attribute."""
        names = [each for each in self.names if each not in self.schema.private]
        near = get_close_matches(name[:100], names, n=1)
        advice = f"Items have {listed(names)}." if names else "Post the items first."
        return Invalid(
            f"`{field}`: no item has the attribute {quoted(name)}. "
            + (f"Did you mean {quoted(near[0])}?" if near else advice),
            "unknown_attribute",
        )

    def configured(self, schema: Schema, posted_only: bool) -> "Catalogue":
        """The same items under other roles or rules. This one if nothing differs."""
        if (schema, posted_only) == (self.schema, self.posted_only):
            return self
        indexes = {name: index for name, index in self.indexes.items() if name not in schema.vectors}
        for name in set(self.schema.vectors).difference(schema.vectors):
            indexes[name] = Index().updated(dict(enumerate(row.get(name) for row in self.attributes[: len(self)])))
        return replace(self, indexes=_filled(indexes), schema=schema, posted_only=posted_only)._derive(self)

    def updated(self, items: Mapping[int, Item]) -> "Catalogue":
        """The next snapshot, with these items replaced or added. New numbers come in order, without a gap."""
        size, added = len(self), []
        attributes = self.attributes if min(items, default=size) >= size else self.attributes.copy()
        changes: dict[str, dict[int, Any]] = defaultdict(dict)
        for number, (id, new, _) in items.items():
            if number < size:
                old, attributes[number] = attributes[number], new
                # Compared as written, since True == 1.
                new = {name: new.get(name) for name in old | new if repr(old.get(name)) != repr(new.get(name))}
            else:
                attributes.append(new)
                added.append(id)
            for name, value in new.items():
                changes[name][number] = value
        self._numbering.add(added)
        status = np.empty(size + len(added), np.int8)
        status[:size] = self.status
        status[list(items)] = np.fromiter((item.status for item in items.values()), np.int8, len(items))
        changes = {name: new for name, new in changes.items() if name not in self.schema.vectors}
        indexes = self.indexes | {name: self.indexes.get(name, Index()).updated(new) for name, new in changes.items()}
        return replace(self, attributes=attributes, status=status, indexes=_filled(indexes))._derive(self)

    def _derive(self, earlier: "Catalogue") -> "Catalogue":
        """With the fields that follow from the others, so that no query has to work them out."""
        available = self.status == Status.LISTED.value if self.posted_only else self.status <= Status.LISTED.value
        names = sorted({*self.schema.inferred, *self.indexes})
        groups = self._find_groups(earlier)
        return replace(
            self, available=available, all_available=bool(available.all()), names=names, groups=groups, masks={}
        )

    def _find_groups(self, earlier: "Catalogue") -> Groups | None:
        if (name := self._group_attribute) is None:
            return None
        index, added = self.indexes[name], self.ids[len(earlier) : len(self)]
        # Finding the groups takes a pass over all items, which a new stock level or a new item's event should not cost.
        is_unchanged = name == earlier._group_attribute and index is earlier.indexes[name]
        if is_unchanged and not names_a_parent(index, added):
            return earlier.groups and earlier.groups.extended(len(self))
        groups = Groups(name, index, len(self), self.get)
        return groups if groups.largest > 1 else None

    @property
    def _group_attribute(self) -> str | None:
        return next((name for name in self.schema.named("group") if name in self.indexes), None)

    def terms(self, items: np.ndarray | None = None) -> pl.DataFrame:
        """A row for each of these items, or for all, and a column for each title and content attribute.

        A column is String, List(String), Float64 or Boolean, whichever suits the whole catalogue.
        Numbers that are ids, such as a brand's, are String. A flag that is off is null, since lacking a genre
        makes no two items alike. Without such attributes the frame is empty.
        """
        rows = self.attributes[: len(self)] if items is None else [self.attributes[item] for item in items.tolist()]
        names = sorted(self.indexes.keys() & self.schema.named("title", "content"))
        return pl.DataFrame([_column(name, self.indexes[name], [row.get(name) for row in rows]) for name in names])


def _filled(indexes: dict[str, Index]) -> dict[str, Index]:
    return {name: indexes[name] for name in sorted(indexes) if len(indexes[name])}


def _column(name: str, index: Index, values: list[Any]) -> pl.Series:
    if index.kind == LIST:
        return pl.Series(name, [elements(value) or None for value in values], pl.List(pl.String))
    if not names_a_label(name) and index.only_flags:
        return pl.Series(name, [FLAG_WORDS.get((spell(value) or "").lower()) or None for value in values], pl.Boolean)
    types = set(map(type, values)) - {NoneType}
    if types == {str}:
        return pl.Series(name, values, pl.String)
    if list in types:
        values = [None if type(value) is list else value for value in values]
    if index.kind == NUMBER and not names_a_key(name):
        return pl.Series(name, values, pl.Float64, strict=False)
    return pl.Series(name, list(map(spell, values)), pl.String)
