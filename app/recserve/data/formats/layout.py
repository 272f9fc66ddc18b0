"""Where a table starts in a text file or sheet, and whether its first row names the columns."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from recserve.data.cells.numerals import marks_that_fit
from recserve.data.cells.values import BOOLEANS, MISSING
from recserve.data.limits import no_rows
from recserve.data.messages import counted, listed, quoted
from recserve.data.roles.names import simplified, usual_roles
from recserve.schemas.base import TableRequest

_DATE = re.compile(r"\d{1,4}[-/. ](?:\d{1,2}|[A-Za-z]{3})[-/. ]\d{2,4}(?:$|[ T])").match
_ALL_PLAIN = re.compile(r"(?:-?[0-9]{1,99}+(?:\.[0-9]{1,99}+)?+(?:\n|\Z))++").fullmatch
_MOST_TITLE_ROWS = 30
# This many columns and rows are enough to tell a header from data.
_EVIDENCE = 40


@dataclass(frozen=True)
class Layout:
    """Where a table's data starts, and its column names if it has any."""

    start: int
    """The index of the first row after titles and header."""
    header: list[str] | None


def commonest(counts: Iterable[int]) -> int:
    """The commonest count, and the largest of several such."""
    return max(Counter(counts).items(), key=lambda entry: entry[::-1])[0]


def is_value(cell: str) -> bool:
    """Whether a cell is a number, a date, true or false, which column names hardly ever are."""
    return bool(marks_that_fit(cell) or _DATE(cell.strip())) or cell.lower() in ("true", "false")


def has_usual_name(row: list[str]) -> bool:
    return any(usual_roles(cell) for cell in row[:_EVIDENCE] + row[-1:])


def filled_width(row: list[str]) -> int:
    """The number of cells up to the last one that is not empty."""
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width


def find_layout(rows: list[list[str]], request: TableRequest, notes: list[str], plain_text: bool = False) -> Layout:
    """The layout of a table whose first rows these are."""
    filled = [place for place, row in enumerate(rows) if filled_width(row)]
    if not filled:
        raise no_rows()
    titles = _count_titles([rows[place] for place in filled], filled)
    if titles:
        first_title = " ".join(rows[filled[0]]).strip()
        notes.append(f"left out {counted(titles, 'title row')} above the table, starting {quoted(first_title)}")
    first, *body = (rows[place] for place in filled[titles:])
    has_header = request.header
    if has_header is None:
        has_header = _is_header(first, body, request)
    if has_header is None:
        has_header = request.names is None and not plain_text and _could_be_names(first, body)
        taken = f"column names ({listed(first, 3)})" if has_header else "data"
        if not plain_text:
            notes.append(f"took the first row as {taken}; set `header` if that is wrong")
    start = filled[titles]
    if not has_header:
        return Layout(start, None)
    if len(body) > 2 and _is_row_of_units(body[0], body[1:]):
        notes.append(f"left out a row of units below the header: {listed(filter(None, body[0]), 5)}")
        start = filled[titles + 1]
    return Layout(start + 1, [first[0].removeprefix("# "), *first[1:]])


def _is_row_of_units(row: list[str], body: list[list[str]]) -> bool:
    """Whether a row has only short words such as "kg" or "(mm)", each above numbers, and so cannot be data."""
    units = {place: cell.strip() for place, cell in enumerate(row) if cell.strip() not in MISSING}
    if {cell.strip() for cell in row} == {"", "-"} and not row[0].strip():
        # A dash stands for no unit.
        return all(_holds_values(_column(body, place)) for place, cell in enumerate(row) if cell.strip())
    if not units or (len(units) == 1 and not "".join(units.values()).startswith(tuple("([$€£%"))):
        return False
    return all(
        len(unit) <= 12
        and not any(map(str.isdigit, unit[:2]))
        and _holds_values(_column(body, place))
        and not is_value(unit)
        for place, unit in units.items()
    )


def _column(body: list[list[str]], place: int) -> list[str]:
    return [row[place].strip() for row in body[:_EVIDENCE] if place < len(row)]


def _count_titles(rows: list[list[str]], places: list[int]) -> int:
    """How many of the rows, none of them blank, stand above the table. `places` has their places in the file."""
    sizes = [sum(map(bool, map(str.strip, row[: 2 * _EVIDENCE]))) for row in rows]
    if max(sizes) == 1:
        return _count_titles_of_one_column(rows, places)
    comments = next((count for count, row in enumerate(rows) if not row[0].startswith("# ")), 0)
    usual = commonest([size for size in sizes[comments:] if size > 1] or sizes)
    # The last comment may be the header.
    for count in range(max(0, comments - 1), min(len(rows), comments + _MOST_TITLE_ROWS)):
        row = rows[count]
        if count < comments and (
            len(row) != len(rows[comments]) or _names_columns(rows[comments], rows[comments + 1 :])
        ):
            continue
        if sizes[count] > 1 and sizes[count] >= usual - (not row[0].strip()) and _names_columns(row, rows[count + 1 :]):
            # Above a header, rows of data are not titles; a label with its value is, if a gap follows.
            after_gap = count and places[count] - places[count - 1] > 1
            if all(size < usual or (after_gap and size <= 2) for size in sizes[comments:count]):
                return count
    return next((count for count, row in enumerate(rows) if not _is_lone_title(row, sizes[count])), 0)


def _count_titles_of_one_column(rows: list[list[str]], places: list[int]) -> int:
    for count in range(1, min(5, len(rows) - 1)):
        numbers_follow = all(is_value("".join(row)) for row in rows[count + 1 : _EVIDENCE])
        names_column = has_usual_name(rows[count]) or (numbers_follow and not is_value("".join(rows[count])))
        if names_column and places[count] - places[count - 1] > 1 and not has_usual_name(rows[0]):
            return count
    return 0


def _is_lone_title(row: list[str], size: int) -> bool:
    text = "".join(row).strip()
    return text.startswith("# ") or (size == 1 and not is_value(text) and (len(row) == 1 or " " in text))


def _names_columns(row: list[str], body: list[list[str]]) -> bool:
    return bool(body) and bool(_is_header(row, body, TableRequest()))


def _is_header(first: list[str], body: list[list[str]], request: TableRequest) -> bool | None:
    """True or False on good evidence, else None."""
    places = [*range(min(len(first) - 1, _EVIDENCE)), len(first) - 1]
    names = [first[place].strip() for place in places]
    columns = [_column(body, place) for place in places]
    asked = {simplified(name) for name in _named_in(request) if not name.isdigit()}
    fresh = [name for name, cells in zip(names, columns, strict=True) if name not in cells or cells.count(name) < 2]
    known = sum(bool(usual_roles(name)) or simplified(name) in asked for name in fresh)

    above_values = [name for name, cells in zip(names, columns, strict=True) if _holds_values(cells)]
    values = sum(map(is_value, above_values))
    words = sum(not is_value(name) and name not in MISSING and name.lower() not in BOOLEANS for name in above_values)
    if words > values or (known and not values) or (known and words) or _counts_columns(names, columns):
        return True
    if values or (not body and any(map(is_value, names))):
        return False
    return None


def _named_in(request: TableRequest) -> list[str]:
    roles = [getattr(request, field) for field in TableRequest.model_fields if field.endswith("_column")]
    lists = (request.names or []) + (request.feature_columns or []) + (request.text_columns or [])
    return [name for name in roles + lists if name]


def _holds_values(cells: list[str]) -> bool:
    present = [cell for cell in cells if cell not in MISSING]
    if present and _ALL_PLAIN("\n".join(present)):
        return True
    return sum(map(is_value, present)) > 0.7 * len(present) > 0 or (len(present) == 2 and is_value(present[0]))


def _counts_columns(names: list[str], columns: list[list[str]]) -> bool:
    """Whether the names are 0, 1, 2, ... above fractions, as pandas writes them, or years after a label."""
    digits = [(name, cells) for name, cells in zip(names[:_EVIDENCE], columns, strict=False) if name.isdecimal()]
    if len(digits) < 2 or any(len(name) > 4 for name, _ in digits):
        return False
    first = int(digits[0][0])
    if [name for name, _ in digits] != [str(first + step) for step in range(len(digits))]:
        return False
    if first > 1900:
        return not names[0].isdecimal() and not any(
            len(cell) == 4 and cell[:2] == digits[0][0][:2] for cell in digits[0][1]
        )
    return first == 0 and all(len(cells) > 2 and not any(map(str.isdecimal, cells)) for _, cells in digits)


def _could_be_names(first: list[str], body: list[list[str]]) -> bool:
    """For a table of nothing but text: names are short and distinct, and do not look like the cells below."""
    names = [name.strip() for name in first[: filled_width(first)]]
    if not body or len(set(names)) < len(names) or any(len(name.split()) > 4 or len(name) > 40 for name in names):
        return False
    if len(names) == 1 and (len(names[0].split()) > 2 or (not names[0].isascii() and len(names[0]) > 4)):
        return False
    for place, name in enumerate(names[:_EVIDENCE]):
        if _shape(name) in {_shape(row[place].strip()) for row in body if place < len(row)} and name:
            return False
    return True


def _shape(cell: str) -> str:
    """u17 and u4 have one shape."""
    return re.sub(r"\d+", "0", cell)
