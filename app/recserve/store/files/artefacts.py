"""Model files: written once under a key that is never reused, and checked before they are opened."""

import hashlib
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from io import BufferedReader, BufferedWriter
from pathlib import Path
from typing import Any

from recserve.errors import Damaged
from recserve.store.files import pickling
from recserve.store.files.disk import sync
from recserve.store.files.folder import Files
from recserve.store.files.model_formats import upgraded
from recserve.store.files.serialization import from_state, to_state

FOLDER = "artefacts"

_HELPER_THREADS = ThreadPoolExecutor(4, thread_name_prefix="artefacts")
_LONG_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Artefact:
    """What the database records of a model file."""

    key: str
    sha256: str
    size: int


def file_name(key: str) -> str:
    return f"{FOLDER}/{key}.joblib"


class _HashingWriter:
    """Passes chunks on to a file. Hashing takes about as long as writing, so another thread hashes the long ones."""

    def __init__(self, file: BufferedWriter) -> None:
        self._file, self._hash, self.tell = file, hashlib.sha256(), file.tell
        self._hashing: Future[None] | None = None

    def write(self, chunk: bytes) -> int:
        self._wait()
        if len(chunk) < _LONG_CHUNK_BYTES:
            self._hash.update(chunk)
        else:
            self._hashing = _HELPER_THREADS.submit(self._hash.update, chunk)
        return self._file.write(chunk)

    def hexdigest(self) -> str:
        self._wait()
        return self._hash.hexdigest()

    def _wait(self) -> None:
        if self._hashing:
            self._hashing.result()


@dataclass(frozen=True)
class Artefacts:
    """Writes and reads model files. It holds no state, so any thread or process may call it."""

    files: Files
    mapped: bool = False
    """Workers map large arrays, to share them. A lone process does not: a mapped file that is truncated kills it."""

    def write(self, key: str, model: object) -> Artefact:
        """Nothing reads the file until a row names it, so it is written in place. `seal` must follow."""
        with self.files.path(file_name(key)).open("xb") as file:
            pickling.dump(to_state(model), target := _HashingWriter(file))
            return Artefact(key, target.hexdigest(), file.tell())

    def seal(self, key: str, kind: type) -> Any:
        """Make a file that was just written durable, and load it, which proves that it can be read back."""
        path = self.files.path(file_name(key))
        with path.open("rb") as file:
            syncing = _HELPER_THREADS.submit(sync, path)
            try:
                return self._load(file, kind)
            finally:
                syncing.result()

    def open(self, artefact: Artefact) -> BufferedReader:
        """The file, once it is known to be the one that was written."""
        name = file_name(artefact.key)
        try:
            return _checked(self.files.fetch(name), artefact)
        except Damaged:
            if not self.files.forget_copy(name):
                raise
        return _checked(self.files.fetch(name), artefact)

    def read(self, artefact: Artefact, kind: type) -> Any:
        with self.open(artefact) as file:
            return self._load(file, kind)

    def _load(self, file: BufferedReader, kind: type) -> Any:
        format, state = pickling.load(file, mapped=self.mapped)
        return from_state(kind, upgraded(state, format, kind))


def _checked(path: Path, artefact: Artefact) -> BufferedReader:
    try:
        file = path.open("rb")
    except FileNotFoundError:
        raise Damaged(f"its file {path.name} is missing") from None
    if hashlib.file_digest(file, "sha256").hexdigest() != artefact.sha256:
        size = file.tell()
        file.close()
        change = "altered" if size >= artefact.size else f"truncated to {size:,} of {artefact.size:,} bytes"
        raise Damaged(f"its file {path.name} was {change} and fails its checksum")
    file.seek(0)
    return file
