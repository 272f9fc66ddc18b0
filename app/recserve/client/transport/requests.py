"""A call as a value, and how its fields travel: in a query string, a JSON body, or beside a file."""

import io
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, Any, Generic, Self, TypeVar
from urllib.parse import quote, urlencode

import httpx
from pydantic import BaseModel

from recserve.client.progress import Report
from recserve.client.tables import uploads
from recserve.client.tables.values import plain, to_json
from recserve.schemas.tables import MAX_ID_LENGTH

T = TypeVar("T")
Answer = TypeVar("Answer", bound=BaseModel)
Built = tuple[httpx.Request, IO[bytes] | None]

# Elsewhere None leaves a field out. Here, and in a column's role, it says that there is none.
_NULLABLE = ("event_weights", "seen_events")
# Proxies refuse a URL much longer than this.
_LONGEST_QUERY = 2000
_CHUNK_BYTES = 1 << 19


def parse(answer: type[Answer]) -> Callable[[bytes], Answer]:
    # Fields that a newer server adds are kept.
    return lambda body: answer.model_validate_json(body, extra="allow")


def nothing(body: bytes) -> None:
    return None


@dataclass(frozen=True)
class Request(Generic[T]):
    """A call that has not been sent yet. `read` turns the body of its answer into the result."""

    method: str
    path: str
    read: Callable[[bytes], T]
    fields: Mapping[str, Any] = field(default_factory=dict)
    repeatable: bool = True
    """Whether sending it twice does no more than sending it once."""

    def with_fields(self, **fields: Any) -> Self:
        return replace(self, fields={**self.fields, **fields})

    def build(self, http: httpx.Client | httpx.AsyncClient, report: Report | None = None) -> Built:
        """The request for httpx, and the file in it, which the caller closes."""
        build = partial(http.build_request, self.method, self.path)
        fields = {
            name: plain(value)
            for name, value in self.fields.items()
            if name != "data" and (value is not None or name.endswith("_column") or name in _NULLABLE)
        }
        if self.method in ("GET", "DELETE"):
            # In a query string, a list is a repeated name.
            lists = {name: value if isinstance(value, list) else [value] for name, value in fields.items()}
            params = tuple((name, _text(each)) for name, values in lists.items() for each in values)
            # An id from before the limit may be too long for a URL, and is then deleted by naming it in the body.
            if self.method == "GET" or all(len(text) <= MAX_ID_LENGTH for _, text in params):
                return build(params=params), None
        if (data := self.fields.get("data")) is not None:
            table = uploads.prepare(data, bool(fields.get("header")))
            if isinstance(table, uploads.Upload):
                return _upload(build, table, fields, report), table.file
            fields["data"] = table
        return build(content=to_json(fields), headers={"content-type": "application/json"}), None


def _text(value: Any) -> str:
    if isinstance(value, str):
        # An argument that was not UTF-8 holds lone surrogates, which this refuses.
        to_json(value)
        return value
    # In JSON the id 7.0 is "7".
    return to_json(
        int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value
    ).decode()


def _upload(
    build: Callable[..., httpx.Request], upload: uploads.Upload, fields: dict[str, Any], report: Report | None
) -> httpx.Request:
    """The file as the body, which is the quickest; or in a form, if the other fields are too long for a URL."""
    if upload.names:
        fields.setdefault("names", upload.names)
    file, texts = _UploadStream(upload.file, report), {name: _text(value) for name, value in fields.items()}
    if not file.size or len(urlencode(texts)) > _LONGEST_QUERY:
        return build(data=texts, files={"data": (upload.filename, file, "application/octet-stream")})
    headers = {
        "content-type": "application/octet-stream",
        "content-length": str(file.size),
        "content-disposition": f'attachment; filename="{quote(upload.filename, errors="replace")}"',
    }
    empty = build(params=texts, headers=headers)
    return httpx.Request(empty.method, empty.url, headers=empty.headers, stream=file, extensions=empty.extensions)


class _UploadStream(httpx.SyncByteStream, httpx.AsyncByteStream):
    """A file that reports how much of it has been read. Each attempt to send it starts from the top."""

    def __init__(self, file: IO[bytes], report: Report | None) -> None:
        self._file, self._report = file, report
        self.size = file.seek(0, io.SEEK_END)
        self.seek, self.tell = file.seek, file.tell

    def read(self, count: int) -> bytes:
        if self._report:
            self._report(min(self.tell() / (self.size or 1), 1), "uploading")
        return self._file.read(count)

    def __iter__(self) -> Iterator[bytes]:
        self.seek(0)
        while chunk := self.read(min(_CHUNK_BYTES, self.size - self.tell())):
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self:
            yield chunk
