"""Answers as JSON, and errors as problem documents (RFC 9457)."""

from collections.abc import Mapping
from typing import Any

import orjson
import polars as pl
from pydantic import BaseModel
from starlette.responses import Response

from recserve.api.media import JSON
from recserve.errors import RecserveError
from recserve.schemas.problems import to_problem

PROBLEM = "application/problem+json"
NO_STORE = {"cache-control": "no-store"}
"""The headers of an answer that holds a credential."""

_PROBLEM_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "2"}}


def _as_json(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_unset=True)
    if isinstance(value, pl.Series):
        line = value.implode().to_frame("").write_ndjson()
        return orjson.Fragment(line.removeprefix('{"":').removesuffix("}\n"))
    # orjson writes contiguous arrays itself, and hands the others over.
    return value.tolist()


def dumps(value: Any) -> bytes:
    return orjson.dumps(value, _as_json, orjson.OPT_SERIALIZE_NUMPY)


def json_response(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(dumps(value), status, headers, JSON)


def problem_response(
    error: RecserveError, status: int | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    problem = to_problem(error, status)
    return Response(dumps(problem), problem.status, headers or _PROBLEM_HEADERS.get(problem.status), PROBLEM)
