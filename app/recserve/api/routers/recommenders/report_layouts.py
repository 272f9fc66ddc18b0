"""Placements and their report as CSV."""

from collections.abc import Iterable
from typing import Any

from recserve.api.response.tabular import Columns
from recserve.schemas.live.placements import RecommenderSavedPlacement

Row = dict[str, Any]

_ARM = ("users", "lists", "acted", "rate")
# The columns of release 0.1.0 keep their places.
_REPORT = (
    *("placement", "lists", "acted", "rate", "coverage"),
    *(f"{arm}_{name}" for arm in ("personal", "holdout") for name in _ARM),
    *("lift", "low", "high", "value", "variant", "share", "users"),
    *("value_per_user", "value_lift", "value_low", "value_high", "started", "verdict"),
)
_BY_DAY = ("placement", "day", "variant", *_ARM, "value", "value_per_user", "lift", "low", "high")


def placements(saved: list[Row]) -> Columns:
    return _columns(saved, dict.fromkeys(["placement", *RecommenderSavedPlacement.model_fields]))


def report(placements: list[Row]) -> Columns:
    """A line for each placement, followed by one for each variant of its running experiment."""
    lines = []
    for row in placements:
        arms = {f"{arm}_{name}": row[arm][name] for arm in ("personal", "holdout") for name in _ARM}
        lines.append(row | arms | {"verdict": row["verdict"] and row["verdict"]["text"]})
        lines += [{"placement": row["placement"]} | variant for variant in row["variants"]]
    return _columns(lines, _REPORT)


def by_day(placements: list[Row]) -> Columns:
    """A line for each placement and day, followed by one for each variant."""
    lines = [
        {"placement": row["placement"], "day": day["day"]} | counts
        for row in placements
        for day in row["by_day"]
        for counts in (day, *day["variants"])
    ]
    return _columns(lines, _BY_DAY)


def _columns(lines: list[Row], names: Iterable[str]) -> Columns:
    return {name: [line.get(name) for line in lines] for name in names}
