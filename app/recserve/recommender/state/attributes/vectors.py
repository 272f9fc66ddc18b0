"""Which values of an attribute are vectors."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

Rows = Sequence[Mapping[str, Any]]


def is_vector(value: Any) -> TypeGuard[list[float]]:
    return type(value) is list and bool(value) and set(map(type, value)) <= {int, float}


def usual_length(rows: Rows, name: str) -> int:
    """The commonest length of an attribute's lists, or 0."""
    lengths = Counter(len(value) for row in rows if type(value := row.get(name)) is list and value)
    return max(sorted(lengths), key=lengths.__getitem__, default=0)
