"""Reading a request's body within the limits. What is too long to hold goes to a file as it arrives."""

import asyncio
import re
from collections.abc import Callable, Container
from typing import BinaryIO

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.types import Message, Receive, Scope

from recserve.api.media import file_in
from recserve.data.limits import check
from recserve.errors import Invalid, TooLarge, Unreadable
from recserve.settings import Limits

ARRIVED = "recserve.arrived"
"""In the scope once the server has the whole body, so that receiving it needs no timer."""

_IN_MEMORY_BYTES = 1 << 20
_BATCH_BYTES = 2 << 20
_MOST_HELD, _MOST_HELD_IN_ALL = 32 << 20, 64 << 20
_SILENCE_SECONDS = 60
_MOST_PARTS = 20_000
_LONGEST_PATH = 4096
_PATH = re.compile(rb"[^\n\r]*\.(csv|tsv|dat|data|txt|jsonl?|ndjson|parquet|xlsx?|ods|arrow|npy|gz|zip)", re.IGNORECASE)


class Room:
    """The memory that all requests share for long bodies, which a file would take twice as long to receive."""

    def __init__(self) -> None:
        self._free = _MOST_HELD_IN_ALL

    def claim(self, size: int) -> int:
        """Returns `size` if that much was set aside, and otherwise 0."""
        granted = size if size <= min(self._free, _MOST_HELD) else 0
        self._free -= granted
        return granted

    def release(self, size: int) -> None:
        self._free += size


class Incoming:
    """A body as it arrives. `chunks` are the latest part of it."""

    def __init__(self, scope: Scope, receive: Receive, limit: str, limits: Limits) -> None:
        self._scope, self._receive, self._limit, self._limits = scope, receive, limit, limits
        self.chunks: list[bytes] = []
        self.size, self.more = 0, True

    def check_size(self, size: int) -> None:
        advice = "Upload a large table as a file" if self._limit == "max_json_bytes" else "Send less"
        check(self._limits, self._limit, size, "bytes", "The body", advice)

    async def take(self, count: int = _IN_MEMORY_BYTES) -> None:
        """Replace `chunks` by about `count` further bytes, or by the rest."""
        self.chunks, end = [], self.size + count
        while self.more and self.size < end:
            message = await (self._receive() if ARRIVED in self._scope else _before_long(self._receive))
            if message["type"] != "http.request":
                raise Invalid("The connection closed before the body ended.", "incomplete")
            self.chunks.append(message.get("body", b""))
            self.size, self.more = self.size + len(self.chunks[-1]), message.get("more_body", False)
        self.check_size(self.size)

    async def copy(self, file: BinaryIO) -> None:
        """Write `chunks` and all that follows to a file in memory, each chunk while it is still in the cache."""
        while self.chunks:
            file.writelines(self.chunks)
            await self.take(1)

    async def pour(self, write: Callable[[list[bytes]], object]) -> None:
        """Write `chunks` and all that follows. A thread writes each batch while the next arrives."""
        while chunks := self.chunks:
            writing = asyncio.get_running_loop().run_in_executor(None, write, chunks)
            try:
                await self.take(_BATCH_BYTES)
            finally:
                await writing


async def _before_long(receive: Receive) -> Message:
    try:
        async with asyncio.timeout(_SILENCE_SECONDS):
            return await receive()
    except TimeoutError:
        raise Invalid(f"Nothing of the body arrived for {_SILENCE_SECONDS} seconds.", "incomplete") from None


def check_not_a_path(start: bytes, advice: str) -> None:
    """Read as a table, a file's name would be a document, and a model of it would go live."""
    if len(start) <= _LONGEST_PATH and _PATH.fullmatch(start):
        raise Invalid(f"`data` holds a file's name, not the file. With curl, write {advice}.", "invalid_field")


def text(raw: bytes, what: str) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise Invalid(f"{what} is not UTF-8.") from None


class Form:
    """A multipart body. The part named `data` goes to `file`; the others are kept as text."""

    def __init__(self, content_type: bytes, file: BinaryIO, known: Container[str], limits: Limits) -> None:
        self.pairs: list[tuple[str, str]] = []
        self.filename: str | None = None
        self._file, self._known, self._limits = file, known, limits
        self._header, self._disposition, self._name, self._value = bytearray(), b"", "", bytearray()
        self._kept_bytes, self._ended, self._data_start = 0, False, b""
        boundary = parse_options_header(content_type)[1].get(b"boundary")
        if not boundary:
            raise Unreadable("The multipart body has no boundary. Let your HTTP client set Content-Type itself.")
        try:
            self._parser = MultipartParser(
                boundary,
                {
                    "on_header_field": self._on_header,
                    "on_header_value": self._on_header,
                    "on_header_end": self._on_header_end,
                    "on_headers_finished": self._on_part,
                    "on_part_data": self._on_data,
                    "on_part_end": self._on_part_end,
                    "on_end": self._on_end,
                },
            )
        except FormParserError as error:
            raise Unreadable(f"The multipart body cannot be read: {error}.") from None

    def writelines(self, chunks: list[bytes]) -> None:
        try:
            self._parser.write(b"".join(chunks))
        except FormParserError as error:
            raise Unreadable(f"The multipart body cannot be read: {error}.") from None

    def finish(self) -> None:
        if not self._ended:
            raise Invalid("The multipart body ends before its closing boundary. Send it again.", "incomplete")
        if self.filename == "":
            check_not_a_path(self._data_start, "-F data=@FILE")

    def _on_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_end(self) -> None:
        name = b"content-disposition"
        if self._header.lower().startswith(name):
            self._disposition = bytes(self._header[len(name) :])
        self._header.clear()

    def _on_part(self) -> None:
        options, self._disposition = parse_options_header(self._disposition)[1], b""
        self._name = options.get(b"name", b"").decode(errors="replace")
        if len(self.pairs) >= _MOST_PARTS:
            raise TooLarge(f"The form has more than {_MOST_PARTS:,} fields. Send a list as JSON text in one field.")
        if self._name == "data":
            if self.filename is not None:
                raise Invalid("`data` was sent twice. Send one table.", "invalid_field")
            self.filename = file_in(options)
        elif b"filename" in options and self._name not in self._known:
            raise Invalid(f"The file was sent as `{self._name}`. Send it as `data`.", "invalid_field")

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._name == "data":
            self._file.write(memoryview(data)[start:end])
            self._data_start += data[start : min(end, start + _LONGEST_PATH - len(self._data_start))]
            return
        self._value += data[start:end]
        self._kept_bytes += end - start
        check(self._limits, "max_json_bytes", self._kept_bytes, "bytes", "The text of the form's fields")

    def _on_part_end(self) -> None:
        if self._name != "data":
            self.pairs.append((self._name, text(bytes(self._value), f"The field `{self._name}`")))
        self._value.clear()

    def _on_end(self) -> None:
        self._ended = True
