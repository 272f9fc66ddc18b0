"""Where a store's files are: in a folder, or in a bucket of which that folder is a cache. Names are relative."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path


class Files:
    """Files in a local folder, and the base of `Bucket`. The methods that are empty here matter only to a bucket.

    A file is written at its `path` and then published. It never changes afterwards, so there is no lock.
    """

    def __init__(self, root: Path) -> None:
        self.root = root

    def path(self, name: str) -> Path:
        return self.root / name

    def create(self, in_use: bool) -> None:
        """Make the place that files are published to. If the database is `in_use`, check that its files are there."""

    def renew(self) -> None:
        """Record that this database still uses these files. Call it every `signatures.RENEWAL_SECONDS`."""

    def sweep(self) -> None:
        """Delete abandoned uploads and obsolete signatures."""

    def publish(self, name: str) -> None:
        """Let every other server read it."""

    def fetch(self, name: str) -> Path:
        """The file's local path, after a download if need be. The path does not exist if the file does not."""
        return self.path(name)

    def forget_copy(self, name: str) -> bool:
        """Drop the cached copy, so that it is fetched anew. False if that is the only one."""
        return False

    def remover(self) -> Callable[[str], None] | None:
        """A function that deletes a file unless a copy of the database may name it, or None until that is known."""
        return self._unlink

    def _unlink(self, name: str) -> None:
        self.path(name).unlink(missing_ok=True)

    def older(self, folder: str, seconds: float | None) -> Iterator[str]:
        """The files in a folder that were last written this long ago, or all of them."""
        for entry in list(os.scandir(self.path(folder))):
            with suppress(FileNotFoundError):
                if seconds is None or entry.stat().st_mtime < time.time() - seconds:
                    yield f"{folder}/{entry.name}"
