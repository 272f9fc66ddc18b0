"""The items of a recommender: their permanent numbers, their attributes and whether they may be shown."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from enum import IntEnum
from itertools import islice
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
from recserve.recommender.state.attributes.groups import Groups
from recserve.recommender.state.attributes.inference import with_roles
from recserve.recommender.state.attributes.names import names_a_label
from recserve.recommender.state.attributes.schema import Schema
from recserve.recommender.state.columns.appendable import Appendable
from recserve.recommender.state.columns.rows import Attributes as Attributes
from recserve.recommender.state.columns.rows import Rows

# An id as a string, its number, and their places in a list and a dict.
_ID_BYTES = 170
_INDEX_BYTES = 2500
_LONGEST_JOURNAL = 50_000
_ITEMS_AT_ONCE = 20_000


Changes = dict[str, dict[int, Any]]
"""Values by attribute, and then by item."""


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

    Later catalogues share its ids and append to them, so only the first `len(self)` are its own.
    """

    _numbering: Numbering = field(default_factory=Numbering)
    attributes: Rows = field(default_factory=Rows)
    _status: Appendable = field(default_factory=lambda: Appendable(np.empty(0, np.int8)))
    indexes: dict[str, Index] = field(default_factory=dict)
    """Of each attribute that some item has, vectors aside."""
    schema: Schema = field(default_factory=Schema)
    posted_only: bool = False
    """Whether items that are known from events alone are kept out of lists."""
    _available: Appendable = field(default_factory=lambda: Appendable(np.empty(0, bool)))
    available_count: int = 0
    names: list[str] = field(default_factory=list)
    """Of all the attributes that were ever posted, sorted."""
    _groups: Groups | None = None
    vector_holders: dict[str, int] = field(default_factory=dict)
    """For each vector attribute, the item that was last given a value: a good place to look for one."""
    descriptions: object = field(default_factory=object)
    """A token that is replaced whenever a title, a content attribute, a vector or a role may have changed."""
    journal: Appendable = field(default_factory=lambda: Appendable(np.empty(0, np.int32)))
    """The items that were written since `selections` was new, in order."""
    selections: dict[bytes, Any] = field(default_factory=dict)
    """The cache of `Selection`. The catalogues that share it are those whose journals continue each other."""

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

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"selections": {}}

    def __len__(self) -> int:
        return len(self._status.values)

    @property
    def status(self) -> np.ndarray:
        """int8[items]."""
        return self._status.values

    @property
    def available(self) -> np.ndarray:
        """bool[items]: which may be shown."""
        return self._available.values

    @property
    def groups(self) -> Groups | None:
        """None if no item has a variant."""
        return self._groups if self._groups and self._groups.largest > 1 else None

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
        if not unknown and self.available_count == len(self):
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

    @property
    def described(self) -> bool:
        """Whether any item was posted, and is not only known from events."""
        return bool(np.isin(self.status, (Status.LISTED, Status.HIDDEN)).any())

    @property
    def size(self) -> int:
        """Bytes, by estimate."""
        indexes = sum(index.size + _INDEX_BYTES for index in self.indexes.values())
        each = _ID_BYTES + len(self.ids[len(self) - 1] if len(self) else "") + len(self.selections)
        return len(self) * each + self.attributes.size + indexes + (self._groups.size if self._groups else 0)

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
            if len(index := Index().updated(self._values_of(name), {}, len(self))):
                indexes[name] = index
        available = _are_available(self.status, posted_only)
        return replace(
            self,
            indexes=indexes,
            schema=schema,
            posted_only=posted_only,
            _available=Appendable(available),
            available_count=int(np.count_nonzero(available)),
            names=sorted({*schema.inferred, *indexes}),
            descriptions=object(),
            journal=Appendable(np.empty(0, np.int32)),
            selections={},
        )._regrouped(self, {})

    def updated(self, items: Mapping[int, Item]) -> "Catalogue":
        """The next snapshot, with these items replaced or added. New numbers come in order, without a gap."""
        catalogue, pairs = self, iter(items.items())
        while part := dict(islice(pairs, _ITEMS_AT_ONCE)):
            catalogue = catalogue._with_items(part)
        return catalogue

    def _with_items(self, items: Mapping[int, Item]) -> "Catalogue":
        size, (new, old) = len(self), self._differences(items)
        self._numbering.add(added := [item.id for number, item in items.items() if number >= size])
        indexes, names = self.indexes.copy() if new else self.indexes, self.names
        for name in new.keys() - self.schema.vectors:
            if name not in indexes and name not in self.schema.inferred:
                names = sorted({*names, name})
            indexes[name] = indexes.get(name, Index()).updated(new[name], old[name], size + len(added))
            if not len(indexes[name]):
                del indexes[name]
        numbers = np.fromiter(items, np.int32, len(items))
        status = np.fromiter((item.status for item in items.values()), np.int8, len(items))
        available, were_available = _are_available(status, self.posted_only), self.available[numbers[numbers < size]]
        continues = self.journal.is_latest and len(self.journal) < _LONGEST_JOURNAL
        describes = any(self.schema.roles.get(name) in ("title", "content", "vector") for name in new)
        return replace(
            self,
            attributes=self.attributes.updated({number: item.attributes for number, item in items.items()}),
            _status=self._status.updated(numbers, status),
            indexes=indexes,
            _available=self._available.updated(numbers, available),
            available_count=self.available_count + int(np.count_nonzero(available) - np.count_nonzero(were_available)),
            names=names,
            vector_holders=self.vector_holders | {name: max(new[name]) for name in self.schema.vectors if name in new},
            descriptions=object() if describes else self.descriptions,
            journal=self.journal.extended(numbers) if continues else Appendable(numbers[:0]),
            selections=self.selections if continues else {},
        )._regrouped(self, new)

    def _differences(self, items: Mapping[int, Item]) -> tuple[Changes, Changes]:
        """The values that these items gain, and those that they lose."""
        gained: Changes = defaultdict(dict)
        lost: Changes = defaultdict(dict)
        size = len(self)
        for number, (_, new, _) in items.items():
            if number < size and (old := self.attributes[number]):
                # Compared as written, since True == 1.
                new = {name: new.get(name) for name in old | new if repr(old.get(name)) != repr(new.get(name))}
                for name in new.keys() & old.keys():
                    lost[name][number] = old[name]
            for name, value in new.items():
                gained[name][number] = value
        return gained, lost

    def _regrouped(self, earlier: "Catalogue", changes: Changes) -> "Catalogue":
        """With the groups that follow from the `earlier` catalogue's and from these changes."""
        name, groups = next((name for name in self.schema.named("group") if name in self.indexes), None), self._groups
        if name is None:
            return self if groups is None else replace(self, _groups=None)
        if groups is None or groups.name != name:
            # Only an attribute that had another role can have values from before.
            known = self._values_of(name) if name in earlier.indexes or not changes else changes[name]
            return replace(self, _groups=Groups(name).grown(len(self)).updated(known, self.ids, self.get))
        values = dict.fromkeys(range(len(earlier), len(self))) | changes.get(name, {})
        return replace(self, _groups=groups.updated(values, self.ids, self.get)) if values else self

    def _values_of(self, name: str) -> dict[int, Any]:
        return {number: row[name] for number, row in enumerate(self.attributes) if name in row}

    def terms(self, items: np.ndarray | None = None) -> pl.DataFrame:
        """A row for each of these items, or for all, and a column for each title and content attribute.

        A column is String, List(String), Float64 or Boolean, whichever suits the whole catalogue.
        Numbers that are ids, such as a brand's, are String. A flag that is off is null, since lacking a genre
        makes no two items alike. Without such attributes the frame is empty.
        """
        rows = list(self.attributes) if items is None else [self.attributes[item] for item in items.tolist()]
        names = sorted(name for name in self.schema.named("title", "content") if name in self.indexes)
        return pl.DataFrame([_column(name, self.indexes[name], [row.get(name) for row in rows]) for name in names])


def _are_available(status: np.ndarray, posted_only: bool) -> np.ndarray:
    return status == Status.LISTED.value if posted_only else status <= Status.LISTED.value


def _column(name: str, index: Index, values: list[Any]) -> pl.Series:
    if index.reading.kind == LIST:
        return pl.Series(name, [elements(value) or None for value in values], pl.List(pl.String))
    if not names_a_label(name) and index.reading.only_flags:
        return pl.Series(name, [FLAG_WORDS.get((spell(value) or "").lower()) or None for value in values], pl.Boolean)
    types = set(map(type, values)) - {NoneType}
    if types == {str}:
        return pl.Series(name, values, pl.String)
    if list in types:
        values = [None if type(value) is list else value for value in values]
    if index.reading.kind == NUMBER and not names_a_key(name):
        return pl.Series(name, values, pl.Float64, strict=False)
    return pl.Series(name, list(map(spell, values)), pl.String)
