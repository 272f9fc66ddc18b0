"""Where a request's `source` may point, and the files that are there."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from recserve.data.messages import quoted
from recserve.errors import Invalid, RecserveError, Unavailable, Unreadable, needing
from recserve.settings import Settings

_S3 = "s3://"
_SETTING = Settings.variable("data_locations")
# Patterns, fsspec's chains of protocols, and whatever else one system might read differently from another.
_NOT_PLAIN = re.compile(r"[*?\[\]\\\x00-\x1f\ud800-\udfff]|::|//|(^|/)\.\.?(/|$)")
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
_ICEBERG_LOG = re.compile(r"(^|/)metadata/[^/]*\.metadata\.json(\.gz)?$")


@dataclass(frozen=True)
class File:
    """A file of a source, as it was when it was listed."""

    path: str
    """With `s3://`, or absolute and without symbolic links."""
    name: str
    """Its path below the source."""
    stamp: str
    """Changes when the file does."""


def permit(source: str, allowed: Sequence[str]) -> str:
    """The source without a closing slash, if as written it is at or below an allowed location."""
    if not allowed:
        raise _refusal(f"This server reads no `source`, since {_SETTING} is not set. Send `data`, or have it set.")
    path = source.removeprefix("file://").rstrip("/")
    if not path.startswith((_S3, "/")) or _NOT_PLAIN.search(path.removeprefix(_S3)):
        raise _refusal(
            f"`source` is {quoted(source)}, but must be an absolute path or an s3:// address below one in {_SETTING}, "
            "without `..`, `::` or wildcards."
        )
    if not _is_below(path, _roots(allowed)):
        raise _refusal(f"`source` is {quoted(source)}, which is not below any location in {_SETTING}.")
    return path


def list_files(source: str, allowed: Sequence[str]) -> list[File]:
    """The files at any depth of a permitted source, by name. Writers' own files, such as `_SUCCESS`, are left out."""
    with reading(source):
        root = _resolved(source, "`source`", allowed)
        system, files = filesystem(root), []
        inside = root.removeprefix(_S3)
        for path, details in sorted(system.find(root, detail=True).items()):
            name = path.removeprefix(inside).lstrip("/")
            logs = _TABLE_LOGS.keys() & name.split("/")
            if logs or _ICEBERG_LOG.search(name):
                raise Invalid(
                    f"`source` is a table of {_TABLE_LOGS[min(logs)] if logs else 'Iceberg'}, whose files also hold "
                    "deleted rows. Export it as plain Parquet."
                )
            if any(step.startswith(("_", ".")) and "=" not in step for step in name.split("/")):
                continue
            real = _resolved(f"{root}/{name}".rstrip("/"), f"The file {quoted(name)} of `source`", allowed)
            details = details if real.startswith(_S3) else system.info(real)
            if details["type"] != "file":
                raise Invalid(f"{quoted(name)} in `source` is a link to a folder, or no regular file. Remove it.")
            if details["size"]:
                files.append(File(real, name or path.rpartition("/")[2], stamp(details)))
    if not files:
        raise Invalid(f"`source` is {quoted(source)}, and there are no files there.")
    return files


def stamp(details: dict[str, Any]) -> str:
    return f"{details['size']} {details.get('ETag') or details['mtime']}"


def filesystem(path: str) -> Any:
    """The fsspec file system for a path. fsspec must not choose it, since a path could then name any protocol."""
    with needing("dask,s3" if path.startswith(_S3) else "dask", "`source`"):
        import fsspec

        return fsspec.filesystem("s3" if path.startswith(_S3) else "file", use_listings_cache=False)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn any failure to read this file or folder into an error for the user."""
    try:
        yield
    except (RecserveError, MemoryError):
        raise
    except (FileNotFoundError, NotADirectoryError):
        raise Invalid(f"`source`: {quoted(name)} does not exist.") from None
    except PermissionError:
        raise Invalid(f"`source`: access to {quoted(name)} is denied. Give recserve the right to read it.") from None
    except Exception as failure:
        library = type(failure).__module__.partition(".")[0]
        if library in ("botocore", "aiobotocore", "aiohttp", "fsspec") or getattr(failure, "errno", None):
            raise Unavailable(f"`source`: {quoted(name)} cannot be read now: {failure}", "source_unavailable") from None
        if library in ("pyarrow", "polars") or isinstance(failure, OSError):
            raise Unreadable(
                f"`source`: {quoted(name)} is no Parquet file, is damaged, or has types that cannot be read."
            ) from None
        raise


def _resolved(path: str, what: str, allowed: Sequence[str]) -> str:
    if path.startswith(_S3):
        return path
    real = os.path.realpath(path)
    if not _is_below(real, [os.path.realpath(root or "/") for root in _roots(allowed) if not root.startswith(_S3)]):
        raise _refusal(f"{what} leads by a symbolic link to a place that is not in {_SETTING}.")
    return real


def _roots(allowed: Sequence[str]) -> list[str]:
    return [root.removeprefix("file://").rstrip("/") for root in allowed]


def _is_below(path: str, roots: Sequence[str]) -> bool:
    return any(f"{path}/".startswith(f"{root.rstrip('/')}/") for root in roots)


def _refusal(detail: str) -> Invalid:
    return Invalid(detail, "location_not_allowed")
