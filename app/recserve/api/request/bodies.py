"""Reading a request's body within the limits. What is too long to hold in memory goes to a file as it arrives."""

import asyncio
import io
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from starlette.types import Message, Receive, Scope

from recserve.api import media
from recserve.api.request import fields
from recserve.api.request.forms import FormParser, check_not_a_path
from recserve.data.limits import check
from recserve.errors import Invalid, Unreadable
from recserve.schemas.base import Request, RowsRequest, TableRequest
from recserve.service.intake import Submission
from recserve.settings import Limits

BODY_COMPLETE = "recserve.body_complete"
"""In the scope once the server has the whole body, so that receiving it needs no timeout."""

_FIRST_BYTES = 1 << 20
_BATCH_BYTES = 2 << 20
_MAX_BODY_IN_MEMORY, _MAX_TOTAL_IN_MEMORY = 32 << 20, 64 << 20
_TIMEOUT_SECONDS = 60


class BodyBudget:
    """Bounds the memory that the long bodies of all requests take. Only the event loop uses it.

    The rows of a query are received into memory while the budget lasts, which takes half as long as spooling them.
    """

    def __init__(self, threads: int) -> None:
        self._free = _MAX_TOTAL_IN_MEMORY
        self.parsed_json = asyncio.Semaphore(threads)
        """Held from parsing a long JSON body, which multiplies its size, until its route returns."""

    def reserve(self, size: int) -> int:
        """Returns `size` if that much was set aside, and otherwise 0."""
        granted = size if size <= min(self._free, _MAX_BODY_IN_MEMORY) else 0
        self._free -= granted
        return granted

    def release(self, size: int) -> None:
        self._free += size


class BodyReader:
    """Reads one request's body: JSON, a multipart form or a file. It owns the body's memory or file until `close`."""

    def __init__(self, scope: Scope, receive: Receive, limits: Limits, budget: BodyBudget) -> None:
        self._scope, self._receive, self._limits, self._budget = scope, receive, limits, budget
        self._headers: dict[bytes, bytes] = scope["recserve.headers"]
        self._length = int(self._headers.get(b"content-length", 0))
        self._limit = "max_upload_bytes"
        self._chunks: list[bytes] = []
        self._size, self._more, self._reserved = 0, True, 0
        self._spooled: Path | None = None

    def close(self) -> None:
        self._budget.release(self._reserved)
        if self._spooled:
            self._spooled.unlink(missing_ok=True)

    async def read(self, schema: type[Request], folder: Path | None, *, from_token: bool) -> Submission:
        """The query string and the body. A long body is spooled to `folder`, or else the system's temporary one."""
        headers, limits, query = self._headers, self._limits, self._scope["query_string"]
        if headers.get(b"content-encoding", b"").lower() not in (b"", b"identity"):
            raise Unreadable("Send the body without Content-Encoding. A table can be uploaded as a .gz file.")
        sent = media.bare(declared := headers.get(b"content-type", b"").decode("latin-1"))
        takes_table = issubclass(schema, TableRequest)
        is_form, is_file = takes_table and sent == media.FORM, takes_table and sent in media.FILES
        # With a file as the body, the query string carries the fields that a form would.
        submission = Submission(fields.from_query(query, schema, limits, form=is_file))
        if from_token:
            self._limit = "max_token_body_bytes"
        elif not (is_form or is_file) and limits.max_json_bytes <= limits.max_upload_bytes:
            self._limit = "max_json_bytes"
        self._check_size(self._length)
        await self._receive_chunks(_FIRST_BYTES)
        start = b"".join(self._chunks)
        if is_file and start:
            check_not_a_path(start, "--data-binary @FILE")
            submission.filename = media.filename(sent, headers.get(b"content-disposition", b""), start)
            if charset := media.legacy_charset(declared):
                submission.fields.setdefault("encoding", charset)
        elif not is_form:
            media.check_json(sent, start, takes_table)
        if is_form:
            await self._read_form(submission, schema, folder)
        elif self._more:
            # Fits and imports are read by other processes, so only the rows of a query may stay in memory.
            self._reserved = self._budget.reserve(self._length) if issubclass(schema, RowsRequest) else 0
            with self._destination(submission, folder) as file:
                await (self._copy_to(file) if self._reserved else self._stream_to(file.writelines))
        else:
            submission.body = start
        submission.size = len(query) + self._size
        return submission

    async def _read_form(self, submission: Submission, schema: type[Request], folder: Path | None) -> None:
        with self._destination(submission, folder) as file:
            form = FormParser(self._headers[b"content-type"], file, schema.model_fields, self._limits)
            await self._stream_to(form.writelines)
            form.finish()
        if form.pairs:
            submission.fields |= await asyncio.to_thread(fields.decode, form.pairs, schema, self._limits, form=True)
        submission.filename = form.filename
        # A browser sends a file input that was left empty as a file without content.
        submission.items = form.items if form.items and form.items.size else None
        if form.filename is None:
            submission.file = None

    @contextmanager
    def _destination(self, submission: Submission, folder: Path | None) -> Iterator[BinaryIO]:
        """What is written becomes the submission's `body` or its `file`."""
        if self._more and not self._reserved:
            descriptor, path = tempfile.mkstemp(prefix="recserve-", dir=folder)
            submission.file = self._spooled = Path(path)
            with os.fdopen(descriptor, "wb") as file:
                yield file
        else:
            memory = io.BytesIO(bytes(self._reserved))
            yield memory
            submission.body = memory.getvalue()

    async def _copy_to(self, memory: BinaryIO) -> None:
        """Write the body to memory, each chunk while it is still in the processor's cache."""
        while self._chunks:
            memory.writelines(self._chunks)
            await self._receive_chunks(1)

    async def _stream_to(self, write: Callable[[list[bytes]], object]) -> None:
        """Pass the body to `write` in batches. A thread writes each batch while the next arrives."""
        while chunks := self._chunks:
            writing = asyncio.get_running_loop().run_in_executor(None, write, chunks)
            try:
                await self._receive_chunks(_BATCH_BYTES)
            finally:
                await writing

    async def _receive_chunks(self, count: int) -> None:
        """Replace `_chunks` by about `count` further bytes, or by the rest of the body."""
        self._chunks, end = [], self._size + count
        while self._more and self._size < end:
            message = await (self._receive() if BODY_COMPLETE in self._scope else self._receive_with_timeout())
            if message["type"] != "http.request":
                raise Invalid("The connection closed before the body ended.", "incomplete")
            self._chunks.append(message.get("body", b""))
            self._size, self._more = self._size + len(self._chunks[-1]), message.get("more_body", False)
        self._check_size(self._size)

    async def _receive_with_timeout(self) -> Message:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                return await self._receive()
        except TimeoutError:
            raise Invalid(f"Nothing of the body arrived for {_TIMEOUT_SECONDS} seconds.", "incomplete") from None

    def _check_size(self, size: int) -> None:
        advice = "Upload a large table as a file" if self._limit == "max_json_bytes" else "Send less"
        check(self._limits, self._limit, size, "bytes", "The body", advice)
