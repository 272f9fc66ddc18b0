"""A `recommendation_id` holds all that the report needs to know of its list, so no list is stored."""

import binascii
import random
import re
import struct
from typing import NamedTuple

import numpy as np

PREVIEW = "preview"
"""The id of a list that is not counted."""

_HEAD = struct.Struct("<HIBIB6s")
# A short list's items follow as the low 16 bits of their numbers. A longer list has a bitmap of this size instead.
_BITMAP_BYTES = 512
_RANDOM = random.Random()
_TO_URL, _FROM_URL = bytes.maketrans(b"+/", b"-_"), bytes.maketrans(b"-_", b"+/")
_RELEASED = re.compile(r"r([0-9a-f]{4})([0-9a-f]{8})([0-2])([0-9a-f]{16})").fullmatch


class ServedList(NamedTuple):
    """What an id says."""

    day: int
    placement: int
    arm: int
    variant: int
    """The arm of its variant, or 0."""
    bucket: int | None
    """Its user's. None in the ids of release 0.1.0, which do not have the items either."""
    serial: int
    """Random."""
    items: bytes

    def has(self, item: int) -> bool:
        """Never wrong about an item of the list. In a large catalogue it may take another for one of them."""
        if self.bucket is None:
            return True
        if len(self.items) == _BITMAP_BYTES:
            return bool(self.items[item // 8 % _BITMAP_BYTES] >> item % 8 & 1)
        return item & 0xFFFF in struct.unpack_from(f"<{len(self.items) // 2}H", self.items)


def make_id(day: int, placement: int, arm: int, variant: int, bucket: int, items: np.ndarray) -> str:
    if 2 * len(items) < _BITMAP_BYTES:
        packed = items.astype("<u2")
    else:
        bits = 8 * _BITMAP_BYTES
        packed = np.packbits(np.bincount(items % bits, minlength=bits) > 0, bitorder="little")
    content = _HEAD.pack(day, placement, arm, variant, bucket, _RANDOM.randbytes(6)) + packed.tobytes()
    return "R" + binascii.b2a_base64(content).translate(_TO_URL, b"=\n").decode()


def parse_id(text: str) -> ServedList | None:
    """None for an id that recserve did not make."""
    if text.startswith("R"):
        try:
            content = binascii.a2b_base64(text[1:].encode().translate(_FROM_URL) + b"==")
            day, placement, arm, variant, bucket, serial = _HEAD.unpack_from(content)
        except (ValueError, struct.error):
            return None
        return ServedList(day, placement, arm, variant, bucket, int.from_bytes(serial), content[_HEAD.size :])
    if found := _RELEASED(text):
        day, placement, arm, serial = (int(part, 16) for part in found.groups())
        return ServedList(day, placement, arm, 0, None, serial, b"")
    return None
