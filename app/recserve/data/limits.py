"""Checks of the size limits, and their error messages."""

from recserve.errors import Invalid, TooLarge
from recserve.settings import Limits

# What one cell takes in memory, for formats in which a few bytes can stand for very many cells.
CELL_BYTES = 8


def excess(limits: Limits, limit: str, fact: str, advice: str) -> str:
    """The wording of each such refusal."""
    return f"{fact}, and the limit is {getattr(limits, limit):,}. {advice}, or raise {Limits.variable(limit)}."


def check(
    limits: Limits, limit: str, amount: int, unit: str, what: str = "The data", advice: str = "Send less"
) -> None:
    """`amount` may be what has been counted so far."""
    if amount > getattr(limits, limit):
        raise TooLarge(excess(limits, limit, f"{what} has at least {amount:,} {unit}", advice))


def check_expanded(limits: Limits, size: int) -> None:
    check(limits, "max_expanded_bytes", size, "bytes once expanded")


def check_shape(limits: Limits, rows: int, columns: int) -> None:
    check(limits, "max_rows", rows, "rows")
    check(limits, "max_columns", columns, "columns")
    check_expanded(limits, rows * columns * CELL_BYTES)


def no_rows() -> Invalid:
    return Invalid("data: the table has no rows. Send at least one.")
