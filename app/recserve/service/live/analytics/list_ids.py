"""A `recommendation_id` holds all that the report needs to know of its list, so no list is stored."""

import binascii
import random
import re
import string
import struct
from collections.abc import Sequence

import numpy as np

from recserve.kernels.jit import exact_kernel

PREVIEW = "preview"
"""The id of a list that is not counted."""

SERVED = np.dtype(
    [
        ("day", "<u2"),
        ("placement", "<u4"),
        ("arm", "u1"),
        ("variant", "<u4"),
        ("bucket", "u1"),
        ("serial", "<u8"),
        ("is_old", "?"),
    ]
)
"""What an id says: `variant` is the arm of its variant or 0, `bucket` is its user's, and `serial` is random.

One that `is_old` comes from release 0.1.0, and has neither the bucket nor the items.
"""

_HEAD = struct.Struct("<HIBIB6s")
_MARK, _HEAD_BYTES = ord("R"), _HEAD.size
# A short list's items follow as the low 16 bits of their numbers. A longer list has a bitmap of this size instead.
_BITMAP_BYTES = 512
_RANDOM = random.Random()
_TO_URL = bytes.maketrans(b"+/", b"-_")
_ALPHABET = string.ascii_uppercase + string.ascii_lowercase + string.digits + "-_"
_DIGITS = np.array([_ALPHABET.find(chr(byte)) for byte in range(256)])
_RELEASED = re.compile(r"r([0-9a-f]{4})([0-9a-f]{8})([0-2])([0-9a-f]{16})").fullmatch


def make_id(day: int, placement: int, arm: int, variant: int, bucket: int, items: np.ndarray) -> str:
    if 2 * len(items) < _BITMAP_BYTES:
        packed = items.astype("<u2")
    else:
        bits = 8 * _BITMAP_BYTES
        packed = np.packbits(np.bincount(items % bits, minlength=bits) > 0, bitorder="little")
    content = _HEAD.pack(day, placement, arm, variant, bucket, _RANDOM.randbytes(6)) + packed.tobytes()
    return "R" + binascii.b2a_base64(content).translate(_TO_URL, b"=\n").decode()


def parse_ids(ids: Sequence[str], items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each id as `SERVED`, and whether recserve made it for a list that had the int32 item in the same place.

    That is never wrong about an item of the list. In a large catalogue it may take another for one of them.
    """
    encoded, served = list(map(str.encode, ids)), np.zeros(len(ids), SERVED)
    text, ends = np.frombuffer(b"".join(encoded), np.uint8), np.fromiter(map(len, encoded), np.int64).cumsum()
    is_listed = _decode(text, ends, items, served.view(np.uint8).reshape(len(ids), SERVED.itemsize))
    for at in np.flatnonzero(~is_listed).tolist():
        if found := _RELEASED(ids[at]):
            day, placement, arm, serial = (int(part, 16) for part in found.groups())
            served[at], is_listed[at] = (day, placement, arm, 0, 0, serial, True), True
    return served, is_listed


@exact_kernel
def _decode(text: np.ndarray, ends: np.ndarray, items: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """Put the head of each id that `make_id` made in its row of `heads`, and return which of them have their item."""
    is_listed, content = np.zeros(len(ends), np.bool_), np.empty(_HEAD_BYTES + _BITMAP_BYTES, np.uint8)
    for at, item in enumerate(items):
        id = text[ends[at - 1] if at else 0 : ends[at]]
        if not len(id) or id[0] != _MARK:
            continue
        size = bits = held = 0
        for character in id[1:]:
            if _DIGITS[character] >= 0 and size < len(content):
                bits, held = (bits << 6 | _DIGITS[character]) & 0xFFFF, held + 6
                if held >= 8:
                    held -= 8
                    content[size] = bits >> held
                    size += 1
        for place in range(min(size, _HEAD_BYTES)):
            heads[at, place] = content[place]
        if size == len(content):
            is_listed[at] = content[_HEAD_BYTES + item // 8 % _BITMAP_BYTES] >> item % 8 & 1
        else:
            for place in range(_HEAD_BYTES, size - 1, 2):
                is_listed[at] |= content[place] + 256 * content[place + 1] == item & 0xFFFF
    return is_listed


def warm() -> None:
    parse_ids([PREVIEW], np.zeros(1, np.int32))
