"""Multipart forms."""

import re
from collections.abc import Container
from typing import BinaryIO

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from recserve.api.media import file_in
from recserve.data.limits import check
from recserve.errors import Invalid, TooLarge, Unreadable
from recserve.service.intake import Submission
from recserve.settings import Limits

_MAX_PARTS = 20_000
_MAX_PATH_BYTES = 4096
_PATH = re.compile(rb"[^\n\r]*\.(csv|tsv|dat|data|txt|jsonl?|ndjson|parquet|xlsx?|ods|arrow|npy|gz|zip)", re.IGNORECASE)


def check_not_a_path(start: bytes, advice: str) -> None:
    """Read as a table, a file's name would be a document, and a model of it would go live."""
    if len(start) <= _MAX_PATH_BYTES and _PATH.fullmatch(start):
        raise Invalid(f"`data` holds a file's name, not the file. With curl, write {advice}.", "invalid_field")


class FormParser:
    """Parses a multipart body as it arrives. The part named `data` goes to `file`, and the others to `pairs`.

    A file named `items` is kept in memory as `items`, and counts towards the limit on the fields.
    Starlette's parser would spool the file where a fit cannot take it over. One thread at a time may call this one.
    """

    def __init__(self, content_type: bytes, file: BinaryIO, known: Container[str], limits: Limits) -> None:
        self.pairs: list[tuple[str, str]] = []
        self.filename: str | None = None
        self.items: Submission | None = None
        self._file, self._known, self._limits = file, known, limits
        self._header, self._disposition, self._name, self._value = bytearray(), b"", "", bytearray()
        self._open_file: Submission | None = None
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
        if len(self.pairs) >= _MAX_PARTS:
            raise TooLarge(f"The form has more than {_MAX_PARTS:,} fields. Send a list as JSON text in one field.")
        if self._name == "data":
            if self.filename is not None:
                raise Invalid("`data` was sent twice. Send one table.", "invalid_field")
            self.filename = file_in(options)
        elif b"filename" in options and self._name not in self._known:
            raise Invalid(f"The file was sent as `{self._name}`. Send it as `data`.", "invalid_field")
        elif b"filename" in options and self._name == "items":
            if self.items:
                raise Invalid("`items` was sent twice. Send one table.", "invalid_field")
            self.items = self._open_file = Submission(filename=file_in(options))

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._name == "data":
            self._file.write(memoryview(data)[start:end])
            self._data_start += data[start : min(end, start + _MAX_PATH_BYTES - len(self._data_start))]
            return
        self._value += data[start:end]
        self._kept_bytes += end - start
        check(self._limits, "max_json_bytes", self._kept_bytes, "bytes", "The text of the form's fields")

    def _on_part_end(self) -> None:
        if self._open_file:
            self._open_file.body, self._open_file.size, self._open_file = bytes(self._value), len(self._value), None
        elif self._name != "data":
            try:
                self.pairs.append((self._name, self._value.decode()))
            except UnicodeDecodeError:
                raise Invalid(f"The field `{self._name}` is not UTF-8.") from None
        self._value.clear()

    def _on_end(self) -> None:
        self._ended = True
