"""Query strings and forms carry only text. This gives each field the JSON type that its schema expects."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import parse_qsl

from recserve.data.formats.json_text import parse_json
from recserve.errors import Invalid
from recserve.schemas.base import Request
from recserve.settings import Limits

_OBJECT = re.compile(r'\s*\{\s*["}]')


@dataclass(frozen=True)
class _FieldType:
    """The JSON types that a field accepts, and those of its elements if it is a list."""

    types: frozenset[str]
    element_types: frozenset[str]
    verbatim: bool
    """Whether any text is a value, even `null` or nothing."""


def _members(schema: dict[str, Any], definitions: dict[str, Any]) -> list[dict[str, Any]]:
    if "$ref" in schema:
        return _members(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return [member for choice in choices for member in _members(choice, definitions)]
    return [schema]


@cache
def _field_types(request: type[Request]) -> dict[str, _FieldType]:
    document, field_types = request.model_json_schema(), {}
    definitions = document.get("$defs", {})
    for name, schema in document.get("properties", {}).items():
        members = _members(schema, definitions)
        elements = [each for member in members if "items" in member for each in _members(member["items"], definitions)]
        free_text = any(member.get("type") == "string" and not member.keys() & {"enum", "const"} for member in members)
        field_types[name] = _FieldType(
            frozenset(member.get("type", "object") for member in members) - {"null"},
            frozenset(element.get("type", "object") for element in elements),
            free_text and not name.endswith("_column"),
        )
    return field_types


def from_query(query: bytes, request: type[Request], limits: Limits, *, form: bool = False) -> dict[str, Any]:
    if not query:
        return {}
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise Invalid("The query string is not UTF-8.") from None
    return decode(pairs, request, limits, form=form)


def decode(pairs: Iterable[tuple[str, str]], request: type[Request], limits: Limits, *, form: bool) -> dict[str, Any]:
    """A list is a repeated name or, in a form, JSON text. An object is JSON text. Pydantic reads the numbers."""
    texts: dict[str, list[str]] = {}
    for name, text in pairs:
        texts.setdefault(name, []).append(text)
    field_types, fields = _field_types(request), dict[str, Any]()
    for name, sent in texts.items():
        field_type = field_types.get(name)
        if field_type is None:
            fields[name] = None
        # A browser sends the boxes of a form that were left empty.
        elif sent != [""] or (field_type.verbatim and not form):
            fields[name] = _value(name, sent, field_type, limits, form)
    return fields


def _value(name: str, sent: list[str], field_type: _FieldType, limits: Limits, form: bool) -> Any:
    def parsed(text: str) -> Any:
        try:
            return parse_json(text.encode(), limits)
        except Invalid as error:
            raise Invalid(f"`{name}`: {error.detail}", error.code) from None

    def single(text: str, types: frozenset[str]) -> Any:
        return parsed(text) if "object" in types and (_OBJECT.match(text) or types == {"object"}) else text

    first, only_list = sent[0], field_type.types == {"array"}
    # In a query string, `exclude=null` and `exclude=[a]` name items.
    list_of_text = only_list and not form and "string" in field_type.element_types
    if len(sent) == 1 and not list_of_text:
        if first == "null" and not field_type.verbatim:
            return None
        if "array" in field_type.types and first.lstrip().startswith("["):
            return parsed(first)
    if only_list or (len(sent) > 1 and "array" in field_type.types):
        return [single(text, field_type.element_types) for text in sent]
    if len(sent) > 1:
        raise Invalid(f"`{name}` was sent {len(sent)} times. Send it once.", "invalid_field")
    return single(first, field_type.types)
