"""A store's files on S3. It needs no right outside its own prefix, unless the bucket has to be made."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any
from uuid import uuid4

import s3fs

from recserve.errors import Conflict, DiskFull, RecserveError
from recserve.store.files import signatures
from recserve.store.files.disk import explain
from recserve.store.files.folder import Files
from recserve.store.files.signatures import Sharing, Signature
from recserve.store.outage import Outage, Refused

log = logging.getLogger("recserve.store")

# After a failure, others fail at once for this long, so that requests do not queue up behind timeouts.
_FAIL_FAST_SECONDS = 1.0
# The client's own timeouts do not cover sending.
_SENDING_SECONDS, _SLOWEST_BYTES_A_SECOND = 30, 1 << 20
_TIMEOUTS = {"connect_timeout": 3, "read_timeout": 20, "retries": {"total_max_attempts": 2}}
_PART_BYTES, _PARTS_AT_ONCE = 16 << 20, 4
_ABORT_SECONDS, _ABANDONED_SECONDS = 5, 86_400
# S3 refuses a request to make a bucket that names its default region.
_DEFAULT_REGIONS = (None, "us-east-1", "aws-global")
# Unlike S3's other refusals, these pass by themselves. A 200 can carry an error too, when a request fails late.
_BUSY = (HTTPStatus.OK, HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS)
_CUT_SHORT = ("RequestTimeout", "IncompleteBody", "BadDigest")


class Bucket(Files):
    """Files under `LOCATION/ID/`, with copies in a local folder. Any thread may call it, and it takes no lock."""

    def __init__(self, folder: Path, url: str, store_id: Callable[[], str], signature: Callable[[], Signature]) -> None:
        super().__init__(folder)
        self._bucket, _, self._location = url.removeprefix("s3://").strip("/").partition("/")
        self._store_id, self._signature = cache(store_id), signature
        self._s3 = s3fs.S3FileSystem(use_listings_cache=False, config_kwargs=_TIMEOUTS)
        self._s3.retries, self._failed_at = 1, float("-inf")
        self._uploads_to_abort: dict[str, str] = {}
        """The key of each failed upload whose parts are still stored, by its id."""
        self._warned_of: set[str] = set()

    def create(self, in_use: bool) -> None:
        if in_use and not self._listing(f"{signatures.FOLDER}/"):
            raise Conflict(f"This database's models are not at s3://{self._path('')}. Check RECSERVE_ARTEFACTS.")
        with self._translating_errors():
            try:
                self._sign()
            except FileNotFoundError:
                self._make_bucket()
                self._sign()

    def renew(self) -> None:
        with self._translating_errors():
            self._sign()
            for upload, key in self._uploads_to_abort.copy().items():
                self._abort(key, upload)

    def sweep(self) -> None:
        self._sharing()
        # The right to list uploads cannot be limited to a prefix, so a role may well lack it.
        with suppress(Refused), self._translating_errors():
            for upload in self._call("list_multipart_uploads", Prefix=self._key("")).get("Uploads", ()):
                if "Initiated" in upload and upload["Initiated"].timestamp() < time.time() - _ABANDONED_SECONDS:
                    self._abort(upload["Key"], upload["UploadId"])

    def publish(self, name: str) -> None:
        path, key = self.path(name), self._key(name)
        with self._translating_errors():
            if path.stat().st_size > _PART_BYTES:
                self._upload_in_parts(path, key)
            else:
                self._call("put_object", Key=key, Body=path.read_bytes())

    def fetch(self, name: str) -> Path:
        if not (path := self.path(name)).exists():
            partial = path.with_name(f"{uuid4().hex}.partial")
            try:
                with self._translating_errors(), suppress(FileNotFoundError):
                    self._s3.get_file(self._path(name), str(partial))
                    partial.replace(path)
            except Refused:
                # To a role that may not list the whole bucket, S3 says this of a missing file too.
                if name in self._listing(name):
                    raise
            finally:
                partial.unlink(missing_ok=True)
        return path

    def forget_copy(self, name: str) -> bool:
        self._unlink(name)
        return True

    def remover(self) -> Callable[[str], None] | None:
        sharing = self._sharing()

        def remove(name: str) -> None:
            self._unlink(name)
            if not (sharing.others and sharing.protects(self._listing(name).get(name, 0))):
                self._delete(name)

        return None if sharing.undecided else remove

    def older(self, folder: str, seconds: float | None) -> Iterator[str]:
        yield from super().older(folder, seconds)
        for name, written in self._listing(f"{folder}/").items():
            if seconds is None or written < time.time() - seconds:
                yield name

    def _key(self, name: str) -> str:
        # Each database has its own prefix, or one would sweep away the files that only another names.
        return f"{self._location}/{self._store_id()}/{name}".lstrip("/")

    def _path(self, name: str) -> str:
        return f"{self._bucket}/{self._key(name)}"

    def _call(self, operation: str, **fields: Any) -> Any:
        seconds = _SENDING_SECONDS + len(fields.get("Body", b"")) / _SLOWEST_BYTES_A_SECOND * _PARTS_AT_ONCE
        return self._s3.call_s3(operation, **{"Bucket": self._bucket, "timeout": seconds} | fields)

    def _make_bucket(self) -> None:
        region = self._s3.s3.meta.region_name
        place = {} if region in _DEFAULT_REGIONS else {"CreateBucketConfiguration": {"LocationConstraint": region}}
        # Another replica may be making it too.
        with suppress(FileExistsError):
            self._call("create_bucket", **place)

    def _sign(self) -> None:
        self._call("put_object", Key=self._key(self._signature().name), Body=b"in use")

    def _sharing(self) -> Sharing:
        renewed = self._listing(f"{signatures.FOLDER}/")
        sharing = Sharing.seen_by(own := self._signature(), renewed, time.time())
        if own.name not in renewed:
            # The database must not be without a signature once its obsolete ones are gone.
            self.renew()
        for name in sharing.obsolete:
            self._delete(name)
        for name in sharing.others.keys() - self._warned_of:
            log.warning(
                "a copy of this database uses the same files. Of those that it may name, none are deleted. "
                "Once that copy is gone for good, delete s3://%s",
                self._path(name),
            )
        self._warned_of = set(sharing.others)
        return sharing

    def _delete(self, name: str) -> None:
        with self._translating_errors(), suppress(FileNotFoundError):
            self._call("delete_object", Key=self._key(name))

    def _upload_in_parts(self, path: Path, key: str) -> None:
        """s3fs does this too, but leaves the parts stored when it times out."""
        upload = self._call("create_multipart_upload", Key=key)["UploadId"]

        def send(number: int) -> dict[str, Any]:
            with path.open("rb") as file:
                file.seek((number - 1) * _PART_BYTES)
                sent = self._call(
                    "upload_part", Key=key, UploadId=upload, PartNumber=number, Body=file.read(_PART_BYTES)
                )
            return {"PartNumber": number, "ETag": sent["ETag"]}

        try:
            with ThreadPoolExecutor(_PARTS_AT_ONCE) as pool:
                parts = list(pool.map(send, range(1, (path.stat().st_size - 1) // _PART_BYTES + 2)))
            self._call("complete_multipart_upload", Key=key, UploadId=upload, MultipartUpload={"Parts": parts})
        except BaseException:
            self._uploads_to_abort[upload] = key
            # If the bucket is still out of reach, `renew` does it.
            with suppress(Exception):
                self._abort(key, upload)
            raise

    def _abort(self, key: str, upload: str) -> None:
        try:
            self._call("abort_multipart_upload", Key=key, UploadId=upload, timeout=_ABORT_SECONDS)
        except PermissionError as refusal:
            log.warning("the parts of a failed upload of %s stay in the bucket", key, exc_info=refusal)
        except FileNotFoundError:
            pass
        self._uploads_to_abort.pop(upload, None)

    def _listing(self, start: str) -> dict[str, float]:
        """The files whose names start so, and when each was written."""
        root = self._path("")
        with self._translating_errors():
            found = self._s3.find(root, prefix=start, detail=True)
        return {path.removeprefix(root): each["LastModified"].timestamp() for path, each in found.items()}

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        outage = Outage("The bucket cannot be reached, so nothing was stored. Send the request again.", "bucket_down")
        if time.monotonic() < self._failed_at + _FAIL_FAST_SECONDS:
            raise outage
        try:
            yield
        except RecserveError:
            raise
        except Exception as failure:
            if explain(failure):
                raise
            if refusal := _refusal(failure):
                raise refusal from failure
            self._failed_at = time.monotonic()
            log.warning("the bucket failed: %r", failure)
            raise outage from failure


def _refusal(failure: BaseException) -> RecserveError | None:
    """The error to answer with if S3 was reached and said no. s3fs raises its own errors from those of botocore."""
    cause: Any = failure
    while cause and not hasattr(cause, "operation_name"):
        cause = cause.__cause__ or cause.__context__
    if not cause:
        return None
    code, status = cause.response["Error"].get("Code", ""), cause.response["ResponseMetadata"]["HTTPStatusCode"]
    if "QuotaExceeded" in code or status == HTTPStatus.INSUFFICIENT_STORAGE:
        return DiskFull("The bucket is over its quota, so nothing was stored. Raise it or delete a model.")
    if (status < 500 or status == HTTPStatus.NOT_IMPLEMENTED) and status not in _BUSY and code not in _CUT_SHORT:
        return Refused(
            f"The bucket refused {cause.operation_name} with {code}, so nothing was stored. "
            "Check that it exists, its region, and the server's credentials and their rights."
        )
    return None
