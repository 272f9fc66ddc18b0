"""Reading a table of events or items without holding up queries."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from recserve.data.formats.decoding import opened
from recserve.errors import TooLarge
from recserve.schemas.base import TableRequest
from recserve.service.intake import Submission
from recserve.service.jobs.child import Child
from recserve.settings import Settings

Result = TypeVar("Result")

_LONG_JSON_BYTES = 4 << 20
_GZIP_RATIO, _HEAD_BYTES = 10, 4096


def read(
    submission: Submission, schema: type[TableRequest], settings: Settings, convert: Callable[..., Result], known: Any
) -> Result:
    """`convert(table, request, known)`. Parsing JSON holds the GIL throughout, so a long one gets its own process."""
    work = partial(_read, submission, schema, settings, convert, known)
    if not _is_long_json(submission):
        return work()
    module = (convert.func if isinstance(convert, partial) else convert).__module__
    # Unlike a fit, a write should not give way to queries, and it needs few of the kernels.
    child = Child(settings.model_copy(update={"warm": False, "fit_niceness": 0}), preload=module)
    try:
        return child.run(work)
    except (MemoryError, ChildProcessError):
        raise TooLarge("Reading this JSON ran out of memory. Send it in parts, or as CSV or Parquet.") from None
    finally:
        child.kill()


def _is_long_json(submission: Submission) -> bool:
    if submission.size <= _LONG_JSON_BYTES // _GZIP_RATIO:
        return False
    with opened(submission.file or submission.body) as file:
        start, longest = file.read(_HEAD_BYTES), _LONG_JSON_BYTES
    # A gzip file is judged by what it holds. A damaged one is reported when it is read.
    with suppress(zlib.error):
        start, longest = zlib.decompressobj(wbits=31).decompress(start, _HEAD_BYTES), longest // _GZIP_RATIO
    return submission.size > longest and start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"{", b"["))


def _read(
    submission: Submission,
    schema: type[TableRequest],
    settings: Settings,
    convert: Any,
    known: Any,
    _progress: Any = None,
) -> Any:
    request = submission.request(schema, settings)
    return convert(submission.table(request, settings), request, known)
