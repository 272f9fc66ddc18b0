"""Checkpoints: copies of large event logs, in the form that memory has them. Any of them may be deleted at any time.

One is two files, named by its `Stamp`. `.pages` holds no id, and workers map it.
`.index` has the other arrays. Both are checksummed, so they need not be synced.
"""

import shutil
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
from sqlalchemy import Connection

from recserve.store.events.edits import only_merged_since

FOLDER = "checkpoints"


class Stamp(NamedTuple):
    """A recommender's key, and its count of edits and revision when the checkpoint was made."""

    key: int
    edits: int
    revision: int


class Checkpoint(NamedTuple):
    pages: Sequence[np.ndarray]
    """int64 arrays."""
    arrays: Mapping[str, np.ndarray]


class Checkpoints:
    """Owns the folder. Any thread of any process may call it, with no lock."""

    def __init__(self, root: Path, mapped: bool) -> None:
        self._folder, self._mapped = root / FOLDER, mapped

    def latest(self, key: int, edit_counts: range) -> Stamp | None:
        """Of those with one of these counts of edits. It may be unfinished."""
        stamps = map(_stamp, self._folder.glob(f"{key}-*"))
        return max((stamp for stamp in stamps if stamp.edits in edit_counts), default=None)

    def write(self, stamp: Stamp, checkpoint: Checkpoint, is_current: Callable[[], bool]) -> None:
        """The files are made before `is_current` is asked, so that any later deletion finds and deletes them."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        size = sum(each.nbytes for each in (*checkpoint.pages, *checkpoint.arrays.values()))
        if shutil.disk_usage(self._folder).free < 4 * size:
            return
        paths = self._paths(stamp)
        with suppress(FileExistsError), ExitStack() as undo, paths[0].open("xb") as pages, paths[1].open("wb") as index:
            undo.callback(_remove, paths)
            if is_current():
                checksum = 0
                for page in checkpoint.pages:
                    pages.write(page.data)
                    checksum = zlib.crc32(page.data, checksum)
                ends = np.cumsum([0, *map(len, checkpoint.pages)])
                np.savez(index, allow_pickle=False, ends=ends, checksum=checksum, **checkpoint.arrays)
                undo.pop_all()
                _remove([path for path in self._folder.glob(f"{stamp.key}-*") if _stamp(path) < stamp])

    def read(self, stamp: Stamp) -> Checkpoint | None:
        """One that is damaged or unfinished is deleted."""
        paths = self._paths(stamp)
        with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), paths[1].open("rb") as index:
            arrays = dict(np.load(index))
            words = np.asarray(np.memmap(paths[0], np.int64, "r")) if self._mapped else np.fromfile(paths[0], np.int64)
            if zlib.crc32(words.data) == arrays.pop("checksum"):
                return Checkpoint(np.split(words, arrays.pop("ends")[1:-1]), arrays)
        _remove(paths)
        return None

    def remove(self, key: int) -> None:
        _remove(list(self._folder.glob(f"{key}-*")))

    def remove_outdated(self, read: Callable[[], AbstractContextManager[Connection]]) -> None:
        """Those of recommenders that were deleted since, or lost events. They may hold a user who was erased."""
        if stamps := {path: _stamp(path) for path in self._folder.glob("*-*-*")}:
            with read() as connection:
                usable = {stamp.key: only_merged_since(connection, stamp.key) for stamp in stamps.values()}
            _remove([path for path, stamp in stamps.items() if stamp.edits not in usable[stamp.key]])

    def _paths(self, stamp: Stamp) -> list[Path]:
        return [self._folder / f"{stamp.key}-{stamp.edits}-{stamp.revision}.{part}" for part in ("pages", "index")]


def _stamp(path: Path) -> Stamp:
    return Stamp(*map(int, path.stem.split("-")))


def _remove(paths: Sequence[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
