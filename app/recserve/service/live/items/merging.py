"""Which row of a table gives each item its value, where rows repeat an id or continue a product."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from recserve.data.factorizing import factorize
from recserve.data.roles.names import simplified
from recserve.data.table.base import Table
from recserve.recommender.state.attributes.names import word_set, words_of

_HANDLES = ("handle", "urlhandle", "producthandle")
_STORE_VIEWS = ("storeviewcode", "storeview", "store", "storecode", "storeid", "locale", "language", "lang")
_OF_THE_VARIANT = word_set("variant price cost stock inventory quantity sku barcode size value")


def find_handle(table: Table) -> str | None:
    """The column by which a shop's export ties the rows of one product together."""
    return _first_named(table, _HANDLES)


def _first_named(table: Table, names: Sequence[str]) -> str | None:
    return next((column for column in table.columns if simplified(column) in names), None)


def continuing(table: Table) -> np.ndarray:
    """bool[rows]: the rows that have the handle of the row above and no title, as a further variant or image has."""
    handle, title = find_handle(table), table.find("title")
    if handle is None or title is None:
        return np.zeros(table.rows, bool)
    handles = table.categories(handle)
    return ((handles == handles.shift()).fill_null(False) & table.categories(title).is_null()).to_numpy()


class Merger:
    """Picks rows for one table. Items are numbered in order of their first row; a row with no id belongs to none."""

    def __init__(self, table: Table, ids: pl.Series, sales: np.ndarray | None) -> None:
        """`sales` marks the rows of an order export that count."""
        distinct, self._item = factorize(ids)
        self.ids: list[str] = distinct.to_list()
        self._table, self._sales, self._continuing = table, sales, continuing(table)
        self._is_plain = len(self.ids) == table.rows and sales is None and not self._continuing.any()
        # A later row corrects an earlier one, unless it is a further variant, image or translation.
        self._order = np.arange(table.rows)
        if store_view := _first_named(table, _STORE_VIEWS):
            is_default = table.categories(store_view).fill_null("default").is_in(["default", "admin", "0"])
            self._order = np.argsort(~is_default.to_numpy(), kind="stable")
        elif not self._continuing.any():
            self._order = self._order[::-1]

    def rows(self, column: str) -> np.ndarray:
        """For each item, the row to take this column from, or -1 to leave the attribute as it is."""
        table, sent = self._table, self._table.present(column)
        present = np.ones(table.rows, bool) if sent is None else np.array(sent)
        if self._is_plain:
            return np.where(present, np.arange(table.rows), -1)
        codes = table.levels(column)[1]
        filled = codes >= 0
        if self._sales is not None:
            return self._commonest(codes, filled & self._sales)
        rows = self._first(filled)
        if self._belongs_to_product(column, filled):
            first_of_product = np.maximum.accumulate(np.where(self._continuing, 0, np.arange(table.rows)))
            rows = np.where(rows < 0, first_of_product[self._first(self._item >= 0)], rows)
        return np.where(rows < 0, self._first(present), rows)

    def _belongs_to_product(self, column: str, filled: np.ndarray) -> bool:
        """Whether it is written once for all the variants of a product."""
        words = words_of(column)
        if not self._continuing.any() or _OF_THE_VARIANT.intersection(words):
            return False
        return "image" in words or not (filled & self._continuing).any()

    def _first(self, allowed: np.ndarray) -> np.ndarray:
        order = self._order[(allowed & (self._item >= 0))[self._order]]
        items, places = np.unique(self._item[order], return_index=True)
        rows = np.full(len(self.ids), -1)
        rows[items] = order[places]
        return rows

    def _commonest(self, codes: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Of equally common values, the latest."""
        lines = pl.DataFrame({"item": self._item, "value": codes}).with_row_index("row")
        counts = lines.filter(allowed & (self._item >= 0)).group_by("item", "value").agg(pl.len(), pl.max("row"))
        best = counts.sort("len", "row").unique("item", keep="last")
        rows = np.full(len(self.ids), -1)
        rows[best["item"].to_numpy()] = best["row"].to_numpy()
        return rows
