"""The types of a table and of an id, as the client's methods take them."""

import os
from collections.abc import Iterable
from typing import IO, Any, Protocol, SupportsIndex
from uuid import UUID


class _LazyFrame(Protocol):
    def collect(self) -> Any: ...


Table = str | os.PathLike[str] | bytes | IO[Any] | Iterable[Any] | _LazyFrame
"""A path, a file or its content, rows, one row as a dict, a NumPy array, or a pandas or Polars frame."""
Id = str | SupportsIndex | UUID
Ids = Iterable[Id]
