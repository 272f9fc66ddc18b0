"""The events that are credited to lists, gathered from the log as it grows and added up by span of days."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from recserve.service.live.analytics.impressions import KEPT_DAYS, today
from recserve.service.live.analytics.list_ids import parse_ids
from recserve.service.live.events.log import LogSnapshot, event_weight
from recserve.service.live.snapshot import Snapshot
from recserve.store.events.served import BUCKETS, SPANS, Arm, Series, Span, spans_holding

Key = TypeVar("Key")

ACTED, VALUE = range(2)
"""The rows of a sum, which is float64[2, BUCKETS]."""

# A cell is the number of a placement, arm and variant, times BUCKETS, plus the bucket.
_CREDIT = np.dtype([("position", "i8"), ("cell", "i8"), ("serial", "u8"), ("event", "i4"), ("value", "f8")])
_NO_CREDITS = np.empty(0, _CREDIT)
_POSITIONS_PER_PART = 1 << 15
_GOALS_REMEMBERED = 4


class _Sums(NamedTuple):
    """Lists acted on and their value, for each cell that has any."""

    cells: np.ndarray
    acted: np.ndarray
    value: np.ndarray

    @classmethod
    def of(cls, cells: np.ndarray, acted: np.ndarray, value: np.ndarray) -> "_Sums":
        distinct, at = np.unique(cells, return_inverse=True)
        return cls(distinct, np.bincount(at, acted), np.bincount(at, value))

    @classmethod
    def joined(cls, parts: Iterable["_Sums"]) -> "_Sums":
        return cls.of(*map(np.concatenate, zip(*parts, strict=True)))


class Credits:
    """Owns what is derived from one replica's log, under `_lock`. It names no user, and any thread may call it."""

    def __init__(self) -> None:
        self._lock, self._revision = threading.Lock(), -1
        self._sizes: list[int] = []
        """How many events each part of the log had when it was read. A part that has fewer is read again."""
        self._by_day: dict[int, np.ndarray] = {}
        """By the day of the list, in no order."""
        self._series: dict[tuple[int, int, int], int] = {}
        self._events: dict[str | None, int] = {}
        self._sums: dict[frozenset[int], dict[Span, _Sums]] = {}
        """For each goal that was asked for lately."""

    def follow(self, snapshot: Snapshot) -> None:
        """Read the events that were added, and drop those that were deleted."""
        with self._lock:
            if snapshot.revision <= self._revision or not len(snapshot.log.texts["recommendation_id"]):
                return
            log, found = snapshot.log, defaultdict[int, list[np.ndarray]](list)
            sizes = self._sizes + [0] * (snapshot.revision // _POSITIONS_PER_PART + 1 - len(self._sizes))
            shrunk = self._shrunk_parts(log)
            ranges = [(part * _POSITIONS_PER_PART, self._end_of(part, self._revision)) for part in shrunk]
            ranges += [
                (max(part * _POSITIONS_PER_PART, self._revision + 1), self._end_of(part, snapshot.revision))
                for part in range((self._revision + 1) // _POSITIONS_PER_PART, len(sizes))
            ]
            for part in shrunk:
                sizes[part] = 0
            for first, end in ranges:
                rows = log.rows_between(first, end)
                sizes[first // _POSITIONS_PER_PART] += len(rows)
                for day, credits in self._credited(snapshot, rows):
                    found[day].append(credits)
            self._replace(shrunk, found)
            self._sizes, self._revision = sizes, snapshot.revision

    def totals(
        self, snapshot: Snapshot, goal: Collection[str] | None, spans: Iterable[Span], wanted: Collection[Series]
    ) -> dict[Series, np.ndarray]:
        """The sum for each `wanted` series over the lists of these spans. Without a `goal`, positive events count."""
        with self._lock:
            counted = frozenset(
                number
                for name, number in self._events.items()
                if (event_weight(name, snapshot.settings)[0] > 0 if goal is None else name in goal)
            )
            self._sums[counted] = self._sums.pop(counted, {})
            if len(self._sums) > _GOALS_REMEMBERED:
                del self._sums[next(iter(self._sums))]
            parts = [self._sum(counted, span) for span in spans]
            series = list(self._series)
        cells, acted, value = map(np.concatenate, zip(*parts, strict=True))
        numbers, buckets = np.divmod(cells, BUCKETS)
        found = {each: np.zeros((2, BUCKETS)) for each in wanted}
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            placement, arm, variant = series[number]
            if targets := found.keys() & {(placement, arm), (placement, variant or arm)}:
                chosen = numbers == number
                sums = [np.bincount(buckets[chosen], column[chosen], BUCKETS) for column in (acted, value)]
                for each in targets:
                    found[each] += sums
        return found

    def _sum(self, goal: frozenset[int], span: Span) -> _Sums:
        known, (length, first_day) = self._sums[goal], span
        if span not in known:
            if length > 1:
                shorter = SPANS[SPANS.index(length) - 1]
                days = range(first_day, first_day + length, shorter)
                known[span] = _Sums.joined(self._sum(goal, (shorter, day)) for day in days)
            else:
                credits = self._by_day.get(first_day, _NO_CREDITS)
                credits = credits[np.isin(credits["event"], list(goal))]
                # A list is acted on once, however many events quote it.
                is_first = np.zeros(len(credits))
                is_first[np.unique(credits["serial"], return_index=True)[1]] = 1
                known[span] = _Sums.of(credits["cell"], is_first, credits["value"])
        return known[span]

    def _shrunk_parts(self, log: LogSnapshot) -> list[int]:
        if log.count_between(0, self._revision + 1) == sum(self._sizes):
            return []
        return [
            part
            for part, size in enumerate(self._sizes)
            if log.count_between(part * _POSITIONS_PER_PART, self._end_of(part, self._revision)) != size
        ]

    @staticmethod
    def _end_of(part: int, revision: int) -> int:
        return min((part + 1) * _POSITIONS_PER_PART, revision + 1)

    def _credited(self, snapshot: Snapshot, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """The credits of the events in these rows whose list had their item, by the day of the list."""
        log = snapshot.log
        rows = rows[log.column("recommendation_id", rows) >= 0]
        served, counts = parse_ids(_texts(log, "recommendation_id", rows), log.column("item", rows))
        counts &= (today() - KEPT_DAYS <= served["day"]) & (served["day"] <= today() + 1)
        old = np.flatnonzero(served["is_old"])
        for at, user in zip(old.tolist(), _texts(log, "user", rows[old]), strict=True):
            served["bucket"][at] = snapshot.impressions.user_hash(user) % BUCKETS
            counts[at] &= bool(user) or served["arm"][at] == Arm.OUTSIDE
        served, rows = served[counts], rows[counts]
        events, event = np.unique(log.column("event", rows), return_inverse=True)
        names = [name or None for name in log.texts["event"].take(events)]
        credits = np.empty(len(rows), _CREDIT)
        credits["position"], credits["serial"] = log.column("position", rows), served["serial"]
        credits["cell"] = self._series_of(served) * BUCKETS + served["bucket"]
        credits["event"] = _numbered(self._events, names)[event]
        credits["value"] = np.nan_to_num(log.column("value", rows))
        for day in np.unique(served["day"]).tolist():
            yield day, credits[served["day"] == day]

    def _series_of(self, served: np.ndarray) -> np.ndarray:
        # The three fields take 72 bits, so two of them are numbered first.
        pairs = np.unique(served["placement"].astype(np.int64) << 32 | served["variant"], return_inverse=True)[1]
        _, firsts, places = np.unique(pairs << 8 | served["arm"], return_index=True, return_inverse=True)
        return _numbered(self._series, served[firsts][["placement", "arm", "variant"]].tolist())[places]

    def _replace(self, shrunk: list[int], found: dict[int, list[np.ndarray]]) -> None:
        """Drop the credits of the `shrunk` parts and of days that are no longer reported, and add those `found`."""
        expired = today() - KEPT_DAYS
        for day in self._by_day.keys() | found.keys():
            credits = before = self._by_day.get(day, _NO_CREDITS)
            if shrunk and len(credits) and credits["position"].max() >= shrunk[0] * _POSITIONS_PER_PART:
                stale = np.isin(credits["position"] // _POSITIONS_PER_PART, shrunk)
                credits = credits[~stale] if stale.any() else credits
            if day in found:
                credits = np.concatenate([credits, *found[day]])
            if day < expired:
                del self._by_day[day]
            elif credits is not before:
                self._by_day[day] = credits
            else:
                continue
            for known in self._sums.values():
                for span in spans_holding(day):
                    known.pop(span, None)


def _texts(log: LogSnapshot, field: str, rows: np.ndarray) -> list[str]:
    return log.texts[field].take(log.column(field, rows))


def _numbered(numbers: dict[Key, int], keys: list[Key]) -> np.ndarray:
    """The number of each key. One that is new gets the next."""
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
