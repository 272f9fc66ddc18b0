"""Writing to people and to pipes. Text from data is never markup, and never reaches a terminal as a control code."""

import codecs
import json
import re
import shutil
import sys
from collections.abc import Iterable
from itertools import islice
from typing import Any

Row = dict[str, Any]

# Control characters, and the marks that reorder or break a line.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNSAFE_IN_LINES = re.compile(rf"(?![\n\t]|\r\n){_UNSAFE.pattern}")
_BLOCK_ROWS = 1000
_LEAST_LAST_WIDTH = 24


def _escaped(match: re.Match[str]) -> str:
    return {"\n": r"\n", "\t": r"\t"}.get(match[0], f"\\u{ord(match[0]):04x}")


def safe(text: str) -> str:
    return _UNSAFE.sub(_escaped, text)


def say(text: str) -> None:
    print(safe(text))


def note(text: str) -> None:
    """A remark beside the answer, which a pipe does not get."""
    sys.stdout.flush()
    print(safe(text), file=sys.stderr)


def write_json(value: Any, *, indent: bool) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=2 if indent else None)
    sys.stdout.buffer.write(_UNSAFE_IN_LINES.sub(_escaped, text).encode() + b"\n")


class _Terminal:
    """A binary file that shows what it is given."""

    def __init__(self) -> None:
        self._decode = codecs.getincrementaldecoder("utf-8-sig")("replace").decode

    def write(self, chunk: bytes) -> None:
        sys.stdout.write(_UNSAFE_IN_LINES.sub(_escaped, self._decode(chunk.replace(b"\r", b""))))


def byte_stream() -> Any:
    """A pipe gets the server's bytes as they are."""
    return _Terminal() if sys.stdout.isatty() else sys.stdout.buffer


def format_value(value: Any, padded: bool = False) -> str:
    """A value as a person reads it. Numbers that are `padded` with zeros line up in a column."""
    if isinstance(value, float):
        if value != 0 and not 1e-3 <= abs(value) < 1e15:
            return f"{value:.3g}"
        return f"{value:.4f}" if padded else f"{value:.4f}".rstrip("0").removesuffix(".")
    if isinstance(value, list):
        return ", ".join(map(_nested, value))
    if isinstance(value, dict):
        return ", ".join(f"{name}={_nested(each)}" for name, each in value.items() if each is not None)
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _nested(value: Any) -> str:
    return f"({format_value(value)})" if isinstance(value, list | dict) else format_value(value)


def _column(values: list[Any]) -> tuple[list[str], bool]:
    """The cells as text, and whether they are numbers."""
    padded = not all(value.is_integer() for value in values if isinstance(value, float))
    is_numeric = all(type(value) in (int, float) for value in values if value is not None)
    return [safe(format_value(value, padded)) for value in values], is_numeric


def write_table(rows: Iterable[Row]) -> int:
    """Write aligned columns, a block of rows at a time, and return how many rows there were."""
    from rich.cells import cell_len

    remaining, total, widths = iter(rows), 0, dict[str, int]()
    while block := list(islice(remaining, _BLOCK_ROWS)):
        filled = {name for row in block for name, value in row.items() if value is not None}
        new = [name for name in dict.fromkeys(name for row in block for name in row) if name in filled - widths.keys()]
        columns = []
        for name in [*widths, *new]:
            cells, is_numeric = _column([row.get(name) for row in block])
            cells = [safe(name), *cells] if new else cells
            widths[name] = max(widths.get(name, 0), *map(cell_len, cells))
            gaps = [" " * (widths[name] - cell_len(cell)) for cell in cells]
            columns.append([gap + cell if is_numeric else cell + gap for cell, gap in zip(cells, gaps, strict=True)])
        lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
        if sys.stdout.isatty():
            lines = _cut_to_terminal(lines, before_last=sum(width + 2 for width in list(widths.values())[:-1]))
            lines[:1] = [f"\x1b[1m{lines[0]}\x1b[0m"] if new else lines[:1]
        print("\n".join(lines))
        total += len(block)
    return total


def _cut_to_terminal(lines: list[str], before_last: int) -> list[str]:
    """On a terminal the last column is cut, rather than wrapped."""
    from rich.cells import cell_len, set_cell_size

    room = max(shutil.get_terminal_size().columns, before_last + _LEAST_LAST_WIDTH)
    return [line if cell_len(line) <= room else set_cell_size(line, room - 1) + "…" for line in lines]
