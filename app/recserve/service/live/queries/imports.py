"""The list of a recommender's imports. It is read from the event log, so it counts what is still stored."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

import numpy as np

from recserve.schemas.live.summaries import RecommenderImportQuery
from recserve.service.live.events.log import NO_ROWS, LogSnapshot
from recserve.service.live.events.tables import spell_import

_ROWS_AT_ONCE = 1 << 16


def imports(log: LogSnapshot, request: RecommenderImportQuery) -> dict[str, Any]:
    """A cursor is the position at which the last import of the page before starts."""
    end = log.end if request.cursor is None else log.row_at(request.cursor)
    spans = list(islice(_spans(log, end, request.min_events), request.limit + 1))
    found = [_summary(log, log.rows_within(*span)) for span in spans[: request.limit]]
    if len(spans) <= request.limit:
        return {"imports": found, "next": None}
    return {"imports": found, "next": str(log.column("position", np.array(spans[-2][:1], np.int32)).item())}


def _spans(log: LogSnapshot, end: int, fewest: int) -> Iterator[tuple[int, int]]:
    """The first row and the end of each import before row `end` that has so many events, latest first.

    An import's events are next to each other, so it reads only as far back as it is asked to.
    """
    # The earliest import so far may go on in earlier rows. Its first row stands for the `unread` others.
    rows, unread = NO_ROWS, 0
    for stop in range(end, 0, -_ROWS_AT_ONCE):
        if len(rows := np.append(log.rows_within(max(stop - _ROWS_AT_ONCE, 0), stop), rows[:1])):
            starts = np.flatnonzero(np.diff(log.column("import_id", rows), prepend=-1))
            sizes, ends = np.diff(starts, append=len(rows) + unread), np.append(rows[starts[1:]], end)
            for at in np.flatnonzero(sizes[1:] >= fewest)[::-1] + 1:
                yield int(rows[starts[at]]), int(ends[at])
            unread, end = int(sizes[0]) - 1, int(ends[0])
    if len(rows) and unread + 1 >= fewest:
        yield int(rows[0]), end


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
