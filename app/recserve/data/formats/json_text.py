"""Parsing JSON within the limit on nesting."""

from typing import Any

import numpy as np
import orjson

from recserve.data.limits import check
from recserve.errors import Invalid
from recserve.settings import Limits

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_BLOCK = 1 << 20


def parse_json(raw: bytes, limits: Limits) -> Any:
    check_depth(raw, limits)
    try:
        return orjson.loads(raw.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        raise malformed(error, error.lineno) from None


def malformed(error: orjson.JSONDecodeError, line: int) -> Invalid:
    return Invalid(f"The JSON is malformed at line {line}, column {error.colno}: {error.msg}.", "malformed_json")


def check_depth(raw: bytes, limits: Limits) -> None:
    """Counts the brackets that are open outside strings, without building anything."""
    if len(raw) < _BLOCK and raw.count(b"[") + raw.count(b"{") <= limits.max_json_depth:
        return
    if b"\\" in raw:
        raw = raw.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(raw.translate(None, _NOT_STRUCTURE).replace(b'""', b""), np.uint8)
    depth, in_string = 0, False
    for start in range(0, len(marks), _BLOCK):
        block = marks[start : start + _BLOCK]
        quoted = np.logical_xor.accumulate(block == ord('"')) ^ in_string
        depths = depth + np.cumsum(_STEPS[block] * ~quoted)
        check(limits, "max_json_depth", int(depths.max()), "levels of JSON nesting")
        depth, in_string = int(depths[-1]), bool(quoted[-1])
