"""Cursors. One holds the items shown so far, so none comes back even if scores change between two pages."""

import base64
import struct
import zlib
from operator import sub

import numpy as np

from recserve.errors import Invalid

# A small window, because setting up zlib's usual one takes longer than a query.
_WINDOW_BITS, _MEMORY_LEVEL = 9, 3
# So few items are stored as they are, since packing them takes long and saves little.
_SHORT = 12
# How zlib begins a stream of one block that is not compressed (RFC 1950 and 1951).
_STORED_BLOCK = b"\x18\x19\x01"


def to_cursor(shown: list[int]) -> str:
    numbers = sorted(shown)
    gaps = struct.pack(f"<{len(numbers)}I", *map(sub, numbers, [0, *numbers]))
    # Byte by byte, since the high bytes of the gaps are nearly all zero.
    planes = gaps[::4] + gaps[1::4] + gaps[2::4] + gaps[3::4]
    if len(numbers) > _SHORT:
        packer = zlib.compressobj(1, zlib.DEFLATED, _WINDOW_BITS, _MEMORY_LEVEL)
        packed = packer.compress(planes) + packer.flush()
    else:
        head = _STORED_BLOCK + struct.pack("<Hh", len(planes), ~len(planes))
        packed = head + planes + zlib.adler32(planes).to_bytes(4)
    return base64.urlsafe_b64encode(packed).decode().rstrip("=")


def from_cursor(cursor: str, items: int) -> np.ndarray:
    try:
        unpacker = zlib.decompressobj()
        planes = unpacker.decompress(base64.urlsafe_b64decode(cursor + "=="), 4 * items + 1)
        shown = np.frombuffer(planes, np.uint8).reshape(4, -1).T.copy().view("<u4").cumsum(dtype=np.int64)
        if unpacker.eof and shown.max() < items:
            return shown
    except (ValueError, zlib.error):
        pass
    raise Invalid("`cursor` is not one that this recommender gave. Send an answer's `next` as it is.", "invalid_cursor")
