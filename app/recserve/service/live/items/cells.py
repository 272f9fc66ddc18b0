"""A column's cells as the values of an attribute."""

from typing import Any

import numpy as np
import polars as pl

from recserve.data.cells.lists import parse_nested
from recserve.data.cells.values import LARGEST_EXACT_FLOAT, trimmed
from recserve.data.messages import quoted
from recserve.data.table.base import Table
from recserve.errors import Invalid
from recserve.recommender.state.attributes.names import is_plain_title, words_of

_SEPARATORS = ("|", ";", ",")
_PRICES = frozenset(["price", "cost", "msrp", "preis", "prix", "precio"])
_SAMPLE_ROWS = 5000
_ENOUGH_ROWS = 20


def typed_values(table: Table, column: str) -> list[Any]:
    """Cells keep the type they were sent in. Those of a text file become numbers or booleans if all of them are."""
    if _holds_lists(table, column):
        return _lists(table, column)
    if table.typed:
        return _with_objects(table.values(column))
    kind, texts = table.kind(column), table.categories(column)
    if _PRICES.intersection(words_of(column)) and kind in ("number", "text"):
        amounts = table.amounts(column)
        if any(amount is not None for amount in amounts):
            return _prices(table, column, amounts, texts)
    try:
        if kind == "time":
            return _iso_times(table.times(column))
        if kind in ("number", "boolean") and not (abs(numbers := table.numbers(column)) > LARGEST_EXACT_FLOAT).any():
            whole = bool if kind == "boolean" else int
            return [None if x != x else whole(x) if x.is_integer() else x for x in numbers.tolist()]
    except Invalid as stray:
        # Sizes such as 38, 40 and XL are no mistake.
        table.note(f"kept column {quoted(column)} as text. {stray.detail}")
    return _with_objects(texts.to_list())


def _prices(table: Table, column: str, amounts: list[float | None], texts: pl.Series) -> list[Any]:
    """A cell such as "Call us" stays text, and the others are numbers all the same."""
    if None not in amounts:
        return list(map(_whole, amounts))
    values = [word if amount is None else _whole(amount) for amount, word in zip(amounts, trimmed(texts), strict=True)]
    if (row := next((row for row, value in enumerate(values) if isinstance(value, str)), None)) is not None:
        table.note(
            f"kept as text what is no number in column {quoted(column)}: {quoted(values[row])} in {table.where(row)}"
        )
    return values


def _holds_lists(table: Table, column: str) -> bool:
    return table.holds_lists(column) or table.kind(column) == "vector"


def _lists(table: Table, column: str) -> list[Any]:
    """Lists that were sent as such stay as they are."""
    sent = table.values(column)
    if not (texts := [cell for cell in sent if isinstance(cell, str)]) or any(type(cell) is list for cell in sent):
        return sent
    if table.kind(column) != "vector":
        return table.lists(column)
    if any("..." in text for text in texts):
        # This refuses what NumPy printed with numbers left out.
        table.vectors(column)
    # A cell that is no list stays, so that the check of vectors can name it.
    parsed = zip(table.lists(column), table.categories(column), strict=True)
    return [text if numbers is None else list(map(_whole, numbers)) for numbers, text in parsed]


def _whole(number: float | None) -> float | None:
    """101 should not come back as 101.0."""
    return int(number) if number is not None and number.is_integer() and abs(number) < LARGEST_EXACT_FLOAT else number


def _with_objects(cells: list[Any]) -> list[Any]:
    """Text such as `{"berlin": 3}` becomes the object that it spells."""
    texts = {cell for cell in cells if type(cell) is str and cell[:1] == "{"}
    objects = {text: found for text in texts if type(found := parse_nested(text)) is dict}
    if not objects:
        return cells
    objects["{}"] = {}
    return [objects.get(cell, cell) if type(cell) is str else cell for cell in cells]


def _iso_times(times: np.ndarray) -> list[str | None]:
    """In ISO 8601, comparing them as texts compares them as times."""
    seconds = pl.Series(times, nan_to_null=True).cast(pl.Int64)
    layout = "%Y-%m-%dT%H:%M:%SZ" if (seconds % 86_400 != 0).any() else "%Y-%m-%d"
    return pl.from_epoch(seconds).dt.to_string(layout).to_list()


def split(table: Table, column: str, separator: str) -> list[Any]:
    cells = table.values(column) if table.typed else table.categories(column).to_list()
    if _holds_lists(table, column):
        return typed_values(table, column)
    return [
        ([word for part in cell.split(separator) if (word := part.strip())] or None) if isinstance(cell, str) else cell
        for cell in cells
    ]


def find_separator(table: Table, column: str) -> str | None:
    """The mark that divides a column's cells into lists, if one does.

    A bar between words is one. Other marks also occur in names and prose, so their parts must recur.
    """
    if _holds_lists(table, column) or is_plain_title(column):
        return None
    texts = [cell for cell in table.values(column, _SAMPLE_ROWS) if isinstance(cell, str) and cell[:1] not in "[{"]
    for separator in _SEPARATORS:
        divided = {text for text in texts if separator in text}
        if separator == "|" and 20 * sum("|" in text and "| " not in text for text in texts) >= max(len(texts), 1):
            return separator
        if len(divided) >= _ENOUGH_ROWS and table.kind(column) == "text":
            parts = {part.strip() for text in divided for part in text.split(separator)}
            if len(parts) <= len(divided) and 5 * sum(text in divided for text in texts) >= len(texts):
                return separator
    return None
