"""Reading an uploaded file. Its format is told by its content, since its name may be wrong or missing."""

import re
from pathlib import Path

from recserve.data.formats.archives import gunzip, only_table, zip_archive
from recserve.data.formats.decoding import FORMATS, opened, to_utf8
from recserve.data.formats.delimited.reader import read_delimited
from recserve.data.formats.json_files import is_json, read_json
from recserve.data.formats.sheet_sizes import check_xls, check_zipped
from recserve.data.formats.typed_files import read_array, read_columnar
from recserve.data.formats.workbooks import is_workbook, read_workbook
from recserve.data.table.base import Table
from recserve.errors import Unreadable
from recserve.schemas.base import TableRequest
from recserve.settings import Limits

_GZIP, _ZIP, _XLS = b"\x1f\x8b", (b"PK\x03\x04", b"PK\x05\x06"), b"\xd0\xcf\x11\xe0"
_OTHER_FORMATS = {
    rb"%PDF-": "a PDF",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image",
    rb"SQLite format 3": "a database",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"\xff\xff\xff\xff": "an Arrow stream, not an Arrow file",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "compressed, but not by gzip or zip alone",
    rb"(?i)\s*<(\?xml|!doctype|html)": "HTML or XML",
}
_HEAD = 4096
_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")


def read_file(source: Path | bytes, filename: str, request: TableRequest, limits: Limits, lazy: bool = False) -> Table:
    """The table in a file. With `lazy`, it may leave cells in the file until they are asked for."""
    notes: list[str] = []
    if _head(source).startswith(_ZIP):
        with zip_archive(source) as archive:
            if not is_workbook(archive):
                source, filename = only_table(archive, limits, notes)
    table = _read_table(source, filename, request, limits, lazy)
    table.notes[:0] = notes
    return table


def _read_table(source: Path | bytes, filename: str, request: TableRequest, limits: Limits, lazy: bool) -> Table:
    head = _head(source)
    if head.startswith(_GZIP):
        source = gunzip(source, limits)
        head = _head(source)
    if head.startswith((b"PAR1\x15", b"ARROW1\0")):
        return read_columnar(source, head.startswith(b"PAR1"), request, limits, lazy)
    if head.startswith(b"\x93NUMPY"):
        return read_array(source, request, limits)
    for start, name in _OTHER_FORMATS.items():
        if re.match(start, head):
            raise Unreadable(f"The file is {name}. {FORMATS}")
    if head.startswith(_ZIP):
        with zip_archive(source) as archive:
            if not is_workbook(archive):
                raise Unreadable("The file is an archive inside an archive. Unpack it, and send the table.")
            check_zipped(archive, limits)
        return read_workbook(_contents(source), request, limits)
    if head.startswith(_XLS):
        check_xls(raw := _contents(source), limits)
        return read_workbook(raw, request, limits)
    return _read_text(source, Path(filename.lower().removesuffix(".gz")).suffix, request, limits)


def _head(source: Path | bytes) -> bytes:
    with opened(source) as file:
        return file.read(_HEAD)


def _contents(source: Path | bytes) -> bytes:
    return source if isinstance(source, bytes) else source.read_bytes()


def _read_text(source: Path | bytes, suffix: str, request: TableRequest, limits: Limits) -> Table:
    notes: list[str] = []
    raw = _contents(source)
    text = _with_line_feeds(to_utf8(raw, request.encoding, notes))
    if text.count(b"\0", 0, _HEAD) > 1:
        raise Unreadable(f"The file is not text, or is in an unusual `encoding`: then name it. {FORMATS}")
    if b"\x1b" in text and _COLOUR.search(text):
        text = _COLOUR.sub(b"", text)
        notes.append("left out a terminal's colour codes")
    if b"\0" in text:
        text = text.replace(b"\0", b"")
        notes.append("left out NUL characters")
    if text.startswith(b"```") and text.rstrip().endswith(b"\n```"):
        # Copied from a chat or a README, with its code fence.
        text = text[text.index(b"\n") : text.rindex(b"```")]
    if request.delimiter is None and is_json(text, suffix):
        return read_json(text, suffix, request, limits, notes)
    path = source if isinstance(source, Path) and text is raw else None
    return read_delimited(text, path, suffix == ".txt", request, limits, notes)


def _with_line_feeds(text: bytes) -> bytes:
    """Mends the line ends of old Macs and of CRLF written twice over, and drops the end mark of DOS."""
    head = text[: 16 * _HEAD]
    if b"\r\r\n" in head:
        text = text.replace(b"\r\r\n", b"\n")
    elif head.count(b"\r") > 2 * head.count(b"\n"):
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text.removesuffix(b"\x1a")
