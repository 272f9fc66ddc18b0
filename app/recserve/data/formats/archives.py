"""Uploads that are compressed: gzip, and a zip archive that holds one table."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from recserve.data.formats.decoding import opened
from recserve.data.limits import check_expanded
from recserve.data.messages import listed, quoted
from recserve.errors import Unreadable
from recserve.settings import Limits

_BLOCK = 1 << 22
_ADDED_BY_THE_SYSTEM = re.compile(r"(?i)(^|/)(__MACOSX/|\.[^./]|~\$|thumbs\.db$|desktop\.ini$)").search
_DOCUMENTATION = re.compile(r"(?i)(^|/)(readme|licen[cs]e|copying)[^/]*$|\.(md|pdf|html?|docx?|names)$").search


def gunzip(source: Path | bytes, limits: Limits) -> bytes:
    try:
        with opened(source) as file, gzip.open(file) as packed:
            return _expanded(packed, limits)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Unreadable(f"The gzip file is damaged or cut short ({error}). Send it again.") from None


@contextmanager
def zip_archive(source: Path | bytes) -> Iterator[zipfile.ZipFile]:
    """An archive whose members can be expanded a block at a time. Damage, found now or later, is put into words."""
    try:
        with opened(source) as file, zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                if member.flag_bits & 1:
                    raise Unreadable("The zip archive has a password. Unpack it, and send the table.")
                # Python expands a block of bzip2 or LZMA whole, however large it turns out.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise Unreadable("The zip archive is not compressed with Deflate. Unpack it, and send the table.")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError):
        raise Unreadable("The zip archive or workbook is damaged or cut short. Save it again.") from None


def only_table(archive: zipfile.ZipFile, limits: Limits, notes: list[str]) -> tuple[bytes, str]:
    """The contents and name of the one member that can be a table."""
    files = [name for name in archive.namelist() if not name.endswith("/") and not _ADDED_BY_THE_SYSTEM(name)]
    tables = [name for name in files if not _DOCUMENTATION(name)] or files
    if len(tables) != 1:
        held = f"several files: {listed(tables, 10)}" if tables else "no file"
        raise Unreadable(f"The zip archive holds {held}. Send one table, by itself or alone in an archive.")
    if len(files) > 1:
        notes.append(f"read {quoted(tables[0])} of the zip archive's files {listed(files, 5)}")
    with archive.open(tables[0]) as packed:
        return _expanded(packed, limits), tables[0]


def _expanded(packed: gzip.GzipFile | IO[bytes], limits: Limits) -> bytes:
    expanded = io.BytesIO()
    while block := packed.read(_BLOCK):
        check_expanded(limits, expanded.tell() + len(block))
        expanded.write(block)
    return expanded.getvalue()
