"""One request, as a route sees it."""

import asyncio
import io
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from urllib.parse import parse_qsl

from starlette.types import Receive, Scope

from recserve.api import media
from recserve.api.auth import Caller
from recserve.api.request import bodies, fields
from recserve.errors import Invalid, Unreadable
from recserve.schemas.base import Request, RowsRequest, TableRequest
from recserve.service.core import Service
from recserve.service.intake import Schema, Submission

Result = TypeVar("Result")

# After a long body, uvicorn reads from the socket again only when asked, so the news takes a moment.
_HANGUP_SECONDS = 0.002


@dataclass(slots=True)
class Call:
    service: Service
    caller: Caller
    scope: Scope
    headers: dict[bytes, bytes]
    receive: Receive
    room: bodies.Room = field(default_factory=bodies.Room)
    may_wait: bool = False
    """Whether so few requests are in progress that this one can give way without getting others refused."""
    _held: int = 0
    _spooled: Path | None = None

    def release(self) -> None:
        """Give up the body's memory or file, once the route has returned."""
        self.room.release(self._held)
        if self._spooled:
            self._spooled.unlink(missing_ok=True)

    @property
    def name(self) -> str:
        return self.scope["path_params"]["name"]

    @property
    def wants_csv(self) -> bool:
        return self.wants(media.CSV)

    def wants(self, media_type: str) -> bool:
        """Whether the caller prefers this type of answer to JSON."""
        accept = self.headers.get(b"accept", b"").decode("latin-1")
        return media_type in accept and media.preferred(accept, media_type)

    async def compute(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Run heavy work off the event loop, on one of as many threads as there are cores."""
        return await asyncio.get_running_loop().run_in_executor(self.service.compute, work, *arguments)

    async def look_up(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Wait for something that a query needs from the store, on threads that no write takes."""
        return await self.service.lookups.run(self.scope["path_params"].get("name"), partial(work, *arguments))

    async def change(self, work: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
        """Run work that may wait long on this model. Each route of each model has its own share of the threads."""
        route = self.scope["method"], self.scope["path"]
        return await self.service.changes.run(route, partial(work, *arguments, **options))

    async def parse(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Read an upload, on threads of which this model takes only its share."""
        return await self.service.parsing.run(self.name, partial(work, *arguments))

    async def has_hung_up(self) -> bool:
        """Whether the caller is gone. Ask only once the body has been read."""
        try:
            async with asyncio.timeout(_HANGUP_SECONDS):
                return (await self.receive())["type"] == "http.disconnect"
        except TimeoutError:
            return False

    async def request(self, schema: type[Schema]) -> Schema:
        submission = await self.submission(schema)
        if submission.file or self._held:
            return await self.compute(submission.request, schema, self.service.settings)
        return submission.request(schema, self.service.settings)

    async def submission(self, schema: type[Request], folder: Path | None = None) -> Submission:
        """Take in the query string and the body. A long body is spooled to `folder`, or else the system's own."""
        if self.scope["method"] in ("GET", "HEAD") and not (self._length or b"transfer-encoding" in self.headers):
            return self._from_query(schema, form=False)
        if self.headers.get(b"content-encoding", b"").lower() not in (b"", b"identity"):
            raise Unreadable("Send the body without Content-Encoding. A table can be uploaded as a .gz file.")
        sent = media.bare(declared := self.headers.get(b"content-type", b"").decode("latin-1"))
        takes_table = issubclass(schema, TableRequest)
        is_form, is_file = takes_table and sent == media.FORM, takes_table and sent in media.FILES
        # Beside a file, the query string stands in for the form.
        submission = self._from_query(schema, form=is_file)
        body = self._incoming(is_form or is_file)
        await body.take()
        start = b"".join(body.chunks)
        if is_file and start:
            bodies.check_not_a_path(start, "--data-binary @FILE")
            submission.filename = media.filename(sent, self.headers.get(b"content-disposition", b""), start)
            if charset := media.legacy_charset(declared):
                submission.fields.setdefault("encoding", charset)
        elif not is_form:
            media.check_json(sent, start, takes_table)
        if is_form or body.more:
            # Fits and imports wait in queues for other processes, and the size of a form's file is not known ahead.
            may_hold = issubclass(schema, RowsRequest) and not is_form
            with self._keeping(body, submission, may_hold, folder) as file:
                if is_form:
                    await self._read_form(body, file, submission, schema)
                else:
                    await (body.copy(file) if self._held else body.pour(file.writelines))
            if is_form and submission.filename is None:
                submission.file = None
        else:
            submission.body = start
        submission.size += body.size
        return submission

    def _from_query(self, schema: type[Request], form: bool) -> Submission:
        if not (query := self.scope["query_string"]):
            return Submission()
        try:
            pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
        except UnicodeDecodeError:
            raise Invalid("The query string is not UTF-8.") from None
        return Submission(fields.decode(pairs, schema, self.service.settings, form=form), size=len(query))

    def _incoming(self, is_upload: bool) -> bodies.Incoming:
        limits = self.service.settings
        limit = "max_upload_bytes" if is_upload or limits.max_upload_bytes < limits.max_json_bytes else "max_json_bytes"
        body = bodies.Incoming(self.scope, self.receive, limit, limits)
        body.check_size(self._length)
        return body

    @property
    def _length(self) -> int:
        return int(self.headers.get(b"content-length", 0))

    @contextmanager
    def _keeping(
        self, body: bodies.Incoming, submission: Submission, may_hold: bool, folder: Path | None
    ) -> Iterator[BinaryIO]:
        """What is written becomes the submission's `body` or its `file`."""
        if body.more and may_hold:
            self._held = self.room.claim(self._length)
        if body.more and not self._held:
            descriptor, path = tempfile.mkstemp(prefix="recserve-", dir=folder)
            submission.file = self._spooled = Path(path)
            with os.fdopen(descriptor, "wb") as file:
                yield file
        else:
            memory = io.BytesIO(bytes(self._held))
            yield memory
            submission.body = memory.getvalue()

    async def _read_form(
        self, body: bodies.Incoming, file: BinaryIO, submission: Submission, schema: type[Request]
    ) -> None:
        limits = self.service.settings
        form = bodies.Form(self.headers[b"content-type"], file, schema.model_fields, limits)
        await body.pour(form.writelines)
        form.finish()
        if form.pairs:
            submission.fields |= await asyncio.to_thread(fields.decode, form.pairs, schema, limits, form=True)
        submission.filename = form.filename
