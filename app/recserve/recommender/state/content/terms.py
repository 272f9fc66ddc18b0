"""An item's attributes as terms: the words of its texts, and each short value whole, such as "genre=Comedy"."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from recserve.data.numbering import Numbering
from recserve.data.roles.names import names_an_id
from recserve.data.text.analyzer import Analyzer

_LONGEST_LABEL = 60
# A value of several words should not outweigh a value of one.
_WORD = 0.5


class Mentions(NamedTuple):
    """Row `rows[i]` of a frame has the term `terms[term[i]]`, with this weight each time."""

    rows: np.ndarray
    term: np.ndarray
    terms: list[str]
    weight: float


def choose_analyzer(frame: pl.DataFrame) -> Analyzer:
    texts = [column.drop_nulls() for column in frame if _has_words(column)]
    return Analyzer.choose(pl.concat([pl.Series([""]), *texts]))


def read_terms(frame: pl.DataFrame, analyzer: Analyzer) -> Iterator[Mentions]:
    for column in frame:
        if _has_words(column):
            yield _words(column, analyzer)
        yield _whole_values(column)


def _has_words(column: pl.Series) -> bool:
    return column.dtype == pl.String and not names_an_id(column.name)


def _words(column: pl.Series, analyzer: Analyzer) -> Mentions:
    words = analyzer.split([text or "" for text in column.to_list()])
    stems = analyzer.stems(words.forms)
    rows = np.repeat(np.arange(len(column)), np.diff(words.starts))
    kept = np.array(list(map(bool, stems)), bool)[words.form]
    return Mentions(rows[kept], words.form[kept], stems, _WORD)


def _whole_values(column: pl.Series) -> Mentions:
    """In Python, since Polars takes longer to start on one new item than the rest of its write takes."""
    rows, labels, is_list = [], [], column.dtype == pl.List
    for row, cell in enumerate(_labels(column).to_list()):
        for label in cell if cell and is_list else (cell,):
            if label and len(label) <= _LONGEST_LABEL:
                rows.append(row)
                labels.append(label)
    term, name = (distinct := Numbering()).add(labels), column.name
    return Mentions(np.array(rows, np.int32), term, [f"{name}={label}" for label in distinct.ids], 1.0)


def _labels(column: pl.Series) -> pl.Series:
    """Numbers fall into bands that do not depend on the other items: five years, or else a factor of two."""
    if not column.dtype.is_float():
        return column.cast(pl.String) if column.dtype == pl.Boolean else column
    number = pl.lit(column)
    is_year = number.is_between(1800, 2100) & (number == number.floor())
    band = pl.when(is_year).then(number // 5 * 5).otherwise(number.sign() * 2 ** number.abs().log(2).floor())
    return pl.select("from " + band.cast(pl.String).str.strip_suffix(".0")).to_series()
