"""Marks on the types of the fields that name a user or an attribute, which not every caller may do.

`api/auth` finds the marked values in a request at any depth. A test fails for a text field of a list route that has
no mark and is not listed there as harmless.
"""

from collections.abc import Iterator
from enum import Enum
from functools import cache
from typing import Annotated, Any, get_args

from recserve.schemas.base import Id, Request


class Mark(Enum):
    """What a value is."""

    USER = "the id of a user"
    ATTRIBUTE = "the name of an attribute"
    FILTER = "conditions on attributes"


UserId = Annotated[Id, Mark.USER]
AttributeName = Annotated[str, Mark.ATTRIBUTE]
"""It may also be the element of a list, or the key of a dict."""


@cache
def field_types(schema: type[Request]) -> dict[str, list[Any]]:
    """For each field, all the types and annotations that its own type is made of."""
    schema.model_rebuild()
    return {name: [*field.metadata, *_parts(field.annotation)] for name, field in schema.model_fields.items()}


def marked(request: Request, place: str = "") -> Iterator[tuple[Mark, str, Any]]:
    """Each marked value with its mark and its place, such as `rows[1].filter`."""
    for name, mark in _fields_to_visit(type(request)).items():
        if (value := getattr(request, name)) is not None:
            yield from _marked_within(value, mark, place + name)


def _marked_within(value: Any, mark: Mark | None, place: str) -> Iterator[tuple[Mark, str, Any]]:
    if isinstance(value, Request):
        yield from marked(value, f"{place}.")
    elif isinstance(value, list | tuple):
        for at, each in enumerate(value):
            yield from _marked_within(each, mark, f"{place}[{at}]")
    elif isinstance(value, dict) and mark is not Mark.FILTER:
        for key, each in value.items():
            yield from _marked_within(key, mark, place) if mark else _marked_within(each, None, f"{place}.{key}")
    elif mark:
        yield mark, place, value


@cache
def _fields_to_visit(schema: type[Request]) -> dict[str, Mark | None]:
    """The fields that have a mark, and with None those that hold further requests."""
    fields: dict[str, Mark | None] = {}
    for name, parts in field_types(schema).items():
        mark = next((part for part in parts if isinstance(part, Mark)), None)
        if mark or any(isinstance(part, type) and issubclass(part, Request) for part in parts):
            fields[name] = mark
    return fields


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)
