"""Cutting an iterator of events into requests. The server reads an order's lines together, so no cut divides them."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from recserve.client.tables.values import package_of

_NAMES_AN_ORDER = re.compile(r"(?i)(order|invoice|basket|receipt|cart|transaction)[\W_]?(id|no|nr|number)?").fullmatch
_MOST_FURTHER_LINES = 10_000


def batches(data: Any, size: int, basket_column: str | None) -> Iterator[Any]:
    """A whole table goes as one request, so that it is stored whole or not at all."""
    if isinstance(data, Iterable) and not (isinstance(data, Collection) or hasattr(data, "read") or package_of(data)):
        rows, ahead = iter(data), list[Any]()
        while batch := ahead + list(islice(rows, size - len(ahead))):
            column = basket_column or _order_column(batch[0])
            ahead = _finish_order(batch, rows, column) if column else []
            yield batch
    elif not isinstance(data, list | tuple) or data:
        yield data


def _order_column(row: Any) -> str | None:
    if not isinstance(row, Mapping):
        return None
    # Shopify calls an order's number its name.
    return "Name" if "Lineitem quantity" in row else next((key for key in row if _NAMES_AN_ORDER(str(key))), None)


def _finish_order(batch: list[Any], rows: Iterator[Any], column: str) -> list[Any]:
    """Add the further lines of the batch's last order to it. Returns the row after them, if one was read."""

    def order_of(row: Any) -> Any:
        cell = row.get(column) if isinstance(row, Mapping) else None
        return None if cell == "" else cell

    last = next((order for order in map(order_of, reversed(batch)) if order is not None), None)
    for row in islice(rows, 0 if last is None else _MOST_FURTHER_LINES):
        if order_of(row) not in (None, last):
            return [row]
        batch.append(row)
    return []
