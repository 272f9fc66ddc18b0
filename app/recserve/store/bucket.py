"""A store's files on S3."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from uuid import uuid4

import s3fs

from recserve.errors import Conflict, RecserveError
from recserve.store.disk import explain
from recserve.store.files import Files
from recserve.store.outage import Outage

log = logging.getLogger("recserve.store")

# After a failure, others fail at once for this long, so that requests do not queue up behind timeouts.
_REST_SECONDS = 1.0
_SIGNATURES, _SIGNATURE_SECONDS = "databases", 7 * 86_400
# The client's own timeouts do not cover sending.
_SENDING_SECONDS, _SLOWEST_BYTES_A_SECOND = 30, 1 << 20
_PATIENCE = {"connect_timeout": 3, "read_timeout": 20, "retries": {"total_max_attempts": 2}}


class Bucket(Files):
    def __init__(self, folder: Path, url: str, identity: Callable[[], tuple[str, str]]) -> None:
        super().__init__(folder)
        self._location, self._identity = url.removeprefix("s3://").strip("/"), cache(identity)
        self._s3 = s3fs.S3FileSystem(use_listings_cache=False, config_kwargs=_PATIENCE)
        self._s3.retries, self._failed_at = 1, float("-inf")

    @property
    def _prefix(self) -> str:
        # Each catalogue has its own, or one would sweep away the files that only another names.
        return f"{self._location}/{self._identity()[0]}"

    def create(self, in_use: bool) -> None:
        if in_use and not self._listing(_SIGNATURES):
            raise Conflict(f"This database's models are not at s3://{self._prefix}. Check RECSERVE_ARTEFACTS.")
        with self._reaching(), suppress(FileExistsError):
            if not self._s3.exists(bucket := self._location.partition("/")[0]):
                self._s3.mkdir(bucket)
        self.sign()

    def sign(self) -> None:
        with self._reaching():
            self._s3.pipe_file(
                f"{self._prefix}/{_SIGNATURES}/{self._identity()[1]}", b"in use", timeout=_SENDING_SECONDS
            )

    def is_ours_alone(self) -> bool:
        others = [
            name
            for name, written in self._listing(_SIGNATURES).items()
            if written > time.time() - _SIGNATURE_SECONDS and name != f"{_SIGNATURES}/{self._identity()[1]}"
        ]
        if others:
            log.warning("a copy of this database has used the same files within a week, so none are deleted")
        return not others

    def publish(self, name: str) -> None:
        with self._reaching():
            seconds = _SENDING_SECONDS + self.path(name).stat().st_size / _SLOWEST_BYTES_A_SECOND
            self._s3.put_file(str(self.path(name)), f"{self._prefix}/{name}", timeout=seconds)

    def fetch(self, name: str) -> Path:
        if not (path := self.path(name)).exists():
            partial = path.with_name(f"{uuid4().hex}.partial")
            try:
                with self._reaching(), suppress(FileNotFoundError):
                    self._s3.get_file(f"{self._prefix}/{name}", str(partial))
                    partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
        return path

    def forget_copy(self, name: str) -> bool:
        super().remove(name)
        return True

    def remove(self, name: str) -> None:
        super().remove(name)
        with self._reaching(), suppress(FileNotFoundError):
            self._s3.rm_file(f"{self._prefix}/{name}")

    def older(self, folder: str, seconds: float | None) -> Iterator[str]:
        yield from super().older(folder, seconds)
        for name, written in self._listing(folder).items():
            if seconds is None or written < time.time() - seconds:
                yield name

    def _listing(self, folder: str) -> dict[str, float]:
        """When each file was written."""
        with self._reaching():
            found = self._s3.find(f"{self._prefix}/{folder}", detail=True)
        return {key.removeprefix(f"{self._prefix}/"): each["LastModified"].timestamp() for key, each in found.items()}

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        outage = Outage("The bucket cannot be reached, so nothing was stored. Send the request again.", "bucket_down")
        if time.monotonic() < self._failed_at + _REST_SECONDS:
            raise outage
        try:
            yield
        except RecserveError:
            raise
        except Exception as failure:
            if explain(failure):
                raise
            self._failed_at = time.monotonic()
            log.warning("the bucket failed: %r", failure)
            raise outage from failure
