"""From the bytes of an upload to UTF-8."""

import codecs
import io
import re
from pathlib import Path
from typing import BinaryIO

import chardet

from recserve.data.messages import counted, quoted
from recserve.errors import Invalid, Unreadable

FORMATS = "Send CSV, TSV, plain text, JSON, JSON Lines, Parquet, Arrow, .npy, xlsx, xls or ods."
_BLOCK = 1 << 20
_SAMPLE_BYTES = 1 << 16
# A bar can also be the second byte of a Chinese or Japanese character.
_CELL_END = re.compile(rb'[,;\t"\r\n\x01]|(?<![\x80-\xff])\|')
# A lone sign among digits, as in £5, says nothing about a language.
_IN_A_WORD = re.compile(rb"[\x80-\xff][@-\xff]|[A-Za-z][\x80-\xff]").search
_ASCII = bytes(range(128))


def opened(source: Path | bytes) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def to_utf8(raw: bytes, encoding: str | None, notes: list[str]) -> bytes:
    """The text in UTF-8 without a byte-order mark. It is `raw` itself if that needs no change."""
    if encoding is None:
        # UTF-16 and UTF-32 are full of zeros, and cannot be cut into cells byte by byte.
        is_wide = raw.count(b"\0", 0, 4096) > 1 or raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        fault = 0 if is_wide else _first_fault(raw)
        if fault is None:
            return raw.removeprefix(codecs.BOM_UTF8)
        if not is_wide and (mended := _without_stray_bytes(raw, fault, notes)):
            return mended
        encoding = _detect(raw[:_SAMPLE_BYTES] if is_wide else _cells_beyond_ascii(raw))
        notes.append(
            f"read the text as {encoding}; set `encoding` if letters look wrong, as on line {line_at(raw, fault)}"
        )
    try:
        return raw.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeDecodeError as error:
        raise wrong_encoding(raw, error.start, encoding) from None
    except (LookupError, ValueError):
        raise Invalid(f"encoding: {quoted(encoding)} is not known. Use a name such as utf-8, cp1252 or gbk.") from None


def line_at(data: bytes, offset: int) -> int:
    return data.count(b"\n", 0, offset) + 1


def wrong_encoding(raw: bytes, offset: int, name: str) -> Invalid:
    line = line_at(raw, offset)
    return Invalid(f"Line {line} is not {quoted(name)} text. Name the file's `encoding`, or save all of it as UTF-8.")


def _first_fault(raw: bytes) -> int | None:
    """The offset of the first byte that is not UTF-8. It decodes in blocks, to hold no copy of a large file."""
    done = len(raw) if raw.isascii() else 0
    while done < len(raw):
        try:
            done += codecs.utf_8_decode(raw[done : done + _BLOCK], "strict", done + _BLOCK >= len(raw))[1]
        except UnicodeDecodeError as error:
            return done + error.start
    return None


def _without_stray_bytes(raw: bytes, fault: int, notes: list[str]) -> bytes | None:
    """The text with U+FFFD for what is not UTF-8; None if that is most of its characters beyond ASCII."""
    text = raw.decode(errors="replace")
    stray = text.count("\ufffd") - raw.count("\ufffd".encode())
    beyond_ascii = len(text) - len(raw) + len(raw.translate(None, _ASCII))
    if 2 * stray > beyond_ascii and not raw.startswith(codecs.BOM_UTF8):
        return None
    notes.append(
        f"read {counted(stray, 'stray byte')} in the UTF-8 text as \ufffd, the first on line {line_at(raw, fault)}"
    )
    return text.removeprefix("\ufeff").encode()


def _cells_beyond_ascii(raw: bytes) -> bytes:
    """The distinct cells with words that are not ASCII. Ids and numbers around them would drown the evidence."""
    cells: dict[bytes, None] = {}
    size = 0
    for line in io.BytesIO(raw):
        if not line.isascii():
            new = {cell: None for cell in _CELL_END.split(line) if cell not in cells and _IN_A_WORD(cell)}
            cells |= new
            if (size := size + sum(map(len, new))) > _SAMPLE_BYTES:
                break
    return b"".join(cell + b"\n" for cell in cells)


def _detect(sample: bytes) -> str:
    candidates = chardet.detect_all(
        sample,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        compat_names=False,
        no_match_encoding=None,
        empty_input_encoding="cp1252",
    )
    # Names from several Western languages fit no one language well, and often Czech or Latvian slightly better.
    encoding = max(candidates, key=lambda one: one["confidence"] * (2 if one["encoding"] == "cp1252" else 1))[
        "encoding"
    ]
    if encoding is None:
        raise Unreadable(f"The file is not text in a known encoding. Name its `encoding`. {FORMATS}")
    return encoding
