"""Python values as JSON. NaN is a missing value, and an infinity is refused, as they are in a file."""

import math
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import orjson

from recserve.errors import Invalid


def package_of(value: object) -> str | None:
    """Which numeric library a value's class comes from, found without importing any."""
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((name for name in packages if name in ("numpy", "pandas", "polars")), None)


def as_python(values: Any) -> Any:
    """The Python values of a NumPy array or scalar, or of a pandas or Polars series."""
    if package_of(values) == "numpy" and values.dtype.kind in "Mm":
        # Nanoseconds would come out as bare integers.
        values = values.astype(f"{values.dtype.kind}8[us]")
    return values.tolist() if hasattr(values, "tolist") else values.to_list()


def plain(value: Any) -> Any:
    """The value in the types that JSON has."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        if math.isinf(value):
            raise Invalid(f"The request holds {value}, which is not finite. Correct it, or send None.")
        return float(value)
    if isinstance(value, int):
        # Only an id is longer than this, and ids are text.
        return value if -(2**63) <= value < 2**64 else str(value)
    if isinstance(value, list | tuple):
        # A sum is finite only if each number is.
        if set(map(type, value)) == {float} and math.isfinite(sum(value)):
            return list(value)
        return list(map(plain, value))
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    return plain(_simpler(value))


def _simpler(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if type(value).__name__ == "longdouble":
        return float(value)
    if package_of(value) and hasattr(value, "dtype"):
        return as_python(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Iterable) and not isinstance(value, bytes | bytearray):
        return list(value)
    raise Invalid(f"A value of the type {type(value).__name__} cannot be sent. Convert it to text or a number.")


def to_json(value: Any) -> bytes:
    """Takes plain values."""
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError as error:
        raise Invalid(f"The request cannot be written as JSON: {error}.") from None
