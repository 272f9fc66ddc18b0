"""Lists, vectors and objects that were written into a cell as text, by JSON, Python, NumPy, R or PostgreSQL."""

import ast
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import orjson
import polars as pl

from recserve.data.cells.values import as_category, as_text, plain, trimmed

_NUMBER = r"(?:[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|null|NULL|None|nan|NaN|\.\.\.)"
_NUMBERS = rf"\s*{_NUMBER}(?:(?:\s*,\s*{_NUMBER})*|(?:\s+{_NUMBER})*)\s*"
_VECTOR = rf"^(?:\[{_NUMBERS}\]|\[\[{_NUMBERS}\]\]|\{{{_NUMBERS}\}})$"
# What NumPy and PyTorch print around a whole array, and NumPy 2 around each element of a list.
_ARRAY_CALL = r"(?s)^(?:array|tensor)\((\[.*\])[^\[\]]*\)$"
_SCALAR_CALL = r"np\.[a-z]+[0-9]*_?\(([^()]*)\)"
# Accountants write -1,234.5 as (1,234.5), so a tuple needs a space after its comma, or two decimal points.
_TUPLE = r"(?s)^c?\((.*(?:,\s|\..*,.*\.).*)\)$"

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_PYTHON_TOKEN = re.compile(rf"""({_QUOTED})(\s++(?=['"]))?|\b(nan)\b|['"].*""", re.DOTALL)
_ELEMENT = r'"(?:[^"\\]|\\.)*+"|[^\s,"{}\[\]][^,"{}\[\]]*+'
_ELEMENTS = re.compile(_ELEMENT, re.DOTALL).findall
_BARE_LIST = re.compile(rf"[{{\[]++\s*+(?:{_ELEMENT})(?:[}}\]]*+,\s*+[{{\[]*+(?:{_ELEMENT}))*+[}}\]]++", re.DOTALL)
# A GUID as Windows writes it, and a template's placeholder.
_NO_LIST = re.compile(r"\{[0-9A-Fa-f-]{36}\}|\{\{[^,]*\}\}").fullmatch
_ONE_BRACKETED_WORD = re.compile(r"""\[[^,'"\[\]]+\]""").fullmatch
_OPENINGS = ("[", "{", "('", '("', "c(", "array(")
_DEEPEST = 32
# Python's syntax tree takes a hundred times the memory of its text.
_LONGEST_LITERAL = 1 << 20

# A cell with an unknown escape, such as \d, is no matter for the server's log.
warnings.filterwarnings("ignore", module="<cell>")


def number_lists(cells: pl.Series) -> pl.Series:
    """The column as lists of floats; null where a cell is neither a list of numbers nor the text of one."""
    if isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype.inner.is_numeric():
        return cells.cast(pl.List(pl.Float32 if cells.dtype.inner == pl.Float32 else pl.Float64))
    text = trimmed(as_text(cells))
    if text.str.contains("(", literal=True).any():
        text = text.str.replace(_ARRAY_CALL, "$1").str.replace_all(_SCALAR_CALL, "$1").str.replace(_TUPLE, "[$1]")
    text = text.set(~text.str.contains(_VECTOR).fill_null(False), None).str.strip_chars("[]{} \t\r\n")
    if not text.str.contains(",", literal=True).all():
        text = text.str.replace_all(r"[\s,]+", ",")
    return text.str.split(",").list.eval(pl.element().str.strip_chars().cast(pl.Float64, strict=False))


def parse_nested(cell: str) -> list[Any] | dict[str, Any] | None:
    """The list or object that a cell spells, in values that JSON can hold; None if it spells neither."""
    cell = cell.strip()
    if not cell.startswith(_OPENINGS) or _NO_LIST(cell):
        return None
    if cell == "{}":
        return []
    for parse in (orjson.loads, _python_literal, _bare_list):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = _as_json(parse(cell), _DEEPEST)
            return value if isinstance(value, list | dict) else None
    return None


def as_list(value: Any) -> list[Any] | None:
    """A cell of a column of lists as one flat list. A lone value is a list of one, and a missing cell is None."""
    if isinstance(value, str):
        parsed = parse_nested(value)
        value = as_category(value) if parsed is None else parsed
    if not isinstance(value, list):
        return None if value is None else [value]
    return _flat(value)


def are_lists(values: Sequence[Any]) -> bool:
    """Whether most of the filled cells are lists, or the text of one."""
    filled = [value for value in values if (as_category(value) if isinstance(value, str) else value) is not None]
    parsed = [parse_nested(cell) if isinstance(cell, str) else cell for cell in filled]
    lists = [cell for cell, value in zip(filled, parsed, strict=True) if isinstance(value, list)]
    # Cells such as [REC] and [deleted] prove nothing by themselves.
    is_proven = any(not isinstance(cell, str) or not _ONE_BRACKETED_WORD(cell.strip()) for cell in lists)
    # Beside objects, {} is an empty object and not PostgreSQL's empty list.
    if all(cell == "{}" for cell in lists) and any(isinstance(value, dict) for value in parsed):
        return False
    return is_proven and 2 * len(lists) >= len(filled)


def _flat(values: list[Any]) -> list[Any]:
    parts = (_flat(value) if isinstance(value, list) else [value] for value in values if value is not None)
    return [element for part in parts for element in part]


def _python_literal(cell: str) -> Any:
    def mend(token: re.Match[str]) -> str:
        # NumPy prints texts with no comma between them, which Python would join into one.
        return "None" if token[3] else token[1] + "," if token[2] else token[0]

    if len(cell) > _LONGEST_LITERAL:
        raise ValueError("too long")
    cell = re.sub(_SCALAR_CALL, r"\1", re.sub(_ARRAY_CALL, r"\1", cell))
    if cell.startswith("c(") and cell.endswith(")"):
        cell = f"[{cell[2:-1]}]"
    if "'" not in cell and not cell.startswith(("[", "(")):
        raise ValueError("braces without Python's quotes are PostgreSQL's, whose order and escapes differ")
    tree = ast.parse(_PYTHON_TOKEN.sub(mend, cell), "<cell>", "eval").body
    # A set is read as a list, to keep the order in which it was written.
    return ast.literal_eval(ast.List(tree.elts) if isinstance(tree, ast.Set) else tree)


def _bare_list(cell: str) -> list[Any]:
    """PostgreSQL's {vegan,"gluten free"}, or Java's and Spark's [vegan, raw]."""
    if not _BARE_LIST.fullmatch(cell) or cell[0] + cell[-1] not in ("{}", "[]"):
        raise ValueError("no list")
    return [_bare_element(element.strip()) for element in _ELEMENTS(cell)]


def _bare_element(text: str) -> Any:
    if text.startswith('"'):
        return re.sub(r"(?s)\\(.)", r"\1", text[1:-1])
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?", text):
        return orjson.loads(text)
    return None if text in ("NULL", "null") else text


def _as_json(value: Any, depth: int) -> Any:
    if not depth:
        raise ValueError("nested too deeply")
    if isinstance(value, dict):
        return {_as_json(str(key), 1): _as_json(element, depth - 1) for key, element in value.items()}
    if isinstance(value, list | tuple | set):
        elements = sorted(value, key=str) if isinstance(value, set) else value
        return [_as_json(element, depth - 1) for element in elements]
    if isinstance(value, str):
        # An escape can spell half of a surrogate pair, which UTF-8 cannot hold.
        return value.encode(errors="replace").decode()
    return str(value) if isinstance(value, int) and abs(value) >= 2**63 else plain(value)
