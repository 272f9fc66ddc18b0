"""Query strings and forms carry only text. This gives each field the JSON type that its schema expects."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from recserve.data.formats.reading import parse_json
from recserve.errors import Invalid
from recserve.schemas.base import Request
from recserve.settings import Limits

_OBJECT = re.compile(r'\s*\{\s*["}]')


@dataclass(frozen=True)
class _Shape:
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
def _shapes(request: type[Request]) -> dict[str, _Shape]:
    document, shapes = request.model_json_schema(), {}
    definitions = document.get("$defs", {})
    for name, schema in document.get("properties", {}).items():
        members = _members(schema, definitions)
        elements = [each for member in members if "items" in member for each in _members(member["items"], definitions)]
        free_text = any(member.get("type") == "string" and not member.keys() & {"enum", "const"} for member in members)
        shapes[name] = _Shape(
            frozenset(member.get("type", "object") for member in members) - {"null"},
            frozenset(element.get("type", "object") for element in elements),
            free_text and not name.endswith("_column"),
        )
    return shapes


def decode(pairs: Iterable[tuple[str, str]], request: type[Request], limits: Limits, *, form: bool) -> dict[str, Any]:
    """A list is a repeated name or, in a form, JSON text. An object is JSON text. Pydantic reads the numbers."""
    texts: dict[str, list[str]] = {}
    for name, text in pairs:
        texts.setdefault(name, []).append(text)
    shapes, fields = _shapes(request), dict[str, Any]()
    for name, sent in texts.items():
        shape = shapes.get(name)
        if shape is None:
            fields[name] = None
        # A browser sends the boxes of a form that were left empty.
        elif sent != [""] or (shape.verbatim and not form):
            fields[name] = _value(name, sent, shape, limits, form)
    return fields


def _value(name: str, sent: list[str], shape: _Shape, limits: Limits, form: bool) -> Any:
    def parsed(text: str) -> Any:
        try:
            return parse_json(text.encode(), limits)
        except Invalid as error:
            raise Invalid(f"`{name}`: {error.detail}", error.code) from None

    def single(text: str, types: frozenset[str]) -> Any:
        return parsed(text) if "object" in types and (_OBJECT.match(text) or types == {"object"}) else text

    first, only_list = sent[0], shape.types == {"array"}
    # In a query string, `exclude=null` and `exclude=[a]` name items.
    list_of_text = only_list and not form and "string" in shape.element_types
    if len(sent) == 1 and not list_of_text:
        if first == "null" and not shape.verbatim:
            return None
        if "array" in shape.types and first.lstrip().startswith("["):
            return parsed(first)
    if only_list or (len(sent) > 1 and "array" in shape.types):
        return [single(text, shape.element_types) for text in sent]
    if len(sent) > 1:
        raise Invalid(f"`{name}` was sent {len(sent)} times. Send it once.", "invalid_field")
    return single(first, shape.types)
