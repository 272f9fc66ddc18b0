"""The request and answer of `POST /v1/tables/inspect`."""

from typing import Any, Literal

from pydantic import Field

from recserve.schemas.base import BaseSchema, Rows, TableRequest

Kind = Literal["number", "boolean", "time", "text", "vector", "empty"]

MAX_ID_LENGTH = 2048
"""In characters, for each id and event name that is stored. A URL can be an id, and an id fits in a URL."""


class InspectTable(TableRequest):
    """A table to read without storing it."""

    data: Rows


class ColumnReport(BaseSchema):
    """How one column was read."""

    name: str
    type: Kind = Field(description="What the cells hold. A vector is a list of numbers, such as an embedding.")
    role: str | None = Field(None, description="The role that the column gets, such as user or rating.")


class TableReport(BaseSchema):
    """How a table was read."""

    rows: int
    columns: list[ColumnReport]
    sample: list[dict[str, Any]] = Field(description="The first rows, as they were read.")
    notes: list[str] = Field(description="What was left out or assumed, and what a fit would ask about.")
