"""From the bytes of an upload to UTF-8."""

import codecs
import gzip
import io
import zlib
from functools import partial
from pathlib import Path
from typing import BinaryIO

import chardet

from recserve.data.cells import quoted
from recserve.data.limits import check_expanded
from recserve.errors import Invalid, Unreadable
from recserve.settings import Limits

FORMATS = "Send CSV, TSV, plain text, JSON, JSON Lines, Parquet, xlsx, Arrow or .npy."
_UTF8 = ("ascii", "utf-8", "utf-8-sig")
# Left to choose among all code pages, the library takes a table's few accents or pound signs for another alphabet.
_ENCODINGS = (*_UTF8, "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1251", "gb18030", "cp932")
_detect = partial(chardet.detect, include_encodings=_ENCODINGS, no_match_encoding=None, compat_names=False)
_BLOCK = 1 << 22


def opened(source: Path | bytes) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def gunzip(source: Path | bytes, limits: Limits) -> bytes:
    expanded = io.BytesIO()
    try:
        with opened(source) as file, gzip.open(file) as packed:
            while block := packed.read(_BLOCK):
                check_expanded(limits, expanded.tell() + len(block))
                expanded.write(block)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Unreadable(f"The gzip file is damaged or cut short ({error}). Send it again.") from None
    return expanded.getvalue()


def to_utf8(raw: bytes, encoding: str | None, notes: list[str]) -> bytes:
    """The text in UTF-8 without a byte-order mark. It is `raw` itself if that needs no change."""
    name = encoding or _detect(raw, max_bytes=len(raw) + 1)["encoding"]
    if name is None:
        raise Unreadable(f"The file is not text in a known encoding. Name its `encoding`. {FORMATS}")
    if encoding is None and name in _UTF8:
        # Whichever parser reads the text also checks it, so it need not be decoded here.
        return raw.removeprefix(codecs.BOM_UTF8)
    if encoding is None:
        notes.append(f"read the text as {name}; set `encoding` if letters look wrong")
    try:
        return raw.decode(name).removeprefix("\ufeff").encode()
    except UnicodeDecodeError as error:
        raise wrong_encoding(raw, error.start, name) from None
    except (LookupError, ValueError):
        raise Invalid(f"encoding: {quoted(name)} is not known. Use a name such as utf-8, cp1252 or gbk.") from None


def wrong_encoding(raw: bytes, offset: int, name: str) -> Invalid:
    line = raw.count(b"\n", 0, offset) + 1
    return Invalid(f"Line {line} is not {quoted(name)} text. Name the file's `encoding`, or save all of it as UTF-8.")
