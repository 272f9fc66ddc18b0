"""Reading a long JSON table without a Python object for each cell.

Programs write every row alike, so the first row serves as a template: the bytes between its values. A kernel checks the
other rows against it and copies their values out as CSV for Polars, both on all cores. Polars' own JSON reader takes
three times as long, and simdjson has no way to read objects by column. Any other table is left to `parse_json`.
"""

import json
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from operator import or_
from typing import Any

import numpy as np
import polars as pl

from recserve.data.cells.numerals import Notation
from recserve.data.formats.json_text import parse_json
from recserve.data.limits import check_shape
from recserve.data.table import headers
from recserve.data.table.base import FrameTable, Table
from recserve.data.table.json_rows import read_rows
from recserve.errors import Invalid
from recserve.kernels.jit import kernel
from recserve.kernels.pool import map_blocks
from recserve.kernels.simd.internals import unmanaged_inline
from recserve.schemas.base import TableRequest
from recserve.settings import Limits

SHORTEST_BODY = 256 << 10
"""Below this, Python objects are as quick."""

_OPENING = re.compile(rb'"data"[ \t\r\n]*+:[ \t\r\n]*+(\[)[ \t\r\n]*+(?=[\[{])')
_COMMA, _CLOSING = re.compile(rb"[ \t\r\n]*+,[ \t\r\n]*+"), re.compile(rb"[ \t\r\n]*+\]")
# In valid JSON: a key with its colon, or else a value that is no list or object.
_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"\s*+:|("(?:[^"\\]|\\.)*+"|[-+.\w]++)')
_LONGEST_ROW = 1 << 18
_BLOCK_BYTES = 1 << 22

_INTEGER, _FLOAT, _TEXT, _BOOLEAN, _NULL, _LONG_INTEGER = 1, 2, 4, 8, 16, 32
_NUMBER = _INTEGER | _FLOAT
_TYPES = {
    0: pl.String,
    _INTEGER: pl.Int64,
    _LONG_INTEGER: pl.Int64,
    _INTEGER | _LONG_INTEGER: pl.Int64,
    _FLOAT: pl.Float64,
    _NUMBER: pl.Float64,
    _TEXT: pl.String,
    _BOOLEAN: pl.Boolean,
}
# A whole number of so many digits is exact as a float too. A longer one may not share its column with floats.
_MOST_DIGITS = 15
_QUOTE, _BACKSLASH, _SPACE, _MINUS, _PLUS, _POINT, _ZERO, _NINE, _E, _SEPARATOR, _NEWLINE = b'"\\ -+.09e,\n'
_WORDS = np.array([list(b"null "), list(b"true "), list(b"false")], np.uint8)


@dataclass(frozen=True)
class Columns:
    """The rows of a JSON table as a frame. It is `named` if they were objects."""

    frame: pl.DataFrame
    named: bool

    def table(self, request: TableRequest, limits: Limits) -> Table:
        """What `read_rows` makes of the same rows."""
        frame = self.frame
        if request.header and not self.named:
            return read_rows(list(map(list, frame.rows())), request, limits)
        check_shape(limits, frame.height, frame.width)
        if request.names is not None:
            frame = frame.rename(dict(zip(frame.columns, headers.given(request.names, frame.width), strict=True)))
        notation = Notation(request.decimal, ".", request.day_first)
        return FrameTable(frame, self.named or request.names is not None, [], notation, typed=True)


def parse_table_body(body: bytes, limits: Limits) -> dict[str, Any] | None:
    """The body's fields, with `Columns` as `data`. None unless its rows are alike, and their texts have no escapes."""
    if not (opening := _OPENING.search(body)) or not (first := _first_row(body, opening.end())):
        return None
    if not (comma := _COMMA.match(body, opening.end() + len(first))):
        return None
    values = [token.span(1) for token in _TOKEN.finditer(first) if token[1]]
    edges = [0, *(edge for span in values for edge in span), len(first)]
    pieces = [first[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)] + [comma[0]]
    starts = _block_starts(body, opening.end(), pieces)
    copied = _as_csv(body, starts, pieces) if values else None
    if values and not copied and len(starts) > 1:
        copied = _as_csv(body, starts[:1], pieces)
    if not copied:
        return None
    blocks, kinds, end = copied
    # The marker shows that the key was the body's own `data`, and the parser checks all that the kernel did not.
    marker = secrets.token_hex(8)
    with suppress(Invalid, pl.exceptions.ComputeError):
        fields = parse_json(b'%s["%s",%s]%s' % (body[: opening.start(1)], marker.encode(), first, body[end:]), limits)
        if isinstance(fields, dict) and isinstance(data := fields.get("data"), list) and data[:1] == [marker]:
            columns = _columns(data[1], blocks, kinds)
            return fields | {"data": columns} if columns else None
    return None


def _block_starts(body: bytes, first_row: int, pieces: list[bytes]) -> list[int]:
    """Places, a block apart, where a row seems to start. A text or a list inside a row may look the same."""
    between = pieces[-2] + pieces[-1]
    # Polars takes some time for each column of each block, so a wide table gets longer ones.
    starts, size = [first_row], _BLOCK_BYTES * (1 + len(pieces) // 200)
    while (found := body.find(between + pieces[0], starts[-1] + size)) >= 0:
        starts.append(found + len(between))
    return starts


def _as_csv(body: bytes, starts: list[int], pieces: list[bytes]) -> tuple[list[bytes], list[int], int] | None:
    """The rows as blocks of CSV, each column's kinds, and the place after the table.

    None if a row differs from the template `pieces`, or if a block does not start where the one before it ends.
    """
    template, bounds = np.frombuffer(b"".join(pieces), np.uint8), np.cumsum([0, *map(len, pieces)])
    stops, kinds = [*starts[1:], len(body)], np.zeros((len(starts), len(pieces) - 2), np.uint8)

    def copy(block: int, _: int) -> tuple[int, bytes]:
        # The kernel looks a few bytes past a row. Its kinds are kept apart from those that other threads write.
        text, own_kinds = np.frombuffer(body, np.uint8)[: stops[block] + 4], kinds[block].copy()
        lines = np.empty(len(text) - starts[block], np.uint8)
        end, length = _copy_values(text, starts[block], stops[block], template, bounds, lines, own_kinds)
        kinds[block] = own_kinds
        return end, lines[:length].tobytes()

    blocks: list[bytes] = []
    for (end, lines), stop in zip(map_blocks(copy, len(starts), 1), stops, strict=True):
        blocks.append(lines)
        if lines and (closing := _CLOSING.match(body, end)):
            return blocks, np.bitwise_or.reduce(kinds[: len(blocks)]).tolist(), closing.end()
        if end + len(pieces[-1]) != stop:
            break
    return None


def _first_row(body: bytes, start: int) -> bytes | None:
    with suppress(ValueError, RecursionError):
        # In Latin-1, characters are bytes.
        row, length = json.JSONDecoder(object_pairs_hook=_without_repeats).raw_decode(
            body[start : start + _LONGEST_ROW].decode("latin-1")
        )
        return body[start : start + length] if row else None
    return None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(row := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return row


def _columns(first: dict[str, Any] | list[Any], blocks: list[bytes], kinds: list[int]) -> Columns | None:
    """A column holds values of one type, or lists of numbers."""
    cells = first if isinstance(first, dict) else {str(at): cell for at, cell in enumerate(first)}
    starts = list(accumulate((len(cell) if isinstance(cell, list) else 1 for cell in cells.values()), initial=0))
    types, columns = list[Any](), list[pl.Expr]()
    for (name, cell), start, stop in zip(cells.items(), starts, starts[1:], strict=False):
        if isinstance(cell, list) and cell and {type(each) for each in cell} <= {int, float}:
            kind = reduce(or_, kinds[start:stop])
            types += [None if kind & ~_NUMBER else _TYPES[kind]] * len(cell)
            columns.append(pl.concat_arr(pl.nth(range(start, stop))).arr.to_list().alias(name))
        elif isinstance(cell, list | dict):
            return None
        else:
            types.append(_TYPES.get(kinds[start] & ~_NULL))
            columns.append(pl.nth(start).alias(name))
    if None in types or len(types) != len(kinds):
        return None
    schema = {str(at): each for at, each in enumerate([*types, pl.String])}
    frame = pl.scan_csv(blocks, has_header=False, schema=schema).collect()
    return Columns(frame.select(columns), isinstance(first, dict))


@unmanaged_inline
def _skip(text: np.ndarray, at: int, wanted: np.ndarray, start: int, stop: int) -> int:
    """The place after `wanted[start:stop]` if it stands at `at`, or else -1."""
    if at + stop - start >= len(text):
        return -1
    differences = 0
    for offset in range(np.uint64(stop - start)):
        differences |= text[np.uint64(at) + offset] ^ wanted[np.uint64(start) + offset]
    return -1 if differences else at + stop - start


@unmanaged_inline
def _after_digits(text: np.ndarray, at: int) -> int:
    while at < len(text) - 3 and _ZERO <= text[np.uint64(at)] <= _NINE:
        at += 1
    return at


@unmanaged_inline
def _scan_value(text: np.ndarray, at: int) -> tuple[int, int]:
    """The end and the kind of the value that starts here. The kind is 0 if it is malformed, or not a plain one."""
    if text[at] == _QUOTE:
        at += 1
        while at < len(text) - 1 and text[at] >= _SPACE and text[at] != _QUOTE and text[at] != _BACKSLASH:
            at += 1
        return at + 1, _TEXT if text[at] == _QUOTE else 0
    if text[at] > _NINE:
        for word in range(len(_WORDS)):
            end = _skip(text, at, _WORDS[word], 0, 5 if word == 2 else 4)
            if end > 0:
                return end, _BOOLEAN if word else _NULL
        return at, 0
    start = at + (text[at] == _MINUS)
    end, kind = _after_digits(text, start), _INTEGER
    if end == start or (end > start + 1 and text[start] == _ZERO):
        return end, 0
    if end - start > _MOST_DIGITS:
        return end, _LONG_INTEGER
    if text[end] == _POINT:
        start, kind = end + 1, _FLOAT
        end = _after_digits(text, start)
    if end > start and text[end] | _SPACE == _E:
        start, kind = end + 1, _FLOAT
        start += text[start] == _MINUS or text[start] == _PLUS
        end = _after_digits(text, start)
        # A longer exponent may overflow, which JSON parsers refuse.
        if end - start > 2:
            return end, 0
    return end, kind if end > start else 0


@kernel
def _copy_values(
    text: np.ndarray, at: int, stop: int, template: np.ndarray, bounds: np.ndarray, lines: np.ndarray, kinds: np.ndarray
) -> tuple[int, int]:
    """Copy the rows of `text[at:stop]` into `lines` as CSV, and return where they end in each; (0, 0) if one differs.

    Piece i of `template` is `template[bounds[i]:bounds[i + 1]]`. A row has one before each value and one after the
    last, and the final piece stands between rows. `kinds`, uint8[values], collects the bits of each column's kinds.
    Every value is followed by a comma, so that a lone null makes no empty line.
    """
    width, length = len(kinds), 0
    while True:
        for column in range(width):
            at = _skip(text, at, template, bounds[column], bounds[column + 1])
            if at < 0 or at > len(text) - 4:
                return 0, 0
            end, kind = _scan_value(text, at)
            if not kind:
                return 0, 0
            kinds[column] |= kind
            if kind != _NULL:
                for offset in range(np.uint64(end - at)):
                    lines[np.uint64(length) + offset] = text[np.uint64(at) + offset]
                length += end - at
            lines[length] = _SEPARATOR
            at, length = end, length + 1
        at = _skip(text, at, template, bounds[width], bounds[width + 1])
        if at < 0:
            return 0, 0
        lines[length] = _NEWLINE
        length += 1
        following = _skip(text, at, template, bounds[width + 1], bounds[width + 2])
        if following < 0 or following >= stop:
            return at, length
        at = following


def warm() -> None:
    parse_table_body(b'{"data": [[1], [2]] }', Limits())
