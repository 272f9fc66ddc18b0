"""The text of each row of a table."""

import polars as pl

from recserve.data.roles.columns import find_text_columns
from recserve.data.table.base import Table
from recserve.schemas.base import TableRequest


def documents_of(table: Table, columns: list[str]) -> pl.Series:
    texts = [table.texts(column) for column in columns]
    # No phrase runs across a blank line.
    return texts[0] if len(texts) == 1 else pl.select(pl.concat_str(texts, separator="\n\n")).to_series()


def new_documents(table: Table, request: TableRequest, fitted: list[str]) -> pl.Series:
    """The documents of a query: from the columns that it names, or else those of the fit, or else the likely ones."""
    named = table.named and "text_columns" not in request.model_fields_set
    shared = [column for name in fitted if named and (column := table.find(name))]
    return documents_of(table, shared or find_text_columns(table, request))
