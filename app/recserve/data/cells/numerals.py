"""Numbers as people write them: 1,234.5, 1.234,5, 1 234, $12, (3), 40%."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from recserve.data.cells.values import BOOLEANS, UnclearCell, trimmed

_GAPS = " \u00a0\u202f\u2009'’"
_CURRENCY = r"\s?(?:(?:US|R)?\$|[€£¥₹₩₽￥]|\b(?:USD|EUR|GBP|CHF)\b)\s?"
_OTHER_MARK = {".": ",", ",": "."}


def _pattern(mark: str) -> str:
    group = f"[{_OTHER_MARK[mark]}{_GAPS}]"
    grouped = rf"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}"
    return rf"^[+-]?(?:(?:{grouped}|[0-9]+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?$"


_PATTERNS = {mark: _pattern(mark) for mark in _OTHER_MARK}
_MATCHERS = {mark: re.compile(pattern).match for mark, pattern in _PATTERNS.items()}
_PLAIN = re.compile(r"-?[0-9]{1,99}(\.[0-9]{1,99})?").fullmatch
_EITHER_WAY = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


@dataclass(frozen=True)
class Notation:
    """How a table writes numbers and dates."""

    decimal: str | None = None
    """The mark that the request gave. It is obeyed."""
    likely_decimal: str | None = "."
    """The mark for a column whose own cells fit both. None if the file leaves that open."""
    day_first: bool | None = None
    """The order that the request gave. It is obeyed."""
    likely_day_first: bool | None = None
    """The order for a column whose own cells fit both."""


@dataclass(frozen=True)
class Conventions:
    """How the table of a fit wrote numbers and dates; None for what it did not show. A model stores this."""

    decimal: str | None = None
    grouped: bool = False
    """Whether the other mark stood between thousands."""
    day_first: bool | None = None

    @classmethod
    def of(cls, numbers: list[str], notation: Notation, day_first: bool | None) -> "Conventions":
        mark = notation.decimal or evident_mark(numbers, notation.likely_decimal)
        return cls(mark, mark is not None and any(_OTHER_MARK[mark] in cell for cell in numbers), day_first)

    def likely_decimal(self, numbers: list[str], default: str | None) -> str | None:
        """The mark for a query's numbers. A fit on 7,250 that never saw a point says nothing about 7.250."""
        is_familiar = self.decimal and (self.grouped or not any(_OTHER_MARK[self.decimal] in cell for cell in numbers))
        return evident_mark(numbers, self.decimal if is_familiar else default)


def marks_that_fit(cell: str) -> list[str]:
    """The decimal marks with which a cell is a number."""
    # Only three digits after a point can be a group of thousands.
    if (plain := _PLAIN(cell)) and len(plain[1] or "") != 4:
        return ["."] if plain[1] else [".", ","]
    bare = cell.strip(" $€£¥%\u00a0").replace("−", "-")
    return [mark for mark, matches in _MATCHERS.items() if len(bare) < 400 and matches(bare)]


def evident_mark(cells: Iterable[str], default: str | None) -> str | None:
    """The decimal mark that some cells prove and none contradicts."""
    proven = {marks[0] for cell in cells if len(marks := marks_that_fit(cell)) == 1}
    return proven.pop() if len(proven) == 1 else default


def parse_numbers(text: pl.Series, notation: Notation) -> pl.Series:
    """Float64 for each cell: NaN where it is missing, null where it is no number."""
    mark = notation.decimal or notation.likely_decimal
    numbers = _parse_plain(text, mark)
    if numbers.null_count() > text.null_count():
        text = trimmed(text)
        numbers = _parse_plain(text, mark)
    if numbers.null_count() > text.null_count():
        numbers = _parse_written(text, notation)
    return numbers.set(text.is_null(), float("nan"))


def _parse_plain(text: pl.Series, mark: str | None) -> pl.Series:
    """The cells that are nothing but a number with this mark; whole numbers if the mark is not known."""
    if mark != ".":
        text = text.set(text.str.contains(".", literal=True).fill_null(False), None)
    return (text.str.replace(",", ".", literal=True) if mark == "," else text).cast(pl.Float64, strict=False)


def _parse_written(text: pl.Series, notation: Notation) -> pl.Series:
    # NFKC turns full-width digits into plain ones, but would also make 10² into 102.
    bare = text.str.normalize("NFKC").zip_with(text.str.contains("[０-９]").fill_null(False), text)
    bare = bare.str.replace(_CURRENCY, "").str.replace(r"^\((.+)\)$|^[−–](.+)$|^([0-9.,]+)-$", "-$1$2$3")
    percent = bare.str.ends_with("%")
    bare = bare.str.replace(r"\s?%$", "")
    fits = {mark: bare.str.contains(pattern) for mark, pattern in _PATTERNS.items()}
    mark = notation.decimal or _choose_mark(bare, fits, notation.likely_decimal)
    digits = bare.str.replace_all(f"[{_OTHER_MARK[mark]}{_GAPS}]", "").str.replace(",", ".", literal=True)
    # An exponent, unlike a division, gives exactly the float of the decimal fraction.
    digits = (digits + "e-2").zip_with(percent.fill_null(False), digits)
    numbers = digits.cast(pl.Float64, strict=False).set(~fits[mark].fill_null(False), None)
    words = {**BOOLEANS, "inf": float("inf"), "-inf": float("-inf")}
    return numbers.fill_null(text.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.Float64))


def _choose_mark(text: pl.Series, fits: dict[str, pl.Series], likely: str | None) -> str:
    with_point, with_comma = fits["."].sum(), fits[","].sum()
    if with_point != with_comma:
        return "." if with_point > with_comma else ","
    if likely is None and len(unclear := text.str.contains(_EITHER_WAY).arg_true()):
        advice = "which may have a decimal mark or a thousands separator. Set `decimal` to '.' or ','."
        raise UnclearCell(unclear[0], advice)
    return likely or "."
