"""Leaving out what is not data: blank rows, totals, footers, repeated headers and row numbers. Each gets a note."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from recserve.data.cells.values import as_text, spell
from recserve.data.formats.layout import is_value
from recserve.data.limits import no_rows
from recserve.data.messages import counted, quoted
from recserve.data.table import headers
from recserve.schemas.base import TableRequest

_TOTAL = re.compile(r"(?i)((grand |sub)?totals?|sum|summe|gesamt|average|合计|总计):?").fullmatch
_REMARK = re.compile(
    r"(?i)\(?\d[\d,.]* (rows?|records?)\b|[#*©]+ |-{3}|(source|notes?|total[\w ]*):|"
    r"(report |data )?(generated|exported|printed|downloaded|created) |end of |page \d"
).match
_RULE = r"^[-=+: ]{3,}$"
_MOST_FOOTER_ROWS = 8
_INDEX_NAMES = ("Unnamed: 0", "__index_level_0__")


@dataclass(frozen=True)
class Tidied:
    """A frame with only the data, and how it maps to the frame that came in."""

    frame: pl.DataFrame
    named: bool
    sources: dict[str, str]
    """Each column's name in the frame that came in."""
    rows: pl.Series | None
    """Which of that frame's rows are left; None if all."""


def tidy(frame: pl.DataFrame, header: list[str] | None, request: TableRequest, notes: list[str]) -> Tidied:
    """The data of a frame of text (and of numbers already parsed) that has the names `header`."""
    blank = _blank_rows(frame)
    unwanted = blank.copy()
    if count := int(blank.sum()):
        notes.append(f"left out {counted(count, 'blank row')}")
    if frame.width > 1:
        unwanted[_footer_rows(frame, blank, notes)] = True
        unwanted[_stray_rows(frame, header, unwanted, notes)] = True
    rows = pl.Series(~unwanted) if unwanted.any() else None
    frame = frame if rows is None else frame.filter(rows)
    if frame.is_empty():
        raise no_rows()

    kept = dict(zip(frame.columns, header or [""] * frame.width, strict=True))
    if request.names is None or len(request.names) != frame.width:
        _drop_empty_columns(frame, kept, header is not None, notes)
    if header is not None and (request.names is None or len(request.names) != len(kept)):
        drop_row_numbers(frame, kept, notes)
    if request.names is not None:
        names = headers.given(request.names, len(kept))
    else:
        names = headers.numbered(len(kept)) if header is None else headers.distinct(list(kept.values()), notes)
    sources = dict(zip(names, kept, strict=True))
    tidied = frame[list(kept)]
    tidied.columns = list(names)
    return Tidied(tidied, request.names is not None or names != headers.numbered(len(names)), sources, rows)


def drop_row_numbers(frame: pl.DataFrame, kept: dict[str, str], notes: list[str]) -> None:
    """Takes from `kept` (column to name) the nameless column of whole numbers that pandas and R add."""
    for place, (column, name) in enumerate(list(kept.items())):
        nameless = name in _INDEX_NAMES or (place == 0 and not name.strip())
        if nameless and len(kept) > 1 and as_text(frame[column]).fill_null("").str.contains(r"^\d+$").all():
            del kept[column]
            notes.append("left out a column of row numbers that has no name")


def _is_empty(column: pl.Series) -> pl.Series:
    return column.str.strip_chars().fill_null("") == "" if column.dtype == pl.String else column.is_null()


def _blank_rows(frame: pl.DataFrame) -> np.ndarray:
    last = frame.to_series(-1)
    # Spaces sort before "!", so one comparison rules most rows out, without trimming any.
    blank = last.fill_null("") < "!" if last.dtype == pl.String and frame.width > 1 else _is_empty(last)
    for column in frame.iter_columns():
        if not blank.any():
            break
        blank &= _is_empty(column)
    return blank.to_numpy(writable=True)


def _footer_rows(frame: pl.DataFrame, blank: np.ndarray, notes: list[str]) -> list[int]:
    """The rows of totals and remarks at the end."""
    first = max(1, frame.height - 3 * _MOST_FOOTER_ROWS)
    last_rows = [first + int(row) for row in np.flatnonzero(~blank[first:])[-_MOST_FOOTER_ROWS:]]
    found: list[int] = []
    unsure: list[int] = []
    for row in reversed(last_rows):
        cells = [(spell(cell) or "").strip() for cell in frame.row(row)]
        if not any(cells):
            continue
        label, *others = filter(None, cells)
        lone_text = not others and bool(cells[0]) and not is_value(label)
        is_remark = (lone_text and blank[row - 1]) or (len(others) <= frame.width // 3 and _REMARK(label))
        if is_remark or _is_total(frame, label, others, cells.index(label)):
            found += [*unsure, row]
            unsure = []
        elif lone_text:
            unsure.append(row)
        else:
            break
    if found:
        start = " ".join(filter(None, map(spell, frame.row(min(found)))))
        notes.append(f"left out {counted(len(found), 'row')} of totals or remarks at the end, starting {quoted(start)}")
    return found


def _is_total(frame: pl.DataFrame, label: str, others: list[str], place: int) -> bool:
    if not (_TOTAL(label) and all(map(is_value, others))):
        return False
    # An id or label that happens to be "total" is likely to come more than once.
    return (frame.to_series(place) == label).sum() <= 1


def _stray_rows(frame: pl.DataFrame, header: list[str] | None, known: np.ndarray, notes: list[str]) -> np.ndarray:
    """The rows that repeat the header, as in files joined end to end, or that only draw a line or make a comment."""
    # A table in Markdown has a separator before its first cell.
    place = int(frame.to_series(0).null_count() == frame.height)
    first = frame.to_series(place)
    if first.dtype != pl.String:
        return np.empty(0, int)
    first_name = header[place] if header else "#"
    suspect = first == first_name
    # Both marks sort before ".", and this comparison takes a tenth of the time of looking for them.
    if (first < ".").any():
        suspect |= first.str.starts_with("#") | first.str.starts_with("--")
    places = np.flatnonzero(suspect.fill_null(False).to_numpy() & ~known)
    if not len(places):
        return places
    cells = [pl.col(name).cast(pl.String).fill_null("").str.strip_chars() for name in frame.columns]
    tests = {
        "comment": cells[0].str.starts_with("# ") & pl.all_horizontal(cell == "" for cell in cells[1:]),
        "ruled line": (cells[place] != "") & pl.concat_str(cells).str.contains(_RULE),
    }
    if header:
        tests["repeated header"] = pl.all_horizontal(c == name.strip() for c, name in zip(cells, header, strict=True))
    found = frame[places].select(**tests)
    notes += [f"left out {counted(int(test.sum()), test.name)}" for test in found if test.any()]
    return places[found.to_numpy().any(axis=1)]


def _drop_empty_columns(frame: pl.DataFrame, kept: dict[str, str], has_header: bool, notes: list[str]) -> None:
    """Takes out columns with neither name nor cells. Without a header places matter, so only the outer ones go."""
    before = len(kept)
    for order in (frame.get_columns(), frame.get_columns()[::-1]):
        for column in order:
            if not kept.get(column.name, "").strip() and _is_empty(column).all():
                kept.pop(column.name, None)
            elif not has_header:
                break
    if len(kept) < before:
        notes.append(f"left out {counted(before - len(kept), 'empty column')} with no name")
