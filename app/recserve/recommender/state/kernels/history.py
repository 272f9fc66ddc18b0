"""The compiled loops that read histories.

Unless a docstring says otherwise, each argument has one entry for each event, oldest first. `pair` numbers the distinct
pairs of user and item from 0, and `pairs` is how many there are. Amounts, likings and weights are float32.
"""

import numpy as np

from recserve.families.lfm.inputs.damping import damped
from recserve.kernels.jit import exact_kernel

DISLIKE = 2**-0.5 - 1
"""The amount of an item whose last verdict was negative. Damped, it is a liking of -0.5."""
HABIT_HALF_LIVES = (1.5, 6.0, 24.0)
"""In visits."""
_DECAYS = (0.3, 0.7, 0.95)
_NEGLIGIBLE = 0.01


@exact_kernel
def time_decay(gaps: float) -> float:
    """What is left of an event's weight after so many typical gaps. Order says more than time, so it fades slowly."""
    return (1 + gaps) ** -0.15


@exact_kernel
def sum_amounts(pair: np.ndarray, time: np.ndarray, amount: np.ndarray, rating: np.ndarray, pairs: int) -> np.ndarray:
    """The sum of the positive amounts of each pair, or DISLIKE.

    A negative event stands until a better rating or, if it was no rating, a later and stronger event outweighs it.
    """
    sums, against, since = np.zeros(pairs, np.float32), np.zeros(pairs, np.float32), np.zeros(pairs)
    for event in range(len(pair)):
        at, rated = pair[event], not np.isnan(rating[event])
        if amount[event] < 0:
            sums[at], against[at], since[at] = 0, np.inf if rated else -amount[event], time[event]
        elif amount[event] > 0:
            sums[at] += amount[event]
            later = time[event] > since[at]
            if (rated and (later or against[at] == np.inf)) or (later and amount[event] > against[at]):
                against[at] = 0
    for at in range(pairs):
        sums[at] = DISLIKE if against[at] else sums[at]
    return sums


@exact_kernel
def _date_events(time: np.ndarray, timed: np.ndarray, horizon: float) -> np.ndarray:
    """Times to sort by. An event dated after `horizon` has no known place, and counts as the oldest."""
    dates, oldest = np.empty(len(time)), np.inf
    for event in range(len(time)):
        # Of events at one time, those that only arrived then are the later.
        dates[event] = time[event] if timed[event] else time[event] + 1e-3
        oldest = min(oldest, dates[event])
    for event in range(len(time)):
        if dates[event] > horizon:
            dates[event] = oldest
    return dates


@exact_kernel
def _summarize(
    by_item: np.ndarray,
    item: np.ndarray,
    time: np.ndarray,
    timed: np.ndarray,
    horizon: float,
    amount: np.ndarray,
    rating: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    """Returns `History.items`, the summed amount of each, `History.place`, `History.time`, which events those two
    describe, and the number of liked items.
    """
    time = _date_events(time, timed, horizon)
    order = np.arange(len(time)) if (time[1:] >= time[:-1]).all() else np.argsort(time, kind="mergesort")
    items, pair, count = np.empty(len(item), np.int32), np.empty(len(item), np.intp), 0
    for event in by_item:
        count += count == 0 or item[event] != items[count - 1]
        items[count - 1], pair[event] = item[event], count - 1
    pair, time, amount = pair[order], time[order], amount[order]
    sums, kept, liked = sum_amounts(pair, time, amount, rating[order], count), 0, 0
    for event in range(len(pair)):
        if amount[event] > 0 and sums[pair[event]] > 0:
            pair[kept], time[kept], order[kept] = pair[event], time[event], order[event]
            kept += 1
    for at in range(count):
        liked += sums[at] > 0
    return items[:count], sums, pair[:kept], time[:kept], order[:kept], liked


@exact_kernel
def _keep_latest(pair: np.ndarray, liking: np.ndarray, most: int) -> np.ndarray:
    """`liking` (float32[pairs]), but 0 for all but the latest `most` of the liked items."""
    kept = np.minimum(liking, np.float32(0))
    for event in range(len(pair) - 1, -1, -1):
        if most and kept[pair[event]] == 0:
            kept[pair[event]], most = liking[pair[event]], most - 1
    return kept


@exact_kernel
def any_known(items: np.ndarray, users: np.ndarray) -> bool:
    """Whether any of these items had `users` at the fit."""
    found = False
    for item in items:
        found = found or (item < len(users) and users[item] > 0)
    return found


@exact_kernel
def known_likes(items: np.ndarray, liking: np.ndarray, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of a history's `items` that it likes and that had `users` at the fit, and their `liking`."""
    found, strengths, count = np.empty(len(items), np.int32), np.empty(len(items), np.float32), 0
    for at, item in enumerate(items):
        found[count], strengths[count] = item, liking[at]
        count += liking[at] > 0 and item < len(users) and users[item] > 0
    return found[:count], strengths[:count]


@exact_kernel
def latest_ratings(by_item: np.ndarray, item: np.ndarray, time: np.ndarray, rating: np.ndarray, end: int) -> np.ndarray:
    """The event with the latest rating of each item below `end`. They come in any order, which `by_item` sorts."""
    latest, count = np.empty(len(item), np.intp), 0
    for event in by_item:
        if np.isfinite(rating[event]) and item[event] < end:
            if count == 0 or item[event] != item[latest[count - 1]]:
                latest[count], count = event, count + 1
            elif (time[event], event) > (time[latest[count - 1]], latest[count - 1]):
                latest[count - 1] = event
    return latest[:count]


@exact_kernel
def mix_evenly(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The mean of two sets of weights, each scaled down until its positive ones add up to 1."""
    first_sum, second_sum, mixed = 0.0, 0.0, np.empty(len(first), np.float32)
    for at in range(len(first)):
        first_sum, second_sum = first_sum + max(first[at], 0), second_sum + max(second[at], 0)
    for at in range(len(first)):
        mixed[at] = (first[at] / max(first_sum, 1) + second[at] / max(second_sum, 1)) / 2
    return mixed


@exact_kernel
def _weigh_recency(pair: np.ndarray, time: np.ndarray, gap: float, liking: np.ndarray) -> np.ndarray:
    """float32[3, pairs]: how much each item's latest event counts as the last, a recent one, and one of this visit.

    The nth event from the end weighs decay^n. Events of one time share their places equally. An item's
    liking scales its weights, by at most 2.
    """
    weights = np.zeros((3, len(liking)), np.float32)
    for row in range(3):
        decay, stop, left = _DECAYS[row], len(pair), 1.0
        while stop > 0 and left > _NEGLIGIBLE:
            start = stop - 1
            while start > 0 and time[start - 1] == time[start]:
                start -= 1
            gaps, tied = (time[-1] - time[start]) / gap, float(stop - start)
            level = (
                left
                * (1 - decay**tied)
                / (tied * (1 - decay))
                * (1 / (1 + gaps / 10) if row == 2 else time_decay(gaps))
            )
            for event in range(start, stop):
                at = pair[event]
                weights[row, at] = max(weights[row, at], level * min(liking[at], 2))
            stop, left = start, left * decay**tied
    return weights


@exact_kernel
def read_events(
    by_item: np.ndarray,
    columns: tuple[np.ndarray, ...],
    horizon: float,
    gap: float,
    most_liking: float,
    most_items: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, bool, np.ndarray, np.ndarray, float]:
    """The fields of a `History`, from its events' items, times, whether those were given, amounts, ratings and names.

    These events may come in any order, and `by_item` is the order that sorts them by item.
    """
    item, time, timed, amount, rating, name = columns
    items, liking, pair, time, kept, liked = _summarize(by_item, item, time, timed, horizon, amount, rating)
    for at in range(len(liking)):
        liking[at] = damped(liking[at], most_liking)
    weights = liking if liked <= most_items else _keep_latest(pair, liking, most_items)
    recency, length = _weigh_recency(pair, time, gap, weights), min(np.log10(max(liked, 1)) / 2, 1.0)
    is_timed = len(kept) > 0 and timed[kept[-1]]
    return items, liking, pair, time, amount[kept], name[kept], is_timed, weights, recency, length


@exact_kernel
def weigh_habits(pair: np.ndarray, time: np.ndarray, now: float, pairs: int) -> np.ndarray:
    """float32[5, pairs]: the visits that held each item; those faded by each half-life; and how due the item is.

    A visit is a distinct time. With r the time since the item's last visit over its mean interval, due is
    2r / (1 + r^2), which peaks at r = 1.
    """
    habits, first, last = np.zeros((5, pairs), np.float32), np.zeros(pairs), np.zeros(pairs)
    levels = np.ones(3)
    for event in range(len(pair) - 1, -1, -1):
        at = pair[event]
        if event + 1 < len(pair) and time[event] != time[event + 1]:
            for row in range(3):
                levels[row] *= 0.5 ** (1 / HABIT_HALF_LIVES[row])
        if habits[0, at] == 0:
            last[at] = time[event]
        elif first[at] == time[event]:
            continue
        first[at] = time[event]
        habits[0, at] += 1
        for row in range(3):
            habits[1 + row, at] += levels[row]
    for at in range(pairs):
        if habits[0, at] > 1:
            waited = min(max(now - last[at], 0.0) * (habits[0, at] - 1) / (last[at] - first[at]), 1e6)
            habits[4, at] = 2 * waited / (1 + waited * waited)
    return habits
