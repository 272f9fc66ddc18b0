"""From a request as it arrived to checked fields and a table. Queries and fits both come through here."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from recserve.data.formats.json_columns import SHORTEST_BODY, Columns, parse_table_body
from recserve.data.formats.json_text import parse_json
from recserve.data.formats.reading import read_file
from recserve.data.limits import excess
from recserve.data.roles.names import usual_roles
from recserve.data.table.base import Table
from recserve.data.table.json_rows import read_rows
from recserve.data.table.nested import unnest
from recserve.errors import Forbidden, Invalid
from recserve.schemas.base import Request, SourceRequest, TableRequest
from recserve.schemas.live.rows import RecommenderRows
from recserve.settings import Limits

Schema = TypeVar("Schema", bound=Request)

_PARAMETER_LIMITS = {"n": "max_n", "k": "max_k", "factors": "max_factors"}
_ERRORS_SHOWN = 5


@dataclass(slots=True)
class Submission:
    """A request's fields and content as they arrived, before any parsing.

    The content is in `body`, or in `file` if it is long. With a `filename` it is an upload, and otherwise JSON.
    """

    fields: dict[str, Any] = field(default_factory=dict)
    body: bytes = b""
    file: Path | None = None
    filename: str | None = None
    size: int = 0
    scoped: bool = False
    """Whether a scoped key sent it. A long body is parsed only in its job, where the key is no longer known."""
    items: "Submission | None" = None
    """A form's second file, which is a recommender's catalogue."""

    def is_json_within(self, size: int) -> bool:
        """Whether reading it is sure to be quick. A short upload may expand to any size."""
        return self.file is None and self.filename is None and self.size <= size

    def request(self, schema: type[Schema], limits: Limits) -> Schema:
        """The validated fields, from the query string and a JSON body together."""
        fields = self.fields
        if self.filename is not None:
            fields = fields | {"data": []}
        elif body := self.file.read_bytes() if self.file else self.body:
            is_long_table = len(body) >= SHORTEST_BODY and issubclass(schema, TableRequest)
            sent = (is_long_table and parse_table_body(body, limits)) or parse_json(body, limits)
            if not isinstance(sent, dict):
                hint = ', with the table as its "data" field' if "data" in schema.model_fields else ""
                raise Invalid(f"The body must be a JSON object{hint}.")
            if twice := fields.keys() & sent.keys():
                raise Invalid(f"`{min(twice)}` is in both the query string and the body. Send it once.")
            fields = fields | sent
            if "data" not in fields and "data" in schema.model_fields:
                _check_not_a_row(sent, schema)
        try:
            request = schema.model_validate(fields)
        except ValidationError as error:
            found = error.errors(include_url=False, include_input=False)[:_ERRORS_SHOWN]
            raise Invalid(" ".join(dict.fromkeys(_describe(each, schema) for each in found)), "invalid_field") from None
        _check_parameters(request, limits)
        if self.scoped and isinstance(request, SourceRequest) and request.source is not None:
            raise Forbidden("A scoped key may not read a `source`, which all tenants would share. Send `data`.")
        return request

    def table(self, request: Request, limits: Limits, lazy: bool = False) -> Table | None:
        if not isinstance(request, TableRequest):
            return None
        if self.filename is not None:
            return unnest(read_file(self.file or self.body, self.filename, request, limits, lazy), request, limits)
        if isinstance(request.data, Columns):
            return request.data.table(request, limits)
        if isinstance(request.data, list):
            return unnest(read_rows(request.data, request, limits), request, limits)
        if request.data is None and not type(request).model_fields["data"].is_required():
            return None
        raise Invalid("`data` must be a list of objects, of number lists or of strings, or an uploaded file.")


def _check_not_a_row(sent: dict[str, Any], schema: type[Request]) -> None:
    """Refuse a body that is one row rather than a list under `data`. A misspelt field is left to validation."""
    fields = schema.model_fields
    unknown = [name[:100] for name in islice((name for name in sent if name not in fields), _ERRORS_SHOWN)]
    strange = [name for name in unknown if not get_close_matches(name, fields, n=1)]
    if any(map(usual_roles, strange)) or len(strange) > (0 if fields["data"].is_required() else 1):
        example = ", ".join(f'"{name}": ...' for name in unknown[:2])
        raise Invalid(
            f'`{strange[0]}` is not a field here. Rows go in a list under `data`, as in {{"data": [{{{example}}}]}}.',
            "invalid_field",
        )


def _check_parameters(request: Request, limits: Limits) -> None:
    for name in _PARAMETER_LIMITS.keys() & request.model_fields_set:
        value, limit = getattr(request, name), _PARAMETER_LIMITS[name]
        largest = max(value, default=0) if isinstance(value, list) else value or 0
        if largest > getattr(limits, limit):
            raise Invalid(excess(limits, limit, f"`{name}` is {largest:,}", "Ask for less"), "too_large")
    for row in request.rows if type(request) is RecommenderRows else ():
        _check_parameters(row, limits)


def _describe(error: ErrorDetails, schema: type[Request]) -> str:
    # A location also names the member of a union that was tried, such as `list[int]`, which means nothing to a user.
    steps = [step for at, step in enumerate(error["loc"]) if at == 0 or isinstance(step, int) or _is_field(step)]
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).removeprefix(".")
    if error["type"] == "extra_forbidden" and len(steps) == 1:
        near = get_close_matches(place[:100], schema.model_fields, n=1)
        known = ", ".join(schema.model_fields) or "none"
        return f"`{place}` is not a field here. " + (
            f"Did you mean `{near[0]}`?" if near else f"The fields are: {known}."
        )
    if error["type"] == "missing":
        return f"`{place}` is required."
    message = error["msg"].removeprefix("Value error, ").removesuffix(".")
    return f"`{place}`: {message}." if place else f"{message}."


def _is_field(step: str) -> bool:
    return not (
        set(step) & set("[]")
        or step[:1].isupper()
        or step.removeprefix("constrained-") in ("int", "float", "str", "bool")
    )
