"""Markdown tables, printed as their rows come."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.harness import Row


def figure(value: float) -> str:
    """Three significant digits, and never an exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:f}".rstrip("0").removesuffix(".")


def mebibytes(size: float) -> str:
    return f"{size / 2**20:,.0f}"


def marked(text: str, is_met: bool) -> str:
    """A missed goal is bold."""
    return text if is_met else f"**{text}**"


def cost(name: str, measured: str, goal: str, is_met: bool = True) -> Row:
    return {"Cost": name, "Measured": marked(measured, is_met), "Goal": goal}


class Report:
    """The first table of a section is printed row by row. Rows of other tables wait until the section ends."""

    def __init__(self) -> None:
        self.failures: list[str] = []
        self._tables: dict[tuple[str, ...], list[Row]] = {}

    @contextmanager
    def section(self, title: str) -> Iterator[None]:
        print(f"\n### {title}", flush=True)
        try:
            yield
        finally:
            for rows in list(self._tables.values())[1:]:
                _print_head(rows[0])
                for row in rows:
                    _print_row(row)
            self._tables.clear()

    def add(self, row: Row) -> None:
        if not self._tables:
            _print_head(row)
        self._tables.setdefault(tuple(row), []).append(row)
        if tuple(row) == next(iter(self._tables)):
            _print_row(row)

    @contextmanager
    def surviving(self, work: str) -> Iterator[None]:
        """A failure goes to standard error, which keeps the tables whole, and the run goes on."""
        try:
            yield
        except Exception:
            self.failures.append(work)
            print(f"FAILED: {work}\n{traceback.format_exc(limit=-4)[-3000:]}", file=sys.stderr, flush=True)


def _print_head(row: Row) -> None:
    print(f"\n| {' | '.join(row)} |\n{'|---' * len(row)}|")


def _print_row(row: Row) -> None:
    print(f"| {' | '.join(row.values())} |", flush=True)
