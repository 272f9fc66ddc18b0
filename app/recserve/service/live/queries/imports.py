"""The list of a recommender's imports. It is read from the event log, so it counts what is still stored."""

from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from recserve.schemas.live.summaries import RecommenderImportQuery
from recserve.service.live.events.log import LogSnapshot
from recserve.service.live.events.tables import spell_import

_ROWS_AT_ONCE = 1 << 16
_END = 2**62


def imports(log: LogSnapshot, request: RecommenderImportQuery) -> dict[str, Any]:
    """A cursor is the position at which the last import of the page before starts."""
    starts, sizes = _runs(log, log.end if request.cursor is None else log.row_at(request.cursor))
    chosen = np.flatnonzero(sizes >= request.min_events)
    found, first = [], 0
    for at in chosen[::-1][: request.limit].tolist():
        first, *following = log.take(starts[at : at + 2])["position"].tolist()
        found.append(_summary(log, log.rows_between(first, following[0] if following else request.cursor or _END)))
    return {"imports": found, "next": str(first) if len(chosen) > request.limit else None}


def _runs(log: LogSnapshot, end: int) -> tuple[np.ndarray, np.ndarray]:
    """The first row and the size of each import before row `end`. An import's events are next to each other."""
    starts, offsets, count, last = [np.empty(0, np.int32)], [], 0, -1
    for rows in log.scan():
        if len(rows := rows[rows < end]):
            ids = log.column("import_id", rows)
            changes = np.flatnonzero(np.diff(ids, prepend=last))
            starts.append(rows[changes])
            offsets.append(count + changes)
            count, last = count + len(rows), ids[-1]
    return np.concatenate(starts), np.diff(np.concatenate([*offsets, np.array([count])]))


def _summary(log: LogSnapshot, rows: np.ndarray) -> dict[str, Any]:
    parts, first = np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1), log.take(rows[:1])[0]

    def distinct(field: str) -> int:
        numbers = np.unique(np.concatenate([np.unique(log.column(field, part)) for part in parts]))
        return int(np.count_nonzero(numbers >= 0))

    oldest = newest = np.nan
    for part in parts:
        times = log.column("timestamp", part)
        oldest, newest = np.fmin.reduce(times, initial=oldest), np.fmax.reduce(times, initial=newest)
    return {
        "import_id": spell_import(int(first["import_id"])),
        "received_at": _iso(first["received_at"]),
        "events": len(rows),
        "users": distinct("user"),
        "items": distinct("item"),
        "oldest": _iso(oldest),
        "newest": _iso(newest),
    }


def _iso(seconds: float) -> str | None:
    if np.isnan(seconds):
        return None
    return (datetime.fromtimestamp(0, UTC) + timedelta(seconds=float(seconds))).isoformat().replace("+00:00", "Z")
