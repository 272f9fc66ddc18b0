"""Fields that the requests and answers of every family share."""

import warnings
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SkipValidation, model_validator


def _number_to_id(value: object) -> object:
    if type(value) is str:
        return value
    if isinstance(value, float) and value.is_integer():
        if abs(value) > 2**53:
            raise ValueError("This number is too long to be read exactly; send the id as a string")
        value = int(value)
    return str(value) if type(value) in (int, float) else value


Id = Annotated[str, BeforeValidator(_number_to_id, json_schema_input_type=str | int)]
Role = Literal["title", "content", "vector", "group", "filter", "private"]
Count = Annotated[int, Field(ge=1, description="How many results to return.")]
Offset = Annotated[int, Field(ge=0, le=2**62, description="How many entries to skip.")]
Limit = Annotated[int, Field(ge=1, le=2**62, description="The most entries to return.")]

# Checking a large table cell by cell costs more than fitting it; the table reader does that by column.
Rows = Annotated[
    SkipValidation[list[Any]],
    Field(description="A table: a list of objects, of number lists or of strings. In a form, a file."),
]


class BaseSchema(BaseModel):
    """The base of every request and answer. A subclass's docstring is published in the OpenAPI document."""

    # A command uses a few of the schemas, and should not wait for the others to be built.
    model_config = ConfigDict(defer_build=True)


# The field takes the name of a deprecated method of pydantic's, which nothing calls.
with warnings.catch_warnings(action="ignore"):

    class WithSchema(BaseSchema):
        schema: dict[str, Role] | None = Field(  # type: ignore[assignment]
            None, description="Recommenders: the role of each attribute of the items, declared or inferred."
        )


class Request(BaseSchema):
    """A request's fields. Unknown fields, NaN and infinities are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class TableRequest(Request):
    """A request with a table. A column role that is left out is found by its name; null means there is none."""

    data: Rows | None = None

    delimiter: str | None = Field(None, min_length=1, max_length=8, description="The separator of a text file.")
    header: bool | None = Field(None, description="Whether the file has a row of column names.")
    names: list[str] | None = Field(None, description="Column names, in place of the file's own.")
    encoding: str | None = Field(None, description="The character encoding of a text file.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark of numbers written as text.")
    day_first: bool | None = Field(None, description="Whether 01/02/2024 is 1 February (true) or 2 January (false).")
    sheet: str | None = Field(None, description="The sheet of a workbook. By default, the first that holds a table.")

    user_column: str | None = Field(None, description="Who rated, bought or clicked.")
    item_column: str | None = Field(None, description="What was rated, bought or clicked.")
    rating_column: str | None = Field(None, description="The rating, on any scale.")
    weight_column: str | None = Field(None, description="How much: a quantity, a count of plays, a duration.")
    timestamp_column: str | None = Field(None, description="When: a date, or Unix seconds or milliseconds.")
    event_column: str | None = Field(None, description="The kind of event, such as view or buy.")
    basket_column: str | None = Field(None, description="The order or session that groups events.")
    target_column: str | None = Field(None, description="The label or number to predict.")
    id_column: str | None = Field(None, description="The id of each row. Without one, rows are numbered from 0.")
    feature_columns: list[str] | None = Field(None, description="The columns to measure distances on.")
    text_columns: list[str] | None = Field(None, description="The columns that hold prose.")


class RowsRequest(TableRequest):
    """A query that answers once for each row of its table."""

    data: Rows
    keep: list[str] | None = Field(None, description="Input columns to repeat in a CSV answer.")


class FitRequest(TableRequest):
    """A request that fits a new version of a model."""

    seed: int = Field(0, ge=0, lt=2**32, description="The same data, parameters and seed give the same model.")


class SourceRequest(FitRequest):
    """A fit whose rows may be read from where they lie."""

    source: str | None = Field(
        None,
        min_length=1,
        max_length=4096,
        description="In place of `data`: a folder or s3:// prefix of Parquet files, where the server allows it.",
    )

    @model_validator(mode="after")
    def _one_table(self) -> Self:
        if self.source is not None and self.data is not None:
            raise ValueError("Send either `data` or `source`, and not both")
        return self


class PageRequest(Request):
    """A request for one page of a long list."""

    offset: Offset = 0
    limit: Limit = 1000


class Answer(BaseSchema):
    """An answer from one version of a model."""

    version: int = Field(description="The version of the model that answered.")


class RowsAnswer(Answer):
    """An answer to a `RowsRequest`, in the order of its rows."""

    ids: list[str] | None = Field(None, description="The id of each row, if the table has an id column.")
    notes: list[str] | None = Field(None, description="What was left out of the table or guessed, if anything was.")
