"""The OpenAPI document. FastAPI writes it, and this adds the requests that `Route` reads in its place."""

import copy
import re
from collections.abc import Callable, Sequence
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from pydantic.json_schema import models_json_schema

from recserve.api import media
from recserve.api.auth.callers import Access
from recserve.api.response.encoding import PROBLEM, dumps
from recserve.api.route import Route
from recserve.schemas.base import TableRequest
from recserve.schemas.models import NAME_PATTERN
from recserve.schemas.problems import Problem

Json = dict[str, Any]

_INTRODUCTION = """Fit a model with one `PUT`, then query it. The examples on this page work as they stand, from top to
bottom: open one, press **Try it out**, then **Execute**. To send a file instead, choose `multipart/form-data`."""

_BINARY = {"type": "string", "format": "binary"}
_FILE = _BINARY | {"description": "CSV, JSON, JSON Lines, Parquet, Arrow, .npy, xlsx, xls or ods; also in gzip or zip."}
_AS_BODY = "The file alone, which is the quickest. The form's other fields go in the query string."

_PATH_PARAMETERS: Json = {
    "name": {"type": "string", "pattern": NAME_PATTERN},
    "version": {"type": "integer", "minimum": 1},
}
_SCHEMAS = "#/components/schemas/"
_ERROR = {"description": "An error.", "content": {PROBLEM: {"schema": {"$ref": f"{_SCHEMAS}Problem"}}}}


def answers(*media_types: str) -> dict[int | str, Json]:
    """The `responses` of a route that can answer with these types."""
    schemas = {each: {"schema": _BINARY if each == media.ARROW else {"type": "string"}} for each in media_types}
    return {200: {"content": schemas}}


ALSO_CSV, ALSO_CSV_OR_ARROW = answers(media.CSV), answers(media.CSV, media.ARROW)


def example(**values: Any) -> Json:
    """The `openapi_extra` with a route's example: path parameters and fields. The docs page runs them in order.

    Without a `name`, it is about the same model as the example before it.
    """
    return {"x-example": values}


def prefixed(prefix: str) -> Callable[[APIRoute], str]:
    """The `generate_unique_id_function` of a router: an operation's id is the prefix and its function's name."""
    return lambda route: prefix + route.name


def document(routes: Sequence[Route], tags: list[Json]) -> Json:
    operations = [(route, method) for route in routes for method in sorted(route.methods)]
    written = get_openapi(
        title="recserve",
        version=version("recserve"),
        description=_INTRODUCTION,
        routes=[_for_one_method(route, method) for route, method in operations],
        tags=tags,
        separate_input_output_schemas=False,
    )
    unseen: dict[Any, None] = dict.fromkeys([Problem, *(route.schema for route in routes if route.schema)])
    _, definitions = models_json_schema([(each, "validation") for each in unseen], ref_template=_SCHEMAS + "{model}")
    schemas = dict(sorted((written["components"]["schemas"] | definitions["$defs"]).items()))
    written["components"] = {"schemas": schemas, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}}
    for schema in schemas.values():
        for field in schema.get("properties", {}).values():
            # Generators of clients take a field that has a default for one that is always sent.
            if (default := field.pop("default", None)) is not None:
                field["description"] = f"{field.get('description', '')} Default: `{dumps(default).decode()}`.".strip()
    # FastAPI sorts the methods of a path, and the examples must run in the order of the routes.
    paths, written["paths"] = written["paths"], {}
    values: Json = {}
    for route, method in operations:
        entry = paths[route.path_format][method.lower()]
        written["paths"].setdefault(route.path_format, {})[method.lower()] = entry
        values = {key: values[key] for key in values.keys() & {"name"}} | entry.pop("x-example", {})
        _add_request(entry, route, method, values, schemas)
    return written


def _for_one_method(route: Route, method: str) -> Route:
    """FastAPI would give all methods of a route one id, and make the summary from the function's name."""
    one, (summary, _, description) = copy.copy(route), route.description.partition("\n\n")
    one.methods, one.operation_id = {method}, route.operation_ids[method]
    one.summary = route.summary or summary.removesuffix(".")
    one.description = f"{description}\n\nNeeds {route.access.value}.".strip()
    one.responses = route.responses | {"default": _ERROR}
    one.response_description = HTTPStatus(route.status_code or 200).phrase
    return one


def _add_request(entry: Json, route: Route, method: str, values: Json, schemas: Json) -> None:
    # A server may have no keys.
    entry["security"] = [] if route.access is Access.PUBLIC else [{"key": []}, {}]
    in_path = re.findall(r"{(\w+)}", route.path_format)
    entry["parameters"] = [
        *(_parameter(name, "path", _PATH_PARAMETERS.get(name, {"type": "string"}), True, values) for name in in_path),
        *(each for each in entry.get("parameters", ()) if each["in"] != "path"),
    ]
    if route.schema is None:
        return
    schema = schemas[route.schema.__name__]
    fields = {name: value for name, value in values.items() if name not in ("name", *in_path)}
    if method in ("GET", "DELETE"):
        entry["parameters"] += [
            _parameter(name, "query", _without_null(field), name in schema.get("required", ()), fields)
            for name, field in schema["properties"].items()
        ]
        return
    content: Json = {media.JSON: {"schema": {"$ref": _SCHEMAS + route.schema.__name__}, "example": fields}}
    if issubclass(route.schema, TableRequest):
        content[media.FORM] = {"schema": _form(schema)}
        content[media.ANY_FILE] = {"schema": _FILE | {"description": _AS_BODY}}
    entry["requestBody"] = {"required": "required" in schema, "content": content}


def _parameter(name: str, place: str, schema: Json, required: bool, values: Json) -> Json:
    parameter = {"name": name, "in": place, "required": required, "description": schema.get("description", "")}
    shown = {"example": values[name]} if name in values else {}
    if schema.get("type") == "object" or "$ref" in schema.get("items", {}):
        # Without an example, Swagger UI would send an object of its own making.
        empty: Any = [] if "items" in schema else {}
        return parameter | {"content": {media.JSON: {"schema": schema, "example": values.get(name, empty)}}}
    return parameter | {"schema": schema} | shown


def _without_null(schema: Json) -> Json:
    """Text has no null; a field is simply left out."""
    members = [member for member in schema.get("anyOf", [{}]) if member != {"type": "null"}]
    rest = {key: value for key, value in schema.items() if key != "anyOf"}
    return (members[0] if len(members) == 1 else {"anyOf": members}) | rest


def _form(schema: Json) -> Json:
    def as_text(field: Json) -> Json:
        if field.get("type") not in ("string", "integer", "number", "boolean"):
            field = {"type": "string", "description": f"{field.get('description', '')} As JSON text.".strip()}
        # Without an example, Swagger UI fills each box with one of its own, such as "string".
        return field | {"examples": [""]}

    fields = {name: as_text(_without_null(field)) for name, field in schema["properties"].items()}
    files = dict.fromkeys({"data"} | (fields.keys() & {"items"}), _FILE)
    return {"type": "object", "required": ["data"], "properties": fields | files}
