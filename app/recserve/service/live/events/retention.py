"""Which events `keep_days` deletes, and when to look again. The time of that look is stored as `expires_at`."""

import time

import numpy as np

from recserve.schemas.live.recommender_data import RecommenderSettings
from recserve.service.live.events.log import NO_ROWS, LogSnapshot

NEVER = 1e18
_DAY = 86_400
# Writes wait while events are deleted, so many go in several steps.
_DELETED_AT_ONCE = 500_000
# A look reads the whole log, so the next waits a second for each so many events, and an hour at most.
_EVENTS_PER_SECOND, _LONGEST_PAUSE = 50_000, 3600


def expired(log: LogSnapshot, settings: RecommenderSettings) -> tuple[np.ndarray, float]:
    """The ascending rows to delete now, and when there will be more."""
    if settings.keep_days is None:
        return NO_ROWS, NEVER
    cutoff, rows, times, oldest_kept = time.time() - settings.keep_days * _DAY, NO_ROWS, np.empty(0), np.inf
    for scanned in log.scan():
        ages = _times(log.column("timestamp", scanned), log.column("received_at", scanned))
        if (is_old := ages < cutoff).any():
            rows, times = np.append(rows, scanned[is_old]), np.append(times, ages[is_old])
        if len(rows) > 2 * _DELETED_AT_ONCE:
            cutoff = np.nextafter(np.partition(times, _DELETED_AT_ONCE)[_DELETED_AT_ONCE], np.inf)
            rows, times, oldest_kept = rows[times < cutoff], times[times < cutoff], -np.inf
        oldest_kept = min(oldest_kept, ages[~is_old].min(initial=np.inf))
    return rows, 0.0 if oldest_kept == -np.inf else _next_look(oldest_kept, len(log), settings.keep_days)


def expiry_of(records: np.ndarray, log: LogSnapshot, settings: RecommenderSettings) -> float:
    """When to look for the sake of these new records."""
    if settings.keep_days is None:
        return NEVER
    return _next_look(_times(records["timestamp"], records["received_at"]).min(), len(log), settings.keep_days)


def _times(timestamp: np.ndarray, received_at: np.ndarray) -> np.ndarray:
    """An event is at least as old as its arrival, so one that is misdated ahead expires too."""
    return np.fmin(timestamp, received_at)


def _next_look(oldest: float, events: int, days: int) -> float:
    return float(min(max(oldest + days * _DAY, time.time() + min(events / _EVENTS_PER_SECOND, _LONGEST_PAUSE)), NEVER))
