"""Media types: what a body is, and what an answer should be."""

import re
from pathlib import Path

from python_multipart.multipart import parse_options_header

from recserve.errors import Unreadable

JSON = "application/json"
CSV = "text/csv"
ARROW = "application/vnd.apache.arrow.file"
FORM = "multipart/form-data"
ANY_FILE = "application/octet-stream"

FILES = {
    ANY_FILE: "",
    CSV: ".csv",
    "text/tab-separated-values": ".tsv",
    "text/plain": ".txt",
    "application/jsonl": ".jsonl",
    "application/x-ndjson": ".jsonl",
    "application/vnd.apache.parquet": ".parquet",
    ARROW: ".arrow",
    "application/x-npy": ".npy",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": ".xlsx",
    "application/vnd.ms-excel": ".xls",
    "application/vnd.oasis.opendocument.spreadsheet": ".ods",
    "application/gzip": ".gz",
    "application/zip": ".zip",
    "application/x-zip-compressed": ".zip",
}
"""The types with which a body is a table's file, and the suffix that each stands for."""

# `curl -d` labels JSON as a URL-encoded form.
_MAYBE_JSON = ("", "application/x-www-form-urlencoded")
_WEIGHT = re.compile(r";\s*q=([01](?:\.[0-9]*)?)")


def legacy_charset(header: str) -> str | None:
    """The encoding that a media type declares. Clients say UTF-8, ASCII or Latin-1 of any file."""
    charset = parse_options_header(header)[1].get(b"charset", b"").decode("latin-1").lower()
    return None if charset in ("", "utf-8", "utf8", "us-ascii", "iso-8859-1", "binary") else charset


def bare(header: str) -> str:
    """A media type without its parameters."""
    return header.partition(";")[0].strip().lower()


def preferred(accept: str, other: str) -> bool:
    """Whether `other` is wanted rather than JSON.

    Generated clients name every type that a route has. The greatest weight wins, and then the first.
    """
    weights = {}
    for entry in accept.split(","):
        if (media := bare(entry)) in (other, JSON):
            weights[media] = float(given[1]) if (given := _WEIGHT.search(entry)) else 1
    return weights.get(other, 0) > 0 and max(weights, key=weights.__getitem__) == other


def check_json(media: str, start: bytes, takes_table: bool) -> None:
    if start and not media.endswith("json") and not (media in _MAYBE_JSON and _opens_object(start)):
        upload = f", or upload a file: in a form (curl -F data=@FILE), or as the body with the type {ANY_FILE}"
        raise Unreadable(f"Send the body as {JSON}{upload if takes_table else ''}.")


def filename(media: str, disposition: bytes, start: bytes) -> str:
    """The name of a file that is the whole body."""
    if name := file_in(parse_options_header(disposition)[1]):
        return name
    # Some clients give any body these types. If a request in JSON were read as a file, its fields would be lost.
    if media in (ANY_FILE, "text/plain") and _opens_object(start):
        raise Unreadable(f"Send a request in JSON as {JSON}, and JSON Lines as application/jsonl.")
    return "data" + FILES[media]


def file_in(options: dict[bytes, bytes]) -> str:
    """The name in the options of a Content-Disposition."""
    return Path(options.get(b"filename", b"").decode(errors="replace")).name


def _opens_object(start: bytes) -> bool:
    return start.lstrip().startswith(b"{")
