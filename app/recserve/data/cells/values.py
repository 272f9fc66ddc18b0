"""What single cells mean: missing, true or false, and how each type is spelled as text."""

import math
import unicodedata
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from typing import Any

import orjson
import polars as pl

_MISSING_WORDS = ("na", "n/a", "n.a.", "nan", "null", "<na>", "(null)", "#n/a", "\\n")
_SPREADSHEET_ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NULL!", "#NAME?")
# Google Analytics writes this for every field that an event lacks.
NOT_SET = "(not set)"
NO_CATEGORY = frozenset(
    {"", "?", "NaN", "Null", NOT_SET, *_SPREADSHEET_ERRORS, *_MISSING_WORDS, *map(str.upper, _MISSING_WORDS)}
)
# Among numbers or dates these mean that there is none. Among words they may be a class, as in "+" and "-".
MISSING = NO_CATEGORY | {"-", "--", "–", "—", ".", "None", "none", "nil", "NaT", "0000-00-00", "0000-00-00 00:00:00"}
BOOLEANS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
LARGEST_EXACT_FLOAT = 2**53
FEW_CELLS = 2000
"""Up to here, a Python loop over a column is quicker than starting a Polars query."""
# What `str.strip` takes away. Polars' own list lacks four of them.
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))


def trimmed(text: pl.Series, missing: frozenset[str] = MISSING) -> pl.Series:
    """Text without the space around it, and null where it says that the value is missing."""
    if len(text) <= FEW_CELLS:
        return _map_distinct(text, lambda cell: None if cell.strip() in missing else cell.strip())
    cell = pl.first().str.strip_chars(_SPACES)
    return text.to_frame().select(pl.when(~cell.is_in(list(missing))).then(cell)).to_series()


def as_category(text: str) -> str | None:
    """Text in the one spelling that all its look-alikes share, or None if it is missing."""
    text = text.strip()
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\u00a0", " ")
    return None if text in NO_CATEGORY else text


def as_categories(text: pl.Series) -> pl.Series:
    """`as_category` for a whole column."""
    if len(text) <= FEW_CELLS:
        return _map_distinct(text, as_category)
    if text.str.contains(r"[^\x00-\x7f]").any():
        text = text.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)
    return trimmed(text, NO_CATEGORY)


def _map_distinct(text: pl.Series, convert: Callable[[str], str | None]) -> pl.Series:
    cells = text.to_list()
    converted = {cell: convert(cell or "") for cell in set(cells)}
    return pl.Series(list(map(converted.__getitem__, cells)), dtype=pl.String)


def spell(value: Any) -> str | None:
    """A plain value as text. The numbers 7 and 7.0 are both "7", and a list is its elements with commas between."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) <= LARGEST_EXACT_FLOAT:
        return str(int(value))
    if isinstance(value, list):
        return ", ".join(spell(element) or "" for element in value)
    if isinstance(value, bool | dict):
        return orjson.dumps(value).decode()
    return str(value)


def as_text(column: pl.Series) -> pl.Series:
    """`spell` for a whole column."""
    if column.dtype == pl.String:
        return column
    if column.dtype.is_nested():
        return pl.Series([spell(plain(value)) for value in column.to_list()], dtype=pl.String)
    if column.dtype.is_decimal():
        return column.cast(pl.String).str.replace(r"\.0*$|(\.\d*[1-9])0*$", "$1")
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype == pl.Datetime:
        return column.dt.to_string("iso:strict").str.replace(r"\.0+($|[+-])", "$1")
    return column.cast(pl.String)


def plain(value: Any) -> Any:
    """A value from a typed file as one that JSON can hold."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list):
        return [plain(element) for element in value]
    if isinstance(value, dict):
        return {key: plain(element) for key, element in value.items()}
    if isinstance(value, Decimal):
        return float(value)
    return value.isoformat() if isinstance(value, date | time) else str(value)


class UnclearCell(Exception):
    """A cell that can be read in two ways. The table adds its row and column to `advice`."""

    def __init__(self, row: int, advice: str) -> None:
        self.row = row
        self.advice = advice
