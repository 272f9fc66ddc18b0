"""From a table to changes of items."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from recserve.data.cells.values import FEW_CELLS, NOT_SET, spell
from recserve.data.messages import counted, listed, quoted
from recserve.data.roles.columns import find_role, is_given
from recserve.data.roles.names import candidates, may_lack_items, simplified, usual_roles
from recserve.data.table.base import Table
from recserve.data.table.nested import item_rows
from recserve.errors import Invalid
from recserve.recommender.rules.index import FLAG_WORDS
from recserve.recommender.state.catalogue import Attributes
from recserve.schemas.live.recommender_data import RecommenderItems, folded
from recserve.service.live.items import cells
from recserve.service.live.items.changes import ItemChanges
from recserve.service.live.items.merging import Merger, continuing, find_handle
from recserve.service.live.items.orders import OrderExport

_MEANS_HIDDEN = re.compile(r"(?:item|product)?(?:is)?(?:hidden|hide|invisible)(?:item|product|flag|yn)?").fullmatch
_MOST_DEPTH = 8


def read_items(table: Table, request: RecommenderItems, known: dict[str, str | None]) -> ItemChanges:
    """`known` holds the separators of earlier requests, so that one item is split as its catalogue was."""
    if _looks_like_orders(table):
        table = item_rows(table, request)
    id_column, hidden_column = _id_column(table, request), _hidden_column(table)
    ids = _ids(table, id_column)
    # The pages of `GET /catalogue` have these two columns, and come back whole.
    is_own = id_column == "item" and hidden_column == "hidden"
    export = None if is_own else OrderExport.find(table, request, id_column, ids)
    merger = Merger(table, ids, export.sales() if export else None)
    _note_rows(table, id_column, ids, len(merger.ids), export)
    given = {table.require(name, "lists"): separator for name, separator in (request.lists or {}).items()}
    declared = {folded(name): separator for name, separator in (known | given).items()}
    rows: list[Attributes] = [{} for _ in merger.ids]
    separators, spellings = {}, dict[str, str]()
    for column in _attribute_columns(table, request, {id_column, hidden_column}, export):
        is_declared = folded(column) in declared
        separator = declared[folded(column)] if is_declared else cells.find_separator(table, column)
        if separator or is_declared:
            separators[column] = separator
        values = cells.split(table, column, separator) if separator else cells.typed_values(table, column)
        _set(table, rows, column, values, merger.rows(column), spellings)
    _clear_objects(table, rows, merger, spellings)
    _link_variants(table, merger.ids, rows, spellings)
    hidden: list[bool | None] = (
        _hidden(table, hidden_column, merger.rows(hidden_column)) if hidden_column else [None] * len(rows)
    )
    return ItemChanges(merger.ids, rows, hidden, list(spellings.values()), id_column, separators, list(table.notes))


def _id_column(table: Table, request: RecommenderItems) -> str:
    if not table.named and not is_given(request, "item") and not is_given(request, "id"):
        return table.columns[0]
    if request.item_column is None and not is_given(request, "id") and "item" in table.columns:
        return "item"
    row_id, handle = find_role(table, request, "id"), find_handle(table)
    item = None if row_id and is_given(request, "id") else find_role(table, request, "item")
    if item and (is_given(request, "item") or not (row_id or handle) or _looks_like_orders(table)):
        return item
    # A shop need not give its products SKUs, but its own id is always there.
    if item and (table.categories(item).is_null().to_numpy() & ~continuing(table)).any():
        item = None
    # Beside `id`, a column such as `product` or `artist` is a name, while `product_id` or `sku` is what events quote.
    if item and (row_id is None or usual_roles(item).get("item") == 0):
        return item
    if found := row_id or handle:
        return found
    raise Invalid(f"No column is known to hold the item. Name one of {listed(table.columns)} in `item_column`.")


def _looks_like_orders(table: Table) -> bool:
    """There `id` is the order's or the line's, and the items may be in a list."""
    roles = candidates(table.columns)
    has_order_id = min(roles.get("basket", {}).values(), default=1) <= 0
    if "id" not in roles:
        return has_order_id or "user" in roles
    return has_order_id or any("customer" in simplified(column) for column in roles.get("user", ()))


def _ids(table: Table, column: str) -> pl.Series:
    """Null in a row that is no item: a further image of a product, or an order's line for postage."""
    distinct, codes = table.encode(column, may_be_empty=True)
    if len(codes) < FEW_CELLS:
        # Polars takes longer to start on one stock change than all the rest of reading it takes.
        texts = [*distinct.take(range(len(distinct))), None]
        ids = pl.Series([texts[code] for code in codes.tolist()], dtype=pl.String)
    else:
        ids = distinct.series().gather(pl.Series(codes).replace(-1, None))
    if (handle := find_handle(table)) and not table.typed:
        # Shopify's export of products puts an apostrophe before a SKU of digits, and its export of orders does not.
        ids = ids.str.replace(r"^'(\d)", "$1")
    if is_export := may_lack_items(table.columns):
        ids = ids.replace(NOT_SET, None)
    if not ids.has_nulls():
        return ids
    may_lack = handle or is_export or ids.drop_nulls().n_unique() < ids.count()
    return ids if may_lack and ids.count() else table.ids(column)


def _note_rows(table: Table, column: str, ids: pl.Series, items: int, export: OrderExport | None) -> None:
    if ids.has_nulls():
        first = table.where(ids.is_null().arg_true()[0])
        table.note(f"left out {counted(ids.null_count(), 'row')} with no {quoted(column)}, the first being {first}")
    if items < ids.count():
        rule = "each has its commonest values" if export else "an empty cell clears nothing that another row gave"
        table.note(f"merged {counted(ids.count(), 'row')} with repeated ids into {counted(items, 'item')}: {rule}")


def _attribute_columns(
    table: Table, request: RecommenderItems, taken: set[str | None], export: OrderExport | None
) -> list[str]:
    columns = [column for column in table.columns if column not in taken]
    if request.attribute_columns is not None:
        named = dict.fromkeys(table.require(name, "attribute_columns") for name in request.attribute_columns)
        if export and (users := [column for column in named if column in export.roles.get("user", ())]):
            raise Invalid(
                f"attribute_columns: {quoted(users[0])} holds the customers, and any read key can read attributes. "
                "Leave it out, or set `user_column` to null if it does not."
            )
        return [column for column in named if column not in taken]
    if export is None:
        return columns
    kept = export.item_columns(columns)
    if others := [column for column in columns if column not in kept]:
        table.note(
            f"read the table as orders, and left out what describes the order or the customer: {listed(others)}; "
            "`attribute_columns` names the columns to keep"
        )
    return kept


def _set(
    table: Table, rows: list[Attributes], column: str, values: list[Any], picks: np.ndarray, spellings: dict[str, str]
) -> None:
    """Give each item the value in its picked row. `spellings` has the first spelling of each name so far."""
    chosen = [(attributes, values[row]) for attributes, row in zip(rows, picks.tolist(), strict=True) if row >= 0]
    if column in ("item", "$any", "$all", "*"):
        raise Invalid(f"An attribute cannot be named {quoted(column)}. Rename the column, or give `names`.")
    has_objects = any(type(value) is dict for _, value in chosen)
    if not has_objects and spellings.setdefault(folded(column), column) == column:
        for attributes, value in chosen:
            attributes[column] = value
        return
    for attributes, whole in chosen:
        for written, value in _flattened(column, whole, 0):
            name = spellings.setdefault(folded(written), written)
            if name != written:
                table.note(f"read {quoted(written)} and {quoted(name)} as one attribute")
            if value is not None or name not in attributes:
                attributes[name] = value


def _flattened(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """For the objects that the table left whole, such as those written in the cells of a text file."""
    if type(value) is dict and depth < _MOST_DEPTH:
        for key, inner in value.items():
            yield from _flattened(f"{name}.{key}", inner, depth + 1)
    else:
        yield name, value


def _clear_objects(table: Table, rows: list[Attributes], merger: Merger, spellings: dict[str, str]) -> None:
    """A null in place of an object clears all its fields, also those that this table does not have."""
    for parent in {name.partition(".")[0] for name in spellings.values() if "." in name}.difference(table.columns):
        if table.find(parent) == parent and None in (objects := table.values(parent)):
            for attributes, row in zip(rows, merger.rows(parent).tolist(), strict=True):
                if row >= 0 and objects[row] is None:
                    attributes[parent] = None


def _link_variants(table: Table, ids: list[str], rows: list[Attributes], spellings: dict[str, str]) -> None:
    """Give variants and their parent one value, where an export links them in another way."""
    if (listing := spellings.get("configurablevariations")) and "parentsku" not in spellings:
        # Magento lists the variants in their parent's row.
        spellings["parentsku"], by_id = "parent_sku", dict(zip(ids, rows, strict=True))
        for id, row in by_id.items():
            for variant in re.findall(r"\bsku=([^,|]+)", spell(row.get(listing)) or ""):
                by_id.get(variant, {})["parent_sku"] = id
        table.note(f"gave the variants that {quoted(listing)} lists the attribute 'parent_sku'")
    if parent := spellings.get("parent"):
        # WooCommerce names a parent by its SKU or its ID, of which only one is the item's id here.
        named = {spell(row.get(parent)) for row in rows}
        for row in rows:
            keys = spell(row.get(spellings.get("sku", ""))), f"id:{spell(row.get(spellings.get('id', '')))}"
            if row.get(parent) is None and (key := next((key for key in keys if key and key in named), None)):
                row[parent] = key


def _hidden_column(table: Table) -> str | None:
    """Under another name than `hidden` it must hold flags, since a bag has a `hide` too."""
    others = (name for name in table.columns if _MEANS_HIDDEN(simplified(name)) and _holds_flags(table, name))
    return table.find("hidden") or next(others, None)


def _holds_flags(table: Table, column: str) -> bool:
    """One flag is enough, so that a stray cell among flags is refused and no hidden item is shown."""
    words = table.categories(column).drop_nulls().str.to_lowercase()
    return words.is_empty() or table.kind(column) == "number" or words.is_in(list(FLAG_WORDS)).any()


def _hidden(table: Table, column: str, picks: np.ndarray) -> list[bool | None]:
    words = table.categories(column).str.to_lowercase()
    if words.drop_nulls().is_in(list(FLAG_WORDS)).all():
        flags = [FLAG_WORDS.get(word, False) for word in words.to_list()]
    else:
        flags = (np.nan_to_num(table.numbers(column)) != 0).tolist()
    return [flags[row] if row >= 0 else None for row in picks.tolist()]
