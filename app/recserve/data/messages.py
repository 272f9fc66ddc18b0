"""Wording that error messages and notes share."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from recserve.data.cells.values import plain, spell


def quoted(value: Any) -> str:
    """A cell or name for a message, cut short."""
    text = spell(plain(value)) or str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Iterable[str], most: int = 30) -> str:
    shown = [quoted(name) for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
