"""A command's options, made from the requests that it sends, so that each field is described once."""

import inspect
import json
from collections.abc import Container, Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import Annotated, Any

import typer

from recserve.errors import Invalid

_SCALARS = {"integer": int, "number": float, "boolean": bool}
_TABLE_PANEL = "Reading the table"
# Leaving these out means something else here than in a request.
_REWORDED = {"limit": "The most entries to write. By default, all.", "users": "A list for each of these users."}


@dataclass(frozen=True)
class Field:
    """One field of a request as a command-line option. `schema` is the field's JSON Schema."""

    name: str
    schema: dict[str, Any]
    panel: str | None = None

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def _members(self) -> list[dict[str, Any]]:
        members = self.schema.get("anyOf") or self.schema.get("oneOf") or [self.schema]
        return [member for member in members if member.get("type") != "null"]

    @property
    def _types(self) -> set[str]:
        return {member.get("type", "object") for member in self._members}

    def declare(self) -> Any:
        """The annotation that Typer makes an option of. Its value is None unless it is given."""
        from rich.markup import escape

        first, *others = self._types
        kind: Any = str if others else list[str] if first == "array" else _SCALARS.get(first, str)
        flags = [f"{self.flag}/--no-{self.flag[2:]}" if kind is bool else self.flag]
        flags += [f"-{self.name}"] if len(self.name) == 1 else []
        is_json = first == "object" or "$ref" in self._members[0].get("items", ())
        metavar = None if others else "JSON" if is_json else "A,B" if first == "array" else None
        text = escape(_REWORDED.get(self.name) or self._description().replace("`", ""))
        option = typer.Option(*flags, help=text, metavar=metavar, show_default=False, rich_help_panel=self.panel)
        return Annotated[kind | None, option]

    def _description(self) -> str:
        text = self.schema.get("description") or self._members[0].get("description", "")
        if choices := [choice for member in self._members for choice in member.get("enum", ())]:
            text += f" One of: {', '.join(choices)}."
        if default := self.schema.get("default"):
            text += f" By default {str(default).lower()}."
        return text.strip()

    def read(self, given: Any) -> Any:
        """The field's value. A list is repeated, separated by commas, or JSON; the server checks the rest."""
        if isinstance(given, list | tuple):
            return None if list(given) == ["null"] else [each for text in given for each in self._elements(text)]
        if self.name.endswith("_column") and given in ("", "null"):
            return None
        if self._types == {"object"} or ("array" in self._types and given.startswith("[")):
            return self._parsed(given)
        takes_words = any(member.get("items", {}).get("type") == "string" for member in self._members)
        return self._elements(given) if takes_words and given != self.schema.get("default") else given

    def _elements(self, text: str) -> list[Any]:
        if text.startswith(("[", "{")):
            value = self._parsed(text)
            return value if isinstance(value, list) else [value]
        return [part.strip() for part in text.split(",") if part.strip()]

    def _parsed(self, text: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise Invalid(f"{self.flag} is not valid JSON: {error}.") from None


def fields_of(requests: Iterable[str], taken: Container[str]) -> list[Field]:
    """The fields of requests named like `lfm.LfmFit`, except those that the command fills itself."""
    found: dict[str, Field] = {}
    for request in requests:
        module, name = request.rsplit(".", 1)
        table_fields = import_module("recserve.schemas.base").TableRequest.model_fields
        schema = getattr(import_module(f"recserve.schemas.{module}"), name).model_json_schema()
        for field, described in schema["properties"].items():
            if field not in taken:
                found.setdefault(field, Field(field, described, _TABLE_PANEL if field in table_fields else None))
    return sorted(found.values(), key=lambda field: field.panel is not None)


def as_parameters(annotations: dict[str, Any]) -> list[Any]:
    """Typer's parameters for a function with these annotations."""

    def command() -> None: ...

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [inspect.Parameter(name, keyword, default=None, annotation=each) for name, each in annotations.items()]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = annotations
    app = typer.Typer(add_completion=False)
    app.command()(command)
    return typer.main.get_command(app).params
