"""What one request changes in the catalogue, whatever table it came in."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

from recserve.data.cells.values import spell
from recserve.data.messages import counted, listed, quoted
from recserve.errors import Invalid
from recserve.recommender.rules.index import FLAG_WORDS
from recserve.recommender.state.attributes.inference import with_roles
from recserve.recommender.state.attributes.schema import Schema
from recserve.recommender.state.attributes.vectors import is_vector, usual_length
from recserve.recommender.state.catalogue import Attributes, Catalogue, Item, Status
from recserve.schemas.live.recommender_data import folded

_ON, _OFF = ({word for word, truth in FLAG_WORDS.items() if truth is wanted} for wanted in (True, False))
# The values by which a shop's own attributes say that an item is not on show.
_WITHDRAWN = {
    **dict.fromkeys(("published", "ispublished", "visible", "isvisible"), _OFF | {"-1"}),
    **dict.fromkeys(("archived", "isarchived", "deleted", "isdeleted"), _ON),
    **dict.fromkeys(("status", "poststatus"), frozenset(["draft", "archived", "hidden", "trash", "unpublished"])),
    **dict.fromkeys(("visibility", "visibilityincatalog"), frozenset(["hidden"])),
}


class ItemUpdate(NamedTuple):
    """What `ItemChanges` come to in one catalogue."""

    items: dict[int, Item]
    """Those that differ from before, by number."""
    schema: Schema
    notes: list[str]


@dataclass(frozen=True)
class ItemChanges:
    """One entry for each item. Attributes are spelled as in the table until they meet a catalogue."""

    ids: list[str]
    attributes: list[Attributes]
    """What each entry sets. None clears an attribute."""
    hidden: list[bool | None]
    """None leaves it as it is."""
    names: list[str]
    """Of all the attributes that any entry sets."""
    column: str
    separators: dict[str, str | None]
    """Of this table's lists, and None for each column that was declared not to be one."""
    notes: list[str]
    schema: Schema | None = None
    """For a part of a table: the schema that the whole table came to, which has the roles of its new attributes."""

    def part(self, first: int, end: int, schema: Schema) -> "ItemChanges":
        rows = slice(first, end)
        return replace(
            self, ids=self.ids[rows], attributes=self.attributes[rows], hidden=self.hidden[rows], schema=schema
        )

    def applied(self, catalogue: Catalogue) -> ItemUpdate:
        """Changes nothing yet. The caller holds the recommender's lock until it has stored the update."""
        known = catalogue.schema if self.schema is None else _with_inferred(catalogue.schema, self.schema)
        renamed = {name: found for name in self.names if (found := known.find(name) or name) != name}
        notes = [f"read column {quoted(name)} as the attribute {quoted(found)}" for name, found in renamed.items()]
        names = [renamed.get(name, name) for name in self.names]
        known_switches = filter(None, map(known.spellings.get, _WITHDRAWN))
        switches = {name: _WITHDRAWN[folded(name)] for name in (*known_switches, *names) if folded(name) in _WITHDRAWN}
        parents = known.parents.union(name.partition(".")[0] for name in names if "." in name)
        rows, items, withdrawn = [], {}, 0
        for at, number in enumerate(catalogue.number(self.ids, {}).tolist()):
            old = catalogue[number] if number < len(catalogue) else Item(self.ids[at], {}, Status.FORGOTTEN)
            sent = self.attributes[at]
            sent = {renamed.get(name, name): value for name, value in sent.items()} if renamed else sent
            rows.append(row := _with_nested(old.attributes, sent, parents) if parents else old.attributes | sent)
            if None in row.values():
                row = {name: value for name, value in row.items() if value is not None}
            hidden = self.hidden[at]
            if hidden is None:
                hidden = old.status == Status.HIDDEN
                # Only a change counts, so that a nightly export does not undo a `hidden` that was posted by itself.
                if switches and (now := _is_withdrawn(row, switches)) != _is_withdrawn(old.attributes, switches):
                    hidden, withdrawn = now, withdrawn + now
            new = Item(old.id, row, Status.HIDDEN if hidden else Status.LISTED)
            # A nightly export changes few items. They are compared as written, since True == 1.
            if new != old or repr(new) != repr(old):
                items[number] = new
        if withdrawn:
            notes.append(f"hid {counted(withdrawn, 'item')} by {listed(switches)}; `hidden` overrides that")
        schema = with_roles(known, rows)
        # A part was checked with its table, which may give all items a new length.
        for name in set(schema.vectors).intersection(names) if self.schema is None else ():
            likely = catalogue.vector_holders.get(name, -1)
            others = chain(range(likely, -1, -1), range(likely + 1, len(catalogue))) if known.inferred.get(name) else ()
            check_vectors(name, items.values(), (catalogue[at] for at in others if at not in items))
        return ItemUpdate(items, schema, notes)


def _with_inferred(schema: Schema, whole: Schema) -> Schema:
    """`whole` may have moved the title to a new attribute, so its roles go first. Another write may have added some."""
    if not any(role and not schema.inferred.get(name) for name, role in whole.inferred.items()):
        return schema
    others = {name: role for name, role in schema.inferred.items() if not whole.inferred.get(name)}
    return replace(schema, inferred={**whole.inferred, **others})


def _with_nested(old: Attributes, sent: Attributes, parents: frozenset[str]) -> Attributes:
    """`old | sent`, where a null `stock` clears `stock.berlin`, and `stock.berlin` replaces an object kept whole."""
    cleared = {name for name in parents.intersection(sent) if sent[name] is None}
    split = {name.partition(".")[0] for name in sent if "." in name}
    kept = {
        name: value
        for name, value in old.items()
        if name.partition(".")[0] not in cleared and not (name in split and isinstance(value, dict))
    }
    return kept | {name: value for name, value in sent.items() if name not in cleared}


def _is_withdrawn(row: Attributes, switches: dict[str, Any]) -> bool:
    return any((spell(row.get(name)) or "").lower() in values for name, values in switches.items())


def check_vectors(name: str, items: Iterable[Item], others: Iterable[Item] = ()) -> None:
    """The items' values must be lists of numbers, as long as those of the others."""
    holders = [item for item in items if item.attributes.get(name) not in (None, [])]
    if not holders:
        return
    other = next((len(value) for item in others if is_vector(value := item.attributes.get(name))), None)
    length = other or usual_length([item.attributes for item in holders], name)
    for id, attributes, _ in holders:
        if not is_vector(value := attributes[name]):
            fault = f"{quoted(value)}, which is not a list of numbers. Correct it"
        elif len(value) != length:
            fault = f"{counted(len(value), 'number')} where others have {length}. Give all items the same length"
        else:
            continue
        raise Invalid(
            f"The attribute {quoted(name)} has the role `vector`, but item {quoted(id)} has {fault}, "
            "or PUT a `schema` with another role for it."
        )
