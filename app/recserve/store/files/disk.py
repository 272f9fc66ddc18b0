"""Making files durable, and telling a full disk from other failures."""

import errno
import os
import sqlite3
import tempfile
from contextlib import suppress
from pathlib import Path

from recserve.errors import DiskFull, RecserveError

_RESERVE_BYTES = 4 << 20
_SLICE_BYTES = 256 << 10
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def sync(path: Path) -> None:
    """Flush a file, and its entry in the folder, to the disk."""
    for target in (path, path.parent) if os.name == "posix" else (path,):
        descriptor = os.open(target, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def has_room(folder: Path, size: int = _SLICE_BYTES) -> bool:
    """Found by trying, since a disk's free space says nothing of a quota."""
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(size))
    except OSError as failure:
        return failure.errno not in _NO_ROOM
    return True


def adjust_reserve(folder: Path) -> bool:
    """Keep a file of reserved space, and shrink it when the disk is full, since even a delete writes to the database.

    Returns whether it freed any space.
    """
    reserve = folder / "reserve"
    held = reserve.stat().st_size if reserve.exists() else 0
    if held and not has_room(folder):
        os.truncate(reserve, max(held - _SLICE_BYTES, 0))
        return True
    if held < _RESERVE_BYTES and has_room(folder, 2 * _RESERVE_BYTES):
        with suppress(OSError):
            reserve.write_bytes(bytes(_RESERVE_BYTES))
    return False


def explain(failure: BaseException) -> RecserveError | None:
    """The error to answer with, or None if the failure is a bug."""
    if isinstance(failure, RecserveError):
        return failure
    cause = getattr(failure, "orig", failure)
    if getattr(cause, "errno", None) in _NO_ROOM or getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
        return disk_full()
    return None


def disk_full() -> DiskFull:
    return DiskFull(
        "The disk is full, or over its quota, so nothing was stored. "
        "Free some space or delete a model, and send it again."
    )
