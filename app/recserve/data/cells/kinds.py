"""What a column holds, judged by its cells."""

import polars as pl

from recserve.data.cells.lists import number_lists
from recserve.data.cells.numerals import Notation, parse_numbers
from recserve.data.cells.times import parse_times
from recserve.data.cells.values import BOOLEANS, UnclearCell, as_text, trimmed
from recserve.data.roles.names import names_a_key
from recserve.schemas.tables import Kind

SAMPLE_ROWS = 200
CODE = r"^0[0-9]+$"
"""Digits with a leading zero are a code, such as a postcode, and not an amount."""
_STRAY_SHARE = 0.05
_FEW_VALUES = 20


def kind_of(name: str, cells: pl.Series, notation: Notation) -> Kind:
    dtype = cells.dtype
    if cells.null_count() == len(cells):
        return "empty"
    if dtype.is_numeric():
        return "empty" if dtype.is_float() and (first := cells[0]) != first and cells.is_nan().all() else "number"
    if dtype == pl.Boolean:
        return "boolean"
    if dtype in (pl.Date, pl.Datetime):
        return "time"
    if dtype.is_nested():
        return _kind_of_lists(cells)
    return _kind_of_text(name, as_text(cells), notation)


def are_numbers(text: pl.Series, notation: Notation) -> bool:
    """Whether every cell is a number or missing."""
    try:
        return not any(parse_numbers(part, notation).has_nulls() for part in (text.head(SAMPLE_ROWS), text))
    except UnclearCell:
        return True


def _kind_of_lists(cells: pl.Series) -> Kind:
    lists = number_lists(cells)
    lengths = lists.list.len().drop_nulls()
    if lengths.is_empty():
        return "text"
    # Whole numbers in lists of many lengths are ids; fractions are an embedding with a faulty row.
    is_vector = lengths.n_unique() == 1 or (lists.explode() % 1 != 0).any()
    return "vector" if is_vector and lengths[0] else "text"


def _kind_of_text(name: str, text: pl.Series, notation: Notation) -> Kind:
    sample = trimmed(text.head(SAMPLE_ROWS)).drop_nulls()
    if len(sample) < SAMPLE_ROWS // 2 < len(text):
        sample = trimmed(text).drop_nulls().head(SAMPLE_ROWS)
    if sample.is_empty():
        return "empty"
    if sample[0].lower() in BOOLEANS and _are_booleans(sample) and _are_booleans(trimmed(text.unique())):
        return "boolean"
    if not sample.str.contains(r"^.{0,20}\d").any() or sample.str.contains(CODE).any():
        return "text"
    if sample.str.contains(r"[\])}]$").any() and number_lists(sample).count() > len(sample) / 2:
        return _kind_of_lists(text)
    if _are_amounts(name, sample, text, notation):
        return "number"
    return "time" if _are_times(sample, notation) else "text"


def _are_booleans(text: pl.Series) -> bool:
    return text.str.to_lowercase().is_in(list(BOOLEANS)).all()


def _few_strays(parsed: pl.Series) -> bool:
    strays = parsed.null_count()
    return strays <= max(1, _STRAY_SHARE * len(parsed)) and strays < len(parsed) / 2


def _are_amounts(name: str, sample: pl.Series, text: pl.Series, notation: Notation) -> bool:
    """Measurements with a stray word count as numbers: better to refuse the word than to make them categories."""
    try:
        if not _few_strays(parse_numbers(sample, notation)):
            return False
        numbers = parse_numbers(text, notation)
    except UnclearCell:
        return True
    if not numbers.has_nulls():
        return True
    known = numbers.drop_nans().drop_nulls()
    measured = (known % 1 != 0).any() or known.n_unique() > _FEW_VALUES
    return measured and _few_strays(numbers) and not names_a_key(name)


def _are_times(sample: pl.Series, notation: Notation) -> bool:
    if sample.cast(pl.Float64, strict=False).count() > len(sample) / 2:
        return False
    try:
        return _few_strays(parse_times(sample, notation))
    except UnclearCell:
        return True
