"""Uploads in JSON and JSON Lines."""

import io
import re
from typing import Any

import orjson

from recserve.data.formats.json_text import check_depth, malformed
from recserve.data.limits import check, check_expanded
from recserve.data.messages import listed, quoted
from recserve.data.roles.names import candidates
from recserve.data.table.base import Table
from recserve.data.table.json_rows import read_rows
from recserve.errors import Invalid
from recserve.schemas.base import TableRequest
from recserve.settings import Limits

_OPENS_OBJECTS = re.compile(rb'[\s\[]*+\{\s*+["}]|\s*+\[\s*+[\["]').match
_OPENS_VALUES = re.compile(
    rb"\s*+(?:\[\s*+(?:[-\d][-+.\deE]*+\s*+(?:,|\]\s*+(?:\[|\Z))|\]\s*+\Z|null|true|false))"
).match
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN', re.DOTALL)
# What a parsed value takes in memory beyond its text.
_VALUE_BYTES = 48


def is_json(text: bytes, suffix: str) -> bool:
    if suffix in (".json", ".jsonl", ".ndjson") and re.match(rb'\s*+(?:[\[{]|/[/*]|"[^\n]*"\s*\n")', text):
        return not re.match(rb'"[^"\n]*"[,;\t]', text)
    return bool(_OPENS_OBJECTS(text) or _OPENS_VALUES(text))


def read_json(text: bytes, suffix: str, request: TableRequest, limits: Limits, notes: list[str]) -> Table:
    check_expanded(limits, len(text) + _VALUE_BYTES * sum(map(text.count, (b",", b"[", b"{"))))
    check_depth(text, limits)
    if _has_a_value_on_each_line(text, suffix):
        rows = _parse_lines(text, limits)
    else:
        document = _parse(text, 1)
        rows = _rows_of(document, notes) if isinstance(document, dict) else document
    table = read_rows(rows, request, limits)
    table.notes[:0] = notes
    return table


def _parse(text: bytes, first_line: int) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        # Python writes a missing number as NaN, which JSON lacks.
        mended = _STRING_OR_NAN.sub(lambda match: match[1] or b"null", text) if b"NaN" in text else text
        if mended == text:
            raise malformed(error, first_line + error.lineno - 1) from None
    return _parse(mended, first_line)


def _has_a_value_on_each_line(text: bytes, suffix: str) -> bool:
    lines = (line for line in io.BytesIO(text) if not line.isspace())
    first, second = next(lines), next(lines, None)
    if second is None:
        return suffix in (".jsonl", ".ndjson") and not re.match(rb"\s*+\[\s*+[\[{]", first)
    try:
        _parse(first, 1)
    except Invalid:
        return False
    return True


def _parse_lines(text: bytes, limits: Limits) -> list[Any]:
    rows = []
    for number, line in enumerate(io.BytesIO(text), 1):
        if not line.isspace():
            rows.append(_parse(line.rstrip(), number))
            check(limits, "max_rows", len(rows), "rows")
    return rows


def _rows_of(document: dict[str, Any], notes: list[str]) -> list[Any]:
    """The rows in an object: a list under one of its keys, one of pandas' layouts, or the object itself."""
    names, data = document.get("columns", []), document.get("data", [])
    if _is_list_of(names, str) and _is_list_of(data, list) and set(map(len, data)) == {len(set(names))} == {len(names)}:
        return [dict(zip(names, row, strict=True)) for row in data]
    tables = [
        key for key, value in document.items() if _is_list_of(value, dict) or (key == "data" and _is_list_of(value))
    ]
    if tables and "data" not in tables and _is_one_event(document, tables):
        return [document]
    if len(tables) > 1 and "data" not in tables:
        raise Invalid(f"The JSON has lists of rows under {listed(tables)}. Send one of them as the whole file.")
    if tables:
        key = "data" if "data" in tables else tables[0]
        notes.append(f"read the rows under {quoted(key)}")
        return document[key]
    columns = [_column(value) for value in document.values()]
    row_keys = {frozenset(value) for value in document.values() if isinstance(value, dict)}
    if columns and all(columns) and len(set(map(len, columns))) == 1 and len(row_keys) <= 1:
        notes.append("read each key of the JSON object as a column")
        return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
    return [document]


def _is_one_event(document: dict[str, Any], lists: list[str]) -> bool:
    """Whether the object has a user, and its lists have items but no user of their own."""
    outer = candidates(tuple(key for key in document if key not in lists))
    inner = candidates(tuple(f"{key}.{field}" for key in lists for field in document[key][0]))
    return "user" in outer and "item" in inner and "user" not in inner


def _is_list_of(value: Any, kind: type = object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(element, kind) for element in value)


def _column(value: Any) -> list[Any]:
    """The cells of a list, or of an object keyed by row numbers."""
    if isinstance(value, dict) and all(map(str.isdigit, value)):
        return [value[row] for row in sorted(value, key=lambda row: (len(row), row))]
    return value if isinstance(value, list) else []
