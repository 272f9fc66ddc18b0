"""Reading a table of events or items without holding up queries."""

import multiprocessing
import traceback
import zlib
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from recserve.data.formats.decoding import opened
from recserve.errors import TooLarge
from recserve.schemas.base import TableRequest
from recserve.service.intake import Submission
from recserve.settings import Limits
from recserve.store.files.disk import explain

Result = TypeVar("Result")

_LONG_JSON_BYTES = 4 << 20
_PACKING, _HEAD_BYTES = 10, 4096


def read(
    submission: Submission, schema: type[TableRequest], limits: Limits, convert: Callable[..., Result], known: Any
) -> Result:
    """`convert(table, request, known)`. Parsing JSON holds the GIL throughout, so a long one gets its own process."""
    if not _is_long_json(submission):
        return _read(submission, schema, limits, convert, known)
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_send, args=(theirs, submission, schema, limits, convert, known), daemon=True)
    with ours:
        with theirs:
            process.start()
        try:
            result = ours.recv()
        except EOFError:
            raise TooLarge("Reading this JSON ran out of memory. Send it in parts, or as CSV or Parquet.") from None
        finally:
            process.join()
    if isinstance(result, Exception):
        raise result
    return result


def _is_long_json(submission: Submission) -> bool:
    if submission.size <= _LONG_JSON_BYTES // _PACKING:
        return False
    with opened(submission.file or submission.body) as file:
        start, longest = file.read(_HEAD_BYTES), _LONG_JSON_BYTES
    # A gzip file is judged by what it holds. A damaged one is reported when it is read.
    with suppress(zlib.error):
        start, longest = zlib.decompressobj(wbits=31).decompress(start, _HEAD_BYTES), longest // _PACKING
    return submission.size > longest and start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"{", b"["))


def _read(submission: Submission, schema: type[TableRequest], limits: Limits, convert: Any, known: Any) -> Any:
    request = submission.request(schema, limits)
    return convert(submission.table(request, limits), request, known)


def _send(pipe: Connection, *arguments: Any) -> None:
    try:
        result = _read(*arguments)
    except Exception as failure:
        result = explain(failure) or RuntimeError(traceback.format_exc())
    pipe.send(result)
