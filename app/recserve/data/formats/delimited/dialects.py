"""Finding what separates the cells of a text file."""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice

from recserve.data.cells.numerals import marks_that_fit
from recserve.data.formats.delimited.records import UNIT_SEPARATOR, Dialect, Record, records
from recserve.data.formats.layout import commonest, has_usual_name, is_value
from recserve.errors import Invalid
from recserve.schemas.base import TableRequest

# Among delimiters that fit equally well, the one least likely to occur inside cells comes first.
_DELIMITERS = ("\x01", UNIT_SEPARATOR, "\t", "::", ";", ",", "|")
_SPELLED_OUT = {"\\t": "\t", "tab": "\t", "space": " ", "\\n": "\n", "\\x01": "\x01", "\\001": "\x01"}
_DECLARED = re.compile(rb'"?sep=(.)"?[,;\t]*\r?\n', re.IGNORECASE)
_PREAMBLE = re.compile(rb"(?:(?:# [^\n]*+|\r)?\n){1,10000}+")
# Exports write ="0123" so that a spreadsheet keeps the zero, and may put quotes around that as around any cell.
_TEXT_FORMULA = re.compile(rb'=(?<![^,;\t|\n]=)("[^"\n]*+")(?![^,;\t|\r\n])')
_QUOTED_TEXT_FORMULA = re.compile(rb'"=""(?<![^,;\t|\n]"="")([^"\n]*+)"""(?![^,;\t|\r\n])')
_SAMPLE_RECORDS = 200
_SAMPLE_BYTES = 1 << 15
_FEWEST_SAMPLE_LINES = 12
_LONGEST_SAMPLE = 1 << 22

Rows = list[list[str]]


def find_dialect(data: bytes, request: TableRequest, plain_text: bool) -> tuple[bytes, Dialect]:
    """The dialect, and the text with a delimiter of one byte. `plain_text` says that the name ends in .txt."""
    delimiter = _SPELLED_OUT.get(request.delimiter or "", request.delimiter)
    if declared := _DECLARED.match(data):
        # The line is kept, empty, so that later ones keep their numbers.
        delimiter, data = delimiter or declared[1].decode(), data[declared.end() - 1 :]
    if b"=" in data:
        data = _TEXT_FORMULA.sub(rb"\1", _QUOTED_TEXT_FORMULA.sub(rb'"\1"', data))
    delimiter = delimiter or _find_delimiter(_head(data), request, plain_text)
    if delimiter == "\n":
        return data, Dialect(UNIT_SEPARATOR, None if plain_text or request.delimiter else '"')
    if set(delimiter) & set('"\r\n\0'):
        raise Invalid("delimiter: a quote or part of a line break cannot separate cells. Name another.")
    return _prepare(data, delimiter)


def sample(data: bytes, dialect: Dialect) -> list[Record]:
    """The first records."""
    head = _head(data)
    preamble = head.count(b"\n", 0, _preamble_end(head))
    found = list(islice(records(head, dialect), preamble + _SAMPLE_RECORDS))
    if dialect.delimiter == " ":
        for _, cells, _ in found:
            if cells[:1] == ["#"]:
                # The space after the mark of a comment separates nothing.
                cells[:2] = [" ".join(cells[:2])]
    if len(head) < len(data) and dialect.quote:
        # The cut may fall inside a quoted cell, whose lines would pass for records.
        cut = max((place for place, record in enumerate(found) if record.repaired), default=0)
        if cut and head.count(dialect.quote.encode(), found[cut].start) % 2:
            return found[:cut]
    return found


def _preamble_end(data: bytes) -> int:
    """The offset after any blank lines and comments at the top."""
    preamble = _PREAMBLE.match(data)
    return preamble.end() if preamble else 0


def _head(data: bytes) -> bytes:
    end = _preamble_end(data)
    for _ in range(_FEWEST_SAMPLE_LINES):
        end = data.find(b"\n", end) + 1 or len(data)
    end = data.find(b"\n", max(end - 1, _SAMPLE_BYTES)) + 1 or len(data)
    return data[:end] if end <= _LONGEST_SAMPLE else data[:_LONGEST_SAMPLE].decode(errors="ignore").encode()


def _prepare(data: bytes, delimiter: str) -> tuple[bytes, Dialect]:
    if delimiter == " ":
        return _single_spaced(data), Dialect(" ")
    if len(delimiter.encode()) > 1:
        data, delimiter = data.replace(delimiter.encode(), UNIT_SEPARATOR.encode()), UNIT_SEPARATOR
    head, mark = _head(data), delimiter.encode()
    dialect = Dialect(delimiter, padded=_is_padded(head, mark))
    may_quote = b"'" in head and b'"' not in head
    if may_quote and re.search(b"(?m)(?:^|%s)'[^'\n]*'%s" % (re.escape(mark), re.escape(mark)), head):
        dialect = _with_fewer_repairs(head, dialect, replace(dialect, quote="'"), ties=True)
    if b'\\"' in head:
        dialect = _with_fewer_repairs(head, dialect, replace(dialect, escape="\\"), ties=False)
    return data, dialect


def _is_padded(head: bytes, mark: bytes) -> bool:
    """Whether most delimiters have a space beside them, or all in the first line and some after it."""

    def share(text: bytes) -> float:
        spaced = text.count(mark + b" ") + text.count(b" " + mark) - text.count(b" " + mark + b" ")
        return spaced / max(1, text.count(mark))

    if b" " not in head:
        return False
    unquoted = re.sub(rb'"[^"]*"', b"", head)
    first, _, rest = unquoted.lstrip().partition(b"\n")
    return share(unquoted) > 0.5 or (share(first) == 1 and share(rest) > 0.1)


def _with_fewer_repairs(head: bytes, usual: Dialect, other: Dialect, ties: bool) -> Dialect:
    before, after = (sum(record.repaired for record in sample(head, dialect)) for dialect in (usual, other))
    return other if after < before + ties else usual


def _single_spaced(data: bytes) -> bytes:
    data = data.replace(b"\t", b" ").replace(b"\r\n", b"\n")
    while b"  " in data:
        data = data.replace(b"    ", b" ").replace(b"  ", b" ")
    return data.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")


def _rows(head: bytes, delimiter: str) -> Rows:
    data, dialect = _prepare(head, delimiter)
    # Whether a space follows the delimiter tells prose from cells, so the padding stays unless quotes follow it.
    dialect = replace(dialect, padded=dialect.padded and b'"' in data)
    rows = [record.cells for record in sample(data, dialect) if any(map(str.strip, record.cells))]
    comments = next((place for place, row in enumerate(rows) if not row[0].startswith("# ")), 0)
    # The last comment may be the header.
    return rows[comments - (comments > 0 and len(rows[comments - 1]) == len(rows[comments])) :]


def _find_delimiter(head: bytes, request: TableRequest, plain_text: bool) -> str:
    """The delimiter that gives the most rows the same width, or a line break for a file of one column."""
    wanted = len(request.names or ())
    if wanted == 1:
        return "\n"
    scores = {}
    for delimiter in _DELIMITERS:
        rows = _rows(head, delimiter) if delimiter.encode() in head else []
        if widths := Counter(len(row) for row in rows if len(row) > 1):
            width, count = widths.most_common(1)[0]
            as_named = width == wanted and count > len(rows) / 2
            if as_named or _is_table(rows, delimiter, plain_text):
                scores[delimiter] = (as_named, _has_header(rows), count / len(rows))
    if scores:
        return max(scores, key=scores.__getitem__)
    return " " if wanted or _is_aligned(_rows(head, " ")) else "\n"


def _has_header(rows: Rows) -> bool:
    first = next(row for row in rows if len(row) > 1)
    return has_usual_name(first) and all(len(cell.split()) <= 5 for cell in first)


def _is_table(rows: Rows, delimiter: str, plain_text: bool) -> bool:
    """Whether the delimiter separates cells, rather than clauses or the parts of a number."""
    split = [row for row in rows if len(row) > 1]
    width = commonest(map(len, split))
    regular = [row for row in split if len(row) == width]
    if len(rows[0]) == 1 and _is_one_column(rows, delimiter):
        return False
    if _has_header(rows) and (not plain_text or len(regular) >= 0.8 * len(split) > 1):
        return True
    if len(split) < 0.4 * len(rows):
        return False
    if delimiter not in ";,|" or _has_column_of_values(split):
        return True
    later = [cell for row in split for cell in row[1:]]
    if delimiter != "|" and sum(cell.startswith(" ") for cell in later) >= 0.7 * len(later):
        short = [all(len(cell.split()) <= 2 for cell in row) for row in rows]
        return len(regular) == len(rows) and (all(short) if plain_text else short[0])
    return len(regular) >= (0.9 * len(rows) if plain_text else 0.5 * len(split))


def _is_one_column(rows: Rows, delimiter: str) -> bool:
    """Whether a lone name stands above numbers with decimal commas, or above texts."""
    if delimiter == "," and len(rows[0][0].split()) == 1 and all(marks_that_fit(",".join(row)) for row in rows[1:]):
        return True
    return has_usual_name(rows[0]) and not _has_header(rows) and not _has_column_of_values(rows[1:])


def _has_column_of_values(rows: Rows) -> bool:
    rows = rows[1:] or rows
    places = [*range(min(8, commonest(map(len, rows)))), -1]
    return any(sum(place < len(row) and is_value(row[place]) for row in rows) >= 0.7 * len(rows) for place in places)


def _is_aligned(rows: Rows) -> bool:
    """Whether spaces separate cells, rather than words."""
    if not rows or commonest(map(len, rows)) == 1:
        return False
    if all(marks_that_fit(cell) for row in rows[1:] or rows for cell in row[:50]):
        return len(rows[0]) > 1
    if len(rows) < 2 or len(set(map(len, rows[1:]))) > 1 or len(rows[1]) - len(rows[0]) not in (0, 1):
        return False
    names = sum(has_usual_name([cell]) for cell in rows[0][:50])
    numbers = sum(all(is_value(row[place]) for row in rows[1:]) for place in range(min(50, len(rows[1]))))
    return len(rows[0]) > 1 and max(names, numbers) >= max(1 + (names > numbers), min(50, len(rows[1])) / 3)
