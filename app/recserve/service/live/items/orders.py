"""An order export as a catalogue: which of its columns and rows describe the items."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from recserve.data.roles.columns import is_given
from recserve.data.roles.names import candidates, names_a_visitor
from recserve.data.table.base import Table
from recserve.recommender.state.attributes import names
from recserve.recommender.state.attributes.names import word_set, words_of
from recserve.schemas.base import TableRequest

_ROLES = ("user", "basket", "weight", "timestamp", "event", "rating")
_PRIVATE = word_set(
    "user customer cust client member household shopper buyer reviewer subscriber visitor account contact recipient "
    "email mail phone telephone mobile address street city town zip zipcode postcode postal state province region "
    "country billing bill shipping ship delivery first last firstname lastname surname username age birthday ip order "
    "invoice basket cart receipt transaction session payment paid card coupon refund refunded total subtotal amount "
    "value revenue discount tax taxes note notes comment message review fulfillment fulfilled status"
)
_OF_THE_ITEM = word_set("item product prod lineitem variant article movie film book track")
_DESCRIBING = (names.CATEGORIES | {"description", "title", "price", "sku", "size", "image"}) - {
    *("tag", "tags", "type", "kind", "class", "gender", "language")
}
_SAMPLE_ROWS = 50_000


@dataclass(frozen=True)
class OrderExport:
    """A table with a row for each line of an order, or for each event."""

    table: Table
    id_column: str
    ids: pl.Series
    roles: dict[str, list[str]]
    """The columns that have each role of an event, the likeliest first."""
    may_be_catalogue: bool
    """True for titled items that do not repeat and have a user, who may be their seller or author."""

    @classmethod
    def find(cls, table: Table, request: TableRequest, id_column: str, ids: pl.Series) -> "OrderExport | None":
        """None for a catalogue, which may well have a seller's id, a quantity in stock and a date of its own."""
        roles, tiers = {}, {}
        for role in _ROLES:
            found = dict(candidates(table.columns).get(role, {}))
            if is_given(request, role):
                given = getattr(request, f"{role}_column")
                found = {} if given is None else found | {table.require(given, f"{role}_column"): -1}
            found.pop(id_column, None)
            if found:
                roles[role], tiers[role] = sorted(found, key=found.__getitem__), min(found.values())
        if roles.keys().isdisjoint(("user", "basket")):
            return None
        repeats = ids.drop_nulls().n_unique() < ids.count()
        user_words = {word for column in roles.get("user", ()) for word in words_of(column)}
        has_user = tiers.get("user", 9) <= 2 or (repeats and bool(user_words & {"email", "id"}))
        timed = "timestamp" in roles and not {"created"} & set(words_of(roles["timestamp"][0]))
        is_sure = bool(
            min(tiers.get("user", 0), tiers.get("basket", 0)) < 0
            or (tiers.get("basket") == 0 and (repeats or len(roles) > 1))
            or any(map(names_a_visitor, roles.get("user", ())))
            or user_words & {"customer", "cust", "buyer", "shopper"}
            or ("basket" in roles and ("user" in roles or (repeats and timed)))
            or (has_user and (repeats or "event" in roles))
        )
        if not is_sure and not (has_user and (timed or "weight" in roles)):
            return None
        return cls(table, id_column, ids, roles, not is_sure and table.find("title") is not None)

    @property
    def event_columns(self) -> set[str]:
        """These never become attributes."""
        return {column for columns in self.roles.values() for column in columns}

    def sales(self) -> np.ndarray:
        """bool[rows]: False for a line that only corrects the stock, whose description is a note such as "damaged"."""
        table, corrects = self.table, np.zeros(self.table.rows, bool)
        if "user" not in self.roles:
            return ~corrects
        prices = [column for column in table.columns if words_of(column)[-1:] == ["price"]]
        for column in [*self.roles.get("weight", ())[:1], *prices[:1]]:
            if table.kind(column) == "number":
                corrects |= table.texts(column).str.contains(r"^\s*-|^[^1-9]*0[^1-9]*$").to_numpy()
        # A further line of an order may have no user either, but it has a price and a quantity.
        return ~(corrects & table.categories(self.roles["user"][0]).is_null().to_numpy())

    def item_columns(self, columns: list[str]) -> list[str]:
        """Those that describe the item, and not the order or the customer. In doubt a column is left out."""
        if self.may_be_catalogue:
            private = _PRIVATE - {"status"}
            return [name for name in columns if name not in self.event_columns and private.isdisjoint(words_of(name))]
        owners = [self._sample(self.roles[role][0]) for role in ("user", "basket") if role in self.roles]
        owner = pl.select(pl.coalesce(*owners)).to_series()
        lines = pl.DataFrame({"item": self.ids.head(_SAMPLE_ROWS), "owner": owner})
        return [column for column in columns if self._describes_item(column, lines)]

    def _sample(self, column: str) -> pl.Series:
        return self.table.texts(column).head(_SAMPLE_ROWS).replace("", None)

    def _describes_item(self, column: str, lines: pl.DataFrame) -> bool:
        words = words_of(column)
        of_item = bool(_OF_THE_ITEM.intersection(words[:1] + words_of(column.rpartition(".")[2])[:1]))
        if column in self.event_columns or (_PRIVATE.intersection(words) and not (of_item and "country" in words)):
            return False
        # An analytics event describes its item in one object, and the device, the place and the page in others.
        if "." in column and "." in self.id_column and column.split(".")[0] != self.id_column.split(".")[0]:
            return False
        lines = lines.with_columns(value=self._sample(column)).drop_nulls()
        by_item, by_owner = _agreement(lines, "item", "owner"), _agreement(lines, "owner", "item")
        if of_item or _DESCRIBING.intersection(words):
            return by_item is None or by_owner is None or by_item > 0.5 or by_owner < 0.95
        if by_item is None:
            return by_owner is not None and by_owner < 0.5
        # Rows agree by chance where one value is much the commonest.
        chance = float((lines["value"].unique_counts().cast(pl.Float64) ** 2).sum()) / len(lines) ** 2
        return chance < 1 and (by_item - chance) / (1 - chance) >= 0.8


def _agreement(lines: pl.DataFrame, same: str, other: str) -> float | None:
    """How often two lines have one value, if they have the `same` key and differ in the `other`. None if none do."""
    pairs = lines.sort(same, maintain_order=True).select(pl.all() == pl.all().shift())
    agree = pairs.filter(pl.col(same) & ~pl.col(other))["value"]
    return int(agree.sum()) / len(agree) if len(agree) else None
