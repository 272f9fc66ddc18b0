"""The OpenAPI document, written from the operations."""

import inspect
import re
from collections.abc import Callable, Sequence
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from recserve.api.auth import Access
from recserve.api.media import ANY_FILE, ARROW, FORM, JSON
from recserve.api.operations import Operation, Routes
from recserve.api.response.encoding import PROBLEM, dumps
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


def document(groups: Sequence[Routes]) -> Json:
    operations = [operation for group in groups for operation in group.operations]
    used: list[type[BaseModel]] = [Problem]
    used += [model for each in operations for model in (each.request, *each.answers.values()) if model]
    mode: JsonSchemaMode = "validation"
    references, definitions = models_json_schema(
        [(model, mode) for model in dict.fromkeys(used)], ref_template="#/components/schemas/{model}"
    )
    schemas = definitions["$defs"]
    for schema in schemas.values():
        for field in schema.get("properties", {}).values():
            # Generators of clients take a field that has a default for one that is always sent.
            if (default := field.pop("default", None)) is not None:
                field["description"] = f"{field.get('description', '')} Default: `{dumps(default).decode()}`.".strip()

    def refer(model: type[BaseModel]) -> Json:
        return references[model, mode]

    paths: dict[str, Json] = {}
    for operation in operations:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _entry(operation, refer, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "recserve", "version": version("recserve"), "description": _INTRODUCTION},
        "tags": [{"name": group.tag, "description": group.description} for group in groups],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }


def _entry(operation: Operation, refer: Callable[[type[BaseModel]], Json], schemas: Json) -> Json:
    summary, _, description = inspect.cleandoc(operation.description).partition("\n\n")
    in_path = re.findall(r"{(\w+)}", operation.path)
    example = {name: value for name, value in operation.example.items() if name not in in_path}
    parameters = [
        _parameter(name, "path", _PATH_PARAMETERS.get(name, {"type": "string"}), True, operation.example)
        for name in in_path
    ] + [
        _parameter(name, "header", {"type": "string", "description": text}, False, {})
        for name, text in operation.headers.items()
    ]
    entry: Json = {
        "operationId": operation.id,
        "tags": [operation.tag],
        "summary": summary.removesuffix("."),
        "description": f"{description}\n\nNeeds {operation.access.value}.".strip(),
        "parameters": parameters,
        "security": [] if operation.access is Access.PUBLIC else [{"key": []}, {}],
        "responses": {
            str(status): _response(status, model, operation, refer) for status, model in operation.answers.items()
        }
        | {"default": {"description": "An error.", "content": {PROBLEM: {"schema": refer(Problem)}}}},
    }
    if operation.request:
        schema = schemas[refer(operation.request)["$ref"].rpartition("/")[2]]
        if operation.method in ("GET", "DELETE"):
            required = schema.get("required", ())
            parameters += [
                _parameter(name, "query", _without_null(field), name in required, example)
                for name, field in schema["properties"].items()
            ]
        else:
            content = {JSON: {"schema": refer(operation.request), "example": example}}
            if issubclass(operation.request, TableRequest):
                content |= {FORM: {"schema": _form(schema)}, ANY_FILE: {"schema": _FILE | {"description": _AS_BODY}}}
            entry["requestBody"] = {"required": "required" in schema, "content": content}
    return entry


def _response(status: int, model: type[BaseModel] | None, operation: Operation, refer: Callable[..., Json]) -> Json:
    content = {JSON: {"schema": refer(model)}} if model else {}
    content |= {media: {"schema": _BINARY if media == ARROW else {"type": "string"}} for media in operation.media}
    return {"description": HTTPStatus(status).phrase} | ({"content": content} if content else {})


def _parameter(name: str, place: str, schema: Json, required: bool, example: Json) -> Json:
    parameter = {"name": name, "in": place, "required": required, "description": schema.get("description", "")}
    shown = {"example": example[name]} if name in example else {}
    if schema.get("type") == "object" or "$ref" in schema.get("items", {}):
        # Without an example, Swagger UI would send an object of its own making.
        empty: Any = [] if "items" in schema else {}
        return parameter | {"content": {JSON: {"schema": schema, "example": example.get(name, empty)}}}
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
    return {"type": "object", "required": ["data"], "properties": fields | {"data": _FILE}}
